// Successes by their turn and by their input length.
import { z } from "zod";
import { tabulate } from "../collections.ts";
import { CACHE_COUNTERS, type CacheCounters } from "./cache_counts.ts";
import { Histogram, sparseHistogramSchema } from "./histogram.ts";

const SINGLE_TURNS = 10;
const SHORTEST_INPUTS = 128;

function doublings(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, at) => first * 2 ** at);
}

/** The highest value of each bin. One more bin takes the rest. */
export const BIN_ENDS = {
  turn: [
    ...Array.from({ length: SINGLE_TURNS }, (_, at) => at + 1),
    ...doublings(2 * SINGLE_TURNS, 6),
  ],
  input: doublings(SHORTEST_INPUTS, 14),
} as const;
export type Axis = keyof typeof BIN_ENDS;
const AXES = ["turn", "input"] as const;

/** The turn's bin of a request outside any session. */
const NO_TURN = -1;
/**
 * Special values of `#onlyInput`: there is no success yet, or the successes lie in several bins,
 * which then hold their own counts.
 */
const EMPTY = -1;
const SPLIT = -2;
const TIMES = ["ttft", "tpot"] as const;
const BIN_COUNTERS = ["requests", "input", ...CACHE_COUNTERS] as const;

/** How often `first` must double to reach `value`. */
function stepsTo(value: number, first: number): number {
  return 32 - Math.clz32((value - 1) / first);
}

function turnBinOf(turn: number | undefined): number {
  if (turn === undefined) return NO_TURN;
  if (turn <= SINGLE_TURNS) return turn - 1;
  return Math.min(SINGLE_TURNS - 1 + stepsTo(turn, SINGLE_TURNS), BIN_ENDS.turn.length);
}

function inputBinOf(tokens: number): number {
  return Math.min(stepsTo(tokens, SHORTEST_INPUTS), BIN_ENDS.input.length);
}

const sparseBinSchema = z.object({
  counters: z.record(z.enum(BIN_COUNTERS), z.int().nonnegative()),
  ...tabulate(TIMES, () => sparseHistogramSchema.nullable()),
});
type SparseBin = z.infer<typeof sparseBinSchema>;

function placeIn(axis: Axis, lowest = 0): z.ZodInt {
  return z.int().min(lowest).max(BIN_ENDS[axis].length);
}

export const sparseBinsSchema = z.union([
  /** Every success lies in these bins of turn and input, whose counts are the tally's own. */
  z.object({ only: z.tuple([placeIn("turn", NO_TURN), placeIn("input")]) }),
  z.object(tabulate(AXES, (axis) => z.array(z.tuple([placeIn(axis), sparseBinSchema])))),
]);
type SparseBins = z.infer<typeof sparseBinsSchema>;

export interface Bin {
  readonly counters: Record<typeof BIN_COUNTERS[number], number>;
  readonly ttft: Histogram;
  readonly tpot: Histogram;
}

type Times = typeof TIMES[number];

/** What the bins need of the tally that they divide, and of one that is added to it. */
interface Whole {
  readonly counters: CacheCounters;
  readonly histograms: Record<Times | "input_tokens", Histogram>;
}
interface SparseWhole {
  readonly counters: Partial<CacheCounters>;
  readonly histograms: Partial<Record<Times | "input_tokens", NonNullable<SparseBin["ttft"]>>>;
  readonly bins?: SparseBins | undefined;
}

function sparseOf({ counters, ttft, tpot }: Bin): SparseBin {
  return { counters: { ...counters }, ttft: ttft.toSparse(), tpot: tpot.toSparse() };
}

function asOneBin({ counters, histograms: { ttft, tpot, input_tokens } }: SparseWhole): SparseBin {
  const requests = input_tokens?.counts.reduce((sum, value, at) => sum + at % 2 * value, 0) ?? 0;
  const cache = tabulate(CACHE_COUNTERS, (name) => counters[name] ?? 0);
  return {
    counters: { requests, input: input_tokens?.sum ?? 0, ...cache },
    ttft: ttft ?? null,
    tpot: tpot ?? null,
  };
}

/**
 * In most runs all successes fall into the same bins. Then the tally itself serves as that bin, and
 * nothing is recorded, sent or kept twice. For that to work, every change must come here before it
 * reaches the tally.
 */
