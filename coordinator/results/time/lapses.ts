// When a threshold last did not hold. docs/drills.md gives the rules in words.
import { sumOf, tabulate } from "../../../shared/collections.ts";
import type { Threshold } from "../../../shared/plan/values/threshold.ts";

const SUMS = ["samples", "amount", "started", "unanswered", "answers", "waited"] as const;

/**
 * One second's evidence. `amount` is the samples beyond the limit for a percentile, and otherwise
 * what the figure divides. `answers` came after `waited` seconds in all, and `longest` at most.
 */
export type Evidence = Record<typeof SUMS[number] | "longest" | "largest", number>;

export interface Lapse {
  /** The place of its last second. */
  readonly at: number;
  readonly cause: "figure" | "failures" | "silence";
  /** The largest sample in that second. */
  readonly largest: number;
}

/**
 * The log-likelihood ratio, of a miss against being exactly at the limit, that proves a miss. A run
 * of bad seconds at the very start needs less, since chance has only one try there.
 */
const PROOF = { anywhere: 7, atStart: 2 };
/** How far beyond its limit a share is looked for, as a multiple of its odds. */
const WORSE_ODDS = [1.5, 3, 10];
/** The same for a mean or a rate, in standard deviations of one second. */
const WORSE_DEVIATIONS = [1 / 3, 1];
/** One outlier can move a second's mean or rate anywhere, so it takes three seconds to prove a miss. */
const MOST_PROOF_A_SECOND = PROOF.anywhere / 2.5;
/**
 * The two largest steps between seconds are taken for the start and end of a lapse, not for noise.
 */
const STEPS_OF_A_SPELL = 2;
/** With more failures, the replies that did come do not stand for the requests. */
const TOLERATED_FAILURES = 0.1;
/** A pause in which fewer answers were to be expected may be chance. */
const MISSED_ANSWERS = 10;

export function noEvidence(): Evidence {
  return { ...tabulate(SUMS, () => 0), longest: 0, largest: 0 };
}

function total(seconds: readonly Evidence[], name: keyof Evidence): number {
  return sumOf(seconds, (second) => second[name]);
}

/** How much likelier a second is under some degree of miss than at the limit, as a logarithm. */
type Weigher = (second: Evidence) => number;

/** For a limit that allows this share of what is counted to be bad. */
function shareWeighers(
  count: "samples" | "started",
  allowed: number,
  badIn: (second: Evidence) => number,
): Weigher[] {
  if (allowed <= 0) return [(second) => badIn(second) > 0 ? Infinity : 0];
  return WORSE_ODDS.map((odds) => (second) =>
    badIn(second) * Math.log(odds) -
    Math.max(second[count], badIn(second)) * Math.log(1 + allowed * (odds - 1))
  );
}

/** For a mean or a rate, whose noise is taken from how much neighbouring seconds differ. */
function levelWeighers(threshold: Threshold, seconds: readonly Evidence[]): Weigher[] {
  const { op, value } = threshold;
  const isRate = isThroughput(threshold);
  const excessOf = ({ amount, samples }: Evidence): number =>
    (amount - value * (isRate ? 1 : samples)) * (op.startsWith("<") ? 1 : -1);
  const excesses = seconds.filter(({ samples }) => isRate || samples > 0).map(excessOf);
  const steps = excesses.slice(1).map((it, at) => Math.abs(it - excesses[at]!))
    .sort((a, b) => b - a).slice(STEPS_OF_A_SPELL);
  // However even the load, a request can fall on either side of a second's end.
  const least = isRate ? total(seconds, "amount") / total(seconds, "samples") || 0 : 0;
  const noise = Math.max(
    Math.sqrt(sumOf(steps, (it) => it * it) / 2 / steps.length) || 0,
    least,
    1e-12,
  );
  return WORSE_DEVIATIONS.map((shift) => (second) => {
    if (!isRate && second.samples === 0) return 0;
    const weight = shift * (excessOf(second) / noise - shift / 2);
    return Math.max(-MOST_PROOF_A_SECOND, Math.min(MOST_PROOF_A_SECOND, weight));
  });
}

