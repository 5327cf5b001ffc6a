import { join } from "node:path";
import { COMMON_WORDS } from "../../../agent/prompts/words.ts";
import { jsonLines } from "../traces.ts";
import type { World } from "./observe.ts";
import { CONTEXT_LIMIT, SERVER, SIDE, TOKENIZER_FILES } from "./services.ts";
import { otelTraces } from "../text_traces.ts";
import { wekaTraces } from "../block_traces.ts";

// The plans in which each key is tried. Between them they hold every kind of data, load, API, metrics
// and fleet, and each also fills in the sections of the other kinds.

/** Values by dotted key. Null removes a key. */
export type Keys = Record<string, unknown>;

export interface Context {
  name: string;
  keys: Keys;
  world: World;
}

function words(count: number, from: number) {
  return Array.from({ length: count }, (_, at) => COMMON_WORDS[(from + at * at) % 64]).join(" ");
}

function rows(from: number) {
  return Array.from({ length: 40 }, (_, at) => {
    const prompt = words(at === 1 ? 2 * CONTEXT_LIMIT : 3 + at * 5 % 11, from + at);
    const reply = words(3 + at * 7 % 11, at);
    const turns = [{ from: "human", value: prompt }, { from: "gpt", value: reply }];
    const offered = [{ name: "find" }];
    return {
      plain: { prompt, other: words(6, at + 9), reply, length: 5 + at % 3, offered },
      turns,
    };
  });
}

function trace(gapMs: number, input: number) {
  return Array.from({ length: 9 }, (_, at) => (
    { timestamp: at * gapMs, input_length: input + at, output_length: 3 + at, hash_ids: [1] }
  ));
}

function log() {
  return Array.from({ length: 9 }, (_, at) => {
    const body = { prompt: words(5 + at, at), max_tokens: 3 + at };
    return { timestamp: 50 * at, session_id: `s${at % 2}`, body };
  });
}

export function writeInputs(folder: string) {
  const pem = (name: string) =>
    `-----BEGIN CERTIFICATE-----\n${btoa(name)}\n-----END CERTIFICATE-----\n`;
  const login = { client_id: "id", client_secret: "secret", refresh_token: "refresh" };
  const files = {
    ...TOKENIZER_FILES,
    "rows.jsonl": jsonLines(rows(0).map(({ plain }) => plain)),
    "other_rows.jsonl": jsonLines(rows(7).map(({ plain }) => plain)),
    "chats.jsonl": jsonLines(rows(0).map(({ turns }) => ({ conversations: turns }))),
    "trace.jsonl": jsonLines(trace(50, 50)),
    "other_trace.jsonl": jsonLines(trace(80, 30)),
    "log.jsonl": jsonLines(log()),
    "weka.jsonl": jsonLines(wekaTraces(1)),
    "other_weka.jsonl": jsonLines(wekaTraces(5)),
    "wekas/traces.jsonl": jsonLines(wekaTraces(3)),
    "otel.jsonl": jsonLines(otelTraces("one")),
    "other_otel.jsonl": jsonLines(otelTraces("two")),
    "otels/traces.jsonl": jsonLines(otelTraces("three")),
    "corpus.txt": words(300, 0),
    "other_corpus.txt": words(300, 5),
    "first.pem": pem("first"),
    "second.pem": pem("second"),
    "google.json": JSON.stringify({
      type: "authorized_user",
      ...login,
      token_uri: `${SIDE}/token`,
    }),
  };
  for (const name of ["wekas", "otels"]) Deno.mkdirSync(join(folder, name));
  for (const [name, text] of Object.entries(files)) {
    Deno.writeTextFileSync(join(folder, name), text);
  }
}

/** Pauses, counts of media and their places are smaller than the lengths. */
export function scaleOf(key: string) {
  if (key.includes("insertion_point")) return 0.07;
  if (key.includes(".multimodal.")) return 0.4;
  return key.includes("tool_call_latency_sec") ? 0.02 : 1;
}

