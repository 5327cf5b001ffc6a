import type { Trace } from "../../../shared/content/trace.ts";

/** Each row takes about 100 bytes while the overlaps are worked out. */
const MOST_ROWS = 2_000_000;
const ROWS_BETWEEN_PAUSES = 256;

/**
 * For each row, the words that it opens with in common with some earlier row; null if there are
 * too many rows. `wordsOf` gives a row's length without its framing.
 *
 * The rows form a tree in which each one branches off an earlier one, so a row costs one entry
 * however many blocks it has.
 */
export function* traceOverlaps(
  { blockIds, blockEnds, blockTokens }: Trace,
  wordsOf: (row: number) => number,
): Generator<void, Uint32Array | null> {
  if (blockEnds.length > MOST_ROWS) return null;
  const overlaps = new Uint32Array(blockEnds.length);
  const lengths = new Uint32Array(blockEnds.length);
  const branches = new Map<string, number>();
  const startOf = (row: number): number => blockEnds[row - 1] ?? 0;
  const idAt = (row: number, word: number): number =>
    blockIds[startOf(row) + Math.floor(word / blockTokens)]!;

  function common(row: number, other: number, known: number): number {
    const most = Math.min(lengths[row]!, lengths[other]!);
    let words = known - known % blockTokens;
    while (words < most && idAt(row, words) === idAt(other, words)) words += blockTokens;
    return Math.min(words, most);
  }

  for (let row = 0; row < blockEnds.length; row++) {
    lengths[row] = Math.min(wordsOf(row), (blockEnds[row]! - startOf(row)) * blockTokens);
    let words = 0;
    for (let along = -1; words < lengths[row]!; words = common(row, along, words)) {
      const fork = `${along} ${words} ${idAt(row, words)}`;
      along = branches.get(fork) ?? row;
      if (along !== row) continue;
      branches.set(fork, row);
      break;
    }
    overlaps[row] = words;
    if (row % ROWS_BETWEEN_PAUSES === 0) yield;
  }
  return overlaps;
}
