import { isIdle } from "../../shared/load/stage.ts";
import { NANOSECONDS_PER_MS, type Span } from "../../shared/metrics/tally.ts";
import type { Results, StageRecord } from "./record.ts";

/**
 * From the stage's first start to the region's own last end, so that it never includes a wait for
 * another region's replies. Without a region, it is the whole stage's. A workload's part of a
 * stage is treated as a region is.
 */
export function regionSpan(stage: StageRecord, region?: string): Span {
  const { starts, requests: whole } = (stage.mix ?? stage).tally.spans;
  const part = region === undefined || stage.regions.size === 1
    ? stage.mix && stage
    : stage.regions.get(region);
  const own = part?.tally.spans.requests;
  if (own === undefined) return whole;
  // A schedule runs on for a region that has sent its last request. A closed loop does not.
  const isClosed = stage.scheduleSeconds === null && own.first <= own.last;
  return { first: whole.first, last: isClosed ? own.last : Math.max(own.last, starts.last) };
}

/** For how long the slots of a closed loop were taken by these requests, in all. */
function slotTimeMs({ tally: { histograms, counters } }: Results): number {
  return (histograms.request_latency.sum + histograms.failed_latency.sum) / NANOSECONDS_PER_MS +
    counters.abandoned_ms;
}

/** The time that the clock gave a stage, or Infinity where a count or a stop may have ended it sooner. */
function allottedMs({ shape, scheduleSeconds, end, stopped }: StageRecord): number {
  if (end === null || stopped) return Infinity;
  if (shape.kind !== "concurrent") return scheduleSeconds! * 1000;
  return shape.num_requests === null ? shape.duration! * 1000 : Infinity;
}

/**
 * Where stages overlap, the last replies of one arrive during the next. `ownMs` is the part of the
 * span that this stage's own load needed.
 */
function spanOnClock(stage: StageRecord, region?: string): Span & { ownMs: number } {
  const own = region === undefined ? undefined : stage.regions.get(region);
  const [part, first, allotted] = [own ?? stage, stage.start * 1000, allottedMs(stage)];
  const last = Math.max(
    regionSpan(stage, region).last,
    first + (allotted < Infinity ? allotted : 0),
  );
  if (stage.requests.sessions) {
    // The sessions of a rate go on sending long after the stage's own time.
    const ownMs = stage.shape.kind === "rate" ? Infinity : allotted;
    return { first, last, ownMs: Math.min(last - first, ownMs) };
  }
  const neededMs = stage.shape.kind === "concurrent"
    ? Math.max(allotted, slotTimeMs(part) / (own?.slots || stage.shape.concurrency))
    : allotted + (part.overrunMs ?? 0);
  return { first, last, ownMs: Math.min(last - first, neededMs) };
}

/** What the rates of these stages, or of one region in them, divide by. Null if they had no load. */
export function rateSeconds(stages: readonly StageRecord[], region?: string): number | null {
  let [sumMs, coveredMs, reached] = [0, 0, -Infinity];
  for (const stage of stages.filter(({ shape }) => !isIdle(shape))) {
    const span: Span & { ownMs?: number } = (stage.overlaps ? spanOnClock : regionSpan)(
      stage,
      region,
    );
    if (span.first >= span.last) continue;
    sumMs += span.ownMs ?? span.last - span.first;
    coveredMs += Math.max(
      0,
      span.last - Math.max(span.first, stage.overlaps ? reached : -Infinity),
    );
    reached = Math.max(reached, span.last);
  }
  return sumMs > 0 ? Math.min(sumMs, coveredMs) / 1000 : null;
}
