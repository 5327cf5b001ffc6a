import { sumOf } from "../../../shared/collections.ts";
import { sumRequests } from "../../../shared/metrics/request_counts.ts";
import { counted } from "../../../shared/text.ts";
import {
  formatNames,
  formatSeconds,
  formatShare,
  formatStages,
  outOf,
} from "../../report/numbers.ts";
import { placesOf } from "../../report/roster.ts";
import type { ReportStage } from "../../report/schema.ts";
import { MATERIAL_SHARE, waitForHandshakes } from "../../results/agent_health.ts";
import { waitedFor } from "../causes/regions.ts";
import { capsOf, metOutage, outlasting, TOLERATED_SHORTFALL } from "../causes/shortfall.ts";
import { stepAt } from "../conclusions/capacity.ts";
import { boundsErrors, isFailing } from "../conclusions/stage.ts";
import type { Checks, Evidence } from "./evidence.ts";

/**
 * An agent this busy catches up slowly, so even this little lag raises the p99s by more than
 * itself.
 */
const STRAINED = { chunksPerSecond: 10_000, lagSeconds: 0.003 };
const FEW_REPLIES = 10;
const REPLIES_IN_A_STEP = 2;

function clientLimited({ stages }: Evidence): string | null {
  const limited = stages.filter((stage) => stage.client_limited && !stage.warmup);
  const first = limited[0];
  if (first === undefined) return null;
  const others = first.client_limited_agents - 1;
  return `The load generator was the bottleneck in ${formatStages(limited)}. ` +
    first.client_limits[0]!.message +
    (others > 0 ? ` (And ${counted(others, "more agent")}.)` : "");
}

/**
 * One pause can raise the p99 of TTFT for a wave of requests, yet hardly show in the p99 of the
 * lag.
 */
function firstTokensLate(record: Evidence["record"], stages: Evidence["stages"]): string | null {
  const lateIn = ({ index }: ReportStage): number =>
    record.stages[index]!.tally.counters.first_tokens_read_late;
  const affected = stages.filter((stage) =>
    !stage.warmup && !stage.client_limited &&
    lateIn(stage) > Math.max(FEW_REPLIES, stage.requests.succeeded / 100)
  );
  if (affected.length === 0) return null;
  return `An agent paused in ${formatStages(affected)}, and read the first token of ` +
    `${
      counted(sumOf(affected, lateIn), "request")
    } together with later ones. The p99 of TTFT can ` +
    "be too high by as much as the pause: add agents.";
}

function tailsInflated({ record, stages }: Evidence): string | null {
  // With kernel timestamps, a lag does harm only if it is longer than the gap between two tokens.
  const isStamped = record.agents.every(({ readiness }) => readiness?.timestamps !== "user");
  const affected = stages.filter((stage) => {
    const { warmup, client_limited, seconds, chunk_gap, event_loop_lag } = stage;
    if (warmup || client_limited || !seconds || !chunk_gap || !event_loop_lag) return false;
    const { connected_late, started } = record.stages[stage.index]!.tally.counters;
    const isExact = isStamped && !waitForHandshakes(connected_late, started);
    const harmless = isExact ? chunk_gap.p50 : chunk_gap.p99 * MATERIAL_SHARE;
    return chunk_gap.count / seconds / placesOf(record.agents) > STRAINED.chunksPerSecond &&
      event_loop_lag.p99 > Math.max(STRAINED.lagSeconds, harmless);
  });
  if (affected.length === 0) return firstTokensLate(record, stages);
  const lag = Math.max(...affected.map((stage) => stage.event_loop_lag!.p99));
  return `The agents were busy in ${formatStages(affected)} and lagged by ${formatSeconds(lag)} ` +
    "at p99. The p99 of TTFT and of chunk gaps can be too high by a few times that: add agents.";
}

function shortfall(
  stages: readonly ReportStage[],
  countIn: (stage: ReportStage) => number,
  explanation: string,
): string | null {
  const affected = stages.filter((stage) => countIn(stage) > 0);
  if (affected.length === 0) return null;
  const share = outOf(sumOf(affected, countIn), sumRequests(affected).planned, "request");
  return `${share} in ${formatStages(affected)} ${explanation}`;
}

function judged({ stages }: Evidence): ReportStage[] {
  return stages.filter((stage) => stage.judged);
}

function lost({ record, stages }: Evidence): string | null {
  const ids = record.agents.filter(({ state }) => state === "lost").map(({ id }) => id);
  const names = formatNames(ids);
  const cause = record.ending.kind === "running"
    ? "had not been reported when this checkpoint was written."
    : `belonged to a lost agent (${names}) and were never reported.`;
  return shortfall(stages, ({ requests }) => requests.lost, cause);
}

function uncounted({ stages }: Evidence): string | null {
  const affected = stages.filter((stage) => stage.uncounted);
  if (affected.length === 0) return null;
  return `An agent was lost, or left with none to take over, in ${formatStages(affected)}: the ` +
    "concurrency fell short, and more may have been sent than is counted.";
}

