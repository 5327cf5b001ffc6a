import { sum } from "../collections.ts";
import type { Trace } from "../content/trace.ts";
import { PURPOSE, Random } from "./random.ts";
import type { StageShape } from "./stage.ts";

/** The arrivals of an open-loop stage: the same on every agent, and known without any message. */
export interface Schedule {
  readonly count: number;
  readonly durationMs: number;
  /** Milliseconds from the stage's start. Never decreases with the index. */
  dueAt(index: number): number;
}

interface ScheduleKey {
  readonly seed: number;
  readonly stage: number;
  readonly trace: Pick<Trace, "at"> | null;
}

type RateShape = Extract<StageShape, { kind: "rate" }>;

/** Null for a closed loop, where replies set the pace. */
export function scheduleOf(shape: StageShape, key: ScheduleKey): Schedule | null {
  if (shape.kind === "rate") return rateSchedule(shape, key);
  if (shape.kind !== "trace") return null;
  const times = key.trace?.at ?? [];
  const dueAt = (index: number): number => times[index]! * 1000 / shape.speed;
  return { count: times.length, durationMs: dueAt(times.length - 1), dueAt };
}

/** How many requests are due at or before `elapsedMs`. */
export function countDue(schedule: Schedule, elapsedMs: number): number {
  let low = 0;
  let high = schedule.count;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (schedule.dueAt(middle) <= elapsedMs) low = middle + 1;
    else high = middle;
  }
  return low;
}

function areaOf({ rate, end_rate, duration }: RateShape): number {
  return (rate + end_rate) / 2 * duration;
}

export function arrivalsIn(shape: RateShape): number {
  // The margin keeps 0.29 × 100 from rounding down to 28.
  return shape.mix?.counts[shape.mix.at] ?? Math.floor(areaOf(shape) * (1 + 1e-12));
}

/**
 * Which of a stage's arrivals is a workload's `index`. Each workload spreads its own evenly from 0
 * to 1, and they take turns in that order, so every arrival of the stage goes to exactly one.
 */
function turnOf(index: number, { counts, at }: NonNullable<RateShape["mix"]>): number {
  let turn = 0;
  for (let other = 0; other < counts.length; other++) {
    const halves = (2 * index + 1) * counts[other]! / counts[at]!;
    turn += other < at ? Math.floor((halves + 1) / 2) : Math.ceil((halves - 1) / 2);
  }
  return turn;
}

function rateSchedule(shape: RateShape, key: ScheduleKey): Schedule {
  const { rate, end_rate, duration, burstiness, mix } = shape;
  const [area, count] = [areaOf(shape), arrivalsIn(shape)];
  const slope = (end_rate - rate) / duration;
  // Inverts the area under the rate line, in the form that stays exact when the slope is 0.
  const timeOf = (arrivals: number): number =>
    arrivals === 0
      ? 0
      : 2000 * arrivals / (rate + Math.sqrt(Math.max(0, rate ** 2 + 2 * slope * arrivals)));
  const durationMs = duration * 1000;
  if (burstiness === null && mix) {
    const fraction = count / sum(mix.counts);
    return { count, durationMs, dueAt: (index) => timeOf(turnOf(index, mix) * fraction) };
  }
  if (burstiness === null) return { count, durationMs, dueAt: timeOf };
  const points = new GammaPoints(count, burstiness, key);
  return { count, durationMs, dueAt: (index) => timeOf(points.at(index) * area) };
}

/**
 * Exactly `count` ascending points in [0, 1] with gamma-distributed gaps. A sum of gamma gaps is
 * gamma too, so the middle point of any range can be drawn before the others: a point costs a
 * descent of log(count) draws, and an agent never has to walk the arrivals of the rest of the fleet.
 */
class GammaPoints {
  readonly #count: number;
  readonly #shape: number;
  readonly #key: ScheduleKey;
  readonly #random = new Random(0);
  // The last descent, which the next index mostly shares.
  readonly #pathIndices: number[] = [];
  readonly #pathPoints: number[] = [];

  constructor(count: number, shape: number, key: ScheduleKey) {
    this.#count = count;
    this.#shape = shape;
    this.#key = key;
  }

  at(index: number): number {
    let low = -1;
    let high = this.#count;
    let lowPoint = 0;
    let highPoint = 1;
    for (let depth = 0; high - low > 1; depth++) {
      const middle = Math.floor((low + high) / 2);
      if (this.#pathIndices[depth] !== middle) {
        const share = this.#split(middle, middle - low, high - middle);
        this.#pathIndices[depth] = middle;
        this.#pathPoints[depth] = Math.min(highPoint, lowPoint + (highPoint - lowPoint) * share);
      }
      const point = this.#pathPoints[depth]!;
      if (index === middle) return point;
      if (index < middle) {
        high = middle;
        highPoint = point;
      } else {
        low = middle;
        lowPoint = point;
      }
    }
    throw new RangeError(`index ${index} is outside a schedule of ${this.#count}`);
  }

  #split(middle: number, gapsBefore: number, gapsAfter: number): number {
    const random = this.#random.reseed(this.#key.seed, PURPOSE.arrival, this.#key.stage, middle);
    const before = random.logGamma(gapsBefore * this.#shape);
    return 1 / (1 + Math.exp(random.logGamma(gapsAfter * this.#shape) - before));
  }
}
