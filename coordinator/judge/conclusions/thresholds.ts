// Judges the plan's thresholds in one stage.
import { NANOSECONDS_PER_SECOND } from "../../../shared/metrics/tally.ts";
import { holds, parseThreshold, type Threshold } from "../../../shared/plan/values/threshold.ts";
import { hasMetric } from "../../../shared/plan/workloads.ts";
import { formatNumber, formatSeconds, formatShare, outOf } from "../../report/numbers.ts";
import type { ThresholdResult } from "../../report/schema.ts";
import { LAG_LIMIT_SECONDS } from "../../results/agent_health.ts";
import { resultsIn } from "../../results/merge.ts";
import { regionSpan } from "../../results/rate_seconds.ts";
import type { RunRecord, StageRecord } from "../../results/record.ts";
import { stageFor } from "../../results/workload_view.ts";
import { basisOf, type Limits } from "../causes/basis.ts";
import { reachOf } from "../causes/client_limits.ts";
import { Observation } from "../causes/observation.ts";
import { loadedRegions, shortfallIn } from "../causes/regions.ts";
import { isVoiding, settingOf, type Shortfall } from "../causes/shortfall.ts";
import { shortfallOfWorkload } from "../causes/workloads.ts";
import { recoveryResult } from "./recovered.ts";
import { noVerdict, REASONS, type Ruling, samplesNeeded, tooFew, unitOf } from "./ruling.ts";
import { originOf, spelledOut, withUnnamedErrors, worstOfEvery } from "./selectors.ts";

/** A figure stands for all the successes if no more than this share of them lack it. */
const TOLERATED_UNMEASURED = 0.1;

/** Null stands for a figure that could be anything. */
function mayHold(threshold: Threshold, figure: number | null): boolean {
  return figure === null || holds(threshold, figure);
}

/**
 * How late the agents may have been. One stall can set a maximum or a p99.9, yet not show in their
 * p99 lag.
 */
function reachFor({ stat }: Threshold, stage: StageRecord): number {
  const stall = (stage.mix ?? stage).tally.histograms.event_loop_lag.max / NANOSECONDS_PER_SECOND;
  const isExtreme = stat === "max" || (typeof stat === "number" && stat > 99);
  return Math.max(reachOf(stage), isExtreme && stall > LAG_LIMIT_SECONDS ? stall : 0);
}

/**
 * The ruling on a miss that the plan or the agents could have caused; null if only the server
 * could.
 */
function excuse(
  threshold: Threshold,
  seen: Observation,
  stage: StageRecord,
  shortfall: Shortfall | null,
): Ruling | null {
  if (threshold.metric === "ideal_cache_hit_rate") {
    return { outcome: "missed", limited_by: "plan", reason: "it follows from the prompts alone" };
  }
  const { ideal } = seen;
  if (ideal !== null && threshold.op.startsWith(">") && !holds(threshold, ideal)) {
    const reason = `the prompts allow only ${formatShare(ideal)}`;
    return { outcome: "missed", limited_by: "plan", reason };
  }
  if (shortfall && shortfall.limited_by !== "server" && mayHold(threshold, seen.ofWhatWasServed)) {
    return noVerdict(shortfall.limited_by, shortfall.reason);
  }
  const { held_for_slot, held_for_conversation, sessions_held } = stage.tally.counters;
  const onceSent = held_for_slot + held_for_conversation + sessions_held > 0
    ? seen.longestOnceSent
    : null;
  if (onceSent !== null && holds(threshold, onceSent)) {
    return noVerdict("plan", "the plan was the limit: only the wait at its caps made it miss");
  }
  const reach = reachFor(threshold, stage);
  const leeway = seen.leeway(reach, stage.scheduleSeconds === null);
  if (!holds(threshold, seen.value! + (threshold.op.startsWith("<") ? -leeway : leeway))) {
    return null;
  }
  const amount = reach < Infinity ? `, by up to ${formatSeconds(reach)} a request,` : "";
  return noVerdict("client", `the agents fell behind${amount} and may have caused the miss`);
}

/** A throughput can miss though every request succeeded, and then the reader is told how. */
function throughputMiss(
  threshold: Threshold,
  seen: Observation,
  stage: StageRecord,
): Ruling | null {
  // Sessions send more when they are answered sooner, so their plan offers no fixed rate.
  if (stage.requests.sessions) return null;
  const offered = seen.offeredIn(stage.scheduleSeconds);
  if (offered === null) return null;
  if (!holds(threshold, offered)) {
    const reason = `the plan offered only ${formatNumber(offered)} a second`;
    return { outcome: "missed", limited_by: "plan", reason };
  }
  const { first, last } = regionSpan(stage, threshold.region);
  const overrun = formatSeconds((last - first) / 1000 - stage.scheduleSeconds!);
  const reason = `all succeeded, but the last replies ended ${overrun} after the stage`;
  return { outcome: "missed", limited_by: "server", reason };
}

/** Why too many successes lack the metric for its figure to be judged; null if enough have it. */
function gapIn(threshold: Threshold, seen: Observation, succeeded: number): string | null {
  const { value, unmeasured } = seen;
  if (value === null && succeeded > 0 && threshold.metric === "ideal_cache_hit_rate") {
    return "the plan does not show what these prompts have in common";
  }
  if (value === null) return succeeded > 0 ? `no reply showed ${threshold.metric}` : null;
  const isGoodput = threshold.metric === "goodput";
  if (unmeasured <= (isGoodput ? 0 : succeeded * TOLERATED_UNMEASURED)) return null;
  const best = seen.ifUnmeasuredWereBest;
  const isSettled = isGoodput && holds(threshold, value)
    ? mayHold(threshold, best)
    : !holds(threshold, value) && !mayHold(threshold, best);
  if (isSettled) return null;
  const what = isGoodput ? "a time that goodput limits" : threshold.metric;
  return `${outOf(unmeasured, succeeded, "request")} did not show ${what}`;
}

