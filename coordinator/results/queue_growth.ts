import type { Progress } from "../../shared/metrics/progress.ts";
import { type Moments, QUARTERS, type QueueTrend } from "../../shared/metrics/queue_trend.ts";

/** The least growth of the wait, in seconds a second. 0.02 means 2% more load than is served. */
const LEAST_SLOPE = 0.02;
/** Less growth than this in a whole stage is within a machine's jitter. */
const LEAST_GROWTH_MS = 50;
const STANDARD_ERRORS = 5;
/** By chance alone, a backlog drifts this many times `wanderMs` in about one stage of twenty. */
const WANDERS = 1.6;

/** Counting a stage's overrun into its length takes less evidence than calling it an overload. */
const OVERRUN_STANDARD_ERRORS = 3;

function standsOut(quarters: readonly Moments[], errors = STANDARD_ERRORS): boolean {
  const [first, last] = [quarters[0]!, quarters.at(-1)!];
  // The widest spread is taken for all, as a few samples can lie close together by chance.
  const variance = Math.max(...quarters.map((quarter) => quarter.variance));
  const error = Math.sqrt(variance / first.count + variance / last.count);
  return last.mean - first.mean > Math.max(LEAST_GROWTH_MS, errors * error);
}

/**
 * Near its limit, a server's backlog drifts up and down as replies are longer or shorter by chance,
 * and all waits drift with it. This is the typical drift from the first quarter to the last.
 */
function wanderMs(trend: QueueTrend, quarterMs: number): number {
  const [latency, ttft] = [trend.moments("latency", 0), trend.moments("ttft", 0)];
  const ownVariance = Math.max(0, latency.variance - (ttft.count > 1 ? ttft.variance : 0));
  const gapMs = quarterMs / latency.count;
  return Math.sqrt(ownVariance * (QUARTERS - 1) * latency.count) / latency.mean * gapMs;
}

function slopeOf(trend: QueueTrend, series: "ttft" | "latency", quarterMs: number): number | null {
  const quarters = Array.from({ length: QUARTERS }, (_, at) => trend.moments(series, at));
  const waits = quarters.map(({ mean }) => mean);
  // Random arrivals make waits swing. But a server that has work in hand answers at its own pace,
  // so it falls behind an evenly spaced schedule only if it is slower than that.
  const behind = waits.map((wait, at) => wait + trend.moments("offset", at).mean);
  const slope = (values: number[], from: number, to: number): number =>
    (values[to]! - values[from]!) / (to - from) / quarterMs;
  const slopes = [slope(waits, 0, 2), slope(waits, 0, 3), slope(behind, 1, 3)];
  const isEven = Math.abs(slope(behind, 0, 3) - slope(waits, 0, 3)) < LEAST_SLOPE / 10;
  // Long replies make TTFT rise in steps, so an even load may show none in its last quarter.
  if (series === "latency" || !isEven) slopes.push(slope(behind, 1, 2), slope(behind, 2, 3));
  const grows = slopes.slice(isEven ? 1 : 0).every((one) => one > LEAST_SLOPE);
  const outgrowsChance = behind[3]! - behind[0]! > WANDERS * wanderMs(trend, quarterMs);
  return grows && outgrowsChance && standsOut(quarters) ? slope(waits, 0, 3) : null;
}

/**
 * Seconds by which the server's wait grew in each second of a stage; null unless it still grew at
 * the end. A server that batches without limit shows its queue in the latency and not in the TTFT.
 */
export function queueGrowth(trend: QueueTrend, stageSeconds: number): number | null {
  const quarterMs = stageSeconds * 1000 / QUARTERS;
  return slopeOf(trend, "ttft", quarterMs) ?? slopeOf(trend, "latency", quarterMs);
}

/** A server whose output rose by more than this in the last quarter had not reached its limit. */
const STILL_RISING = 1.05;

/**
 * The same for the first calls of sessions. Their load builds up for as long as a session lasts, and
 * a server that batches slows down meanwhile, so its latency counts only once its output is flat.
 */
export function sessionQueueGrowth(
  trend: QueueTrend,
  stageSeconds: number,
  progress: Progress,
): number | null {
  const quarterMs = stageSeconds * 1000 / QUARTERS;
  const outputIn = (at: number): number =>
    progress.between("output", at * quarterMs, (at + 1) * quarterMs);
  const isFlat = outputIn(3) <= STILL_RISING * outputIn(2);
  return isFlat ? queueGrowth(trend, stageSeconds) : slopeOf(trend, "ttft", quarterMs);
}

function riseMs(trend: QueueTrend, series: "ttft" | "latency"): number {
  const quarters = Array.from(
    { length: QUARTERS },
    (_, at) => ({ at, ...trend.moments(series, at) }),
  )
    .filter(({ count }) => count > 1);
  if (quarters.length < 2 || !standsOut(quarters, OVERRUN_STANDARD_ERRORS)) return 0;
  const [first, last] = [quarters[0]!, quarters.at(-1)!];
  return (last.mean - first.mean) * QUARTERS / (last.at - first.at);
}

/** By how much replies took longer at a stage's end than at its start; 0 if chance explains it. */
export function overrunMs(trend: QueueTrend): number {
  return riseMs(trend, "latency");
}

/**
 * Waits rose, and not only while the server filled. Replies of mixed lengths can hide in the
 * latency a rise that shows in the TTFT.
 */
export function fellBehind(trend: QueueTrend, stageSeconds: number): boolean {
  return (["ttft", "latency"] as const).some((series) => {
    const lateRise = trend.moments(series, 3).mean - trend.moments(series, 1).mean;
    return riseMs(trend, series) > 0 && !(lateRise < LEAST_SLOPE * stageSeconds * 1000 / 2);
  });
}
