import { join } from "node:path";
import { flatten, PLAN_SHAPE, type Shape } from "../../../coordinator/plan/shape.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { readsDataset } from "../../../shared/plan/traits.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import { PROJECT_ROOT } from "../process.ts";
import { type Keys, scaleOf } from "./contexts.ts";
import { isMediaKey, mediaTrial } from "./media_trials.ts";
import type { Observation, World } from "./observe.ts";
import { promptOf, SIDE } from "./services.ts";
import { OTEL_TRIALS, WEKA_TRIALS } from "./trace_trials.ts";

// How each key of the plan is tried. A new key needs an entry here, unless it is true or false.

export interface Trial {
  /** Differs from the default and from every context. A function gets the context's own value. */
  value: unknown;
  /** What must be so, with the key and without it, for an effect to show. */
  given?: Keys;
  /** What has to change with it for the plan to stay valid. */
  also?: Keys;
  world?: World;
  /** Where the effect must show, if not where that of its section does. */
  in?: "load" | "calls" | "files" | "warnings";
  /** The run cannot succeed here, but shows the effect before it fails. */
  fails?: true;
  /** The key asks for something that is so already, and the observation shows it. */
  isSoAlready?(seen: Observation, plan: Plan): boolean;
}

export const SHOWS_IN: Record<string, Trial["in"]> = {
  server: "load",
  api: "load",
  data: "load",
  load: "load",
  fleet: "load",
  circuit_breakers: "load",
  tokenizer: "calls",
  metrics: "calls",
  storage: "calls",
  thresholds: "files",
  report: "files",
};

/** Taken for the sake of inference-perf's configs, and always warned of. */
const NEVER_APPLY =
  /\.(total_count|trust_remote_code|worker_max_tcp_connections|use_server_output_tokens|predecessor_wait_timeout_sec|datagen_workers|weka_trace_replay\.(include_errors|override_tool_call_max_tokens|bad_tool_call_handling))$/;

/** What some context must show of a key. */
export function expectedOf(key: string) {
  return NEVER_APPLY.test(key) ? "warned" : "effect";
}

/** Every key that holds a value rather than more keys. Lists stand for their first item. */
export function leavesOf(shape: Shape = PLAN_SHAPE, key = ""): [string, Shape][] {
  const { properties, items, additionalProperties: others } = flatten(shape);
  const hasKeys = (inner: unknown) => inner instanceof Object && flatten(inner as Shape).properties;
  if (hasKeys(items)) return leavesOf(items, `${key}.0`);
  if (hasKeys(others)) return leavesOf(others as Shape, `${key}.us`);
  if (!properties) return [[key, shape]];
  // An experiment is tried in experiments_test.ts, and a workload's keys with those at the top.
  return Object.entries(properties)
    .filter(([name]) => key !== "" || !["experiment", "workloads"].includes(name))
    .flatMap(([name, child]) => leavesOf(child, key ? `${key}.${name}` : name));
}

/** A key's name in a workload, or null if it is the whole run's. The deepest go with their sections. */
export function inWorkload(key: string): string | null {
  return /^(server|api|tokenizer|data)(\.\w+){1,2}$/.test(key) ? `workloads.0.${key}` : null;
}

function values(table: Keys, rest: Omit<Trial, "value"> = {}): Record<string, Trial> {
  return Object.fromEntries(Object.entries(table).map(([key, value]) => [key, { value, ...rest }]));
}

function either(first: string, second: string) {
  return (now: unknown) => now === first ? second : first;
}

function startDifferently({ load }: Observation, { data }: Plan) {
  const starts = load.map(({ body }) =>
    promptOf(JSON.parse(body)).replace(/^(user|system) /, "").split(" ", 8).join()
  );
  // Rows may differ by chance, and come round again.
  return ["mock", "random", "synthetic"].includes(data.type) &&
    new Set(starts).size === load.length;
}

/** Embeddings and rerank never send what these keys turn off. */
function lacks(field: string) {
  return ({ load }: Observation, { api }: Plan) =>
    !generates(api) && load.every(({ body }) => !(field in JSON.parse(body)));
}

function breaker(trigger: object): Keys {
  return {
    "circuit_breakers": [{
      name: "faults",
      metrics: { matches: ["!error"] },
      triggers: [trigger],
    }],
    "load.circuit_breakers": ["faults"],
  };
}

