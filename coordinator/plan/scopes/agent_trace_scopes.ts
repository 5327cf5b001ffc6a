import { AGENT_TRACE_TYPES } from "../../../shared/plan/agent_traces/common_keys.ts";
import { agentTraceKeys } from "../../../shared/plan/agent_traces/rules.ts";
import { runsSessions } from "../../../shared/plan/load_section.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import { nowhere, type Scope } from "./scope.ts";

function inEither(...names: string[]): string[] {
  return AGENT_TRACE_TYPES.flatMap((type) => names.map((name) => `data.${type}.${name}`));
}

function inWeka(...names: string[]): string[] {
  return names.map((name) => `data.weka_trace_replay.${name}`);
}

export const AGENT_TRACE_SCOPES: readonly Scope[] = [
  {
    keys: AGENT_TRACE_TYPES.map((type) => `data.${type}`),
    rule: "the traces are read only by the `data.type` of the section's name",
    applies: ({ data, path }) => data.type === path[1],
  },
  {
    keys: inEither("static_model_name"),
    rule: "it needs `use_static_model`",
    applies: ({ data }) => agentTraceKeys(data)?.use_static_model === true,
  },
  {
    keys: inEither("model_mapping"),
    rule: "`use_static_model` sends every request to one model",
    applies: ({ data }) => !agentTraceKeys(data)?.use_static_model,
  },
  {
    keys: inEither("predecessor_wait_timeout_sec"),
    rule: "a request waits until those before it end, which `load.request_timeout` bounds",
    applies: nowhere,
  },
  {
    keys: inWeka("include_errors", "override_tool_call_max_tokens", "bad_tool_call_handling"),
    rule: "a Weka trace records no errors and no function calls",
    applies: nowhere,
  },
  {
    keys: ["override_tool_call_max_tokens", "bad_tool_call_handling"]
      .map((name) => `data.otel_trace_replay.${name}`),
    rule: "under `disable_output_substitution`, no function call is forced or passed on",
    applies: ({ data }) => !data.otel_trace_replay?.disable_output_substitution,
  },
  {
    keys: ["data.columns.session"],
    rule: "only stages of sessions gather a dataset's rows, and only for an API that replies",
    applies: ({ api, load }) => runsSessions(load) && generates(api),
  },
  {
    keys: inWeka("datagen_workers"),
    rule: "prompts are written as they are sent",
    applies: nowhere,
  },
  {
    keys: inWeka("num_dataset_entries"),
    rule: "it limits only `hf_dataset_path`; a stage's `num_sessions` limits any traces",
    applies: ({ data }) => data.weka_trace_replay?.hf_dataset_path !== undefined,
  },
  {
    keys: inWeka("max_wait_ms", "trace_idle_gap_cap_seconds", "use_think_time_only"),
    rule: "`ignore_trace_delays` removes every pause",
    applies: ({ data }) => !data.weka_trace_replay?.ignore_trace_delays,
  },
  {
    keys: inWeka("trace_idle_gap_cap_seconds"),
    rule: "`max_wait_ms` is the lower limit on pauses, so raise that too",
    applies: ({ data: { weka_trace_replay: keys } }) =>
      1000 * keys!.trace_idle_gap_cap_seconds <= keys!.max_wait_ms,
  },
  {
    keys: ["data.shared_prefix.turns_per_conversation"],
    rule: "a user stops talking only under `enable_multi_turn_chat` in a stage of sessions",
    applies: ({ data, load }) => runsSessions(load) && !!data.shared_prefix?.enable_multi_turn_chat,
  },
];
