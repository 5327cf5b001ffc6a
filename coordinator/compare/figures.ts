// The figures that are compared, and how sure each is.
import { isTime, THRESHOLD_DISTRIBUTIONS } from "../../shared/metrics/catalog.ts";
import type { SearchKey } from "../../shared/plan/values/search.ts";
import type { ThresholdResult } from "../report/schema.ts";
import { COMPARED_LATENCIES } from "../report/statistics.ts";
import type { Search } from "../results/answers/schema.ts";
import { searchedOf } from "../results/answers/search.ts";
import type { Estimate, Noise } from "./confidence.ts";

export interface Figure {
  readonly name: string;
  readonly unit: ThresholdResult["unit"];
  readonly higherIsBetter: boolean;
}

export interface StageFigure extends Figure {
  /** It is compared only where a limit names it. */
  readonly isExtra?: boolean;
  /** Older reports and short stages lack it, which is no finding unless a limit names it. */
  readonly mayBeAbsent?: boolean;
  estimate(noise: Noise, z: number): Estimate | null;
}

const USUAL_STATS: readonly string[] = ["mean", "p50", "p99"];
const STATS = ["mean", "p50", "p75", "p90", "p95", "p99", "p99.9"] as const;

const STEADY_THROUGHPUTS = [
  ["requests_per_sec", "succeeded"],
  ["output_tokens_per_sec", "output_tokens"],
] as const;
const THROUGHPUTS = [...STEADY_THROUGHPUTS, ["inputs_per_sec", "inputs"]] as const;

export const STAGE_FIGURES: readonly StageFigure[] = [
  ...THROUGHPUTS.map(([name, counted]): StageFigure => ({
    name,
    unit: "number",
    higherIsBetter: true,
    estimate: (noise, z) => noise.throughput(noise.results[name] ?? null, counted, z),
  })),
  ...STEADY_THROUGHPUTS.map(([name, counted]): StageFigure => ({
    name: `steady.${name}`,
    unit: "number",
    higherIsBetter: true,
    mayBeAbsent: true,
    estimate: (noise, z) => noise.throughput(noise.results.steady?.[name] ?? null, counted, z),
  })),
  {
    name: "error_rate",
    unit: "share",
    higherIsBetter: false,
    estimate(noise, z): Estimate | null {
      const { error_rate, requests: { succeeded, failed, cancelled } } = noise.results;
      return noise.share(error_rate, succeeded + failed + cancelled, z);
    },
  },
  {
    name: "goodput",
    unit: "share",
    higherIsBetter: true,
    estimate(noise, z): Estimate | null {
      const { goodput, requests: { planned, abandoned = 0 }, users } = noise.results;
      return noise.share(goodput, planned - abandoned - (users?.ended_before_hang_up ?? 0), z);
    },
  },
  ...[...new Set([...COMPARED_LATENCIES, ...THRESHOLD_DISTRIBUTIONS.filter(isTime)])].flatMap(
    (metric, at) =>
      STATS.map((stat): StageFigure => ({
        name: `${metric}.${stat}`,
        unit: "seconds",
        higherIsBetter: false,
        isExtra: at >= COMPARED_LATENCIES.length || !USUAL_STATS.includes(stat),
        estimate: (noise, z) => noise.latency(metric, stat, z),
      })),
  ),
];

/** The figures that a limit on `name` is for: `ttft` stands for its mean, p50 and p99. */
export function namesUnder(name: string): string[] {
  const isMetric = STAGE_FIGURES.some((figure) => figure.name === `${name}.mean`);
  return isMetric ? USUAL_STATS.map((stat) => `${name}.${stat}`) : [name];
}

/** A search over anything but the rate has the second. */
export const SEARCH_FIGURES = ["search.rate", "search.value"] as const;

export function searchFigure(over: SearchKey): Figure {
  return { name: SEARCH_FIGURES[over === "rate" ? 0 : 1], unit: "number", higherIsBetter: true };
}

/** The true limit lies between the load that held and the one that did not. */
export function searchedValue(search: Search): Estimate {
  const { value: held, failed_value } = searchedOf(search);
  const value = held ?? 0;
  // A step that the client or a signal cut short bounds nothing.
  const bounded = search.ended_by === "tolerance" || search.ended_by === "min_rate";
  const ceiling = bounded ? failed_value ?? Infinity : Infinity;
  return { value, below: 0, above: (ceiling - value) * (1 - Number.EPSILON), isBracket: true };
}
