// Confidence intervals for the figures of a stage or a part of it. docs/compare.md gives the method.
import { entryOf } from "../../shared/collections.ts";
import type { Histogram } from "../../shared/metrics/histogram.ts";
import { histogramOf, scaleOf } from "../report/distribution.ts";
import type { DistributionSummary, MetricName, ReportResults } from "../report/results_schema.ts";
import { Batches, type Stretch } from "./batches.ts";
import { studentQuantile } from "./quantiles.ts";

/** What a percentile was taken from. */
export interface Samples {
  readonly histogram: Histogram;
  /** How many of the histogram's units make a second. */
  readonly scale: number;
  /** How many requests they stand for, and how many independent ones would tell as much. */
  readonly requests: number;
  readonly independent: number;
}

export interface Estimate {
  readonly value: number;
  /** How far the true value may lie under and over it; infinite with too few samples. */
  readonly below: number;
  readonly above: number;
  /** Only of a percentile in the tail: those of each run. */
  readonly samples?: readonly Samples[];
  /** Its margins are the steps of a search, and no matter of chance. */
  readonly isBracket?: true;
}

export interface Slice extends Stretch {
  readonly results: ReportResults;
}

type Series = "ttft" | "request_latency";
type Stat = Exclude<keyof DistributionSummary, "count" | "min" | "max">;

const MIN_SAMPLES = 5;
const HISTOGRAM_RESOLUTION = 0.001;
const TAIL_FROM = 90;

/** The timeline follows these two times, and the second stands in for all others. */
function seriesOf(metric: MetricName): Series {
  return metric === "ttft" ? "ttft" : "request_latency";
}

function varianceOf(histogram: Histogram): number {
  const mean = histogram.sum / histogram.count;
  let squares = 0;
  histogram.forEachValue((value, times) => squares += times * (value - mean) ** 2);
  return squares / Math.max(1, histogram.count - 1);
}

/** The square of the coefficient of variation. */
function unevennessOf(histogram: Histogram | null): number {
  return histogram?.sum ? varianceOf(histogram) / (histogram.sum / histogram.count) ** 2 : 0;
}

function meanMargin(histogram: Histogram, samples: number, z: number): number {
  if (samples < MIN_SAMPLES) return Infinity;
  return studentQuantile(z, samples - 1) * Math.sqrt(varianceOf(histogram) / samples);
}

/** From the ranks between which the true percentile lies, whatever the distribution's shape. */
function percentileMargins(
  histogram: Histogram,
  samples: number,
  percent: number,
  z: number,
): [number, number] {
  const reach = z * Math.sqrt(percent * (100 - percent) / samples) + 50 / samples;
  const bounds = [Math.max(0, percent - reach), percent, Math.min(100, percent + reach)];
  const [low, value, high] = histogram.percentiles(bounds) as [number, number, number];
  return [
    percent < reach ? Infinity : value - low,
    percent + reach > 100 ? Infinity : high - value,
  ];
}

/** Whether two figures differ by more than their intervals, combined, allow. */
export function differ(a: Estimate, b: Estimate): boolean {
  const [low, high] = a.value <= b.value ? [a, b] : [b, a];
  return high.value - low.value > Math.hypot(low.above, high.below);
}

/** Its intervals reach `z` standard errors to each side. */
export class Noise {
  readonly results: ReportResults;
  readonly #isOfPart: boolean;
  readonly #batches: Batches;
  readonly #histograms = new Map<MetricName, Histogram | null>();

  constructor(slice: Slice) {
    this.results = slice.results;
    this.#isOfPart = slice.part !== undefined;
    this.#batches = new Batches(slice, slice.results.request_latency);
  }

  #histogramOf(metric: MetricName): Histogram | null {
    // A part of a stage keeps the histograms of only some times.
    if (this.#isOfPart && this.results.histograms[metric] === undefined) return null;
    return entryOf(this.#histograms, metric, () => histogramOf(this.results, metric));
  }

  /** The gaps of one request rise and fall together, so it counts once, and long ones weigh more. */
  #independentSamples(metric: MetricName, { count }: Histogram): number {
    const outputs = metric === "chunk_gap" ? this.#histogramOf("output_tokens") : null;
    return outputs === null ? count : Math.min(count, outputs.count / (1 + unevennessOf(outputs)));
  }

  /** How many requests tell as much as one independent one: a tail may be a single bad spell. */
  #clumping(series: Series, z: number): number {
    const histogram = this.#histogramOf(series);
    const drift = this.#drift(series, "p50", z);
    if (histogram === null || drift === null) return 1;
    const ifIndependent = meanMargin(histogram, histogram.count, z);
    if (ifIndependent === 0) return 1;
    return Math.max(
      1,
      (this.#meanOverMedian(series) * drift.margin * scaleOf(series) / ifIndependent) ** 2,
    );
  }