export function isThroughput({ metric }: Threshold): boolean {
  return metric.endsWith("_per_sec");
}

/** Null unless its figure is a percentile. */
export function percentOf({ stat }: Threshold): number | null {
  return stat === "max" ? 100 : stat === "min" ? 0 : typeof stat === "number" ? stat : null;
}

function figureWeighers(threshold: Threshold, seconds: readonly Evidence[]): Weigher[] {
  const { metric, op, value } = threshold;
  const [percent, isUpper] = [percentOf(threshold), op.startsWith("<")];
  if (percent !== null) {
    return shareWeighers("samples", (isUpper ? 100 - percent : percent) / 100, (it) => it.amount);
  }
  if (metric !== "error_rate" && metric !== "goodput") return levelWeighers(threshold, seconds);
  const badIn = ({ amount, samples }: Evidence): number => isUpper ? amount : samples - amount;
  return shareWeighers("samples", isUpper ? value : 1 - value, badIn);
}

/**
 * A CUSUM test, run backwards. Returns the last second of the last miss that chance does not
 * explain, or -1.
 */
function lastMiss(seconds: readonly Evidence[], weighers: Weigher[], isStart: boolean): number {
  return Math.max(...weighers.map((weigh) => {
    let [proof, end] = [0, -1];
    for (let at = seconds.length - 1; at >= 0 && proof < PROOF.anywhere; at--) {
      if (proof <= 0) [proof, end] = [0, at];
      proof += weigh(seconds[at]!);
    }
    return proof >= (isStart ? PROOF.atStart : PROOF.anywhere) ? end : -1;
  }));
}

/** A closed loop stops sending while the server hangs, so few samples would show the hang. */
function lastSilence(threshold: Threshold, seconds: readonly Evidence[], sending: number): number {
  const answered = seconds.filter(({ answers }) => answers > 0);
  const pace = total(answered, "answers") / Math.max(1, sending);
  const usualWait = answered.reduce(
    (least, it) => Math.min(least, it.waited / it.answers),
    Infinity,
  );
  for (let end = seconds.length; end > 0; end--) {
    if (seconds[end - 1]!.answers > 0) continue;
    let from = end - 1;
    while (from > 0 && seconds[from - 1]!.answers === 0) from--;
    const next = seconds[end];
    const wasHeldUp = next !== undefined && next.longest >= end - from + usualWait &&
      (percentOf(threshold) === null || next.amount > 0);
    const wasLost = total(seconds.slice(Math.max(0, from - 1), end), "unanswered") > 0;
    const length = Math.min(end, sending) - from;
    if ((wasHeldUp || wasLost) && length * pace >= MISSED_ANSWERS) return end - 1;
    end = from + 1;
  }
  return -1;
}

/** The last lapse in `seconds`, of which the first `sending` had load. */
export function lastLapse(
  threshold: Threshold,
  seconds: readonly Evidence[],
  sending: number,
  isStart: boolean,
): Lapse | null {
  // After the load only the slowest replies are left, which are no fair sample.
  const loaded = seconds.slice(0, sending);
  const failures = shareWeighers("started", TOLERATED_FAILURES, (it) => it.unanswered);
  const found: [Lapse["cause"], number][] = [
    // The scalars count failures themselves.
    ["failures", threshold.stat === undefined ? -1 : lastMiss(loaded, failures, isStart)],
    ["figure", lastMiss(loaded, figureWeighers(threshold, loaded), isStart)],
    ["silence", Math.min(lastSilence(threshold, seconds, sending), sending - 1)],
  ];
  const [cause, at] = found.reduce((latest, one) => one[1] > latest[1] ? one : latest);
  return at < 0 ? null : { at, cause, largest: seconds[at]!.largest };
}
