import { DATASET_TYPES } from "../../shared/plan/data_section.ts";
import { API_TRAITS, API_TYPES } from "../../shared/plan/values/apis.ts";
import { type Draft, flagError, type Override } from "./draft.ts";
import { applyLoadFlags, secondsOf } from "./load_flags.ts";

interface ShortFlag {
  /** The name of its value in the help; a switch has none. */
  takes?: string;
  help: string;
  /** Absent for the flags that shape the load, which are applied together. */
  apply?: (draft: Draft, value: string, flag: string) => void;
}

function sets(key: string, fixed?: string): ShortFlag["apply"] {
  return (draft: Draft, value: string, flag: string): void => draft.set(key, fixed ?? value, flag);
}

function setUrl(draft: Draft, url: string, flag: string): void {
  draft.set("server.base_url", url.includes("://") ? url : `http://${url}`, flag);
  if (draft.get("server.type") === "mock") {
    draft.set("server.type", "auto", flag);
    // The plan's simulator is replaced on purpose, so its settings are not worth a warning.
    const isTuned = draft.flagsAround(["server", "mock"]).length > 0;
    if (draft.get("server.mock") && !isTuned) draft.set("server.mock", null, flag);
  }
  if (/\/chat\/completions\/?$/.test(url) && !draft.get("api.type")) {
    draft.set("api.type", "chat", flag);
  }
}

/** An API also goes by the name of its route. */
function setApi(draft: Draft, name: string, flag: string): void {
  const byRoute = API_TYPES.find((type) => API_TRAITS[type].route === `/${name}`);
  draft.set("api.type", byRoute ?? name, flag);
}

function dataTypeOf(draft: Draft): string {
  const implied = ["shared_prefix", "conversation_replay"].find((key) => draft.get(`data.${key}`));
  return String(draft.get("data.type") ?? (draft.get("data.path") ? "file" : implied ?? "random"));
}

function isDataset(type: string): boolean {
  return DATASET_TYPES.some((name) => name.toLowerCase() === type.toLowerCase());
}

function setDataset(draft: Draft, path: string, flag: string): void {
  if (!isDataset(dataTypeOf(draft))) {
    draft.set("data.type", "file", flag);
    // The lengths of generated prompts would turn into filters on the rows.
    for (const key of ["input_distribution", "output_distribution", "use_chat_template"]) {
      if (!draft.flagAt(["data", key, "min"]) && !draft.flagAt(["data", key, "max"])) {
        draft.set(["data", key], null, flag);
      }
    }
  }
  draft.set("data.path", path, flag);
}

function setTokens(draft: Draft, tokens: string, flag: string): void {
  const side = flag === "--input-tokens" ? "input" : "output";
  const type = dataTypeOf(draft);
  if (type === "requests") {
    const remedy = side === "input" ? "leave this flag out" : "use --server.extra_body.max_tokens";
    throw flagError(flag, `recorded bodies have their own lengths; ${remedy}`);
  }
  if (
    draft.get("data.trace") || (draft.get("load.trace") && !draft.get("data.input_distribution"))
  ) {
    const orElse = side === "output"
      ? ", or set --data.output_distribution for rows with none"
      : "";
    throw flagError(flag, `the trace gives the lengths; leave this flag out${orElse}`);
  }
  if (side === "input" && isDataset(type)) {
    throw flagError(
      flag,
      "a dataset has its own lengths; filter with --data.input_distribution.max",
    );
  }
  if (side === "input" && type === "shared_prefix") {
    throw flagError(flag, "use --data.shared_prefix.system_prompt_len and .question_len");
  }
  if (type === "mock") draft.set("data.type", "random", flag);
  const key = type === "shared_prefix"
    ? "shared_prefix.output_len"
    : type === "conversation_replay"
    ? `conversation_replay.${side}_tokens_per_turn`
    : `${side}_distribution`;
  draft.set(`data.${key}`, tokens, flag);
  if (type === "shared_prefix") draft.set("data.shared_prefix.output_distribution", null, flag);
}

const SHAPES_LOAD = /^--(rate$|concurrency$|load($|\.(type|stages|sweep|search)))/;

/** The log's own timestamps are the load, unless other flags give one. */
function setLog(draft: Draft, path: string, flags: ReadonlyMap<string, string>): void {
  const flag = "--replay";
  if (flags.has("--dataset")) throw flagError("--dataset", "cannot go with a log to replay");
  draft.set("data.type", "requests", flag);
  draft.set("data.path", path, flag);
  if ([...flags.keys()].some((other) => SHAPES_LOAD.test(other))) return;
  draft.set("load.type", "trace_replay", flag);
  for (const key of ["stages", "sweep", "search", "concurrency_level"]) {
    draft.set(["load", key], null, flag);
  }
  if (!draft.flagAt(["load", "trace", "file"])) draft.set("load.trace.file", path, flag);
}

