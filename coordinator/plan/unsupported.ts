import { isDeepStrictEqual } from "node:util";
import { isMap } from "../../shared/collections.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";

interface Unsupported {
  /** What to do about it. */
  remedy: string;
  /** Whether a value asks for nothing, like the defaults that inference-perf saves. Null always passes. */
  harmless?: (value: unknown) => boolean;
}

function only(expected: unknown): (value: unknown) => boolean {
  return (value: unknown): boolean => isDeepStrictEqual(value, expected);
}

/** Accepts any part of a map of defaults. */
function within(defaults: Record<string, unknown>): (value: unknown) => boolean {
  return (value: unknown): boolean =>
    isMap(value) &&
    Object.entries(value).every(([key, item]) => item === null || item === defaults[key]);
}

const GENERATED_AGENTS = {
  remedy: "replay agents with data.type weka_trace_replay, or use conversation_replay",
};
const NO_RETRIES = "a retry would hide a failure from the report";

/** inference-perf's keys that are not built. `*` stands for a list's index. */
export const UNSUPPORTED_KEYS: ReadonlyMap<string, Unsupported> = new Map<string, Unsupported>([
  ["data.otel_trace_replay.attribute_to_header_map", {
    remedy: "api.session_id_header_key sends a header for each session, and api.headers fixed ones",
    harmless: only({}),
  }],
  ["data.otel_trace_replay.attribute_to_label_map", {
    remedy: "for results by attribute, give each of several workloads a filter on it",
    harmless: only({}),
  }],
  ["data.synthetic_agentic", GENERATED_AGENTS],
  ["load.stages.*.max_stage_duration", { remedy: "use duration" }],
  ["load.stages.*.stop_condition", { remedy: "use duration, or circuit_breakers" }],
  ["load.request_retries", { remedy: NO_RETRIES, harmless: only(0) }],
  ["load.request_retry_backoff_sec", { remedy: NO_RETRIES, harmless: only(0.5) }],
  ["report.request_lifecycle.per_request_fields", {
    remedy: "every record has the same fields",
    harmless: within({
      request: true,
      response: true,
      info: true,
      response_chunks: true,
      computed_metrics: false,
    }),
  }],
  ["report.request_lifecycle.group_by_labels", {
    remedy: "results are grouped by stage, region, agent and adapter",
    harmless: only([]),
  }],
]);

const UNSUPPORTED_VALUES = new Map([
  ["data.type=synthetic_agentic", GENERATED_AGENTS.remedy],
]);

/** With `*` for a list's index. A workload's sections have the patterns of those at the top. */
export function patternOf(path: KeyPath): string {
  return path.map((key) => typeof key === "number" ? "*" : key).join(".")
    .replace(/^workloads\.\*\.(?=(server|api|tokenizer|data)\.)/, "");
}

export function unsupportedKey(path: KeyPath): Unsupported | undefined {
  return UNSUPPORTED_KEYS.get(patternOf(path));
}

/** Why text that inference-perf takes at this key is refused, if it is. */
export function unsupportedText(path: KeyPath, text: string): string | undefined {
  const key = patternOf(path);
  if (key === "load.stages.*.rate" && /\bt\b/.test(text)) {
    return "as an expression is not supported: ramp from rate to end_rate";
  }
  const remedy = UNSUPPORTED_VALUES.get(`${key}=${text}`);
  return remedy && `${text} is not supported: ${remedy}`;
}