const DISTRIBUTIONS = [
  "input_distribution",
  "output_distribution",
  ...["system_prompt_len", "question_len", "output_len"].map((key) => `shared_prefix.${key}`),
  ...[
    "dynamic_system_prompt_len",
    "turns_per_conversation",
    "input_tokens_per_turn",
    "output_tokens_per_turn",
    "tool_call_latency_sec",
  ].map((key) => `conversation_replay.${key}`),
];

export function spread(type: string, scale = 1) {
  return { type, min: 3 * scale, max: 13 * scale, mean: 7 * scale, std_dev: 4 * scale };
}

function lengths(input: string, output: string) {
  return { "data.input_distribution": spread(input), "data.output_distribution": spread(output) };
}

const COMMON: Keys = {
  // Every field of this shape counts.
  ...Object.fromEntries(
    DISTRIBUTIONS.map((key) => [`data.${key}`, spread("skew_normal", scaleOf(key))]),
  ),
  "server.base_url": SERVER,
  "tokenizer.pretrained_model_name_or_path": "./tokenizer.json",
  "data.shared_prefix.num_groups": 4,
  "data.shared_prefix.num_prompts_per_group": 2,
  "data.conversation_replay.num_conversations": 3,
  "data.conversation_replay.shared_system_prompt_len": 5,
  "load.base_seed": 1,
  "fleet.agents": 1,
  "thresholds": ["request_latency.p99 < 1s"],
  "report.goodput.constraints": { ttft: 99, tpot: 99, itl: 99, ntpot: 99, request_latency: 99 },
  "storage.local_storage.path": "report",
};

const CHAT = { "api.type": "chat" };
const WHOLE_REPLIES = { "api.streaming": false };
const ROWS = { "data.type": "file", "data.path": "rows.jsonl" };
const NO_LENGTHS = { "data.input_distribution": null, "data.output_distribution": null };
const RATES = { "load.stages": [{ rate: 12, duration: 0.5 }, { rate: 16, duration: 0.5 }] };
const POISSON = { ...RATES, "load.type": "poisson" };
const REPLAY = { "load.type": "trace_replay", "load.trace.file": "trace.jsonl" };
const BROKER = { broker: ["us", "eu", "eu"] };
const REGIONS = { "fleet.agents": 3, "fleet.regions": { us: {}, eu: {} } };
const ADAPTERS = {
  "load.lora_traffic_split": [{ name: "a", split: 0.5 }, { name: "b", split: 0.5 }],
};
const PROMETHEUS = { "metrics.prometheus": { url: SIDE, scrape_interval: 1 } };
const STRUCTURED = { "api.response_format.json_schema": { type: "object" } };
const UPLOADS = {
  "storage.google_cloud_storage": { bucket_name: "first", endpoint_url: SIDE },
  "storage.simple_storage_service": { bucket_name: "first", endpoint_url: SIDE },
  "storage.influxdb": { url: SIDE, bucket: "first" },
};

function closed(requests: number) {
  return {
    "load.type": "concurrent",
    "load.stages": [{ concurrency_level: 2, num_requests: requests }],
  };
}

const OLDER_LENGTHS = {
  "data.shared_prefix": {
    num_unique_system_prompts: 4,
    num_users_per_system_prompt: 2,
    system_prompt_len: spread("skew_normal"),
    question_len: 5,
    output_len: 5,
    question_distribution: spread("skew_normal"),
    output_distribution: spread("skew_normal"),
  },
};

