// The checks that span several keys of a plan.
import { sumOf } from "../collections.ts";
import { conversationsNeeded, movesLoad, peakLoads } from "../load/region_shares.ts";
import { closedParts } from "../load/workload_parts.ts";
import { agentTraceProblems } from "./agent_traces/rules.ts";
import { USUAL_DATASETS } from "./data_section.ts";
import { replayProblems } from "./replay_rules.ts";
import { conversationCount, readsDataset } from "./traits.ts";
import type { Distribution } from "./values/distribution_schema.ts";
import { at, FRAMING_HEADER, LIMITS, type Problem, type Problems } from "./values/fields.ts";
import { LOAD_RULES } from "./load_rules.ts";
import { poolingProblems } from "./pooling.ts";
import { mediaProblems } from "./media_rules.ts";
import { apiNamedBy, isUsedAsTyped } from "./values/server_url.ts";
import { thresholdProblems } from "./threshold_rules.ts";
import { generates } from "./values/apis.ts";
import { parseThreshold } from "./values/threshold.ts";
import { pathInMix, workloadsOf } from "./workloads.ts";
import type { Plan } from "./written_plan.ts";

/** Where a plan stands in a mix: its fraction of the load, and the names of all the workloads. */
interface Part {
  readonly share: number;
  readonly names: readonly string[];
  /** Its requests in flight in a closed stage. */
  slotsOf?(stage: Plan["load"]["stages"][number]): number;
}

function* serverProblems({ server, api, fleet, metrics }: Plan): Problems {
  const regional = fleet.regions && Object.values(fleet.regions).every((it) => it.base_url);
  if (!server.base_url && server.type !== "mock" && !regional) {
    yield at("server.base_url", "is required: give the server's address here or with --url");
  }
  if (server.key_path && !server.cert_path) yield at("server.key_path", "needs server.cert_path");
  if (server.cert_path && !server.key_path) yield at("server.cert_path", "needs server.key_path");
  if (api.response_format?.type === "json_schema" && !api.response_format.json_schema) {
    yield at("api.response_format.json_schema", "is required, unless the type is json_object");
  }
  const { url, google_managed } = metrics?.prometheus ?? {};
  if (metrics?.type === "prometheus" && !url && !google_managed) {
    yield at(
      "metrics.prometheus.url",
      "is required when metrics.type is prometheus, unless google_managed is true",
    );
  }
  if (url && google_managed) {
    yield at(
      "metrics.prometheus.google_managed",
      "cannot go with metrics.prometheus.url: keep one",
    );
  }
  const input = api.type === "responses" && { input: "data" };
  const ownedBy = { prompt: "data", messages: "data", ...input, stream: "api.streaming" };
  for (const [field, key] of Object.entries(ownedBy)) {
    if (field in server.extra_body) yield at(`server.extra_body.${field}`, `is set by ${key}`);
  }
}

const OWN_HEADERS = [
  "host",
  "content-type",
  "user-agent",
  "authorization",
  "api-key",
  "x-api-key",
  "anthropic-version",
];

function* headerProblems({ server, api, report }: Plan): Problems {
  const isAmong = (name: string, others: (string | undefined)[]): boolean =>
    others.some((other) => other?.toLowerCase() === name.toLowerCase());
  const credentials = [server.api_key_header, api.session_token_header_key];
  const read = [
    ["report.group_by_header", report.group_by_header] as const,
    ...(report.capture_headers ?? [])
      .map((name, index) => [`report.capture_headers.${index}`, name] as const),
  ];
  for (const [key, name] of read) {
    if (name === undefined || !isAmong(name, credentials)) continue;
    yield at(key, "names a header that holds a credential in this plan: choose another");
  }
  const id = api.request_id_header;
  const taken = [...credentials, api.session_id_header_key, ...Object.keys(api.headers ?? {})];
  if (id !== undefined && (FRAMING_HEADER.test(id) || isAmong(id, [...OWN_HEADERS, ...taken]))) {
    yield at(
      "api.request_id_header",
      "names a header that requests use for something else: choose another, such as x-request-id",
    );
  }
}

const NEEDED_FIELDS = /^(prompt|messages|input|stream|max_(completion_|output_)?tokens)$/;

function* requestProblems({ server, api, fleet, load }: Plan): Problems {
  for (const { base_url } of [server, ...Object.values(fleet.regions ?? {})]) {
    const named = base_url && isUsedAsTyped(base_url) ? apiNamedBy(base_url) : api.type;
    if (named === api.type) continue;
    yield at(
      "api.type",
      `is ${api.type}, but a base_url ends in the ${named} endpoint: change one`,
    );
  }
  for (const [index, name] of server.omit_fields.entries()) {
    if (!NEEDED_FIELDS.test(name) && !(name === "model" && load.lora_traffic_split)) continue;
    const remedy = /^max_(completion_)?tokens$/.test(name)
      ? "set server.output_limit_field"
      : "remove it";
    yield at(`server.omit_fields.${index}`, `names ${name}, which requests need: ${remedy}`);
  }
}

