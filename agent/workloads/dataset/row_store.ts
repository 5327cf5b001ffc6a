import { sumOf } from "../../../shared/collections.ts";
import type { MediaFacts } from "../../../shared/content/media.ts";
import type { Holding } from "../../../shared/protocol/preparation.ts";
import type { Part } from "../../prompts/parts.ts";

const MOST_BYTES = 256 * 2 ** 20;
/** What the objects of one row weigh beside its text. */
const ROW_BYTES = 400;
/** Rows that are given back travel in one message. */
const MOST_REMOVED_BYTES = 2_000_000;

/** A row ready to send. */
export interface HeldRow {
  readonly line: number;
  /** Its JSON, split where a cache-busting opening goes. */
  readonly head: Part;
  readonly rest: Part;
  /** The opening is then token ids too. */
  readonly isIds?: boolean;
  readonly hasGrammar?: boolean;
  /** In the order in which they stand in the JSON. */
  readonly media?: readonly MediaFacts[];
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly wantedOutput: number;
  readonly exact: boolean;
  readonly truncated: boolean;
  /** The server has been asked for its count, so aligning the row again would add nothing. */
  readonly settled: boolean;
  /** The rows that it sends together, in an API that takes a list. */
  readonly inputs?: readonly HeldRow[];
}

interface Sized {
  readonly head?: Pick<Part, "maxBytes">;
  readonly rest: Pick<Part, "maxBytes">;
  readonly inputs?: readonly Sized[];
}

function weightOf({ head, rest, inputs }: Sized): number {
  return (head?.maxBytes ?? 0) + rest.maxBytes + ROW_BYTES + (inputs ? sumOf(inputs, weightOf) : 0);
}

/** Hands out each row once, in order, and only then goes round again. */
export class RowStore<Held extends Sized = HeldRow> {
  readonly #capacity: number;
  /** Used rows, then unused ones. */
  #rows: Held[] = [];
  #used = 0;
  #reuses = 0;
  #taken = 0;
  #bytes = 0;
  #usedBytes = 0;

  constructor(capacity: number = MOST_BYTES) {
    this.#capacity = capacity;
  }

  get rows(): readonly Held[] {
    return this.#rows;
  }

  get unused(): number {
    return this.#rows.length - this.#used;
  }

  /** Null once rows are being reused anyway. */
  get spare(): number | null {
    return this.#reuses > 0 ? null : this.unused;
  }

  /** Becomes true a little early, so that rows which are already on their way still fit. */
  get full(): boolean {
    return this.#bytes - this.#usedBytes >= this.#capacity * 7 / 8;
  }

  get holding(): Holding {
    return { held: this.#rows.length, unused: this.unused, taken: this.#taken, full: this.full };
  }

  /** Undefined only while nothing is held. */
  next(): Held | undefined {
    const row = this.#rows[this.#used];
    this.#taken++;
    if (!row) return this.#rows[this.#reuses++ % this.#rows.length];
    this.#used++;
    this.#usedBytes += weightOf(row);
    return row;
  }

  /** False if even dropping every used row would not make room. */
  add(row: Held): boolean {
    const weight = weightOf(row);
    if (this.#bytes - this.#usedBytes + weight > this.#capacity) return false;
    // Freeing a good deal at once keeps the copying of the list rare.
    if (this.#bytes + weight > this.#capacity) this.#evict(weight + this.#capacity / 16);
    this.#rows.push(row);
    this.#bytes += weight;
    return true;
  }

  /** Holds a row that another agent holds too, so that it comes only after every unused one. */
  addCopy(row: Held): void {
    this.#rows.splice(this.#used++, 0, row);
    this.#bytes += weightOf(row);
    this.#usedBytes += weightOf(row);
  }

  /** Removes the last unused rows: at most `count`, and fewer if they are large. */
  removeUnused(count: number): Held[] {
    const removed: Held[] = [];
    const floor = this.#bytes - MOST_REMOVED_BYTES;
    while (removed.length < count && this.unused > 0 && this.#bytes > floor) {
      removed.push(this.#rows.pop()!);
      this.#bytes -= weightOf(removed.at(-1)!);
    }
    return removed.reverse();
  }

  /** Swaps rows for their new versions, or for null removes them, keeping the order. */
  replace(changes: ReadonlyMap<Held, Held | null>): void {
    const revise = (rows: Held[]): Held[] =>
      rows.flatMap((row) => changes.has(row) ? changes.get(row) ?? [] : row);
    const weigh = (rows: Held[]): number => sumOf(rows, weightOf);
    const used = revise(this.#rows.slice(0, this.#used));
    this.#rows = used.concat(revise(this.#rows.slice(this.#used)));
    this.#used = used.length;
    this.#usedBytes = weigh(used);
    this.#bytes = weigh(this.#rows);
  }

  #evict(bytes: number): void {
    let count = 0;
    let freed = 0;
    while (count < this.#used && freed < bytes) freed += weightOf(this.#rows[count++]!);
    this.#rows.splice(0, count);
    this.#used -= count;
    this.#usedBytes -= freed;
    this.#bytes -= freed;
  }
}
