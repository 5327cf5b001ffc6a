// Turns one stage's record into its entry in the report: its figures, thresholds and conclusion.
import { tabulate } from "../../shared/collections.ts";
import { isIdle, isMeasuredStage } from "../../shared/load/stage.ts";
import { EXEMPLAR_KINDS } from "../../shared/metrics/exemplars.ts";
import type { ReportStage } from "../report/schema.ts";
import {
  COMPARED_LATENCIES,
  costOf,
  ratio,
  resultsOf,
  statisticsOf,
} from "../report/statistics.ts";
import { levelOf, searchedOf } from "../results/answers/search.ts";
import { splitBy } from "../results/merge.ts";
import type { RunRecord, StageRecord } from "../results/record.ts";
import { steadyOf } from "../results/steady.ts";
import { stageFor } from "../results/workload_view.ts";
import { byName, replicasOf } from "./by_name.ts";
import { basisOf } from "./causes/basis.ts";
import { materialLimits, reachOf } from "./causes/client_limits.ts";
import { stillFilling } from "./causes/filling.ts";
import { settingOf, shortfallOf } from "./causes/shortfall.ts";
import type { ConcludedStage } from "./conclusions/conclusion.ts";
import { concludeStage, inSearch } from "./conclusions/stage.ts";
import { checkThresholds } from "./conclusions/thresholds.ts";
import { isSearch } from "./conclusions/verdict.ts";

const MAX_CLIENT_LIMITS = 20;
/** A stage's regions and workloads keep only the histograms that `compare` needs. */
const PART_HISTOGRAMS = [...COMPARED_LATENCIES, "output_tokens"] as const;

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

function offeredRatesOf(stage: StageRecord): Pick<ReportStage, "planned_rate" | "sent_rate"> {
  const { shape, scheduleSeconds, tally } = stage;
  // A stage of sessions plans when they begin, and so has no planned rate of requests.
  if (scheduleSeconds === null || stage.requests.sessions) {
    return { planned_rate: null, sent_rate: null };
  }
  const sending = (tally.spans.starts.last - stage.start * 1000) / 1000;
  const sent = tally.counters.started - tally.counters.out_of_sockets;
  const whole = stage.end !== null && !stage.stopped;
  // An unfinished stage is measured from its start to its last request: n requests span n − 1 gaps.
  const rateOf = (count: number, seconds: number): number | null =>
    whole ? ratio(count, seconds) : sent > 1 ? ratio(count - 1, sending) : null;
  return {
    planned_rate: shape.kind === "rate"
      ? (shape.rate + shape.end_rate) / 2
      : rateOf(stage.requests.planned, scheduleSeconds),
    sent_rate: rateOf(sent, Math.max(scheduleSeconds, sending)),
  };
}

/** Null if the agents' own lag could explain all of the growth. */
function queueGrowthOf(stage: StageRecord): number | null {
  const growth = stage.end === null || stage.stopped ? null : stage.queueGrowth ?? null;
  return growth !== null && growth * stage.scheduleSeconds! > reachOf(stage) ? growth : null;
}

/** A stage's only region gets no histograms, since they would repeat the stage's. */
function regionsOf(record: RunRecord, stage: StageRecord): ReportStage["regions"] {
  return byName(stage.regions, (region, name) => {
    const own = basisOf(record, [stage], { region: name });
    const figures = stage.regions.size > 1
      ? resultsOf(region, own, 0, PART_HISTOGRAMS)
      : statisticsOf(region, own, 0);
    return { ...figures, steady: steadyOf(stage, record.stages, { region: name }) };
  });
}

function workloadsIn(record: RunRecord, stage: StageRecord): ReportStage["workloads"] {
  return Object.fromEntries(record.workloads!.map((workload) => {
    const own = stageFor(stage, workload.name);
    const basis = basisOf(workload, [own]);
    return [workload.name, {
      ...resultsOf(own, basis, 0, PART_HISTOGRAMS),
      steady: steadyOf(stage, record.stages, { workload: workload.name }),
    }];
  }));
}

export function stageOf(record: RunRecord, stage: StageRecord): ConcludedStage {
  const { plan } = record;
  const { max_error_messages: messages, per_adapter_stage } = plan.report.request_lifecycle;
  const basis = basisOf(record, [stage]);
  const results = resultsOf(stage, basis, messages);
  const setting = settingOf(record);
  const regions = regionsOf(record, stage);
  const shortfall = shortfallOf({ ...stage, ...results, regions }, setting);
  const growth = queueGrowthOf(stage);
  const filling = stillFilling({ shape: stage.shape, ...results });
  const thresholds = !isMeasuredStage(stage) ? [] : checkThresholds(record, stage, shortfall)
    .map((result) => isSearch(record) ? inSearch(result, growth, filling) : result);
  // A lag that is small beside the latencies still matters if it could have caused a shortfall or a
  // miss.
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
    ...offeredRatesOf(stage),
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
