import { sumOf } from "../../../shared/collections.ts";
import {
  type DistributionName,
  isTime,
  metricNamed,
  USER_SPEED,
} from "../../../shared/metrics/catalog.ts";
import type { Histogram } from "../../../shared/metrics/histogram.ts";
import { NANOSECONDS_PER_SECOND } from "../../../shared/metrics/tally.ts";
import { isCacheRate, type Threshold } from "../../../shared/plan/values/threshold.ts";
import { cacheRatesOf, cacheRepliesOf } from "../../report/cache.ts";
import { describe, describeUserSpeed, scaleOf, userSpeedAt } from "../../report/distribution.ts";
import type { Scalars } from "../../report/results_schema.ts";
import {
  type Basis,
  errorCountOf,
  goodCountOf,
  owedOf,
  ratio,
  scalarsOf,
  withLimits,
} from "../../report/statistics.ts";
import type { Results } from "../../results/record.ts";
import { percentWithCut } from "./cut_sessions.ts";
import { type Hidden, hiddenOf, percentAtWorst } from "./hang_ups.ts";

/** A threshold's measured figure, and how far hang-ups, missing samples or lag could have moved it. */
export class Observation {
  readonly value: number | null;
  readonly #threshold: Threshold;
  readonly #results: Results;
  readonly #basis: Basis;
  readonly #workloads: readonly Observation[] | undefined;

  /** For a blend of workloads, `workloads` has the same observation of each that has the metric. */
  constructor(
    threshold: Threshold,
    results: Results,
    basis: Basis,
    workloads?: readonly Observation[],
  ) {
    this.#workloads = workloads;
    this.#threshold = threshold;
    this.#results = results;
    this.#basis = basis;
    const { metric, stat } = threshold;
    this.value = stat === undefined
      ? scalarsOf(results, basis)[metric as Exclude<keyof Scalars, "requests">] ?? null
      : this.#statistic(stat);
  }