function* adapterProblems({ load: { lora_traffic_split: adapters } }: Plan): Problems {
  if (!adapters) return;
  const sum = sumOf(adapters, (adapter) => adapter.split);
  if (Math.abs(sum - 1) > 1e-6) {
    yield at("load.lora_traffic_split", `must add up to 1, not ${Number(sum.toFixed(7))}`);
  }
  yield* repeatedNames(adapters, "load.lora_traffic_split");
}

function* repeatedNames(items: { name: string }[], key: string): Problems {
  const seen = new Set<string>();
  for (const [index, { name }] of items.entries()) {
    if (seen.has(name)) yield at(`${key}.${index}.name`, "is used twice: names must differ");
    seen.add(name);
  }
}

function* dataProblems(plan: Plan): Problems {
  if (plan.load.type === "batch" && !readsDataset(plan)) {
    yield at("data.type", "must be a dataset for a batch: use type file with a data.path");
  }
  const { data } = plan;
  if (readsDataset(plan) && !USUAL_DATASETS[data.type] && !data.path) {
    yield at("data.path", `is required for type ${data.type}`);
  }
  if (data.path && !readsDataset(plan)) {
    yield at("data.path", `is not read by type ${data.type}: remove it, or use type file`);
  }
  if (data.path?.startsWith("hf://") && !/^hf:\/\/datasets\/[^/]/.test(data.path)) {
    yield at("data.path", "must name a dataset on the Hub as hf://datasets/ORG/NAME");
  }
  if (data.use_chat_template && data.type !== "random") {
    yield at("data.use_chat_template", "needs data.type random");
  }
  if (data.prefix_hit_rate && data.type === "random") {
    const clash = (data.cache_bust && "data.cache_bust") ||
      (data.multimodal && "data.multimodal") ||
      (!generates(plan.api) && `api.type ${plan.api.type}`);
    if (clash) yield at("data.prefix_hit_rate", `does not go with ${clash}: remove one of the two`);
  }
}

/** The distributions that the data type draws from, each with whether it may be all zeros. */
function drawnDistributions({ data }: Plan): [string, Distribution | undefined, boolean][] {
  const { shared_prefix: prefix, conversation_replay: talk } = data;
  if (data.type === "shared_prefix" && prefix) {
    return (["system_prompt_len", "question_len", "output_len"] as const)
      .map((name) => [`shared_prefix.${name}`, prefix[name], name !== "output_len"]);
  }
  if (data.type === "conversation_replay" && talk) {
    const optional = ["dynamic_system_prompt_len", "tool_call_latency_sec"] as const;
    const needed = [
      "turns_per_conversation",
      "input_tokens_per_turn",
      "output_tokens_per_turn",
    ] as const;
    return [...optional, ...needed].map((name, index) => [
      `conversation_replay.${name}`,
      talk[name],
      index < optional.length,
    ]);
  }
  if (data.type !== "random" && data.type !== "synthetic") return [];
  return (["input_distribution", "output_distribution"] as const)
    .map((name) => [name, data[name], false]);
}

function* lengthProblems(plan: Plan): Problems {
  for (const [key, distribution, mayBeZero] of drawnDistributions(plan)) {
    if (!distribution) continue;
    const { type, min, max, mean } = distribution;
    if (!mayBeZero && (type === "fixed" ? mean : max) < 1) {
      yield at(`data.${key}`, "must be at least 1");
    } else if (type !== "uniform" && min < max && (mean < min || mean > max)) {
      yield at(`data.${key}.mean`, `is outside min and max (${min} to ${max}): set them too`);
    }
  }
}

function* conversationProblems(plan: Plan, { share, slotsOf }: Part): Problems {
  if (conversationCount(plan) > LIMITS.conversations) {
    const isReplay = plan.data.type === "conversation_replay";
    yield at(
      isReplay ? "data.conversation_replay.num_conversations" : "data.shared_prefix.num_groups",
      `${isReplay ? "" : "times num_prompts_per_group "}gives ${conversationCount(plan)} ` +
        `conversations, and agents hold at most ${LIMITS.conversations}: lower it`,
    );
  }
  const conversations = conversationCount(plan) || Infinity;
  const peaks = movesLoad(plan) ? Object.values(peakLoads(plan)) : [];
  const needed = sumOf(peaks, (peak) => conversationsNeeded(plan, peak * share));
  if (needed > conversations) {
    yield at(
      `load.stages.${plan.load.stages.findIndex(({ shares }) => shares)}.shares`,
      `needs ${needed} conversations, as each stays in its region and every region must have ` +
        `enough for its busiest stage: there are ${conversations}, so add some in data.${plan.data.type}`,
    );
    return;
  }
  for (const [index, stage] of plan.load.stages.entries()) {
    if ((slotsOf?.(stage) ?? stage.concurrency_level ?? 0) <= conversations) continue;
    yield at(
      `load.stages.${index}.concurrency_level`,
      `is above the number of conversations (${conversations}), which each have one request ` +
        `in flight: lower it, or add some in data.${plan.data.type}`,
    );
  }
}

