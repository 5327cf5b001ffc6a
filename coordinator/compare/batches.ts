// What a timeline adds to sample counts: requests that queue together are slow together.
import jStat from "jstat";
import { sumOf } from "../../shared/collections.ts";
import type { DistributionSummary } from "../report/results_schema.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { studentQuantile } from "./quantiles.ts";

export const PART_KINDS = ["regions", "workloads"] as const;
export type PartKind = typeof PART_KINDS[number];

/** One or more stages of a run: all of their load, or one region's or workload's. */
export interface Stretch {
  readonly report: Report;
  readonly stages: readonly ReportStage[];
  readonly part?: { readonly kind: PartKind; readonly name: string };
}

type Point = Report["timeline"][number];

const NOTHING_ENDED = {
  succeeded: 0,
  failed: 0,
  output_tokens: 0,
  inputs: 0,
  ttft_p50: null,
  ttft_p99: null,
  request_latency_p50: null,
  request_latency_p99: null,
};

const SLOW_IN_A_POINT = 0.5;
/** Among independent requests, the estimated length of a run of slow ones is seldom above this. */
const LEAST_SPELL = 1.4;
/** A shorter tail is lost in the rounding of histograms. */
const LEAST_TAIL = 1.02;
const BATCHES = 10;
const MIN_BATCHES = 5;
/** Von Neumann's ratio, which is about 2 for independent values. */
const WANDERING = 0.8;
/** Independent points pass each of these two tests about nineteen times in twenty. */
const HANGING_TOGETHER = 1.35;
const ALIKE = 1.645;

/** How like its neighbour each value is, in standard errors of independent ones. */
function neighboursAlike(series: readonly number[]): number {
  const ratio = jStat.sumsqrd(jStat.diff(series)) / jStat.sumsqerr(series);
  return (1 - ratio / 2) * Math.sqrt(series.length);
}

/**
 * The standard error of a series' mean. A series that moves in small steps, as a backlog does, is
 * taken as a random walk: its trend would repeat in another run, but its steps' luck adds up.
 */
function standardErrorOf(series: readonly number[]): number {
  const steps = jStat.diff(series);
  const scatter = jStat.variance(series, true);
  const wanders = jStat.sumsqrd(steps) / steps.length < WANDERING * scatter;
  // Averaging a walk within batches hides a third of its steps' variance, hence 2 for the usual 3.
  const walk = jStat.variance(steps, true) * series.length / 2;
  return Math.sqrt(wanders ? walk : scatter / series.length);
}

/** An older report has only the whole fleet's point, which stands in for a part's. */
function pointIn(point: Point, part: Stretch["part"]): Point {
  const parts = part && point[part.kind];
  if (!part || !parts) return point;
  return { ...point, ...Object.hasOwn(parts, part.name) ? parts[part.name] : NOTHING_ENDED };
}

/** Leaves out the start, before replies end, and the drain, when no new requests are sent. */
function isSteady({ time, seconds }: Point, stage: ReportStage): boolean {
  const from = stage.start + (stage.request_latency?.p50 ?? 0);
  return time >= from && time + seconds / 2 <= (stage.spans.starts?.last ?? from);
}

export class Batches {
  /** How many seconds later than usual the stages' last requests may have ended, by luck. */
  readonly endingLuck: number;
  readonly #points: readonly Point[];

  constructor({ report, stages, part }: Stretch, latency: DistributionSummary | null) {
    const byIndex = new Map(stages.map((stage) => [stage.index, stage]));
    const points = report.timeline.filter((point) => byIndex.has(point.stage))
      .map((point) => pointIn(point, part));
    this.#points = points.filter((point) => isSteady(point, byIndex.get(point.stage)!));
    const spreads = points.map((point) =>
      (point.request_latency_p99 ?? 0) - (point.request_latency_p50 ?? 0)
    );
    const luck = points.length >= MIN_BATCHES
      ? spreads.reduce((most, spread) => Math.max(most, spread))
      : latency === null
      ? 0
      : latency.max - latency.min;
    this.endingLuck = luck * Math.sqrt(stages.length);
  }

  /**
   * How many of the slowest requests tell as much as one independent one. Slow requests that come
   * in spells fall into fewer points than chance would put them in, though no median shows it.
   */
  spells(read: (point: Point) => number | null, valueAt: (percent: number) => number): number {
    const points = this.#points.filter((point) => read(point) !== null);
    const perPoint = sumOf(points, ({ succeeded }) => succeeded) / points.length;
    // Only up to this many requests is a point's p99 about its slowest.
    if (points.length < BATCHES || perPoint < 2 || perPoint > 100) return 1;
    const slow = valueAt(100 * (1 - SLOW_IN_A_POINT / perPoint));
    if (valueAt(100) < slow * LEAST_TAIL) return 1;
    const hit = points.filter((point) => read(point)! > slow).length;
    const length = SLOW_IN_A_POINT / -Math.log(1 - hit / points.length);
    // Spells of random length weigh about twice their mean.
    return hit > 0 && length > LEAST_SPELL ? 2 * length - 1 : 1;
  }

  /** The margin of a quantity's mean; null where too few points have it. */
  drift(
    read: (point: Point) => number | null,
    z: number,
  ): { margin: number; relative: number } | null {
    const values = this.#points.flatMap((point) => read(point) ?? []);
    const count = Math.min(BATCHES, values.length);
    if (count < MIN_BATCHES) return null;
    const edge = (batch: number): number => Math.floor(batch * values.length / count);
    const means = Array.from(
      { length: count },
      (_, at) => jStat.mean(values.slice(edge(at), edge(at + 1))),
    );
    const mean = jStat.mean(means);
    const [ofBatches, ofPoints] = [standardErrorOf(means), standardErrorOf(values)];
    // Uncorrelated points need no batching, and their larger number gives a surer variance.
    const margin = ofBatches <= HANGING_TOGETHER * ofPoints && neighboursAlike(values) < ALIKE
      ? studentQuantile(z, values.length - 2) * ofPoints
      : studentQuantile(z, count - 2) * ofBatches;
    return { margin, relative: mean > 0 ? margin / mean : 0 };
  }
}
