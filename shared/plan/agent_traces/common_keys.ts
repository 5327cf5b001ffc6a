// What `data.weka_trace_replay` and `data.otel_trace_replay` have in common.
import { compile } from "@jmespath-community/jmespath";
import { z } from "zod";
import { messageOf } from "../../errors.ts";
import {
  complain,
  inputPath,
  LIMITS,
  list,
  plainText,
  requestCount,
  seconds,
  section,
  tokenCount,
} from "../values/fields.ts";
import { marked } from "../values/marks.ts";

/** Each has its keys in the section of its name. */
export const AGENT_TRACE_TYPES = ["weka_trace_replay", "otel_trace_replay"] as const;

export const USUAL_MAX_WAIT_MS = 15_000;

const filter = plainText.superRefine((source: string, context: z.RefinementCtx): void => {
  if (/^\s*lambda\b[\s\w,]*:/.test(source)) {
    const example = "benchmark == 'gsm8k' && length(spans) < `20`";
    const problem = "is Python, and a plan never runs code";
    return complain(context, [], `${problem}: write it in JMESPath, such as ${example}`);
  }
  try {
    compile(source);
  } catch (error) {
    complain(context, [], `is not valid JMESPath: ${messageOf(error)}`);
  }
});

const hubName = plainText.regex(
  /^(\w[\w.-]*\/)?\w[\w.-]*$/,
  "must name a dataset on the Hub as ORG/NAME: for files here, use trace_files or trace_directory",
);

const hubDataset = section({
  path: hubName.describe("The dataset, as ORG/NAME."),
  revision: plainText.optional().describe("A branch, tag or commit. Default: `main`."),
  name: plainText.optional().describe(
    "The subset. Default: the dataset's default subset, or its only one.",
  ),
  split: plainText.optional().describe("The split. Default: `train`, or its only one."),
  data_files: z.union([plainText, list(plainText).min(1)]).optional()
    .describe("Names or patterns of its files, in place of a subset and split."),
});

export const COMMON_TRACE_KEYS = {
  trace_files: list(inputPath).min(1).optional().describe("Trace files, in the order of replay."),
  trace_directory: inputPath.optional().describe("A folder of trace files."),
  hf_dataset_path: z.union([hubName, hubDataset]).optional()
    .describe("A dataset of traces on the Hub, as ORG/NAME or as a map."),
  filter: filter.optional().describe(
    "A JMESPath expression. Only the traces for which it is true are kept.",
  ),
  skip_invalid_files: z.boolean().default(false)
    .describe("Leave out a malformed trace with a warning, instead of stopping."),
  use_static_model: z.boolean().default(false)
    .describe("Send every request to `static_model_name`."),
  static_model_name: marked("plain", z.string().max(LIMITS.textLength)).default("")
    .describe("The model to use when `use_static_model` is true."),
  model_mapping: z.record(z.string(), plainText).optional()
    .describe(
      "Maps recorded model names to the models to request. A name that is not listed " +
        "becomes `server.model_name`.",
    ),
  default_max_tokens: tokenCount.default(1000)
    .describe("Output tokens of a request whose trace records none."),
  max_wait_ms: z.int().min(0).max(LIMITS.seconds * 1000).default(USUAL_MAX_WAIT_MS)
    .describe("The longest pause before a request, in milliseconds."),
  inject_random_session_id: z.boolean().default(false)
    .describe("Give every session text of its own, so that no two share a cached prefix."),
  duplicate_sessions_target: requestCount.optional()
    .describe(
      "Repeat the traces, with different text in each copy, until there are this many " +
        "sessions.",
    ),
  include_errors: z.boolean().default(true).describe("Replay calls that were recorded as failed."),
  override_tool_call_max_tokens: z.boolean().default(true)
    .describe("Allow a forced function call at least 4,096 output tokens."),
  bad_tool_call_handling: z.enum(["none", "use_recorded"]).default("none")
    .describe("`use_recorded` replaces a live function call whose arguments are not JSON."),
  predecessor_wait_timeout_sec: seconds.default(3600)
    .describe("No effect: accepted so that inference-perf's configs load."),
};

export type CommonTraceKeys = z.output<z.ZodObject<typeof COMMON_TRACE_KEYS>>;

const SOURCES = ["trace_files", "trace_directory", "hf_dataset_path"] as const;

/** For the `superRefine` of a section that has these keys. */
export function checkTraceKeys(keys: CommonTraceKeys, context: z.RefinementCtx): void {
  const [first, second] = SOURCES.filter((key) => keys[key] !== undefined);
  if (!first) complain(context, [], "needs trace_files, trace_directory or hf_dataset_path");
  if (second) complain(context, [second], `cannot go with ${first}: keep one of them`);
  if (keys.use_static_model && keys.static_model_name === "") {
    complain(context, ["static_model_name"], "is required when use_static_model is true");
  }
}

/** The model that a recorded call asks for; undefined for the plan's own. */
export function modelFor(keys: CommonTraceKeys, recorded: string | undefined): string | undefined {
  if (keys.use_static_model) return keys.static_model_name;
  const mapping = keys.model_mapping ?? {};
  return recorded !== undefined && Object.hasOwn(mapping, recorded) ? mapping[recorded] : undefined;
}