const AT_ONCE = breaker({ type: "consecutive", threshold: 1 });
/** A slow server never finishes three requests in a second. */
const BY_WINDOW = {
  ...breaker({ type: "rate_over_window", threshold: 1, window_sec: 1, min_samples: 3 }),
  "load.sweep": (now?: object) => now && { ...now, stage_duration: 4 },
};
const TRIGGER = "circuit_breakers.0.triggers.0";
const OTHER_SIDE = "http://localhost:8005";
const HANG_UP = { share: 1, after_seconds: 0.1 };
const SLOW = { slowMs: 1000 };
const CLIENT_CERTIFICATE = { "server.cert_path": "first.pem", "server.key_path": "first.pem" };
const WAKE = {
  "fleet.wake": [`${SIDE}/first`],
  "fleet.wake_token": "first",
  "fleet.wait_seconds": 1,
};

const BUCKET = {
  bucket_name: "second",
  path: "elsewhere",
  report_file_prefix: "x-",
  endpoint_url: OTHER_SIDE,
};

function below(section: string, table: Keys): Keys {
  return Object.fromEntries(
    Object.entries(table).map(([key, value]) => [`${section}.${key}`, value]),
  );
}

const TRIALS: Record<string, Trial> = {
  ...WEKA_TRIALS as Record<string, Trial>,
  ...OTEL_TRIALS as Record<string, Trial>,
  ...values({
    "server.base_url": "http://127.0.0.1:8009",
    "server.max_model_len": 12,
    "server.api_key": "a-key",
    "server.output_limit_field": "max_completion_tokens",
    "server.omit_fields": ["stream_options"],
    "server.extra_body": { temperature: 0 },
    "api.type": either("chat", "completion"),
    "api.headers": (now: object) => ({ ...now, "x-team": "blue" }),
    "api.response_format.type": either("json_object", "json_schema"),
    "api.response_format.name": "other",
    "api.response_format.json_schema": { type: "array" },
    "api.session_id_header_key": "x-session",
    "api.session_token_header_key": "x-session-token",
    "api.request_id_header": "x-request-id",
    "tokenizer.revision": "other",
    "tokenizer.token": "hf_token",
    "tokenizer.pretrained_model_name_or_path": "org/second",
    "tokenizer.align": "always",
    "data.type": either("shared_prefix", "random"),
    "data.path": "other_rows.jsonl",
    "data.format": "text",
    "data.batch_size": 3,
    "data.query_tokens": 5,
    "data.trace.file": "other_trace.jsonl",
    ...below("data.columns", {
      prompt: "other",
      answer: "reply",
      output_tokens: "length",
      system: "other",
      query: "other",
      context: "other",
      tools: "offered",
    }),
    ...below("data.shared_prefix", {
      num_groups: 3,
      num_prompts_per_group: 1,
      num_unique_system_prompts: 3,
      num_users_per_system_prompt: 1,
      seed: 5,
    }),
    ...below("data.conversation_replay", {
      seed: 5,
      num_conversations: 4,
      shared_system_prompt_len: 9,
      max_model_len: 30,
    }),
    "load.type": either("poisson", "constant"),
    ...below("load.stages.0", {
      rate: 20,
      end_rate: 40,
      duration: 0.25,
      burstiness: 0.1,
      num_requests: 5,
      concurrency_level: 1,
      concurrent_sessions: 1,
      session_rate: 30,
      num_sessions: 2,
      timeout: 0.2,
    }),
    "load.think_time.scale": 3,
    "load.think_time.max": 0.01,
    "load.interval": 3,
    ...below("load.sweep", {
      type: "geometric",
      num_requests: 9,
      timeout: 1,
      num_stages: 2,
      stage_duration: 2,
      saturation_percentile: 1,
    }),
    ...below("load.search", { min_rate: 5, max_rate: 7, stage_duration: 0.5, tolerance: 0.2 }),
    ...below("load.search", { min: 5, max: 7 }),
    "load.search.over": "concurrency_level",
    ...below("load.trace", { file: "other_trace.jsonl", speed: 2, time_unit: "us" }),
    "load.concurrency_level": 3,
    "load.request_timeout": 0.1,
    "load.worker_max_concurrency": 1,
    "load.worker_max_tcp_connections": 1,
    "load.lora_traffic_split.0.name": "c",
    "load.on_error.pause": 0.5,
    "fleet.regions.us.base_url": "http://127.0.0.1:8009",
    "fleet.regions.us.api_key": "a-key",
    "thresholds": ["error_rate < 1%"],
    "metrics.type": either("scrape", "default"),
    ...below("metrics.prometheus", { url: OTHER_SIDE, scrape_interval: 2, filters: ['job="a"'] }),
    ...below("metrics.scrape", { urls: [`${SIDE}/metrics`], interval: 0.1 }),
    ...below("report.request_lifecycle", { percentiles: [42], max_error_messages: 0 }),
    ...below("report.goodput.constraints", {
      ttft: 1e-4,
      tpot: 1e-4,
      itl: 1e-4,
      ntpot: 1e-4,
      request_latency: 1e-4,
    }),
    "report.hourly_price": 10,
    "report.gpus": 2,
    "report.target_rate": 100,
    "report.group_by_header": "content-type",
    "report.capture_headers": ["content-type"],
    ...below("storage.google_cloud_storage", BUCKET),
    ...below("storage.simple_storage_service", {
      ...BUCKET,
      region_name: "eu-west-1",
      addressing_style: "virtual",
    }),
    ...below("storage.influxdb", {
      url: OTHER_SIDE,
      bucket: "second",
      org: "team",
      token: "a-token",
    }),
  }),
  ...values({
    "api.slo_unit": "s",
    "api.slo_ttft_header": "x-goal",
    "api.slo_tpot_header": "x-goal",
    "load.stages.0.warmup": true,
    "fleet.regions.us.share": 3,
    "storage.local_storage.path": "elsewhere",
    "storage.local_storage.report_file_prefix": "x-",
  }, { in: "files" }),
  ...values({ "load.stages.0.shares": { us: 1 } }, { in: "files" }),
  ...values(below("server.mock", { ttft: 1, token_gap: 1, capacity: 1, max_model_len: 99 }), {
    in: "calls",
  }),
  ...values({ "server.cert_path": "second.pem", "server.key_path": "second.pem" }, {
    given: CLIENT_CERTIFICATE,
  }),
  ...values(
    below("circuit_breakers.0", {
      "metrics.matches": ["`false`"],
      "metrics.rules": ["`false`"],
      "triggers.0.threshold": 99,
    }),
    { given: AT_ONCE, in: "files" },
  ),
  ...values({ "fleet.wake": [`${SIDE}/second`], "fleet.wake_token": "second" }, {
    given: WAKE,
    in: "calls",
    fails: true,
  }),
  "server.type": { value: "openai", isSoAlready: lacks("ignore_eos") },
  "server.ignore_eos": {
    value: (now?: boolean) => !(now ?? true),
    isSoAlready: lacks("ignore_eos"),
  },
  "api.streaming": { value: (now?: boolean) => !(now ?? true), isSoAlready: lacks("stream") },
  "server.api_key_header": { value: "x-key" },
  "server.wait_seconds": { value: 9, world: { serverIsUpAfterMs: 5000 }, fails: true },
  "server.ca_path": { value: join(PROJECT_ROOT, "tests/fixtures/authority.pem") },
  "server.verify_tls": { value: false, world: { isUntrusted: true }, in: "calls", fails: true },
  ...values({ "data.trace.format": "BurstGPT", "load.trace.format": "BurstGPT" }, { fails: true }),
  "data.corpus_file_path": { value: "other_corpus.txt", given: { "data.input_distribution": 60 } },
  ...values({ "server.model_name": "org/second", "fleet.regions.us.model_name": "org/second" }, {
    in: "files",
  }),
  ...values({ "data.subset": "other", "data.split": "test" }, { fails: true }),
  ...values({ "data.trace.block_size": 2, "load.trace.block_size": 2 }, { fails: true }),
  "data.trace.time_unit": {
    value: "us",
    given: { "data.trace.file": "trace.jsonl", "load.trace": null },
  },
  "data.trace.speed": { value: 2, given: { "data.trace.file": "trace.jsonl", "load.trace": null } },
  "data.truncation": { value: "left", given: { "data.input_distribution": null } },
  "metrics.prometheus.google_managed": { value: true, also: { "metrics.prometheus.url": null } },
  "data.prefix_hit_rate": { value: 0.6, fails: true },
  "data.cache_bust": { value: true, isSoAlready: startDifferently },
  "label": { value: "nightly", in: "files" },
  "load.salt": { value: 7 },
  "load.base_seed": {
    value: 2,
    // It promises that traffic repeats, which traffic that is not drawn from it does anyway.
    isSoAlready: (_, plan) =>
      plan.load.type !== "poisson" &&
      (readsDataset(plan) || plan.data.type === "conversation_replay"),
  },
  "load.stage_teardown_grace_seconds": { value: 0, world: SLOW },
  "load.stages.0.end_session_rate": {
    value: 40,
    given: { "load.stages.0": { session_rate: 8, duration: 0.5 } },
  },
  "load.timestamps": { value: "user", in: "files" },
  "load.transport": { value: "socket", in: "calls", fails: true },
  "load.abandon.share": { value: 0.5, given: { "load.abandon": HANG_UP }, fails: true },
  "load.abandon.after_seconds": { value: 0.15, given: { "load.abandon": HANG_UP }, fails: true },
  "load.abandon.after_tokens": {
    value: 1,
    given: { "load.abandon": { share: 1, after_tokens: 99 } },
    fails: true,
  },
  "load.new_connection_share": { value: 1, in: "files" },
  "fleet.regions.us.fallback_url": { value: "http://127.0.0.1:8009", in: "calls" },
  "load.num_workers": { value: 2, in: "files" },
  "load.lora_traffic_split.0.split": {
    value: 0.1,
    also: { "load.lora_traffic_split.1.split": 0.9 },
  },
  "load.circuit_breakers": { value: [], given: AT_ONCE, in: "files" },
  "circuit_breakers.0.name": {
    value: "other",
    given: AT_ONCE,
    also: { "load.circuit_breakers": ["other"] },
    in: "files",
  },
  ...values({ [`${TRIGGER}.window_sec`]: 9, [`${TRIGGER}.min_samples`]: 1 }, {
    given: BY_WINDOW,
    world: SLOW,
    in: "files",
  }),
  [`${TRIGGER}.type`]: {
    value: "consecutive",
    given: BY_WINDOW,
    also: below(TRIGGER, { window_sec: null, min_samples: null }),
    world: SLOW,
    in: "files",
  },
  "fleet.agents": { value: 2, in: "files" },
  "fleet.wait_seconds": { value: 1, world: { agentsComeAfterMs: 5000 }, fails: true },
  "fleet.outage_seconds": {
    value: 0,
    given: { "fleet.lease_seconds": 1 },
    world: { agentsAreSilentForMs: 4000, slowMs: 9000 },
    in: "files",
    fails: true,
  },
  "fleet.lease_seconds": {
    value: 1,
    given: { "fleet.lease_seconds": 3 },
    world: { agentsAreSilentForMs: Infinity, slowMs: 9000 },
    in: "files",
    fails: true,
  },
};

function inDistribution(key: string): Trial | undefined {
  const [field, around] = [key.split(".").at(-1)!, key.replace(/\.\w+$/, "")];
  const scale = scaleOf(key);
  if (field === "type") return { value: either("fixed", "uniform") };
  if (field === "variance") {
    const given = { [`${around}.std_dev`]: null, [key]: 16 * scale ** 2 };
    return { value: 0.01 * scale ** 2, given };
  }
  const value = {
    min: 6.5,
    max: 7.5,
    mean: 12,
    std_dev: 0.1,
    skew: -20 / scale,
    total_count: 1 / scale,
  }[field];
  return value === undefined ? undefined : { value: value * scale };
}

export function trialOf(key: string, shape: Shape, isInDistribution: boolean): Trial | undefined {
  if (isMediaKey(key)) {
    return mediaTrial(key, isInDistribution ? inDistribution(key) : undefined);
  }
  if (isInDistribution) return inDistribution(key);
  const flip = (now: unknown) => !(now ?? shape.default);
  return TRIALS[key] ?? (shape.type === "boolean" ? { value: flip } : undefined);
}
