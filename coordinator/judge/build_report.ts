import { tabulate } from "../../shared/collections.ts";
import { isIdle } from "../../shared/load/stage.ts";
import { EXEMPLAR_KINDS } from "../../shared/metrics/exemplars.ts";
import { withoutIdleData } from "../../shared/plan/workloads.ts";
import { VERSION } from "../../shared/version.ts";
import { levelOf, searchedOf } from "../results/answers/search.ts";
import type { Statistics } from "../report/results_schema.ts";
import { routeOf } from "../report/routes.ts";
import {
  type Report,
  REPORT_FORMAT,
  type ReportAgent,
  type ReportStage,
  type ReportWorkload,
} from "../report/schema.ts";
import {
  type Basis,
  COMPARED_LATENCIES,
  costOf,
  distributionsOf,
  ratio,
  resultsOf,
  scalarsOf,
  statisticsOf,
} from "../report/statistics.ts";
import { mergeByName, mergeResults, splitBy } from "../results/merge.ts";
import type {
  AgentRecord,
  Results,
  RunRecord,
  StageRecord,
  WorkloadRecord,
} from "../results/record.ts";
import { steadyOf, steadyOver } from "../results/steady.ts";
import { recordFor, stageFor } from "../results/workload_view.ts";
import { sizingOf } from "./answers/sizing.ts";
import { basisOf } from "./causes/basis.ts";
import { materialLimits, reachOf } from "./causes/client_limits.ts";
import { stillFilling } from "./causes/filling.ts";
import { shortfallOf } from "./causes/shortfall.ts";
import { slowReplicas } from "./causes/slow_replicas.ts";
import { stepAt } from "./conclusions/capacity.ts";
import { type Concluded, concluded, type ConcludedStage } from "./conclusions/conclusion.ts";
import { kneeOf } from "./conclusions/knee.ts";
import { concludeStage, inSearch } from "./conclusions/stage.ts";
import { checkThresholds } from "./conclusions/thresholds.ts";
import { isSearch, judge } from "./conclusions/verdict.ts";
import { findingsOf, timelineOf } from "./unjudged_parts.ts";
import type { Evidence } from "./warnings/evidence.ts";
import { warningsOf } from "./warnings/warnings.ts";

const MAX_CLIENT_LIMITS = 20;
const AGENT_METRICS = [
  "ttft",
  "request_latency",
  "schedule_delay",
  "connect_time",
  "event_loop_lag",
] as const;

function byName<Part, Value>(
  parts: ReadonlyMap<string, Part>,
  convert: (part: Part, name: string) => Value,
): Record<string, Value> {
  return tabulate([...parts.keys()].sort(), (name) => convert(parts.get(name)!, name));
}

/** Absent unless some request had a replica. */
function replicasOf(
  stages: readonly StageRecord[],
  convert: (results: Results, replica: string) => Statistics,
): Pick<Report, "replicas"> {
  if (stages.every(({ cells }) => cells.names("replica").length === 0)) return {};
  const replicas = mergeByName(stages.map((stage) => splitBy(stage, "replica")));
  return { replicas: byName(replicas, convert) };
}

function exemplarsOf(
  { startedAt }: RunRecord,
  { exemplars }: StageRecord,
): ReportStage["exemplars"] {
  const timeOf = (start: number): string | null =>
    startedAt === null ? null : new Date(startedAt + start * 1000).toISOString();
  return tabulate(
    EXEMPLAR_KINDS,
    (kind) => (exemplars?.[kind] ?? []).map((one) => ({ time: timeOf(one.start), ...one })),
  );
}

function isJudged(record: RunRecord, { warmup, shape }: StageRecord): boolean {
  if (warmup || isIdle(shape)) return false;
  if (!isSearch(record)) return true;
  return levelOf(shape)! <= ((record.search && searchedOf(record.search).value) ?? -1);
}

function ratesOf(stage: StageRecord): Pick<ReportStage, "planned_rate" | "sent_rate"> {
  const { shape, scheduleSeconds, tally } = stage;
  // A rate of sessions plans no rate of requests.
  if (scheduleSeconds === null || stage.requests.sessions) {
    return { planned_rate: null, sent_rate: null };
  }
  const sending = (tally.spans.starts.last - stage.start * 1000) / 1000;
  const sent = tally.counters.started - tally.counters.out_of_sockets;
  const whole = stage.end !== null && !stage.stopped;
  // Part of a schedule is measured up to its last start, which leaves one gap fewer than starts.
  const rateOf = (count: number, seconds: number): number | null =>
    whole ? ratio(count, seconds) : sent > 1 ? ratio(count - 1, sending) : null;
  return {
    planned_rate: shape.kind === "rate"
      ? (shape.rate + shape.end_rate) / 2
      : rateOf(stage.requests.planned, scheduleSeconds),
    sent_rate: rateOf(sent, Math.max(scheduleSeconds, sending)),
  };
}