  #spells(series: Series): number {
    const histogram = this.#histogramOf(series);
    return histogram === null ? 1 : this.#batches.spells(
      (point) => point[`${series}_p99`],
      (percent) => histogram.percentile(percent)! / scaleOf(series),
    );
  }

  #drift(series: Series, stat: "p50" | "p99", z: number): ReturnType<Batches["drift"]> {
    return this.#batches.drift((point) => point[`${series}_${stat}`], z);
  }

  /**
   * The standard error of the mean over that of the median, at most 1. It scales the drift of the
   * timeline's medians to that of a mean.
   */
  #meanOverMedian(series: Series): number {
    const histogram = this.#histogramOf(series);
    if (histogram === null) return 1;
    const [low, median, high] = histogram.percentiles([40, 50, 60]) as [number, number, number];
    // A median's standard error is half the inverse of the density there, over the count's root.
    const ofMedian = (high - low) / 0.2 / 2 / median;
    return Math.min(1, Math.sqrt(unevennessOf(histogram)) / ofMedian) || 1;
  }

  /** The least margin, in seconds, that the timeline's variation leaves a figure. */
  #floor(metric: MetricName, stat: Stat, isTail: boolean, z: number): number {
    const series = seriesOf(metric);
    const value = this.results[metric]![stat];
    const edge = stat === "mean" ? this.#meanOverMedian(series) : 1;
    const drift = value * edge * (this.#drift(series, isTail ? "p99" : "p50", z)?.relative ?? 0);
    // Another time's drift stands in for its own, which cannot be more than all of its scatter.
    const most = metric === series || isTail
      ? Infinity
      : z * Math.sqrt(varianceOf(this.#histogramOf(metric)!)) / scaleOf(metric);
    return Math.max(value * HISTOGRAM_RESOLUTION, Math.min(drift, most));
  }

  latency(metric: MetricName, stat: Stat, z: number): Estimate | null {
    const histogram = this.#histogramOf(metric);
    if (histogram === null) return null;
    const [series, scale] = [seriesOf(metric), scaleOf(metric)];
    const requests = this.#independentSamples(metric, histogram);
    const percent = Number(stat.slice(1));
    const isTail = percent >= TAIL_FROM;
    const spells = isTail || stat === "mean" ? this.#spells(series) : 1;
    const independent = requests / Math.max(spells, this.#clumping(series, z));
    // However alike its requests are, a long run's median lies within what it has seen.
    const fewest = isTail ? 0 : Math.min(requests, (z + 1) ** 2 * percent / (100 - percent));
    const [below, above = below] = stat === "mean"
      ? [meanMargin(histogram, requests / spells, z)]
      : percentileMargins(histogram, Math.max(fewest, independent), percent, z);
    const least = this.#floor(metric, stat, isTail, z);
    return {
      value: this.results[metric]![stat],
      below: Math.max(least, below / scale),
      above: Math.max(least, above / scale),
      ...isTail && { samples: [{ histogram, scale, requests, independent }] },
    };
  }

  throughput(
    value: number | null,
    counted: "succeeded" | "output_tokens" | "inputs",
    z: number,
  ): Estimate | null {
    const { requests, seconds } = this.results;
    if (value === null || seconds === null) return null;
    const sizes = counted === "output_tokens" ? unevennessOf(this.#histogramOf(counted)) : 0;
    const flow = this.#batches.drift(
      (point) => (point[counted] ?? 0) / point.seconds,
      z,
    )?.relative ?? z * Math.sqrt((1 + sizes) / Math.max(1, requests.succeeded));
    const luck = this.#batches.endingLuck / seconds;
    const margin = value * Math.hypot(flow, luck, HISTOGRAM_RESOLUTION);
    return { value, below: margin, above: margin };
  }

  /** Wilson's interval, for a share of `trials` requests. */
  share(value: number | null, trials: number, z: number): Estimate | null {
    if (value === null) return null;
    const pull = z ** 2 / trials;
    const centre = (value + pull / 2) / (1 + pull);
    const reach = Math.sqrt(pull * value * (1 - value) + pull ** 2 / 4) / (1 + pull);
    const bursts = this.#batches.drift(
      ({ failed, succeeded }) => failed + succeeded > 0 ? failed / (failed + succeeded) : null,
      z,
    )?.margin ?? 0;
    return {
      value,
      below: Math.max(bursts, value - centre + reach),
      above: Math.max(bursts, centre + reach - value),
    };
  }
}
