// A few hundred requests cannot bound a p99, yet they can show a tail that the baseline lacks.
import jStat from "jstat";
import { sumOf } from "../../shared/collections.ts";
import type { Estimate, Samples } from "./confidence.ts";

/** No hiccup of a healthy machine should pass for a regression. */
const LEAST_RISE = 5;
const FALSE_ALARM_RATE = 0.05;
const STEPS = 50;
const ROUNDING = 1e-9;

type Size = "requests" | "independent";

function shareOver({ histogram, scale }: Samples, value: number): number {
  let count = 0;
  histogram.forEachValue((sample, times) => count += sample / scale > value ? times : 0);
  return count / histogram.count;
}

/** The chance of so few slow requests in A and so many in B, at the rate that makes it likeliest. */
function likeliestChance(inA: number, inB: number, sizeOfA: number): number {
  const atMost = (count: number, mean: number): number => 1 - jStat.lowRegGamma(count + 1, mean);
  let most = 0;
  for (let step = 1; step <= STEPS; step++) {
    const mean = inB * step / STEPS;
    most = Math.max(most, atMost(inA, mean * sizeOfA) * (1 - atMost(inB - 1, mean)));
  }
  return most;
}

/** Whether a percentile rose manyfold, on more slow requests than luck would give B alone. */
export function hasNewTail(a: Estimate, b: Estimate): boolean {
  if (!a.samples?.length || !b.samples?.length || b.value < LEAST_RISE * a.value) return false;
  const slowIn = (runs: readonly Samples[], size: Size): number =>
    sumOf(runs, (run) => shareOver(run, b.value / 2) * run[size]);
  // One bad run among repeats is what they are there to discount.
  if (b.samples.some((run) => shareOver(run, b.value / 2) === 0)) return false;
  // Where A had no such request at all, even one bad spell of B is news.
  const size = slowIn(a.samples, "requests") === 0 ? "requests" : "independent";
  const inA = Math.ceil(slowIn(a.samples, size) - ROUNDING);
  const inB = Math.floor(slowIn(b.samples, size) + ROUNDING);
  if (inB === 0) return false;
  const [ofA, ofB] = [a.samples, b.samples].map((runs) => sumOf(runs, (run) => run[size]));
  const chance = likeliestChance(inA, inB, ofA! / ofB!);
  // Each count in A is one more way to a false alarm, and they share the one allowance.
  return chance <= FALSE_ALARM_RATE / (1 + inA) ** 2;
}
