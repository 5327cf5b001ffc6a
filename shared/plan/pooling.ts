// What a plan may ask of the APIs that generate nothing: embeddings and rerank.
import { GOODPUT_KEYS, metricNamed } from "../metrics/catalog.ts";
import { sendsRecorded } from "./replay_rules.ts";
import { parseThreshold } from "./values/threshold.ts";
import { generates } from "./values/apis.ts";
import { constantOf } from "./values/distribution.ts";
import { at, LIMITS, type Problems } from "./values/fields.ts";
import type { Plan } from "./written_plan.ts";

/** Takes out what only generation has, so that nothing acts on it. The keys' scopes name it. */
export function withoutGeneration(plan: Plan): Plan {
  if (generates(plan.api)) return plan;
  const { response_format: _format, ...api } = plan.api;
  const { output_distribution: _lengths, ...data } = plan.data;
  return {
    ...plan,
    server: { ...plan.server, ignore_eos: false },
    api: { ...api, streaming: false },
    data: { ...data, use_chat_template: false },
  };
}

/** The inputs of each request, where the plan sets them. */
export function packingOf({ api, data }: Pick<Plan, "api" | "data">): number | undefined {
  return generates(api) ? undefined : data.batch_size;
}

export function batchSizeOf(plan: Pick<Plan, "api" | "data">): number {
  return packingOf(plan) ?? 1;
}

/** Whether only an API that generates has this metric. */
export function needsOutput(metric: string): boolean {
  return metric === "output_tokens_per_sec" || metricNamed(metric)?.needs !== undefined;
}

function* metricProblems({ api, data, thresholds, report }: Plan): Problems {
  const lack = (metric: string): string => `needs ${metric}, which api.type ${api.type} lacks`;
  for (const [index, text] of thresholds.entries()) {
    const { metric } = parseThreshold(text);
    if (metric === "inputs_per_sec" && sendsRecorded({ data })) continue;
    if (generates(api) ? metric !== "inputs_per_sec" : !needsOutput(metric)) continue;
    const instead = generates(api) ? "requests_per_sec" : "request_latency or inputs_per_sec";
    yield at(`thresholds.${index}`, `${lack(metric)}: use ${instead}`);
  }
  for (const key of generates(api) ? [] : GOODPUT_KEYS.filter(needsOutput)) {
    if (report.goodput?.constraints[key] === undefined) continue;
    yield at(`report.goodput.constraints.${key}`, `${lack(key)}: use request_latency`);
  }
}

function* loadProblems({ api, data, load, server }: Plan): Problems {
  const clash = `does not go with api.type ${api.type}`;
  if (load.type === "batch") {
    yield at(
      "load.type",
      `batch ${clash}: a batch saves replies, and vectors and scores are not kept. ` +
        "Use concurrent, with num_requests",
    );
  }
  if (load.abandon) yield at("load.abandon", `${clash}, which has no stream to leave: remove it`);
  if (data.type === "conversation_replay") {
    yield at("data.type", `${data.type} ${clash}, which gives no reply to talk on: use random`);
  }
  if (data.type === "shared_prefix" && data.shared_prefix?.enable_multi_turn_chat) {
    yield at(
      "data.shared_prefix.enable_multi_turn_chat",
      `${clash}, which gives no reply to talk on: remove it`,
    );
  }
  for (const field of api.type === "rerank" ? ["query", "documents"] : ["input"]) {
    if (field in server.extra_body) yield at(`server.extra_body.${field}`, "is set by data");
    const omitted = server.omit_fields.indexOf(field);
    if (omitted < 0) continue;
    yield at(`server.omit_fields.${omitted}`, `names ${field}, which requests need: remove it`);
  }
}

function* sizeProblems(plan: Plan): Problems {
  const { input_distribution: lengths, trace, path, type } = plan.data;
  const size = batchSizeOf(plan);
  if (size === 1 || path !== undefined || type === "shareGPT") return;
  if (trace && type !== "shared_prefix") {
    yield at(
      "data.batch_size",
      "does not go with a trace's lengths, which are those of whole requests: remove it, or " +
        "give data.input_distribution and take only the arrivals from load.trace",
    );
  }
  const tokens = size * (constantOf(lengths) ?? lengths?.max ?? 0);
  if (tokens <= LIMITS.tokens) return;
  yield at(
    "data.batch_size",
    `makes requests of up to ${tokens} tokens, and the most is ${LIMITS.tokens}: lower it`,
  );
}

export function* poolingProblems(plan: Plan): Problems {
  yield* metricProblems(plan);
  if (generates(plan.api)) return;
  yield* loadProblems(plan);
  yield* sizeProblems(plan);
}