  get #isSpeed(): boolean {
    return this.#threshold.metric === USER_SPEED;
  }

  /** The distribution that holds its samples. */
  get #name(): DistributionName {
    return this.#isSpeed ? "tpot" : this.#threshold.metric as DistributionName;
  }

  get #histograms(): Record<DistributionName, Histogram> {
    return this.#results.tally.histograms;
  }

  #statistic(stat: NonNullable<Threshold["stat"]>): number | null {
    const histogram = this.#histograms[this.#name];
    const statistics: Record<string, number> | null = this.#isSpeed
      ? describeUserSpeed(histogram)
      : describe(histogram, this.#name);
    if (statistics === null) return null;
    if (typeof stat === "string") return statistics[stat]!;
    if (this.#isSpeed) return userSpeedAt(histogram, stat);
    return statistics[`p${stat}`] ?? histogram.percentile(stat)! / scaleOf(this.#name);
  }

  get samples(): number {
    const { metric, stat } = this.#threshold;
    const { requests, tally: { counters } } = this.#results;
    if (stat !== undefined) return this.#histograms[this.#name].count;
    if (metric === "goodput") return owedOf(this.#results, this.#basis);
    if (metric !== "error_rate") return requests.succeeded;
    return errorCountOf(this.#results) + requests.succeeded + counters.abandoned;
  }

  /** How many successes lack a time that they should have had. */
  get unmeasured(): number {
    if (this.#workloads) return sumOf(this.#workloads, (one) => one.unmeasured);
    const { metric, stat } = this.#threshold;
    const { requests, tally: { counters } } = this.#results;
    if (metric === "goodput") return counters.good_unknown;
    if (metric === "cache_hit_rate") {
      return cacheRepliesOf(this.#results.tally, this.#basis.cacheHabits).unknown;
    }
    // Chunk gaps are not counted by reply, but a reply without a TPOT has no true gaps either.
    const name = metric === "chunk_gap" ? "tpot" : this.#name;
    if (stat === "count" || metricNamed(name)?.of === undefined) return 0;
    const tooShort = countBetween(this.#histograms.output_tokens, -1, 1);
    const hasTtft = name === "ttft" || name === "ttft_from_due";
    const ofAbandoned = hasTtft ? counters.abandoned - counters.abandoned_unanswered : 0;
    return Math.max(0, requests.succeeded + ofAbandoned - tooShort - this.#histograms[name].count);
  }

  /** For the server's hit rate, what the prompts allow; else null. */
  get ideal(): number | null {
    if (this.#threshold.metric !== "cache_hit_rate") return null;
    return cacheRatesOf(this.#results.tally).ideal_cache_hit_rate;
  }

  /** The highest that a time could be had no user hung up; null if it could then be anything. */
  get ifNobodyHungUp(): number | null {
    const { stat, op } = this.#threshold;
    const hidden = hiddenOf(this.#results.tally, this.#name);
    if (hidden !== null && this.#isSpeed) return this.#slowestDespite(hidden);
    if (hidden === null || this.value === null || !op.startsWith("<")) return this.value;
    if (stat === "mean") return hidden.weight < Infinity ? this.value * hidden.weight : null;
    if (typeof stat !== "number" && stat !== "max") return this.value;
    const percent = percentAtWorst(hidden, stat === "max" ? 100 : stat);
    return percent === null ? null : this.#statistic(percent === 100 ? "max" : percent);
  }

  /** A low percentile of the speed is a high one of TPOT. */
  #slowestDespite(hidden: Hidden): number | null {
    const { stat, op } = this.#threshold;
    if (this.value === null || op.startsWith("<") || stat === "max" || stat === "count") {
      return this.value;
    }
    if (stat === "mean") return this.value * (1 - hidden.share);
    const percent = percentAtWorst(hidden, stat === "min" ? 100 : 100 - Number(stat));
    return percent === null ? null : this.#statistic(100 - percent);
  }

  /** The same for a session's duration, had the stage's end cut no session. */
  get ifNoneWasCut(): number | null {
    const { metric, stat, op } = this.#threshold;
    const isBounded = typeof stat === "number" || stat === "max" || stat === "mean";
    if (metric !== "session_duration" || !isBounded || !op.startsWith("<")) return this.value;
    const percent = percentWithCut(this.#results.tally, typeof stat === "number" ? stat : 100);
    if (percent === null) return null;
    return typeof stat === "number" ? this.#statistic(percent) : this.value;
  }

  /** The figure if all that is unmeasured were at its best; null if it could then be anything. */
  get ifUnmeasuredWereBest(): number | null {
    const { metric, stat, op } = this.#threshold;
    if (metric === "goodput") return this.#goodputWith(this.unmeasured);
    const percent = stat === "max" ? 100 : stat;
    if (typeof percent !== "number" || !op.startsWith("<") || metric === "chunk_gap") return null;
    const rank = (this.samples + this.unmeasured) * percent / 100 - this.unmeasured;
    return rank > 0 ? this.#statistic(Math.min(100, 100 * rank / this.samples)) : null;
  }

  /** How far agents that added `reach` seconds to a request could have moved the figure. */
  leeway(reach: number, isClosedLoop: boolean): number {
    const { metric, stat } = this.#threshold;
    if (reach === 0 || isCacheRate(metric)) return 0;
    if (stat !== undefined) {
      if (stat === "count" || !isTime(this.#name)) return 0;
      if (this.#isSpeed) {
        return 1 / Math.max(0, 1 / this.value! - reach / this.#tokensSharing("tpot")) - this.value!;
      }
      const { succeeded, sessions } = this.#results.requests;
      if (metric === "session_duration") {
        return reach * succeeded / Math.max(1, sessions?.succeeded ?? 0);
      }
      return reach / this.#tokensSharing(metric);
    }
    if (reach === Infinity) return Infinity;
    const seconds = this.#basis.seconds ?? 0;
    // What fell due during a lag arrives as a burst, which a server may refuse.
    if (metric === "error_rate") return isClosedLoop ? 0 : reach / seconds;
    if (metric === "goodput") return this.#goodputWith(this.#nearMisses(reach))! - this.value!;
    const latency = describe(this.#histograms.request_latency, "request_latency")?.mean ?? 0;
    const span = isClosedLoop ? latency : seconds;
    return span > reach ? this.value! * reach / (span - reach) : Infinity;
  }

  /** The figure without the unsent and cancelled requests; null if that is not known. */
  get ofWhatWasServed(): number | null {
    const { metric } = this.#threshold;
    const { requests: { succeeded, failed }, tally: { counters } } = this.#results;
    if (metric === "error_rate") return ratio(failed, failed + succeeded + counters.abandoned);
    if (metric === "goodput") {
      const served = withLimits(
        this.#results,
        this.#basis,
        ({ requests, tally: { counters } }) =>
          requests.failed + requests.succeeded + counters.calls_skipped -
          counters.impatient_failed - counters.impatient_succeeded,
      );
      const good = goodCountOf(this.#results.tally) + counters.good_unknown;
      return ratio(good, served);
    }
    return /_per_sec$/.test(metric) || this.#threshold.stat === "count" ? null : this.value;
  }

  /**
   * For a throughput in a stage whose requests were all served, the rate that its schedule offered;
   * else null.
   */
  offeredIn(scheduleSeconds: number | null): number | null {
    const { metric, op } = this.#threshold;
    const { requests: { planned, succeeded }, tally: { counters } } = this.#results;
    const isWhole = succeeded + counters.abandoned >= planned;
    if (!/_per_sec$/.test(metric) || !op.startsWith(">") || !isWhole) return null;
    // A quicker server would have had fewer hang up before a token, so the plan is not to blame.
    if (counters.abandoned_unanswered > 0) return null;
    return scheduleSeconds ? this.value! * this.#basis.seconds! / scheduleSeconds : null;
  }

  /** For a time that includes the wait to be sent, the longest without it; else null. */
  get longestOnceSent(): number | null {
    const { metric } = this.#threshold;
    if (metric === "schedule_delay") return 0;
    if (metric !== "ttft_from_due" && metric !== "request_latency_from_due") return null;
    const name = metric === "ttft_from_due" ? "ttft" : "request_latency";
    return this.#histograms[name].max / NANOSECONDS_PER_SECOND;
  }

  #goodputWith(more: number): number | null {
    return ratio(goodCountOf(this.#results.tally) + more, this.samples);
  }

  /** A delay in a reply is spread over its tokens in the times per token. */
  #tokensSharing(metric: string): number {
    if (!["tpot", "itl", "ntpot"].includes(metric)) return 1;
    return Math.max(1, (describe(this.#histograms.output_tokens, "output_tokens")?.p50 ?? 0) - 1);
  }

  /** Successes that missed a limit of goodput by no more than `reach`. */
  #nearMisses(reach: number): number {
    if (this.#workloads) return sumOf(this.#workloads, (one) => one.#nearMisses(reach));
    return sumOf(Object.entries(this.#basis.goodputLimits), ([key, limit]) =>
      countBetween(
        this.#histograms[key === "itl" ? "tpot" : key as DistributionName],
        limit * NANOSECONDS_PER_SECOND,
        (limit + reach / this.#tokensSharing(key)) * NANOSECONDS_PER_SECOND,
      ));
  }
}

function countBetween(histogram: Histogram, above: number, upTo: number): number {
  let count = 0;
  histogram.forEachValue((value, times) => count += value > above && value <= upTo ? times : 0);
  return count;
}