function* breakerProblems(plan: Plan): Problems {
  yield* repeatedNames(plan.circuit_breakers, "circuit_breakers");
  const defined = new Set(plan.circuit_breakers.map((breaker) => breaker.name));
  for (const [index, name] of plan.load.circuit_breakers.entries()) {
    if (defined.has(name)) continue;
    yield at(`load.circuit_breakers.${index}`, `names "${name}", which circuit_breakers lacks`);
  }
}

/** What is wrong between keys that are each valid alone. */
export function conflictsIn(plan: Plan, part: Part = { share: 1, names: [] }): Problem[] {
  return [
    serverProblems,
    requestProblems,
    headerProblems,
    ...LOAD_RULES,
    adapterProblems,
    dataProblems,
    lengthProblems,
    mediaProblems,
    conversationProblems,
    breakerProblems,
    thresholdProblems,
    poolingProblems,
    replayProblems,
    agentTraceProblems,
  ].flatMap((rule) => [...rule(plan, part)]);
}

function* regionProblems({ workloads = [], fleet }: Plan): Problems {
  // A region's key and fallback belong to the top-level server, and must not meet another's.
  const clashes = {
    base_url: ["base_url", "api_key", "fallback_url"],
    api_key: ["api_key"],
    model_name: ["model_name"],
  } as const;
  const regions = Object.entries(fleet.regions ?? {});
  for (const [index, { server }] of workloads.entries()) {
    for (const field of ["base_url", "api_key", "model_name"] as const) {
      const [other] = regions.flatMap(([name, region]) =>
        clashes[field].filter((key) => region[key] !== undefined).map((key) => `${name}.${key}`)
      );
      if (server?.[field] === undefined || other === undefined) continue;
      yield at(
        `workloads.${index}.server.${field}`,
        `cannot go with fleet.regions.${other}: set it for workloads or for regions, not both`,
      );
    }
  }
}

function* workloadProblems({ workloads = [], load }: Plan): Problems {
  yield* repeatedNames(workloads, "workloads");
  if (load.type === "batch" || load.type === "trace_replay") {
    yield at(
      "load.type",
      `${load.type} cannot go with workloads, since its file decides every request: run each ` +
        "workload by itself, or use constant, poisson or concurrent",
    );
  }
}

/** What is wrong with a mix: between its workloads, and in the plan of each. */
export function conflictsInMix(mix: Plan): Problem[] {
  const between = [...workloadProblems(mix), ...regionProblems(mix)];
  if (between.length > 0) return between;
  const workloads = workloadsOf(mix);
  const names = workloads.map(({ name }) => name!);
  const shares = workloads.map(({ share }) => share);
  const found = workloads.flatMap(({ plan, share }, index) =>
    conflictsIn(plan, {
      share,
      names,
      slotsOf: ({ concurrency_level = 0, num_requests }) =>
        concurrency_level && closedParts(concurrency_level, num_requests, shares)[index]!.slots,
    }).map((problem) => ({ ...problem, index }))
  );
  const byKey = Map.groupBy(found, ({ path }) => JSON.stringify(path));
  return [...byKey.values()].flatMap((alike): Problem[] => {
    const { path, message } = alike[0]!;
    if (pathInMix(path, 0)) {
      return alike.map(({ index, message }) => ({ path: pathInMix(path, index)!, message }));
    }
    if (path[0] === "thresholds" && path.length > 1) {
      // It is enough that one of the workloads that a threshold covers has its metric.
      const selected = parseThreshold(mix.thresholds[Number(path[1])]!).workload;
      const covered = names.includes(selected!) ? [names.indexOf(selected!)] : [...names.keys()];
      const failsInAll = covered.every((index) => alike.some((it) => it.index === index));
      return failsInAll ? alike.filter(({ index }) => index === covered[0]) : [];
    }
    const isOfAll = alike.length === names.length && alike.every((it) => it.message === message);
    return isOfAll ? [{ path, message }] : alike.map(({ index, message }) => ({
      path,
      message: `${message} (in the workload ${names[index]})`,
    }));
  });
}
