import { z } from "zod";
import { PURPOSE, Random } from "../../shared/load/random.ts";
import type { Part } from "./parts.ts";

/** A word and its space are one little-endian store of this size. */
const SLOT_BYTES = 8;
const GOLDEN_SECTION = 0.382;
/** More requests than any stage sends, yet small enough for 16,000 stages in a safe integer. */
const STAGE_SPAN = 2 ** 39;

const wordList = z.array(z.string().regex(/^[a-z]{1,7}$/)).min(2).max(2 ** 15);

export const vocabularySchema = z.object({
  /** Each costs one token after a space. */
  words: wordList,
  /** Each also costs one token with no space before it, as at the start of a message. */
  openers: wordList,
});
export type Vocabulary = z.infer<typeof vocabularySchema>;

/** The independent streams of text that one seed gives. */
export const STREAM = {
  request: 0,
  calibration: 1,
  block: 2,
  system: 3,
  dynamicSystem: 4,
  question: 5,
  reply: 6,
  query: 7,
  session: 20,
  commonPrefix: 50,
  run: 100,
} as const;

const salts = new Random(0);

/** Selects one stream of text. Runs with different salts have nothing in common. */
export function saltOf(seed: number, stream: number, first = 0, second = 0): number {
  const base = salts.reseed(seed, PURPOSE.words, stream).uint32();
  return salts.reseed(base, first, second).uint32() | 0;
}

function mix(value: number): number {
  const bits = Math.imul(value ^ (value >>> 16), 0x7feb352d);
  return Math.imul(bits ^ (bits >>> 15), 0x846ca68b);
}

/**
 * Holds each word as one 64-bit float, so that writing it takes one store. ASCII bytes never form a
 * NaN, so they pass through unchanged.
 */
class WordTable {
  readonly size: number;
  readonly slots: Float64Array;
  readonly lengths: Uint8Array;

  constructor(spellings: readonly string[]) {
    this.size = spellings.length;
    this.lengths = Uint8Array.from(spellings, (spelling) => spelling.length);
    const padded = spellings.map((spelling) => spelling.padEnd(SLOT_BYTES)).join("");
    const view = new DataView(new TextEncoder().encode(padded).buffer);
    this.slots = Float64Array.from(spellings, (_, at) => view.getFloat64(at * SLOT_BYTES, true));
  }
}

/** Builds text of an exact token count by joining words that each cost one token. */
export class WordPool {
  /** Runs of at least this many words differ whenever their ids do. */
  readonly openingWords: number;
  readonly #spaced: WordTable;
  readonly #bare: WordTable;
  readonly #stageStride: number;
  readonly #runSalt: number;
  #buffer: Uint8Array = new Uint8Array(0);
  #view: DataView = new DataView(this.#buffer.buffer);

  /** `runSalt` is the plan's `load.salt`, which changes every text of the pool. */
  constructor({ words, openers }: Vocabulary, runSalt?: number) {
    this.#runSalt = runSalt === undefined ? 0 : saltOf(runSalt, STREAM.run);
    this.#spaced = new WordTable(words.map((word) => ` ${word}`));
    this.#bare = new WordTable(openers);
    const smallest = Math.min(words.length, openers.length);
    this.openingWords = 1 + Math.ceil(Math.log(2 ** 53 / smallest) / Math.log(words.length));
    // Stages start far apart in the first word and in the first two, so those seldom repeat.
    const pairs = openers.length * words.length;
    this.#stageStride = Math.ceil(STAGE_SPAN / pairs) * pairs +
      Math.round(words.length * GOLDEN_SECTION) * openers.length +
      Math.round(openers.length * GOLDEN_SECTION);
  }

  /** A different id for every request of a run. */
  idOf(stage: number, index: number): number {
    return stage * this.#stageStride + index;
  }

  /** A stream's salt in this run, for text that is chosen without `run`. */
  salted(salt: number): number {
    return salt ^ this.#runSalt;
  }

  /**
   * `count` words, a pure function of `salt` and `id`; a shorter run is a prefix of a longer one.
   * A run that `opens` a text has no space before it.
   */
  run(salt: number, id: number, count: number, opens: boolean): Part {
    return new WordRun(this, salt ^ this.#runSalt, id, count, opens);
  }

  /** The first words spell the digits of `id`, each shifted by a hash of those before it. */
  write({ salt, id, count, opens }: WordRun, buffer: Uint8Array, offset: number): number {
    if (buffer !== this.#buffer) {
      this.#buffer = buffer;
      this.#view = new DataView(buffer.buffer, buffer.byteOffset, buffer.byteLength);
    }
    const digits = Math.min(count, this.openingWords);
    let table = opens ? this.#bare : this.#spaced;
    let state = salt;
    let rest = id;
    let end = offset;
    for (let place = 0; place < digits; place++) {
      const higher = Math.floor(rest / table.size);
      const digit = (rest - higher * table.size) | 0;
      const word = (digit + (state >>> 8)) % table.size;
      this.#view.setFloat64(end, table.slots[word]!, true);
      end += table.lengths[word]!;
      state = mix(state + digit + 0x3c6ef372 | 0);
      rest = higher;
      table = this.#spaced;
    }
    // Each run has its own step size, so that no run is a shifted copy of another.
    return this.#fill(state, mix(salt ^ mix(id | 0)) | 1, count - digits, end);
  }

  #fill(start: number, step: number, count: number, offset: number): number {
    const view = this.#view;
    const { size, slots, lengths } = this.#spaced;
    let state = start;
    let end = offset;
    for (let left = count; left > 0; left--) {
      state = state + step | 0;
      const word = Math.imul(mix(state) >>> 16, size) >>> 16;
      view.setFloat64(end, slots[word]!, true);
      end = end + lengths[word]! | 0;
    }
    return end;
  }
}

class WordRun implements Part {
  readonly maxBytes: number;

  constructor(
    readonly pool: WordPool,
    readonly salt: number,
    readonly id: number,
    readonly count: number,
    readonly opens: boolean,
  ) {
    this.maxBytes = count * SLOT_BYTES;
  }

  write(buffer: Uint8Array, offset: number): number {
    return this.pool.write(this, buffer, offset);
  }
}
