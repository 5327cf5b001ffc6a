// A workload is a plan of its own, derived from the top-level sections and its own keys.
import { sumOf } from "../collections.ts";
import { Random } from "../load/random.ts";
import { closedParts } from "../load/workload_parts.ts";
import { metricNamed } from "../metrics/catalog.ts";
import { withStaticModel } from "./agent_traces/rules.ts";
import { needsOutput, withoutGeneration } from "./pooling.ts";
import { sendsRecorded, withoutShaping } from "./replay_rules.ts";
import { conflictsIn, goodputLimits } from "./rules.ts";
import { isCacheRate, parseThreshold } from "./values/threshold.ts";
import { generates } from "./values/apis.ts";
import { holdsCredential, isCredentialHeader } from "./values/credentials.ts";
import { at, type Problem, type Problems } from "./values/fields.ts";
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

function* listProblems({ workloads = [], load }: Plan): Problems {
  for (const [index, { name }] of workloads.entries()) {
    if (workloads.findIndex((other) => other.name === name) === index) continue;
    yield at(`workloads.${index}.name`, "is used twice: names must differ");
  }
  if (load.type === "batch" || load.type === "trace_replay") {
    yield at(
      "load.type",
      `${load.type} cannot go with workloads, since its file decides every request: run each ` +
        "workload by itself, or use constant, poisson or concurrent",
    );
  }
}

/** Where a key of a workload's own plan stands in the mix. */
export function pathInMix(path: KeyPath, index: number): KeyPath | null {
  if (path[0] === "report" && path[1] === "goodput") return ["workloads", index, ...path.slice(1)];
  const isOwn = ["server", "api", "tokenizer", "data"].includes(String(path[0]));
  return isOwn ? ["workloads", index, ...path] : null;
}

/** What is wrong with a mix: between its workloads, and in the plan of each. */
export function conflictsInMix(mix: Plan): Problem[] {
  const between = [...listProblems(mix), ...regionProblems(mix)];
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
      const isMoot = covered.every((index) => alike.some((it) => it.index === index));
      return isMoot ? alike.filter(({ index }) => index === covered[0]) : [];
    }
    const isOfAll = alike.length === names.length && alike.every((it) => it.message === message);
    return isOfAll ? [{ path, message }] : alike.map(({ index, message }) => ({
      path,
      message: `${message} (in the workload ${names[index]})`,
    }));
  });
}