function outage({ record, stages }: Evidence): string | null {
  const affected = stages.filter(metOutage);
  if (affected.length === 0) return null;
  const cut = sumOf(affected, ({ cut }) => cut?.by_outage ?? 0);
  const cancelled = cut > 0 ? ` It cancelled ${counted(cut, "open request")}.` : "";
  return `The fleet was out of touch for longer than its lease of ${record.plan.fleet.lease_seconds} s, ` +
    `which stopped the load in ${formatStages(affected)}.${cancelled} What had finished is ` +
    "reported, but the rates there span a gap. To ride out such an outage, raise fleet.lease_seconds.";
}

function unsent(evidence: Evidence): string | null {
  // The stop itself can catch a request between falling due and being sent.
  const stages = judged(evidence).filter(({ stopped, requests: { unsent, planned } }) =>
    unsent > (stopped ? Math.max(1, planned * TOLERATED_SHORTFALL) : 0)
  );
  const caps = capsOf(stages, evidence.record.plan).map(({ remedy }) => remedy);
  const remedy = caps.length > 0 ? ` The plan held them back: ${caps.join(" and ")}.` : "";
  return shortfall(
    stages,
    ({ requests }) => requests.unsent,
    `fell due but were never sent, so the server had less load than planned.${remedy}`,
  );
}

/**
 * Requests that a stop cancelled get no warning, since the verdict says that the results are
 * partial.
 */
function cancelled(evidence: Evidence): string | null {
  const stages = judged(evidence);
  const consequence = "so the latencies leave them out.";
  const messages = [
    shortfall(
      stages,
      outlasting,
      `were cancelled unfinished, ${consequence} To wait longer, raise ` +
        "load.stage_teardown_grace_seconds.",
    ),
    shortfall(
      stages,
      ({ cut }) => cut?.by_leaving ?? 0,
      `were cancelled by an agent that left, ${consequence} They are not counted as errors.`,
    ),
  ];
  return messages.filter(Boolean).join(" ") || null;
}

function regionWaited({ record }: Evidence): string | null {
  const waits = record.stages.filter(({ warmup }) => !warmup)
    .flatMap((stage) => waitedFor(stage).map((wait) => ({ ...wait, stage })))
    .sort((a, b) => b.seconds - a.seconds);
  if (waits.length === 0) return null;
  const stages = [...new Set(waits.map(({ stage }) => stage))].sort((a, b) => a.index - b.index);
  const regions = formatNames([...new Set(waits.map(({ region }) => region))]);
  return `In ${formatStages(stages)}, the last replies in ${regions} took ` +
    `${waits.length > 1 ? "up to " : ""}${formatSeconds(waits[0]!.seconds)} longer than another ` +
    "region's. The whole fleet's rates include that wait; the other regions' own do not." +
    (record.plan.load.drain && stages[0] !== record.stages.at(-1)
      ? " With load.drain: false, the next stage would not have waited."
      : "");
}

/** Thresholds that hold while the queue grows would not hold in a longer stage. */
function queueGrowing(evidence: Evidence): string | null {
  const affected = judged(evidence).filter(({ queue_growth, thresholds }) =>
    queue_growth && thresholds.length > 0 && thresholds.every(({ passed }) => passed)
  );
  if (affected.length === 0) return null;
  return `The server's queue was still growing at the end of ${formatStages(affected)}, so it ` +
    "cannot keep up that load, and the latencies would rise in a longer stage.";
}

/** A server that sheds load answers the rest quickly, which satisfies any threshold on latency. */
function searchErrors({ record: { search }, stages }: Evidence): string | null {
  const found = stepAt(stages, search);
  if (!found || boundsErrors(found) || !isFailing(found)) return null;
  return `${formatShare(found.error_rate)} of the requests failed at the load found, which no ` +
    'threshold forbids. Add one, such as "error_rate < 1%".';
}

/** A server fills up only after about one reply's time, and a queue shows only after that. */
function searchStepsShort({ record: { search, plan }, stages }: Evidence): string | null {
  const latency = stepAt(stages, search)?.request_latency?.p50;
  const duration = plan.load.search?.stage_duration;
  if (!latency || !duration || duration >= latency * REPLIES_IN_A_STEP) return null;
  return `A step of ${formatSeconds(duration)} is too short to fill a server whose replies take ` +
    `${formatSeconds(latency)}, so the load found may be too high. Raise ` +
    `load.search.stage_duration to ${Math.ceil(latency * REPLIES_IN_A_STEP * 2)}.`;
}

/** Warnings about whether the load was the one planned, by code, gravest first. */
export const LOAD_CHECKS: Checks = {
  client_limited: clientLimited,
  requests_lost: lost,
  requests_uncounted: uncounted,
  fleet_outage: outage,
  requests_unsent: unsent,
  requests_cancelled: cancelled,
  region_waited: regionWaited,
  queue_growing: queueGrowing,
  search_ignores_errors: searchErrors,
  search_steps_short: searchStepsShort,
  tails_inflated: tailsInflated,
};
