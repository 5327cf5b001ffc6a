import { z } from "zod";

// Counting replies as they end cannot give a rate where they are long or end in waves. So each
// success is spread over the time in which it was served. Times are milliseconds into the stage.

/** The slices of time widen with the stage's age, so that a day takes fewer than 400. */
const SLICES_PER_E = 32;
const SCALE_MS = 500;
const SLICES = 512;
const EDGES = Float64Array.from(
  { length: SLICES + 1 },
  (_, slice) => SCALE_MS * Math.expm1(slice / SLICES_PER_E),
);

/** `lengths` files each success, by its output tokens, under how long it was being served. */
const COLUMNS = { requests: 0, input: 1, output: 2, lengths: 3 } as const;
const WIDTH = Object.keys(COLUMNS).length;
const EMPTY = new Float64Array(0);

export type Amount = Exclude<keyof typeof COLUMNS, "lengths">;

export const sparseProgressSchema = z.object({
  from: z.int().min(0).max(SLICES - 1),
  amounts: z.array(z.number().nonnegative()).max(SLICES * WIDTH),
  /** Pairs of a slice and its weight. */
  lengths: z.array(z.tuple([z.int().min(0).max(SLICES - 1), z.number().nonnegative()])).max(SLICES),
});
export type SparseProgress = z.infer<typeof sparseProgressSchema>;

function sliceOf(ms: number): number {
  return ms > 0 ? Math.min(SLICES - 1, SLICES_PER_E * Math.log1p(ms / SCALE_MS) | 0) : 0;
}

/** The latest time, not after this one, up to which the amounts are exact. */
export function edgeBefore(ms: number): number {
  return EDGES[sliceOf(ms)]!;
}

/** How much of a stage's successes had been served by each moment. */
export class Progress {
  #cells = EMPTY;
  /** Most replies end in the slice that the one before did. */
  #latest = 0;

  /** Spreads these amounts evenly from one time to another. */
  credit(from: number, to: number, requests: number, input: number, output: number): void {
    if (to < EDGES[this.#latest]! || to >= EDGES[this.#latest + 1]!) this.#latest = sliceOf(to);
    const last = this.#latest;
    const cells = this.#reaching(last);
    let left = 1;
    for (let slice = last; left > 0; slice--) {
      const edge = EDGES[slice]!;
      const before = slice > 0 && from < edge ? Math.min(left, (edge - from) / (to - from)) : 0;
      const part = left - before;
      cells[slice * WIDTH + COLUMNS.requests]! += part * requests;
      cells[slice * WIDTH + COLUMNS.input]! += part * input;
      cells[slice * WIDTH + COLUMNS.output]! += part * output;
      left = before;
    }
  }

  noteLength(ms: number, weight: number): void {
    const slice = sliceOf(ms);
    this.#reaching(slice)[slice * WIDTH + COLUMNS.lengths]! += weight;
  }

  between(amount: Amount, from: number, to: number): number {
    let sum = 0;
    for (let slice = 0; slice < this.#slices; slice++) {
      const [start, end] = [EDGES[slice]!, EDGES[slice + 1]!];
      const overlap = Math.max(0, Math.min(to, end) - Math.max(from, start));
      sum += this.#at(slice, amount) * overlap / (end - start);
    }
    return sum;
  }

  /** How long an empty server takes to come within `lacking` of its full flow; null without data. */
  fillMs(lacking: number): number | null {
    const lengths = this.#lengths();
    if (lengths.length === 0) return null;
    const total = lengths.reduce((sum, [, weight]) => sum + weight, 0);
    const lackAt = (ms: number): number =>
      lengths.reduce((sum, [slice, weight]) => {
        const middle = (EDGES[slice]! + EDGES[slice + 1]!) / 2;
        return sum + weight * Math.max(0, 1 - ms / middle);
      }, 0);
    return EDGES.find((ms) => lackAt(ms) <= lacking * total)!;
  }

  add({ from, amounts, lengths }: SparseProgress): void {
    for (const [at, amount] of amounts.entries()) {
      const slice = Math.min(SLICES - 1, from + Math.floor(at / COLUMNS.lengths));
      this.#reaching(slice)[slice * WIDTH + at % COLUMNS.lengths]! += amount;
    }
    for (const [slice, weight] of lengths) {
      this.#reaching(slice)[slice * WIDTH + COLUMNS.lengths]! += weight;
    }
  }

  /** Null when empty. */
  toSparse(): SparseProgress | null {
    let [from, to] = [0, this.#slices];
    while (from < to && this.#at(from, "requests") === 0) from++;
    while (from < to && this.#at(to - 1, "requests") === 0) to--;
    if (from === to) return null;
    const amounts: number[] = [];
    for (let slice = from; slice < to; slice++) {
      for (let column = 0; column < COLUMNS.lengths; column++) {
        amounts.push(Math.round(this.#cells[slice * WIDTH + column]! * 1e5) / 1e5);
      }
    }
    return { from, amounts, lengths: this.#lengths() };
  }

  clear(): void {
    this.#cells.fill(0);
  }

  get #slices(): number {
    return this.#cells.length / WIDTH;
  }

  #at(slice: number, column: keyof typeof COLUMNS): number {
    return this.#cells[slice * WIDTH + COLUMNS[column]]!;
  }

  #lengths(): [slice: number, weight: number][] {
    const lengths: [number, number][] = [];
    for (let slice = 0; slice < this.#slices; slice++) {
      if (this.#at(slice, "lengths") > 0) lengths.push([slice, this.#at(slice, "lengths")]);
    }
    return lengths;
  }

  #reaching(slice: number): Float64Array {
    if (slice < this.#slices) return this.#cells;
    const cells = new Float64Array(Math.min(SLICES, slice + 2 * SLICES_PER_E) * WIDTH);
    cells.set(this.#cells);
    return this.#cells = cells;
  }
}