function resultOf(
  threshold: Threshold,
  stage: StageRecord,
  limits: Limits,
  shortfall: Shortfall | null,
): ThresholdResult {
  const worst = worstOfEvery(
    threshold,
    stage,
    (one) => resultOf(one, stage, limits, shortfall),
  );
  if (worst !== null) return worst;
  const { text, metric, value: limit } = threshold;
  // If the threshold names a workload, `stage` already holds only that workload's part.
  const selector = { ...threshold, workload: undefined };
  const results = resultsIn(stage, selector);
  const basis = basisOf(limits, [stage], selector);
  const blended = limits.workloads?.filter(({ plan }) => hasMetric(plan, metric)).map((one) => {
    const own = resultsIn(stage, { ...selector, workload: one.name });
    const { goodputLimits } = one;
    return new Observation(threshold, own, { ...basis, goodputLimits, withoutLimits: [] });
  });
  const seen = new Observation(threshold, results, basis, blended);
  const { value: observed, samples } = seen;
  const needed = samplesNeeded(threshold);
  const gap = gapIn(threshold, seen, results.requests.succeeded);
  const passed = observed !== null && gap === null && holds(threshold, observed);
  const few = observed === null ? null : tooFew(samples, needed);

  function rule(): Ruling {
    if (shortfall && (isVoiding(shortfall) || passed)) {
      return noVerdict(shortfall.limited_by, shortfall.reason);
    }
    if (metric === "session_duration" && observed === null && results.requests.sessions?.planned) {
      return results.requests.sessions.failed > 0
        ? { outcome: "missed", limited_by: "server", reason: "no session succeeded" }
        : noVerdict("plan", "no session was played to its end");
    }
    if (gap !== null) return noVerdict("nobody", gap);
    const unnamed = passed ? withUnnamedErrors(selector, stage) : null;
    if (unnamed && !holds(threshold, new Observation(threshold, unnamed.results, basis).value!)) {
      return noVerdict("nobody", unnamed.doubt);
    }
    const atWorst = seen.ifNobodyHungUp;
    if (passed && (atWorst === null || !holds(threshold, atWorst))) {
      return noVerdict("plan", REASONS.hungUp);
    }
    if (passed && !(seen.ifNoneWasCut !== null && holds(threshold, seen.ifNoneWasCut))) {
      return noVerdict("plan", "the stage's end cut sessions that may have been too long");
    }
    if (passed) {
      return { outcome: few ? "too_few_samples" : "met", limited_by: "nobody", reason: few };
    }
    if (observed !== null) {
      return excuse(threshold, seen, stage, shortfall) ??
        throughputMiss(threshold, seen, stage) ??
        { outcome: "missed", limited_by: "server", reason: few };
    }
    const { failed, cancelled } = results.requests;
    if (failed + cancelled === 0 && threshold.replica !== undefined) {
      const named = stage.cells.names("replica").length > 0;
      const why = named
        ? "came from such a replica"
        : "named a replica (see report.group_by_header)";
      return noVerdict("nobody", `no reply ${why}`);
    }
    if (
      failed + cancelled === 0 && stage.overlaps && stage.shape.kind === "concurrent" &&
      !threshold.adapter
    ) {
      return noVerdict("nobody", "every user was still busy with an earlier stage");
    }
    if (failed + cancelled === 0) return noVerdict("plan", "no request was sent");
    if (failed + cancelled === results.tally.counters.abandoned) {
      return noVerdict("plan", `every user hung up before a reply showed ${metric}`);
    }
    return { outcome: "missed", limited_by: "server", reason: "no request succeeded" };
  }

  const figures = { unit: unitOf(threshold), limit, observed, samples, samples_needed: needed };
  const whole = { threshold: text, metric, ...figures, passed, ...rule() };
  if (threshold.within === undefined) return whole;
  return recoveryResult(threshold, stage, shortfall, { ...whole, gap });
}

export function checkThresholds(
  record: RunRecord,
  stage: StageRecord,
  shortfall: Shortfall | null,
): ThresholdResult[] {
  const { plan, goodputLimits, workloads } = record;
  const setting = settingOf(record);
  const loaded = loadedRegions(stage);
  // A region without load is skipped, since other stages judge it. In a search there are no others.
  const isResting = ({ region }: Threshold): boolean =>
    region !== undefined && stage.regions.has(region) && !loaded.includes(region) &&
    !plan.load.search;
  function judged(threshold: Threshold): ThresholdResult {
    const { region, workload } = threshold;
    const own = workloads?.find(({ name }) => name === workload);
    const part = own ? stageFor(stage, own.name) : stage;
    const ofPart = own ? shortfallOfWorkload(part, own.name, shortfall, setting) : shortfall;
    const ofRegion = region !== undefined
      ? shortfallIn(part, region, ofPart, { ...setting, plan: own?.plan ?? plan })
      : ofPart;
    return resultOf(threshold, part, own ?? { goodputLimits, workloads }, ofRegion);
  }
  return plan.thresholds.map(parseThreshold).flatMap((written) => {
    // `workload:*` skips the workloads that lack the metric, unless they all do.
    const having = workloads?.filter(({ plan }) => hasMetric(plan, written.metric));
    const names = (having?.length ? having : workloads ?? []).map(({ name }) => name);
    return spelledOut(written, { region: loaded, workload: names })
      .filter((one) => !isResting(one)).map((one) => ({ ...judged(one), ...originOf(written) }));
  });
}