export class Bins {
  readonly #whole: Whole;
  #onlyTurn = NO_TURN;
  #onlyInput = EMPTY;
  readonly #bins: Record<Axis, (Bin | undefined)[]> = { turn: [], input: [] };

  constructor(whole: Whole) {
    this.#whole = whole;
  }

  /** Whether a success must be recorded in its bins as well as in the tally. */
  admit(turn: number | undefined, inputTokens: number): boolean {
    return this.#admit(turnBinOf(turn), inputBinOf(inputTokens));
  }

  ofTurn(turn: number): Bin {
    return this.#at("turn", turnBinOf(turn));
  }

  ofInput(tokens: number): Bin {
    return this.#at("input", inputBinOf(tokens));
  }

  /** Gives the bins counts of their own, so that the tally can take times that belong to none. */
  split(): void {
    const [turn, input] = [this.#onlyTurn, this.#onlyInput];
    this.#onlyInput = SPLIT;
    if (input >= 0) this.#addToBoth(turn, input, sparseOf(this.#wholeAsBin()));
  }

  /** The bins that hold a success, with their places, ascending. */
  along(axis: Axis): [place: number, bin: Bin][] {
    if (this.#onlyInput === SPLIT) {
      return this.#bins[axis].flatMap((bin, at) => bin?.counters.requests ? [[at, bin]] : []);
    }
    const place = axis === "turn" ? this.#onlyTurn : this.#onlyInput;
    return place < 0 ? [] : [[place, this.#wholeAsBin()]];
  }

  add(other: SparseWhole): void {
    const { bins, histograms } = other;
    if (bins && "only" in bins) {
      if (this.#admit(...bins.only)) this.#addToBoth(...bins.only, asOneBin(other));
    } else if (bins || histograms.ttft) {
      this.split();
      for (const axis of AXES) {
        for (const [place, bin] of bins?.[axis] ?? []) this.#addTo(axis, place, bin);
      }
    }
  }

  /** Undefined when empty. */
  toSparse(): SparseBins | undefined {
    if (this.#onlyInput === EMPTY) return undefined;
    if (this.#onlyInput !== SPLIT) return { only: [this.#onlyTurn, this.#onlyInput] };
    return tabulate(
      AXES,
      (axis) => this.along(axis).map(([place, bin]): [number, SparseBin] => [place, sparseOf(bin)]),
    );
  }

  /** Keeps the histograms' pages, so that steady recording allocates nothing. */
  clear(): void {
    this.#onlyTurn = NO_TURN;
    this.#onlyInput = EMPTY;
    for (const bin of [...this.#bins.turn, ...this.#bins.input]) {
      if (bin === undefined) continue;
      for (const name of BIN_COUNTERS) bin.counters[name] = 0;
      for (const name of TIMES) bin[name].clear();
    }
  }

  #admit(turn: number, input: number): boolean {
    if (input === this.#onlyInput && turn === this.#onlyTurn) return false;
    if (this.#onlyInput === EMPTY) {
      this.#onlyTurn = turn;
      this.#onlyInput = input;
      return false;
    }
    if (this.#onlyInput !== SPLIT) this.split();
    return true;
  }

  #wholeAsBin(): Bin {
    const { counters, histograms: { ttft, tpot, input_tokens: { count, sum } } } = this.#whole;
    const cache = tabulate(CACHE_COUNTERS, (name) => counters[name]);
    return { counters: { requests: count, input: sum, ...cache }, ttft, tpot };
  }

  #at(axis: Axis, place: number): Bin {
    return this.#bins[axis][place] ??= {
      counters: tabulate(BIN_COUNTERS, () => 0),
      ttft: new Histogram(),
      tpot: new Histogram(),
    };
  }

  #addToBoth(turn: number, input: number, other: SparseBin): void {
    if (turn !== NO_TURN) this.#addTo("turn", turn, other);
    this.#addTo("input", input, other);
  }

  #addTo(axis: Axis, place: number, other: SparseBin): void {
    const bin = this.#at(axis, place);
    for (const name of BIN_COUNTERS) bin.counters[name] += other.counters[name];
    for (const name of TIMES) {
      if (other[name]) bin[name].add(other[name]);
    }
  }
}
