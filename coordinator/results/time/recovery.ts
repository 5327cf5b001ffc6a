import { sumOf } from "../../../shared/collections.ts";
import { type DistributionName, isTime } from "../../../shared/metrics/catalog.ts";
import { EVERY } from "../../../shared/metrics/groups.ts";
import { Histogram, type SparseHistogram } from "../../../shared/metrics/histogram.ts";
import { EARLY_TIMES } from "../../../shared/metrics/moment.ts";
import { NANOSECONDS_PER_SECOND, type SparseTally } from "../../../shared/metrics/tally.ts";
import { holds, type Threshold } from "../../../shared/plan/values/threshold.ts";
import type { Delta } from "../../../shared/protocol/messages.ts";
import {
  type Evidence,
  isThroughput,
  type Lapse,
  lastLapse,
  noEvidence,
  percentOf,
} from "./lapses.ts";

/** What a stage shows of one `within` threshold. Times are the run's seconds. */
export interface Recovery {
  /** The stage's start, or its latest mark. */
  readonly origin: number;
  readonly isMarked: boolean;
  /** When the stage's load ended, or how far it has come. */
  readonly loadEnd: number;
  /** The last second in which the threshold did not hold; `at` is its start. */
  readonly lapse: Lapse | null;
  /** The samples since that lapse. Those after the load were not judged, and so show no recovery. */
  readonly samples: number;
  /** The figure from the deadline on; null if the load had ended by then. */
  readonly observed: number | null;
}

/** Older seconds are judged and dropped, a few at a time, which bounds a long stage's memory. */
const KEPT_SECONDS = 3600;
const DROPPED_SECONDS = 600;
const CONTEXT_SECONDS = 60;

/** The evidence for one threshold in one region, or in the fleet, since one origin. */
class Series {
  readonly #threshold: Threshold;
  readonly #origin: number;
  readonly #scale: number;
  readonly #isEarly: boolean;
  /** The run's second that `#seconds` begins with. */
  #first: number;
  readonly #seconds: Evidence[] = [];
  #hasDropped = false;
  #droppedLapse: Lapse | null = null;
  /** What came from the deadline on: its samples, and the seconds of it that were dropped. */
  readonly #late = new Histogram();
  readonly #droppedLate = { samples: 0, amount: 0, seconds: 0 };

  constructor(threshold: Threshold, origin: number) {
    this.#threshold = threshold;
    this.#origin = origin;
    this.#scale = isTime(threshold.metric) ? NANOSECONDS_PER_SECOND : 1;
    this.#isEarly = EARLY_TIMES.some((name) => name === threshold.metric);
    // A part of a second shows no rate.
    this.#first = isThroughput(threshold) ? Math.ceil(origin - 1e-6) : Math.floor(origin + 1e-6);
  }

  get #deadline(): number {
    return Math.ceil(this.#origin + this.#threshold.within! - 1e-6);
  }

