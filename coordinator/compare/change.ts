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

function valuesOf(repeats: readonly Estimate[]): number[] {
  return repeats.map(({ value }) => value);
}

/**
 * The margin for the variation from run to run, pooled over the repeats of both sides. A side with
 * one run is taken to vary as the other does.
 */
function reachOfRun(sides: readonly (readonly Estimate[])[], z: number): number {
  const repeated = sides.filter(({ length }) => length > 1).map(valuesOf);
  const freedom = sumOf(repeated, ({ length }) => length - 1);
  if (freedom === 0) return 0;
  const squares = sumOf(repeated, (values) => jStat.variance(values, true) * (values.length - 1));
  return studentQuantile(z, freedom) * Math.sqrt(squares / freedom);
}

/** The repeats' mean. Their scatter also holds what varies only from run to run. */
function pooled(repeats: readonly Estimate[], reach: number): Estimate {
  const { length, 0: first } = repeats;
  const between = reach / Math.sqrt(length);
  const margin = (side: "below" | "above"): number => {
    // Every repeat stops at the same steps, so more of them do not narrow a bracket.
    if (first!.isBracket) return Math.max(between, sumOf(repeats, (one) => one[side]) / length);
    const within = Math.sqrt(sumOf(repeats, (one) => one[side] ** 2)) / length;
    // One short run cannot bound a percentile, but its repeats can.
    const isBounded = Number.isFinite(within) || length === 1;
    return isBounded ? Math.max(between, within) : between || Infinity;
  };
  const samples = repeats.flatMap((one) => one.samples ?? []);
  const value = jStat.mean(valuesOf(repeats));
  return { value, below: margin("below"), above: margin("above"), samples };
}

function estimatesAt(readings: Readings, z: number): (Estimate | null)[] {
  const sides = readings(z);
  const reach = reachOfRun(sides, z);
  return sides.map((repeats) => repeats.length > 0 ? pooled(repeats, reach) : null);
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
