// What plain thresholds and those with `within` have in common.
import { isTime } from "../../../shared/metrics/catalog.ts";
import { isCacheRate, type Threshold } from "../../../shared/plan/values/threshold.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { Limiter, ThresholdResult } from "../../report/schema.ts";

export type Ruling = Required<Pick<ThresholdResult, "outcome" | "limited_by" | "reason">>;

/** Reasons for no verdict that several kinds of threshold give. */
export const REASONS = {
  hungUp: "users hung up on replies that may have been too slow",
  agentsLate: "the agents fell behind and may have caused the miss",
} as const;

export function unitOf({ metric, stat }: Threshold): ThresholdResult["unit"] {
  if (metric === "goodput" || metric === "error_rate" || isCacheRate(metric)) return "share";
  return isTime(metric) && stat !== "count" ? "seconds" : "number";
}

/** Enough samples for one to lie beyond a percentile: 100 for p99. */
export function samplesFor(percent: number): number {
  const tail = Math.min(percent, 100 - percent);
  return tail > 0 ? Math.ceil(100 / tail - 1e-6) : 1;
}

/** Says that a figure has too few samples; null if it has enough. */
export function tooFew(samples: number, needed: number): string | null {
  if (samples >= needed) return null;
  return `too few samples: ${formatNumber(samples)}, where ${formatNumber(needed)} are needed`;
}

/** A share needs enough samples for one of them to be the exception that its limit allows. */
export function samplesNeeded(threshold: Threshold): number {
  const { stat, op, value } = threshold;
  if (typeof stat === "number") return samplesFor(stat);
  if (unitOf(threshold) !== "share" || isCacheRate(threshold.metric)) return 1;
  const allowed = op.startsWith("<") ? value : 1 - value;
  return allowed > 0 ? Math.ceil(1 / allowed - 1e-6) : 1;
}

export function noVerdict(limited_by: Limiter, reason: string): Ruling {
  return { outcome: "no_verdict", limited_by, reason };
}
