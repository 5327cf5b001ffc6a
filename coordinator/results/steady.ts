import { sumOf } from "../../shared/collections.ts";
import { isIdle, timeoutMsOf } from "../../shared/load/stage.ts";
import type { Group } from "../../shared/metrics/groups.ts";
import { type Amount, edgeBefore } from "../../shared/metrics/progress.ts";
import { NANOSECONDS_PER_MS, type Tally } from "../../shared/metrics/tally.ts";
import type { Steady } from "./answers/schema.ts";
import { resultsIn } from "./merge.ts";
import type { StageRecord } from "./record.ts";

/** The server counts as filled once its output is within this share of its steady rate. */
const LACKING_AFTER_FILL = 0.02;
const SHORTEST_WINDOW_MS = 500;
/** This share of the requests, or of the time, changes a rate too little to matter. */
const NEGLIGIBLE = 0.01;
/** A window that falls short of a whole wave by this much of one still takes it in. */
const WAVE_SLACK = 0.25;

/** Milliseconds into a stage. */
interface Window {
  readonly from: number;
  readonly to: number;
}

/** The drain begins when no request, or no session, follows an ended one. */
function loadEndsAt(
  { shape, scheduleSeconds, requests, tally, start, stopped }: StageRecord,
): number {
  const lastStart = tally.spans[requests.sessions ? "sessions" : "starts"].last - start * 1000;
  if (stopped) return lastStart;
  if (scheduleSeconds !== null) {
    return Math.max(Math.min(scheduleSeconds * 1000, timeoutMsOf(shape)), lastStart);
  }
  const ranOutOfTime = shape.kind === "concurrent" && shape.duration !== null &&
    (requests.sessions ?? requests).planned < (shape.num_requests ?? Infinity);
  return ranOutOfTime ? shape.duration! * 1000 : lastStart;
}

/** An open loop that was sent on time and answered in full, with no sign of a queue. */
function keptUp(stage: StageRecord): boolean {
  const { shape, requests: { planned, succeeded }, tally: { counters } } = stage;
  if (
    shape.kind !== "rate" || shape.sessions || stage.stopped || stage.fellBehind ||
    stage.queueGrowth
  ) return false;
  return succeeded + counters.abandoned >= planned * (1 - NEGLIGIBLE) &&
    loadEndsAt(stage) <= shape.duration * 1000 * (1 + NEGLIGIBLE);
}

function windowOf(stage: StageRecord, tally: Tally): Window | null {
  let fill = tally.progress.fillMs(LACKING_AFTER_FILL);
  if (fill === null) return null;
  const { request_latency: latency } = tally.histograms;
  let end = loadEndsAt(stage);
  if (stage.requests.sessions && stage.scheduleSeconds !== null) {
    // Arriving sessions fill a server only over the length of a session.
    const { session_duration: finished, cut_session_age: cut } = tally.histograms;
    const longest = [finished, cut].map((it) => it.percentile(100 - 100 * LACKING_AFTER_FILL) ?? 0);
    fill = Math.max(fill, Math.max(...longest) / NANOSECONDS_PER_MS);
  }
  // A cancelled request is credited with nothing, so the time in which it was served is left out.
  const cut = tally.counters.cancelled - tally.counters.abandoned;
  if (stage.undrained || cut > latency.count * NEGLIGIBLE) {
    end = Math.min(end, tally.spans.requests.last - stage.start * 1000 - fill);
  }
  // A server that slows down under its backlog was full long before its slowest reply had ended.
  const isBehind = stage.requests.sessions ? stage.queueGrowth : stage.fellBehind;
  if (isBehind) fill = Math.min(fill, Math.max(end / 2, latency.min / NANOSECONDS_PER_MS));
  if (end - fill < Math.max(SHORTEST_WINDOW_MS, fill / 2)) return null;
  const to = edgeBefore(end);
  if (stage.scheduleSeconds !== null || stage.requests.sessions) return { from: fill, to };
  // A closed loop may run in waves, and only whole ones give its rate.
  const wave = latency.sum / latency.count / NANOSECONDS_PER_MS;
  const waves = Math.floor((to - fill) / wave + WAVE_SLACK);
  return { from: waves > 0 ? Math.max(0, to - waves * wave) : fill, to };
}

