// What may be said of one figure in two setups.
import jStat from "jstat";
import { sumOf } from "../../shared/collections.ts";
import { differ, type Estimate } from "./confidence.ts";
import type { Figure } from "./figures.ts";
import { hasNewTail } from "./new_tail.ts";
import { studentQuantile } from "./quantiles.ts";

export interface MetricChange {
  readonly metric: string;
  readonly unit: Figure["unit"];
  readonly a: number | null;
  readonly b: number | null;
  /** (b − a) / a; null if either is missing or a is 0. */
  readonly change: number | null;
  /** `unknown`: not measured in both runs, or too few samples to tell. */
  readonly finding: "better" | "worse" | "noise" | "unknown";
  /** Worse by more than its limit. */
  readonly regression: boolean;
  /** In percent. */
  readonly limit: number | null;
  /** It is no regression, and the evidence does not rule one out either. */
  readonly undecided: boolean;
  /** As measured, it is worse by more than its limit, be that by chance or not. */
  readonly over_limit: boolean;
}

/** A figure in each repeat of A and of B, with intervals that reach `z` standard errors. */
export type Readings = (z: number) => readonly [a: readonly Estimate[], b: readonly Estimate[]];

/** One-sided 95%. To pass, every figure must be cleared, so their number needs no allowance. */
const CLEARING_Z = 1.645;

/** The repeats' mean. Their scatter also holds what varies only from run to run. */
function pooled(repeats: readonly Estimate[], others: readonly Estimate[], z: number): Estimate {
  const { length } = repeats;
  if (length === 1) return repeats[0]!;
  const values = repeats.map(({ value }) => value);
  const freedom = length + others.length - 2;
  const between = studentQuantile(z, freedom) * Math.sqrt(jStat.variance(values, true) / length);
  const margin = (side: "below" | "above"): number => {
    const within = Math.sqrt(sumOf(repeats, (one) => one[side] ** 2)) / length;
    // One short run cannot bound a percentile, but its repeats can.
    return Number.isFinite(within) ? Math.max(between, within) : between || Infinity;
  };
  return { value: jStat.mean(values), below: margin("below"), above: margin("above") };
}

function estimatesAt(readings: Readings, z: number): (Estimate | null)[] {
  const [a, b] = readings(z);
  return [a.length > 0 ? pooled(a, b, z) : null, b.length > 0 ? pooled(b, a, z) : null];
}

function findingOf(figure: Figure, a: Estimate, b: Estimate): MetricChange["finding"] {
  const rose = b.value > a.value;
  if (differ(a, b) || hasNewTail(a, b)) return rose === figure.higherIsBetter ? "better" : "worse";
  const room = rose ? a.above + b.below : a.below + b.above;
  return Number.isFinite(room) || a.value === b.value ? "noise" : "unknown";
}

function isCleared({ unit, higherIsBetter }: Figure, readings: Readings, limit: number): boolean {
  const [a, b] = estimatesAt(readings, CLEARING_Z);
  if (!a || !b) return false;
  // No count of requests proves that errors are exactly as rare as none.
  if (unit === "share" && b.value === (higherIsBetter ? 1 : 0)) return true;
  const factor = 1 + (higherIsBetter ? -limit : limit) / 100;
  if (factor <= 0) return true;
  return higherIsBetter
    ? b.value - Math.hypot(b.below, factor * a.above) >= factor * a.value
    : b.value + Math.hypot(b.above, factor * a.below) <= factor * a.value;
}

export function changeOf(
  figure: Figure,
  readings: Readings,
  z: number,
  limit: number | null,
): MetricChange {
  const [a, b] = estimatesAt(readings, z);
  const change = a && b && a.value !== 0 ? (b.value - a.value) / a.value : null;
  const finding = a && b ? findingOf(figure, a, b) : "unknown";
  const isLoss = !!a && !!b && (figure.higherIsBetter ? b.value < a.value : b.value > a.value);
  const isOver = isLoss && limit !== null && Math.abs(change ?? Infinity) * 100 > limit;
  const regression = isOver && finding === "worse";
  return {
    metric: figure.name,
    unit: figure.unit,
    a: a?.value ?? null,
    b: b?.value ?? null,
    change,
    finding,
    regression,
    limit,
    over_limit: isOver,
    undecided: limit !== null && !regression && finding !== "better" &&
      !isCleared(figure, readings, limit),
  };
}
