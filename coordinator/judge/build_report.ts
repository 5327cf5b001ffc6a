// Turns a run's record into its report: the totals, each part of the load, and the verdict.
import { tabulate } from "../../shared/collections.ts";
import { withoutIdleData } from "../../shared/plan/workloads.ts";
import { VERSION } from "../../shared/version.ts";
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
  costOf,
  distributionsOf,
  resultsOf,
  scalarsOf,
  statisticsOf,
} from "../report/statistics.ts";
import { searchedOf } from "../results/answers/search.ts";
import { mergeByName, mergeResults, splitBy } from "../results/merge.ts";
import type { AgentRecord, RunRecord, WorkloadRecord } from "../results/record.ts";
import { steadyOver } from "../results/steady.ts";
import { recordFor } from "../results/workload_view.ts";
import { sizingOf } from "./answers/sizing.ts";
import { stageOf } from "./build_stage.ts";
import { byName, replicasOf } from "./by_name.ts";
import { basisOf } from "./causes/basis.ts";
import { slowReplicas } from "./causes/slow_replicas.ts";
import { stepAt } from "./conclusions/capacity.ts";
import { type Concluded, concluded, type ConcludedStage } from "./conclusions/conclusion.ts";
import { kneeOf } from "./conclusions/knee.ts";
import { judge } from "./conclusions/verdict.ts";
import { findingsOf, timelineOf } from "./unjudged_parts.ts";
import type { Evidence } from "./warnings/evidence.ts";
import { warningsOf } from "./warnings/warnings.ts";

const AGENT_METRICS = [
  "ttft",
  "request_latency",
  "schedule_delay",
  "connect_time",
  "event_loop_lag",
] as const;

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
    // Goodput leaves out workloads that have no limits, and an agent's results cannot be split so.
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

/** Statistics are cached until their histograms change, so calling this often is cheap. */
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
