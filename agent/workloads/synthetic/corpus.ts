import { InputError } from "../../../shared/errors.ts";
import { PURPOSE, Random } from "../../../shared/load/random.ts";
import { nextWordBreak } from "../../../shared/text.ts";
import type { CorpusCounts } from "../../prompts/calibration_data.ts";
import { Bytes, escaped, type Part, utf8Length } from "../../prompts/parts.ts";
import type { WordPool } from "../../prompts/word_pool.ts";
import type { CountText } from "../../tokens/meter.ts";
import { ANCHOR } from "../../tokens/piece_counter.ts";
import type { TimeSlicer } from "../../tokens/time_slicer.ts";

/** About half a million tokens, all of which are checked against the server. */
const USED_CHARACTERS = 2_000_000;
const CHECKED_CHUNK_LENGTH = 16_000;
const MOST_SERVER_CHUNKS = 1024;
const UNBROKEN = /[^ ]{47}\p{L}(?=\p{L})/gu;

/** Starts with a space and a letter and ends with a letter, so that its end joins its start. */
function* ringOf(corpus: string): Generator<void, string> {
  let text = "";
  for (let start = 0; start < Math.min(corpus.length, USED_CHARACTERS); start += 2 ** 14) {
    // Scripts without spaces get one now and then, or there would be nowhere to cut.
    text += corpus.slice(start, start + 2 ** 14).replace(UNBROKEN, "$& ");
    yield;
  }
  const letters = /\p{L}(?:.*\p{L})?/su.exec(text.toWellFormed())?.[0];
  if (letters) return ` ${letters}`;
  throw new InputError("data.corpus_file_path holds no words. Give it a file of ordinary text.");
}

/** Cuts at the first word break after every `length` characters. Token counts of chunks add up. */
function* chunksOf(ring: string, length: number): Generator<string> {
  for (let start = 0; start < ring.length;) {
    const end = nextWordBreak(ring, start + length);
    yield ring.slice(start, end);
    start = end;
  }
}

async function countChunks(chunks: Iterable<string>, count: CountText): Promise<number[]> {
  const base = await count(ANCHOR);
  const tokens: number[] = [];
  for (const chunk of chunks) tokens.push(await count(ANCHOR + chunk) - base);
  return tokens;
}

/** The server's counts of the corpus, in a bounded number of calls; null if `local` agrees. */
export async function measureCorpus(
  corpus: string,
  typicalTokens: number,
  meters: { local: CountText | null; server: CountText },
  slicer: TimeSlicer,
): Promise<CorpusCounts | null> {
  const ring = await slicer.run(ringOf(corpus));
  let agrees = meters.local !== null;
  for (const chunk of chunksOf(ring, CHECKED_CHUNK_LENGTH)) {
    agrees &&= await meters.local?.(ANCHOR + chunk) === await meters.server(ANCHOR + chunk);
  }
  if (agrees) return null;
  // A chunk is about a sixteenth of a prompt. That limits how many generated words are needed to
  // reach the exact length.
  const chunkLength = Math.min(Math.max(Math.round(typicalTokens / 4), 16), 2000);
  const chunks = chunksOf(ring, chunkLength).take(MOST_SERVER_CHUNKS);
  return { chunkLength, tokens: await countChunks(chunks, meters.server) };
}

/** Text that can be sliced to any token count without tokenizing. */
export class Corpus {
  readonly #pool: WordPool;
  readonly #json: Uint8Array;
  /** Bytes and tokens before each chunk, and then in all. */
  readonly #bytes: readonly number[];
  readonly #tokens: readonly number[];
  readonly #starts = new Random(0);

  private constructor(pool: WordPool, json: string, bytes: number[], tokens: number[]) {
    this.#pool = pool;
    this.#json = new TextEncoder().encode(json);
    this.#bytes = bytes;
    this.#tokens = tokens;
  }

  static async prepare(
    corpus: string,
    counts: CorpusCounts | null,
    tools: { pool: WordPool; count: CountText; slicer: TimeSlicer },
  ): Promise<Corpus> {
    const ring = await tools.slicer.run(ringOf(corpus));
    const base = await tools.count(ANCHOR);
    const chunks = chunksOf(ring, counts?.chunkLength ?? 16);
    const bytes = [0];
    const tokens = [0];
    let json = "";
    for (const chunk of chunks.take(counts?.tokens.length ?? Infinity)) {
      const cost = counts?.tokens[tokens.length - 1] ?? await tools.count(ANCHOR + chunk) - base;
      const spelled = escaped(chunk);
      json += spelled;
      bytes.push(bytes.at(-1)! + utf8Length(spelled));
      tokens.push(tokens.at(-1)! + Math.max(cost, 1));
    }
    return new Corpus(tools.pool, json, bytes, tokens);
  }

  /** Pool words open the slice, making it unique and taking up what whole chunks leave over. */
  slice(salt: number, id: number, tokens: number): Part[] {
    const chunks = this.#tokens.length - 1;
    const parts: Part[] = [];
    let start = this.#starts.reseed(this.#pool.salted(salt), PURPOSE.words, id).below(chunks);
    let left = tokens;
    for (let end = chunks; end === chunks; start = 0) {
      end = this.#lastMarkWithin(start, left - this.#pool.openingWords);
      parts.push(new Bytes(this.#json.subarray(this.#bytes[start], this.#bytes[end])));
      left -= this.#tokens[end]! - this.#tokens[start]!;
    }
    return [this.#pool.run(salt, id, left, true), ...parts];
  }

  #lastMarkWithin(start: number, budget: number): number {
    const most = this.#tokens[start]! + budget;
    let low = start;
    for (let high = this.#tokens.length - 1; low < high;) {
      const middle = (low + high + 1) >> 1;
      if (this.#tokens[middle]! <= most) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
