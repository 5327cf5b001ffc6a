import type { BlockRun } from "../../../shared/sessions/blocks_input.ts";
import type { Part } from "../../prompts/parts.ts";
import type { WordPool } from "../../prompts/word_pool.ts";

/** What spells the blocks of one prompt. */
export interface Spelling {
  readonly pool: WordPool;
  readonly blockTokens: number;
  readonly runs: readonly BlockRun[];
  saltOf(space: number): number;
}

/** The words of a prompt's blocks from one token to another. It holds no text until it is written. */
export class BlockText implements Part {
  readonly maxBytes: number;

  /** There is no space before its first word. */
  constructor(readonly spelling: Spelling, readonly from: number, readonly to: number) {
    this.maxBytes = spelling.pool.run(0, 0, to - from, true).maxBytes;
  }

  write(buffer: Uint8Array, offset: number): number {
    const { pool, blockTokens, runs, saltOf } = this.spelling;
    let [at, end, runStart] = [this.from, offset, 0];
    for (const [space, first, count] of runs) {
      const runEnd = Math.min(runStart + count * blockTokens, this.to);
      const salt = at < runEnd ? saltOf(space) : 0;
      while (at < runEnd) {
        const nth = Math.floor((at - runStart) / blockTokens);
        const words = Math.min(runStart + (nth + 1) * blockTokens, runEnd) - at;
        const id = first + nth;
        const block = pool.run(id < 0 ? ~salt : salt, Math.abs(id), words, at === this.from);
        end = block.write(buffer, end);
        at += words;
      }
      runStart = runEnd;
    }
    return end;
  }
}
