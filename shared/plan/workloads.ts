// A workload is a plan of its own, derived from the top-level sections and its own keys.
import { sumOf } from "../collections.ts";
import { Random } from "../load/random.ts";
import { metricNamed } from "../metrics/catalog.ts";
import { withStaticModel } from "./agent_traces/rules.ts";
import { needsOutput, withoutGeneration } from "./pooling.ts";
import { sendsRecorded, withoutShaping } from "./replay_rules.ts";
import { goodputLimits } from "./traits.ts";
import { isCacheRate } from "./values/threshold.ts";
import { generates } from "./values/apis.ts";
import { holdsCredential, isCredentialHeader } from "./values/credentials.ts";
import type { KeyPath } from "./values/marks.ts";
import { keyHeaders } from "./values/server_url.ts";
import type { Plan, PlannedWorkload } from "./written_plan.ts";

export interface Workload {
  /** Null in a plan without `workloads`. */
  readonly name: string | null;
  /** Its fraction of the load. The shares of a plan add up to 1. */
  readonly share: number;
  /** Has no `workloads`. It has seeds of its own, and the stages and thresholds of the run. */
  readonly plan: Plan;
}

/** Takes out what the plan's API and data have no use for. */
export function withoutUnused(plan: Plan): Plan {
  // A log's APIs are not known until it is read.
  return (sendsRecorded(plan) ? withoutShaping : withoutGeneration)(plan);
}

export function originOf(server: PlannedWorkload["server"]): string | undefined {
  return URL.parse(server?.base_url ?? "")?.origin;
}

/** Where the top level names no server, its credentials are for the one that all workloads name. */
function isOnOtherOrigin({ server, workloads = [] }: Plan, own: PlannedWorkload): boolean {
  const origin = originOf(own.server);
  if (origin === undefined) return false;
  const homes = server.base_url ? [server] : workloads.map((workload) => workload.server);
  return homes.some((home) => originOf(home) !== origin);
}

/** The top-level credentials that a workload does not get, as it names another origin. */
export function withheldFrom(plan: Plan, own: PlannedWorkload): KeyPath[] {
  if (!isOnOtherOrigin(plan, own)) return [];
  const { server, api } = plan;
  const keyHeader = server.api_key_header?.toLowerCase();
  return [
    ...server.api_key ? [["server", "api_key"]] : [],
    ...Object.entries(server.extra_body).filter(([name, value]) => holdsCredential(name, value))
      .map(([name]) => ["server", "extra_body", name]),
    ...Object.entries(api.headers ?? {})
      .filter(([name, value]) =>
        isCredentialHeader(name, value) || name.toLowerCase() === keyHeader
      )
      .map(([name]) => ["api", "headers", name]),
  ];
}

function entriesBut<Value>(
  map: Record<string, Value> | undefined,
  isLeftOut: (name: string) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([name]) => !isLeftOut(name)));
}

/** So that two workloads with like data do not send the same prompts. */
function seedFor(name: string, seed: number): number {
  return [...name].reduce((mixed, letter) => {
    const random = new Random(mixed, letter.codePointAt(0));
    return random.uint32() * 2 ** 16 + (random.uint32() >>> 16);
  }, seed);
}

function planOf(mix: Plan, own: PlannedWorkload): Plan {
  const { workloads: _workloads, ...top } = mix;
  const withheld = new Set(withheldFrom(mix, own).map((path) => path.join(".")));
  const { api_key: _key, ...keyless } = top.server;
  const server = {
    ...withheld.has("server.api_key") ? keyless : top.server,
    ...top.server.type === "mock" && own.server?.base_url && { type: "auto" as const },
    ...own.server,
    extra_body: {
      ...entriesBut(top.server.extra_body, (name) => withheld.has(`server.extra_body.${name}`)),
      ...own.server?.extra_body,
    },
  };
  // A header would win over the key, and send this workload's requests as another tenant's.
  const ofOwnKey = own.server?.api_key === undefined ? [] : keyHeaders(
    { ...server, api_key: "any" },
    server.base_url ?? "http://localhost",
    own.api?.type ?? top.api.type,
  );
  const ownHeaders = [...Object.entries(own.api?.headers ?? {}), ...ofOwnKey]
    .map(([name]) => name.toLowerCase());
  const headers = {
    ...entriesBut(
      top.api.headers,
      (name) => withheld.has(`api.headers.${name}`) || ownHeaders.includes(name.toLowerCase()),
    ),
    ...own.api?.headers,
  };
  const api = { ...top.api, ...own.api, ...top.api.headers && { headers } };
  const constraints = {
    ...entriesBut(top.report.goodput?.constraints, (key) => !generates(api) && needsOutput(key)),
    ...own.goodput?.constraints,
  };
  const { abandon: _abandon, ...staying } = top.load;
  return withStaticModel(withoutUnused({
    ...top,
    server,
    api,
    tokenizer: { ...top.tokenizer, ...own.tokenizer },
    data: own.data,
    load: {
      ...generates(api) ? top.load : staying,
      base_seed: seedFor(own.name, top.load.base_seed),
      salt: seedFor(own.name, top.load.salt ?? 0),
    },
    report: {
      ...top.report,
      ...(top.report.goodput || own.goodput) && { goodput: { constraints } },
    },
  }));
}

/** In the plan's order. A plan without `workloads` is its own only one. */
export function workloadsOf(plan: Plan): readonly Workload[] {
  if (!plan.workloads) return [{ name: null, share: 1, plan }];
  const total = sumOf(plan.workloads, ({ share }) => share);
  return plan.workloads.map((own) => ({
    name: own.name,
    share: own.share / total,
    plan: planOf(plan, own),
  }));
}

/** The plan as a report holds it. The top of a mix has no data, so its defaults are not shown. */
export function withoutIdleData(plan: Plan): Plan {
  return plan.workloads ? { ...plan, data: {} as Plan["data"] } : plan;
}

/** The limits that every workload has. Each request is judged by those of its own. */
export function commonGoodputLimits(plan: Plan): ReturnType<typeof goodputLimits> {
  const [first = [], ...others] = workloadsOf(plan).map((one) =>
    Object.entries(goodputLimits(one.plan))
  );
  return Object.fromEntries(
    first.filter(([key, limit]) =>
      others.every((limits) => limits.some((other) => other[0] === key && other[1] === limit))
    ),
  );
}

/** Whether the requests of a workload's plan can show a threshold's metric. */
export function hasMetric(plan: Plan, metric: string): boolean {
  const { api } = plan;
  if (metric === "goodput") return Object.keys(goodputLimits(plan)).length > 0;
  if (metric === "inputs_per_sec") return !generates(api) || sendsRecorded(plan);
  if (!generates(api)) return !needsOutput(metric) && !isCacheRate(metric);
  return api.streaming || metricNamed(metric)?.needs !== "streaming";
}

/** Where a key of a workload's own plan stands in the mix. */
export function pathInMix(path: KeyPath, index: number): KeyPath | null {
  if (path[0] === "report" && path[1] === "goodput") return ["workloads", index, ...path.slice(1)];
  const isOwn = ["server", "api", "tokenizer", "data"].includes(String(path[0]));
  return isOwn ? ["workloads", index, ...path] : null;
}