  add({ second, tallies, moments = [] }: Delta): void {
    for (const { tally } of tallies) this.#addEnded(second, tally);
    const { metric } = this.#threshold;
    for (const { second: at, unanswered, histograms } of moments) {
      // A request that was open at the origin, and has failed since, counts in the first second.
      const start = this.#at(Math.max(at, Math.min(second, this.#first)));
      start.unanswered += unanswered;
      if (metric === "error_rate") start.amount += unanswered;
      if (metric === "goodput") start.samples += unanswered;
      if (!this.#isEarly) continue;
      const times = histograms[metric as keyof typeof histograms];
      addWaits(this.#at(at), times);
      this.#addSamples(at, times);
    }
    if (this.#seconds.length > KEPT_SECONDS + DROPPED_SECONDS) this.#drop();
  }

  recovery(loadEnd: number, isMarked: boolean): Recovery {
    const threshold = this.#threshold;
    const end = isThroughput(threshold) ? Math.floor(loadEnd + 1e-6) : Math.ceil(loadEnd - 1e-6);
    this.#at(end - 1);
    const sending = Math.max(0, end - this.#first);
    const lapse = this.#inRun(lastLapse(threshold, this.#seconds, sending, !this.#hasDropped));
    const from = (second: number): Evidence[] =>
      this.#seconds.slice(
        Math.max(0, second - this.#first),
        isThroughput(threshold) ? sending : undefined,
      );
    const late = from(this.#deadline);
    const [samples, amount] = (["samples", "amount"] as const)
      .map((name) => this.#droppedLate[name] + sumOf(late, (it) => it[name])) as [number, number];
    const whole = isThroughput(threshold) ? this.#droppedLate.seconds + late.length : samples;
    const percent = percentOf(threshold);
    return {
      origin: this.#origin,
      isMarked,
      loadEnd,
      lapse,
      samples: sumOf(
        lapse ? this.#seconds.slice(Math.max(0, lapse.at + 1 - this.#first), sending) : from(0),
        (it) => it.samples,
      ),
      observed: whole === 0 || this.#deadline >= end
        ? null
        : percent === null
        ? amount / whole
        : this.#late.percentile(percent)! / this.#scale,
    };
  }

  #addEnded(second: number, { counters, histograms }: SparseTally): void {
    const { metric, stat } = this.#threshold;
    const { started = 0, succeeded = 0, good = 0 } = counters;
    const evidence = this.#at(second);
    evidence.started += started;
    if (this.#isEarly) return;
    addWaits(evidence, histograms.request_latency);
    if (stat !== undefined) return this.#addSamples(second, histograms[metric as DistributionName]);
    evidence.samples += metric === "error_rate" ? started : succeeded;
    if (metric === "goodput") evidence.amount += good;
    if (metric === "requests_per_sec") evidence.amount += succeeded;
    if (metric === "inputs_per_sec") evidence.amount += counters.inputs ?? 0;
    if (metric === "input_tokens_per_sec") evidence.amount += histograms.input_tokens?.sum ?? 0;
    if (metric === "output_tokens_per_sec") evidence.amount += histograms.output_tokens?.sum ?? 0;
  }

  #addSamples(second: number, sparse: SparseHistogram | undefined): void {
    if (sparse === undefined || second < this.#first) return;
    const evidence = this.#at(second);
    const histogram = new Histogram();
    histogram.add(sparse);
    evidence.samples += histogram.count;
    evidence.largest = Math.max(evidence.largest, sparse.max / this.#scale);
    if (second >= this.#deadline) this.#late.add(sparse);
    if (this.#threshold.stat === "mean") evidence.amount += sparse.sum / this.#scale;
    else {
      histogram.forEachValue((middle, count) => {
        const value = Math.min(sparse.max, Math.max(sparse.min, middle)) / this.#scale;
        if (!holds(this.#threshold, value)) evidence.amount += count;
      });
    }
  }

  /** What happened before the origin is added to nothing. */
  #at(second: number): Evidence {
    while (this.#seconds.length <= second - this.#first) this.#seconds.push(noEvidence());
    return this.#seconds[second - this.#first] ?? noEvidence();
  }

  #inRun(lapse: Lapse | null): Lapse | null {
    const at = this.#first + (lapse?.at ?? -Infinity);
    return lapse && at > (this.#droppedLapse?.at ?? -1) ? { ...lapse, at } : this.#droppedLapse;
  }

  #drop(): void {
    const seconds = this.#seconds.slice(0, DROPPED_SECONDS + CONTEXT_SECONDS);
    this.#droppedLapse = this.#inRun(
      lastLapse(this.#threshold, seconds, seconds.length, !this.#hasDropped),
    );
    this.#hasDropped = true;
    const late = this.#seconds.splice(0, DROPPED_SECONDS)
      .slice(Math.max(0, this.#deadline - this.#first));
    this.#first += DROPPED_SECONDS;
    this.#droppedLate.samples += sumOf(late, (it) => it.samples);
    this.#droppedLate.amount += sumOf(late, (it) => it.amount);
    this.#droppedLate.seconds += late.length;
  }
}

function addWaits(evidence: Evidence, waits: SparseHistogram | undefined): void {
  if (waits === undefined) return;
  for (let at = 1; at < waits.counts.length; at += 2) evidence.answers += waits.counts[at]!;
  evidence.waited += waits.sum / NANOSECONDS_PER_SECOND;
  evidence.longest = Math.max(evidence.longest, waits.max / NANOSECONDS_PER_SECOND);
}

function keyOf({ region, workload, metric, stat, op, value, within }: Threshold): string {
  return JSON.stringify([region, workload, metric, stat, op, value, within]);
}

export interface StoredRecoveries {
  readonly start: number;
  readonly origin: number;
  readonly lastStart: number;
  readonly results: Map<string, Recovery>;
}

/** Follows the `within` thresholds through one stage. */
export class Recoveries {
  readonly #thresholds: readonly Threshold[];
  readonly #start: number;
  readonly #plannedEnd: number;
  #origin: number;
  #lastStart: number;
  readonly #series = new Map<string, Series>();
  #ended: Map<string, Recovery> | null = null;

  /** `seconds` is infinite where a count of requests ends the stage. Goodput leaves out the workloads `withoutLimits`. */
  constructor(
    thresholds: readonly Threshold[],
    start: number,
    seconds: number,
    private readonly withoutLimits: readonly string[] = [],
  ) {
    this.#thresholds = thresholds.filter(({ within }) => within !== undefined);
    this.#origin = this.#lastStart = this.#start = start;
    this.#plannedEnd = start + seconds;
  }

  /** Those of a stage that has ended. */
  static from({ start, origin, lastStart, results }: StoredRecoveries): Recoveries {
    const restored = new Recoveries([], start, Infinity);
    [restored.#origin, restored.#lastStart, restored.#ended] = [origin, lastStart, results];
    return restored;
  }

  stored(): StoredRecoveries {
    const results = this.#ended ?? this.#readAll(false);
    return { start: this.#start, origin: this.#origin, lastStart: this.#lastStart, results };
  }

  add(region: string, delta: Delta): void {
    if (this.#thresholds.length === 0) return;
    for (const { tally: { spans } } of delta.tallies) {
      this.#lastStart = Math.max(this.#lastStart, (spans.starts?.last ?? 0) / 1000);
    }
    const { workload } = delta;
    const hasGoodput = workload === undefined || !this.withoutLimits.includes(workload);
    // `region:*` and the region's own name may ask for the same.
    const wanted = new Map(
      this.#thresholds.map((one) => one.region === EVERY ? { ...one, region } : one)
        .map((one) => one.workload === EVERY ? { ...one, workload } : one)
        .filter((one) =>
          (one.region ?? region) === region && (one.workload ?? workload) === workload &&
          (hasGoodput || one.metric !== "goodput")
        ).map((one) => [keyOf(one), one]),
    );
    for (const [key, threshold] of wanted) {
      if (!this.#series.has(key)) this.#series.set(key, new Series(threshold, this.#origin));
      this.#series.get(key)!.add(delta);
    }
  }

  /** A mark counts if the stage's load was running at its time. */
  mark(time: number): void {
    if (this.#ended !== null || time < this.#start || time >= this.#plannedEnd) return;
    this.#origin = time;
    this.#series.clear();
  }

  /** Keeps the results, and frees the evidence. */
  end(isWhole: boolean): void {
    this.#ended = this.#readAll(isWhole);
    this.#series.clear();
  }

  of(threshold: Threshold): Recovery {
    const key = keyOf(threshold);
    return this.#ended?.get(key) ??
      this.#read(this.#series.get(key) ?? new Series(threshold, this.#origin), false);
  }

  #readAll(isWhole: boolean): Map<string, Recovery> {
    return new Map([...this.#series].map(([key, one]) => [key, this.#read(one, isWhole)]));
  }

  /** `isWhole` is for a stage that lasted until its planned end. */
  #read(series: Series, isWhole: boolean): Recovery {
    const loadEnd = isWhole && this.#plannedEnd < Infinity ? this.#plannedEnd : this.#lastStart;
    return series.recovery(loadEnd, this.#origin > this.#start);
  }
}