/** Null if the agents' own lag could be all there is to it. */
function queueGrowthOf(stage: StageRecord): number | null {
  const growth = stage.end === null || stage.stopped ? null : stage.queueGrowth ?? null;
  return growth !== null && growth * stage.scheduleSeconds! > reachOf(stage) ? growth : null;
}

/** A lone region's histograms would repeat its stage's. */
function regionsOf(record: RunRecord, stage: StageRecord): ReportStage["regions"] {
  return byName(stage.regions, (region, name) => {
    const own = basisOf(record, [stage], { region: name });
    const figures = stage.regions.size > 1
      ? resultsOf(region, own, 0, [...COMPARED_LATENCIES, "output_tokens"])
      : statisticsOf(region, own, 0);
    return { ...figures, steady: steadyOf(stage, record.stages, { region: name }) };
  });
}

function workloadsIn(record: RunRecord, stage: StageRecord): ReportStage["workloads"] {
  return Object.fromEntries(record.workloads!.map((workload) => {
    const own = stageFor(stage, workload.name);
    const basis = basisOf(workload, [own]);
    return [workload.name, {
      ...resultsOf(own, basis, 0, [...COMPARED_LATENCIES, "output_tokens"]),
      steady: steadyOf(stage, record.stages, { workload: workload.name }),
    }];
  }));
}

/** One stage of the report, with its conclusion. */
export function stageOf(record: RunRecord, stage: StageRecord): ConcludedStage {
  const { plan, goodputLimits } = record;
  const { max_error_messages: messages, per_adapter_stage } = plan.report.request_lifecycle;
  const basis = basisOf(record, [stage]);
  const results = resultsOf(stage, basis, messages);
  const setting = { plan, ending: record.ending.kind };
  const regions = regionsOf(record, stage);
  const shortfall = shortfallOf({ ...stage, ...results, regions }, setting);
  const growth = queueGrowthOf(stage);
  const filling = stillFilling({ shape: stage.shape, ...results });
  const thresholds = stage.warmup || isIdle(stage.shape)
    ? []
    : checkThresholds(plan.thresholds, stage, goodputLimits, shortfall, setting, record.workloads)
      .map((result) => isSearch(record) ? inSearch(result, growth, filling) : result);
  // A lag that is small beside the latencies still matters if it could have decided something.
  const wasDecisive = shortfall
    ? shortfall.kind === "unsent" && shortfall.limited_by === "client"
    : thresholds.some(({ limited_by }) => limited_by === "client");
  const limits = wasDecisive ? stage.clientLimits : materialLimits(stage);
  const steady = steadyOf(stage, record.stages);
  const figures: ReportStage = {
    index: stage.index,
    shape: stage.shape,
    warmup: stage.warmup,
    judged: isJudged(record, stage),
    start: stage.start,
    end: stage.end,
    stopped: stage.stopped,
    uncounted: stage.uncounted,
    ...ratesOf(stage),
    client_limited: limits.length > 0,
    client_limited_agents: new Set(limits.map((limit) => limit.agent)).size,
    client_limits: limits.slice(0, MAX_CLIENT_LIMITS).map(({ lag: _, ...limit }) => limit),
    queue_growth: growth,
    thresholds,
    ...results,
    steady,
    ...plan.report.gpus !== undefined &&
      {
        tokens_per_sec_per_gpu: ratio((steady ?? results).output_tokens_per_sec, plan.report.gpus),
      },
    errors: results.errors.map((group) => ({ ...group, span: stage.errorSpans?.get(group.label) })),
    cost: costOf(results, plan.report.hourly_price),
    regions,
    ...record.workloads && { workloads: workloadsIn(record, stage) },
    adapters: per_adapter_stage
      ? byName(
        splitBy(stage, "adapter"),
        (own, adapter) => resultsOf(own, basisOf(record, [stage], { adapter }), messages),
      )
      : {},
    ...replicasOf(
      [stage],
      (own, replica) => statisticsOf(own, basisOf(record, [stage], { replica }), 0),
    ),
    exemplars: exemplarsOf(record, stage),
  };
  return { ...figures, conclusion: concludeStage(figures, setting) };
}

function agentOf(agent: AgentRecord, basis: Basis, limited: ReadonlySet<string>): ReportAgent {
  return {
    id: agent.id,
    region: agent.region,
    weight: agent.weight,
    version: agent.version,
    state: agent.state,
    transport: agent.readiness?.transport ?? null,
    timestamps: agent.readiness?.timestamps ?? null,
    timestamps_reason: agent.readiness?.timestampsReason ?? null,
    joined_at: agent.joinedAt ?? null,
    replaced: agent.replaced ?? null,
    gone_at: agent.goneAt ?? null,
    clock_offset: agent.clockOffset,
    clock_uncertainty: agent.clockUncertainty,
    in_flight: agent.inFlight,
    silence: agent.silence,
    client_limited: limited.has(agent.id),
    ...scalarsOf(agent, basis),
    // An agent's results are not kept by workload, so those without limits cannot be left out.
    ...basis.withoutLimits?.length && { goodput: null },
    ...distributionsOf(agent.tally, AGENT_METRICS),
  };
}