function setSpeed(draft: Draft, speed: string, flag: string): void {
  if (String(draft.get("load.type")).toLowerCase() !== "trace_replay") {
    throw flagError(flag, "only a load on recorded timestamps has a speed; leave this flag out");
  }
  const section = draft.get("data.trace") && !draft.get("load.trace") ? "data" : "load";
  draft.set(`${section}.trace.speed`, speed.replace(/[x×]$/i, ""), flag);
}

function addThreshold(draft: Draft, threshold: string, flag: string): void {
  const present = [draft.get("thresholds") ?? []].flat();
  if (typeof draft.get("thresholds") === "string") draft.set("thresholds", present, flag);
  draft.set(["thresholds", present.length], threshold, flag);
}

/** In the order they are applied. */
export const SHORT_FLAGS: Record<string, ShortFlag> = {
  "--url": { takes: "URL", help: "the server, such as http://localhost:8000", apply: setUrl },
  "--model": {
    takes: "NAME",
    help: "the model (default: the server's first)",
    apply: sets("server.model_name"),
  },
  "--chat": { help: "use /v1/chat/completions", apply: sets("api.type", "chat") },
  "--api": {
    takes: "TYPE",
    help: "chat, responses, messages, embeddings or rerank (default: completion)",
    apply: setApi,
  },
  "--wait": {
    takes: "TIME",
    help: "how long the server may take to come up",
    apply: (draft, time, flag) => draft.set("server.wait_seconds", secondsOf(time), flag),
  },
  "--insecure": {
    help: "do not check the server's certificate",
    apply: sets("server.verify_tls", "false"),
  },
  "--no-ffi": {
    help: "time replies without the system's libraries",
    apply: sets("load.timestamps", "user"),
  },
  "--rate": { takes: "N", help: "requests a second, for the whole fleet; 5,10 gives a stage each" },
  "--concurrency": {
    takes: "N",
    help: "keep N requests in flight, in place of a rate; 1,2,4 gives a stage each",
  },
  "--duration": { takes: "TIME", help: "length of each stage: seconds, or 90s, 5m, 2h" },
  "--requests": { takes: "N", help: "requests in each stage, in place of a duration" },
  "--dataset": {
    takes: "PATH",
    help: "take prompts from a file, a folder or hf://datasets/ORG/NAME",
    apply: setDataset,
  },
  "--replay": { takes: "LOG", help: "send recorded requests, as the command replay does" },
  "--speed": {
    takes: "N",
    help: "replay a log or a trace N times as fast as it was recorded",
    apply: setSpeed,
  },
  "--input-tokens": { takes: "N", help: "tokens in each prompt", apply: setTokens },
  "--output-tokens": { takes: "N", help: "tokens in each reply", apply: setTokens },
  "--batch-size": {
    takes: "N",
    help: "inputs in each embeddings or rerank request",
    apply: sets("data.batch_size"),
  },
  "--tokenizer": {
    takes: "NAME",
    help: "a Hugging Face model, folder or file (default: the model's)",
    apply: sets("tokenizer.pretrained_model_name_or_path"),
  },
  "--seed": {
    takes: "N",
    help: "the random seed; the same seed sends the same traffic",
    apply: sets("load.base_seed"),
  },
  "--threshold": {
    takes: "RULE",
    help: 'exit 3 unless this condition holds, such as "ttft.p99 < 500ms" (repeatable)',
    apply: addThreshold,
  },
  "--gpus": { takes: "N", help: "the deployment's GPUs", apply: sets("report.gpus") },
  "--hourly-price": {
    takes: "N",
    help: "what the deployment costs an hour",
    apply: sets("report.hourly_price"),
  },
  "--target-rate": {
    takes: "N",
    help: "work out replicas, GPUs and cost for N requests a second",
    apply: sets("report.target_rate"),
  },
  "--agents": {
    takes: "N",
    help: "agents to start, or to wait for with --nats",
    apply: sets("fleet.agents"),
  },
  "--repeat": {
    takes: "N",
    help: "run the plan N times, and give confidence intervals",
    apply: sets("experiment.repeats"),
  },
  "--label": { takes: "TEXT", help: "a name for the run", apply: sets("label") },
  "--out": { takes: "DIR", help: "the report folder", apply: sets("storage.local_storage.path") },
};

export function isShortFlag(flag: string): boolean {
  return Object.hasOwn(SHORT_FLAGS, flag);
}

/** `dotted` have been applied already. */
export function applyShortFlags(draft: Draft, overrides: Override[], dotted: Override[]): void {
  const flags = new Map([...dotted, ...overrides].map(({ flag, value }) => [flag, value]));
  const source = ["--dataset", "--replay"].find((flag) => flags.has(flag));
  if (source && draft.get("workloads")) {
    throw flagError(
      source,
      "does not say which workload it is for; use --workloads.NAME.data.path",
    );
  }
  if (flags.has("--replay")) setLog(draft, flags.get("--replay")!, flags);
  applyLoadFlags(draft, flags);
  for (const [name, { apply }] of Object.entries(SHORT_FLAGS)) {
    for (const { flag, value } of overrides) if (flag === name) apply?.(draft, value, flag);
  }
}