const TABLE: [name: string, keys: Keys, world?: World][] = [
  ["random, constant, uploads", { "data.type": "random", ...RATES, ...UPLOADS, ...STRUCTURED }],
  ["synthetic chat, poisson, scraped, regions", {
    "data.type": "synthetic",
    "data.corpus_file_path": "corpus.txt",
    "metrics.type": "scrape",
    ...lengths("uniform", "poisson"),
    ...{ ...CHAT, ...POISSON, ...REGIONS, ...PROMETHEUS, ...ADAPTERS },
  }, BROKER],
  ["shared prefixes, concurrent, whole replies, Prometheus", {
    "data.type": "shared_prefix",
    "metrics.type": "prometheus",
    "fleet.agents": null,
    ...{ ...closed(12), ...WHOLE_REPLIES, ...PROMETHEUS },
  }],
  ["multi-turn chat, constant, the Hub, SLO headers", {
    "data.type": "shared_prefix",
    ...{ ...OLDER_LENGTHS, ...CHAT, ...RATES },
    "data.shared_prefix.enable_multi_turn_chat": true,
    "tokenizer.pretrained_model_name_or_path": "org/first",
    "api.headers": {
      "x-slo-ttft-ms": "1",
      "x-slo-tpot-ms": "1",
      "x-slo-ttft-s": "99",
      "x-goal": "99999",
    },
  }],
  ["conversations, concurrent, any agents of a broker", {
    "data.type": "conversation_replay",
    "fleet.agents": null,
    "api.response_format.type": "json_object",
    ...closed(36),
  }, { broker: ["us"] }],
  ["conversations as sessions", {
    "data.type": "conversation_replay",
    "load.type": "trace_session_replay",
    "load.stages": [{ concurrent_sessions: 4, num_sessions: 16 }],
  }],
  ["a file, batch, one region", {
    "load.type": "batch",
    "load.concurrency_level": 2,
    "fleet.regions": { us: { base_url: "http://127.0.0.1:8004" } },
    "metrics.type": "default",
    ...{ ...ROWS, ...WHOLE_REPLIES, ...CHAT, "data.input_distribution": null },
  }, { broker: ["us"] }],
  ["ShareGPT, a trace's arrivals", {
    "data.type": "shareGPT",
    "data.path": "chats.jsonl",
    ...lengths("normal", "normal"),
    ...REPLAY,
  }],
  ["a trace's arrivals and lengths, the simulator", {
    "data.type": "random",
    "server": { type: "mock" },
    ...{ ...REPLAY, ...NO_LENGTHS },
  }],
  ["a trace's lengths, sweep", {
    "data.type": "synthetic",
    "data.trace.file": "trace.jsonl",
    "load.sweep": {
      type: "linear",
      num_requests: 16,
      timeout: 1.5,
      num_stages: 3,
      stage_duration: 1,
    },
  }],
  ["recorded requests on their own times", {
    "data.type": "requests",
    "data.path": "log.jsonl",
    "server.ignore_eos": true,
    ...{ ...REPLAY, "load.trace.file": "log.jsonl" },
  }],
  ["mock data, search", {
    "data.type": "mock",
    ...lengths("lognormal", "fixed"),
    "server.api_key": "first-key",
    "load.search": { min_rate: 6, max_rate: 24, stage_duration: 1, tolerance: 0.5 },
    "thresholds": ["request_latency.p99 < 0.7s"],
  }],
  ["Weka traces, sessions", {
    "data.type": "weka_trace_replay",
    "data.weka_trace_replay": {
      trace_files: ["weka.jsonl"],
      default_block_size: 8,
      default_max_tokens: 5,
    },
    "load.type": "trace_session_replay",
    "load.stages": [{ concurrent_sessions: 2, num_sessions: 12 }],
  }],
  ["OTel traces, sessions", {
    "api.type": "chat",
    "data.type": "otel_trace_replay",
    "data.otel_trace_replay": { trace_files: ["otel.jsonl"], default_max_tokens: 5 },
    "load.type": "trace_session_replay",
    "load.stages": [{ concurrent_sessions: 2, num_sessions: 12 }],
  }],
  ["rerank of a file's rows, concurrent", {
    "api.type": "rerank",
    "data.batch_size": 2,
    "report.goodput.constraints": { request_latency: 99 },
    ...{ ...ROWS, ...closed(12), "data.input_distribution": null },
  }],
];

export const CONTEXTS: Context[] = TABLE.map(([name, keys, world = {}]) => (
  { name, keys: { ...COMMON, ...keys }, world }
));