/** The mean over the stages that had requests, by their lengths. Null unless each has one. */
export function steadyOver(
  measured: readonly StageRecord[],
  stages: readonly StageRecord[],
  group: Group = {},
): Steady | null {
  const parts = measured.filter((stage) => resultsIn(stage, group).requests.planned > 0)
    .map((stage) => ({ steady: steadyOf(stage, stages, group), weight: loadEndsAt(stage) }));
  if (parts.length === 0 || parts.some(({ steady }) => steady === null)) return null;
  const meanOf = (name: keyof Steady): number =>
    sumOf(parts, ({ steady, weight }) => steady![name]! * weight) / sumOf(parts, (it) => it.weight);
  const hasOutput = parts.some(({ steady }) => steady!.output_tokens_per_sec !== null);
  return {
    seconds: sumOf(parts, ({ steady }) => steady!.seconds),
    requests_per_sec: meanOf("requests_per_sec"),
    input_tokens_per_sec: meanOf("input_tokens_per_sec"),
    output_tokens_per_sec: hasOutput ? meanOf("output_tokens_per_sec") : null,
  };
}

/**
 * The throughput of a stage, or of the part of it that `group` names, without the fill and the
 * drain. Null if it was too short, or its load is not known. `stages` are all those of the run.
 */
export function steadyOf(
  stage: StageRecord,
  stages: readonly StageRecord[],
  group: Group = {},
): Steady | null {
  const { shape, requests, tally: { counters: { cut_by_outage, held_for_outage } } } = stage;
  if (stage.end === null || isIdle(shape) || stage.uncounted) return null;
  if (requests.lost + cut_by_outage + held_for_outage > 0) return null;
  const { tally } = resultsIn(stage, group);
  const window = windowOf(stage, tally);
  if (window === null) return null;
  const seconds = (window.to - window.from) / 1000;

  /**
   * A server that keeps up serves the offered rate, which has none of a window's sampling noise.
   */
  function offered(amount: Amount): number {
    const { succeeded } = tally.counters;
    const { input_tokens, output_tokens } = tally.histograms;
    const total = { requests: succeeded, input: input_tokens.sum, output: output_tokens.sum };
    const rate = shape.kind === "rate" ? (shape.rate + shape.end_rate) / 2 : NaN;
    return rate * total[amount] / requests.planned;
  }

  /** Where stages follow on the clock, the server also works on the earlier ones' requests. */
  function served(amount: Amount): number {
    const earlier = stage.overlaps
      ? stages.filter(({ index, end }) => index < stage.index && (end ?? Infinity) > stage.start)
      : [];
    return sumOf([stage, ...earlier], (one) => {
      const shift = (stage.start - one.start) * 1000;
      const { progress } = resultsIn(one, group).tally;
      return progress.between(amount, window!.from + shift, window!.to + shift);
    }) / seconds;
  }

  const { pooled, succeeded, cancelled } = tally.counters;
  const rateOf = keptUp(stage) ? offered : served;
  // Tokens flow more evenly than replies of mixed lengths end. Where the successes are a fair sample
  // of the load, the tokens so give the better count of requests.
  const { sum: output } = tally.histograms.output_tokens;
  const isOneKind = group.workload !== undefined || (stage.workloads?.size ?? 1) <= 1;
  // In sessions, the window holds a different mix of turns than the whole stage does.
  const isFair = isOneKind && cancelled + pooled === 0 && shape.kind !== "trace" &&
    !stage.overlaps && !requests.sessions;
  const counted = rateOf("requests");
  const perSec = isFair && output > 0 ? rateOf("output") * succeeded / output : counted;
  return {
    seconds,
    requests_per_sec: perSec,
    input_tokens_per_sec: counted > 0 ? rateOf("input") * perSec / counted : 0,
    output_tokens_per_sec: pooled === succeeded ? null : rateOf("output"),
  };
}
