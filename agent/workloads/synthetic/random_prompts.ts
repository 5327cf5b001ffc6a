import { entryOf } from "../../../shared/collections.ts";
import { type Trace, TRACE_OUTPUT_TOKENS } from "../../../shared/content/trace.ts";
import { PURPOSE } from "../../../shared/load/random.ts";
import { fixedAt } from "../../../shared/plan/values/distribution_schema.ts";
import type { Distribution, Plan } from "../../../shared/plan/schema.ts";
import { draw, fitLengths, type Lengths } from "../../prompts/lengths.ts";
import { JoinedPrompt, type Part } from "../../prompts/parts.ts";
import type { Prompt } from "../../prompts/prompt_source.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../../prompts/workload.ts";
import { commonWords, templateOpening } from "./common_prefix.ts";
import type { Corpus } from "./corpus.ts";
import { traceOverlaps } from "./trace_overlaps.ts";

const MOCK_TOKENS = 32;
const SHIFTED = { shiftLognormal: true };
/** After so many requests, all of the common text is taken to have been sent. */
const COLD_REQUESTS = 1000;

/** The lengths of `random`, `synthetic` and `mock` prompts, where no trace gives them. */
export function lengthDistributions(
  { data }: Plan,
  overhead: number,
): { input: Distribution; output: Distribution } {
  return {
    input: data.input_distribution ?? fixedAt(overhead + MOCK_TOKENS),
    output: data.output_distribution ?? fixedAt(data.trace ? TRACE_OUTPUT_TOKENS : MOCK_TOKENS),
  };
}

/** Prompts that share nothing, unless a trace's blocks or `data.prefix_hit_rate` say so. */
export class RandomPrompts implements Workload {
  readonly #workloadContext: WorkloadContext;
  readonly #trace: Trace | null;
  readonly #corpus: Corpus | null;
  readonly #distributions: { input: Distribution; output: Distribution };
  readonly #seed: number;
  readonly #salt: number;
  readonly #commonSalt: number;
  readonly #opening: number;
  readonly #hitRate: number;
  readonly #followsBlocks: boolean;
  #overlaps: Uint32Array | null = null;
  /** By stage and index, the most of the common text that an earlier request of the stage holds. */
  readonly #longestBefore = new Map<number, number[]>();

  constructor(workloadContext: WorkloadContext, trace: Trace | null, corpus: Corpus | null) {
    const { plan, framing } = workloadContext;
    this.#workloadContext = workloadContext;
    this.#trace = plan.data.trace ? trace : null;
    this.#corpus = corpus;
    this.#distributions = lengthDistributions(plan, framing.single);
    this.#seed = plan.load.base_seed;
    this.#salt = saltOf(this.#seed, STREAM.request);
    this.#commonSalt = saltOf(this.#seed, STREAM.commonPrefix);
    this.#opening = templateOpening(framing);
    const { type, prefix_hit_rate, cache_bust } = plan.data;
    const hitRate = type === "random" ? prefix_hit_rate : undefined;
    this.#hitRate = hitRate ?? 0;
    this.#followsBlocks = !!this.#trace?.blockEnds.length && !cache_bust && hitRate === undefined;
  }

  /** Works out what a trace's rows share. Until then, their ideal cached tokens are unknown. */
  *findOverlaps(): Generator<void, void> {
    if (!this.#followsBlocks) return;
    const { single } = this.#workloadContext.framing;
    const wordsOf = (row: number): number => this.#lengths(0, row, 0).input - single;
    this.#overlaps = yield* traceOverlaps(this.#trace!, wordsOf);
  }

  take(stage: number, index: number, reserved = 0): Prompt {
    const { framing, exact } = this.#workloadContext;
    const { input, output, truncated } = this.#lengths(stage, index, reserved);
    const words = input - framing.single - reserved;
    const common = this.#hitRate > 0 ? this.#commonWords(input, index) : 0;
    const held = this.#heldWords(stage, index, common);
    return new JoinedPrompt(this.#parts(stage, index, words, common), {
      inputTokens: input,
      outputTokens: output,
      exact,
      truncated,
      idealCachedTokens: held === undefined ? undefined : this.#opening + Math.min(held, words),
    });
  }

  #lengths(stage: number, index: number, reserved: number): Lengths & { truncated: boolean } {
    const { server, framing } = this.#workloadContext;
    const trace = this.#trace;
    const row = trace ? index % trace.inputTokens.length : 0;
    const input = trace?.inputTokens[row] ??
      draw(this.#distributions.input, this.#seed, PURPOSE.inputLength, stage, index, SHIFTED);
    const output = trace?.outputTokens[row] ||
      draw(this.#distributions.output, this.#seed, PURPOSE.outputLength, stage, index, SHIFTED);
    const least = framing.single + reserved + 1;
    const fitted = fitLengths(
      server,
      Math.max(input + reserved, least),
      Math.max(output, 1),
      least,
    );
    return {
      input: fitted.input,
      output: fitted.output,
      truncated: fitted.input < input + reserved,
    };
  }

  #commonWords(input: number, index: number): number {
    const words = input - this.#workloadContext.framing.single;
    return commonWords(this.#hitRate * input - this.#opening, words, index);
  }

  /** The words that it opens with in common with an earlier prompt. */
  #heldWords(stage: number, index: number, common: number): number | undefined {
    if (this.#followsBlocks) return this.#overlaps?.[index % this.#overlaps.length];
    if (common === 0 || index >= COLD_REQUESTS) return common;
    if (this.#workloadContext.earlierRequests?.get(stage)) return common;
    const longest = entryOf(this.#longestBefore, stage, () => [0]);
    for (let at = longest.length - 1; at < index; at++) {
      longest.push(
        Math.max(longest[at]!, this.#commonWords(this.#lengths(stage, at, 0).input, at)),
      );
    }
    return Math.min(common, longest[index]!);
  }

  #parts(stage: number, index: number, words: number, common: number): Part[] {
    const { pool, envelope } = this.#workloadContext;
    const id = pool.idOf(stage, index);
    if (common > 0) {
      const own = pool.run(this.#salt, id, words - common, false);
      return [envelope.openUser, pool.run(this.#commonSalt, 0, common, true), own, envelope.close];
    }
    if (this.#followsBlocks) {
      const rows = this.#trace!.blockEnds.length;
      // Each pass over the trace gets its own text, so that it hits the cache as the first did.
      const salt = saltOf(this.#seed, STREAM.block, stage, Math.floor(index / rows));
      return this.#blockParts(index % rows, salt, id, words);
    }
    const text = this.#corpus?.slice(this.#salt, id, words);
    if (text) return [envelope.openUser, ...text, envelope.close];
    return [envelope.openUser, pool.run(this.#salt, id, words, true), envelope.close];
  }

  #blockParts(row: number, salt: number, id: number, words: number): Part[] {
    const { pool, envelope } = this.#workloadContext;
    const parts = [envelope.openUser];
    let left = words;
    const { blockIds, blockEnds, blockTokens } = this.#trace!;
    for (let at = row === 0 ? 0 : blockEnds[row - 1]!; at < blockEnds[row]! && left > 0; at++) {
      const block = blockIds[at]!;
      const count = Math.min(left, blockTokens);
      parts.push(pool.run(block < 0 ? ~salt : salt, Math.abs(block), count, left === words));
      left -= count;
    }
    parts.push(pool.run(this.#salt, id, left, left === words), envelope.close);
    return parts;
  }
}
