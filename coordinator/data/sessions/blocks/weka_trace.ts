// A Weka trace as its file has it, checked.
import { isMap } from "../../../../shared/collections.ts";
import { embeddedJson } from "../../../../shared/content/request.ts";
import { LIMITS } from "../../../../shared/plan/values/fields.ts";
import { BadRecord, isBlank, listed, shown, wholeNumber } from "../../records/source_record.ts";
import { blockIdsIn } from "../../traces/block_column.ts";

const DEEPEST_NESTING = 32;

/** Times are in seconds, and null stands for what is not recorded. */
export interface WekaRequest {
  readonly t: number;
  readonly apiTime: number | null;
  readonly thinkTime: number | null;
  readonly inputTokens: number;
  readonly outputTokens: number | null;
  readonly ids: readonly number[];
  readonly model: string | undefined;
}

/** The main agent, or a sub-agent. */
export interface WekaAgent {
  readonly t: number;
  /** Null for the main agent. */
  readonly kind: string | null;
  readonly duration: number | null;
  /** Its tools and system prompt. */
  readonly openingTokens: number;
  readonly steps: readonly (WekaRequest | WekaAgent)[];
}

interface WekaTrace {
  readonly id: string | null;
  readonly blockTokens: number | null;
  readonly scope: "local" | "global";
  readonly main: WekaAgent;
}

type Fields = Record<string, unknown>;

export function isAgent(step: WekaRequest | WekaAgent): step is WekaAgent {
  return "steps" in step;
}

function tokensIn(fields: Fields, key: string, path: string): number | null {
  if (isBlank(fields[key])) return null;
  const tokens = wholeNumber(fields[key], path + key);
  if (tokens <= LIMITS.tokens) return tokens;
  throw new BadRecord(`${path}${key} is ${tokens}, over the limit of ${LIMITS.tokens} tokens`);
}

function timeIn(fields: Fields, key: string, path: string, unit = "seconds"): number | null {
  const value = fields[key];
  if (isBlank(value)) return null;
  const time = typeof value === "string" ? Number(value) : value;
  if (typeof time === "number" && Number.isFinite(time)) return time;
  throw new BadRecord(`${path}${key} is ${shown(value)}; write a number of ${unit}`);
}

function required(value: number | null, key: string): number {
  if (value === null) throw new BadRecord(`${key} is missing`);
  return value;
}

function stepOf(fields: unknown, place: string, depth: number): WekaRequest | WekaAgent {
  if (!isMap(fields)) throw new BadRecord(`${place} is ${shown(fields)}, not an object`);
  const path = `${place}.`;
  const t = required(timeIn(fields, "t", path), `${path}t`);
  const type = String(fields.type ?? "n").toLowerCase();
  if (type === "subagent") {
    return { ...agentOf(fields, path, depth + 1), t, kind: String(fields.subagent_type ?? "") };
  }
  if (type !== "n" && type !== "s") {
    throw new BadRecord(`${path}type is ${shown(fields.type)}; write n, s or subagent`);
  }
  return {
    t,
    apiTime: timeIn(fields, "api_time", path),
    thinkTime: timeIn(fields, "think_time", path),
    inputTokens: required(tokensIn(fields, "in", path), `${path}in`),
    outputTokens: tokensIn(fields, "out", path),
    ids: blockIdsIn(fields.hash_ids, `${path}hash_ids`),
    model: typeof fields.model === "string" ? fields.model : undefined,
  };
}

function agentOf(fields: Fields, path: string, depth: number): Omit<WekaAgent, "t" | "kind"> {
  if (depth > DEEPEST_NESTING) {
    throw new BadRecord(`sub-agents are nested more than ${DEEPEST_NESTING} deep`);
  }
  const steps = embeddedJson(fields.requests);
  if (!Array.isArray(steps)) {
    throw new BadRecord(
      steps === undefined
        ? `${path}requests is missing, among the keys ${listed(Object.keys(fields))}`
        : `${path}requests is ${shown(steps)}, not a list`,
    );
  }
  const durationMs = timeIn(fields, "duration_ms", path, "milliseconds");
  return {
    duration: durationMs === null ? null : durationMs / 1000,
    openingTokens: (tokensIn(fields, "tool_tokens", path) ?? 0) +
      (tokensIn(fields, "system_tokens", path) ?? 0),
    steps: steps.map((step, at) => stepOf(step, `${path}requests[${at}]`, depth)),
  };
}

/** Throws a BadRecord that names the key at fault. */
export function wekaTraceOf(fields: Fields): WekaTrace {
  const main = { ...agentOf(fields, "", 0), t: 0, kind: null };
  const blockTokens = tokensIn(fields, "block_size", "");
  if (blockTokens === 0) throw new BadRecord("block_size is 0; write the tokens in a block");
  const scope = String(fields.hash_id_scope ?? "local").toLowerCase();
  if (scope !== "local" && scope !== "global") {
    throw new BadRecord(`hash_id_scope is ${shown(fields.hash_id_scope)}; write local or global`);
  }
  return { id: isBlank(fields.id) ? null : String(fields.id), blockTokens, scope, main };
}
