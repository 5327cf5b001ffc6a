const SECTION = "data.weka_trace_replay";

const FROM_HUB = { [`${SECTION}.trace_files`]: null, [`${SECTION}.hf_dataset_path`]: "org/first" };
const PART_OF_HUB = { ...FROM_HUB, [`${SECTION}.hf_dataset_path`]: { path: "org/first" } };
const STATIC = { [`${SECTION}.use_static_model`]: true, [`${SECTION}.static_model_name`]: "one" };

const TRIALS = {
  "trace_files": { value: ["other_weka.jsonl"] },
  "trace_directory": { value: "wekas", also: { [`${SECTION}.trace_files`]: null } },
  ...Object.fromEntries(["path", "revision", "name", "split", "data_files"].map((key) => [
    `hf_dataset_path.${key}`,
    {
      value: key === "path" ? "org/second" : "other",
      given: PART_OF_HUB,
      fails: true,
      in: "calls",
    },
  ])),
  "num_dataset_entries": { value: 1, given: FROM_HUB },
  "filter": { value: "id == 'second'" },
  "skip_invalid_files": {
    value: true,
    given: { [`${SECTION}.trace_files`]: ["trace.jsonl", "weka.jsonl"] },
    fails: true,
  },
  "use_static_model": { value: true, also: STATIC },
  "static_model_name": { value: "other", given: STATIC },
  "model_mapping": { value: { big: "other" } },
  "default_max_tokens": { value: 9 },
  "max_wait_ms": { value: 10 },
  "trace_idle_gap_cap_seconds": { value: 0.01 },
  "duplicate_sessions_target": { value: 3, given: { "load.stages.0.num_sessions": null } },
  "default_block_size": { value: 4 },
  "bad_tool_call_handling": { value: "use_recorded" },
  "predecessor_wait_timeout_sec": { value: 1 },
  "datagen_workers": { value: 2 },
};

export const WEKA_TRIALS = {
  ...Object.fromEntries(Object.entries(TRIALS).map(([key, it]) => [`${SECTION}.${key}`, it])),
  "data.shared_prefix.turns_per_conversation": {
    value: 2,
    given: {
      "data.type": "shared_prefix",
      "data.shared_prefix.enable_multi_turn_chat": true,
      "load.type": "trace_session_replay",
      "load.stages": [{ concurrent_sessions: 1, num_sessions: 1 }],
    },
  },
};

const OTEL = "data.otel_trace_replay";
const WEKA_ONLY =
  /^(num_dataset_entries|trace_idle_gap_cap_seconds|default_block_size|datagen_workers)$/;

/** The keys that both kinds of trace have are tried alike, on files of their own. */
const AS_OTEL: Record<string, object> = JSON.parse(
  JSON.stringify(TRIALS).replaceAll("weka", "otel"),
);

export const OTEL_TRIALS = {
  ...Object.fromEntries(
    Object.entries(AS_OTEL).filter(([key]) => !WEKA_ONLY.test(key))
      .map(([key, it]) => [`${OTEL}.${key}`, it]),
  ),
  [`${OTEL}.filter`]: { value: "trace_id == 'second'" },
  "data.columns.session": {
    value: "length",
    given: {
      "load.type": "trace_session_replay",
      "load.stages": [{ concurrent_sessions: 1, num_sessions: 2 }],
      "load.concurrency_level": null,
    },
  },
};