function searchOf({ search }: RunRecord, stages: readonly ConcludedStage[]): Report["search"] {
  const failed_reason = stepAt(stages, search, "failed_value")?.conclusion?.reason ?? null;
  return search && { ...search, ...searchedOf(search), failed_reason };
}

/** A workload's entry in the report, and what its warnings are drawn from. */
function workloadOf(
  mix: RunRecord,
  stagesOfMix: readonly ReportStage[],
  workload: WorkloadRecord,
): Evidence & { summary: ReportWorkload } {
  const record = recordFor(mix, workload);
  const measured = record.stages.filter(({ warmup }) => !warmup);
  const basisIn = (region?: string): Basis => basisOf(record, measured, { region });
  const regions = mergeByName(measured.map((stage) => stage.regions));
  const messages = mix.plan.report.request_lifecycle.max_error_messages;
  const summary = {
    share: workload.share,
    api: record.plan.api.type,
    ...resultsOf(mergeResults(measured), basisIn(), messages),
    steady: steadyOver(measured.map(({ mix }) => mix!), mix.stages, { workload: workload.name }),
    ...findingsOf(record),
    ...regions.size > 1 &&
      { regions: byName(regions, (region, name) => statisticsOf(region, basisIn(name), 0)) },
  };
  const unjudged = { ...record, plan: { ...record.plan, thresholds: [] } };
  const stages = record.stages
    .map((stage, at) => ({ ...stageOf(unjudged, stage), judged: stagesOfMix[at]!.judged }));
  return { record, summary, stages };
}

/** What was worked out for a tally is reused until it changes, so calling this often is cheap. */
export function buildReport(record: RunRecord): Concluded {
  const { plan } = record;
  const messages = plan.report.request_lifecycle.max_error_messages;
  const measured = record.stages.filter((stage) => !stage.warmup);
  const basis = basisOf(record, measured);
  const summary = resultsOf(mergeResults(measured), basis, messages);
  const stages = record.stages.map((stage) => stageOf(record, stage));
  const regions = mergeByName(measured.map((stage) => stage.regions));
  const regionBases = new Map(
    [...regions.keys()].map((name) => [name, basisOf(record, measured, { region: name })]),
  );
  const basisIn = (region: string): Basis => regionBases.get(region) ?? basis;
  const adapters = mergeByName(measured.map((stage) => splitBy(stage, "adapter")));
  const workloads = new Map(
    record.workloads?.map((one) => [one.name, workloadOf(record, stages, one)]),
  );
  const slow = slowReplicas(record.stages).map((found) => found.slow.name);
  const limited = new Set(
    record.stages.filter(({ warmup }, at) => !warmup && stages[at]!.client_limited)
      .flatMap((stage) => stage.clientLimits.map((one) => one.agent)),
  );
  const report = concluded({
    format: REPORT_FORMAT,
    version: VERSION,
    id: record.id,
    started_at: record.startedAt === null ? null : new Date(record.startedAt).toISOString(),
    ending: record.ending.kind,
    ...judge(record, stages),
    warnings: warningsOf({ record, summary, stages }, workloads),
    search: searchOf(record, stages),
    sweep: record.sweep,
    batch: record.batch,
    ...record.resumes && { resumes: [...record.resumes] },
    summary: {
      ...summary,
      steady: steadyOver(measured, record.stages),
      cost: costOf(summary, plan.report.hourly_price),
    },
    stages,
    regions: byName(
      regions,
      (region, name) => ({
        ...resultsOf(region, basisIn(name), Math.min(messages, 1)),
        steady: steadyOver(measured, record.stages, { region: name }),
        ...routeOf(record, name),
      }),
    ),
    ...record.workloads &&
      { workloads: tabulate([...workloads.keys()], (name) => workloads.get(name)!.summary) },
    adapters: byName(
      adapters,
      (own, adapter) => resultsOf(own, basisOf(record, measured, { adapter }), messages),
    ),
    ...replicasOf(
      measured,
      (own, replica) =>
        resultsOf(own, basisOf(record, measured, { replica }), Math.min(messages, 1)),
    ),
    ...(slow.length > 0 && { slow_replicas: slow }),
    ...findingsOf(record),
    plan: withoutIdleData(plan),
    server_metrics: null,
    agents: record.agents.map((agent) => agentOf(agent, basisIn(agent.region), limited)),
    events: [...record.events],
    timeline: timelineOf(record, summary.tokens.output === null),
  });
  return { ...report, knee: kneeOf(report), ...sizingOf(report) };
}
