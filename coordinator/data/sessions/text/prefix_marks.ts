// Hashes of a prompt's beginnings, to tell how much of it has been sent before.
import type { ChatMessage } from "../../../../shared/content/request.ts";

/** Characters between marks. Far into a long text, a coarser step is precise enough. */
const STEP = { near: 64, far: 1024, farFrom: 16_384 } as const;
const TABLE_SLOTS = 2 ** 21;
const LOW_BITS = 2 ** 21;

/** Carries a hash of 53 bits on over a part of a text. */
export function hashed(hash: number, text: string, start = 0, end = text.length): number {
  let [high, low] = [Math.floor(hash / LOW_BITS) | 0, hash % LOW_BITS];
  for (let at = start; at < end; at++) {
    low = Math.imul(low ^ text.charCodeAt(at) ^ high >>> 13, 0x9e3779b1);
    high = Math.imul(high + (low >>> 7) + 1 | 0, 0x85ebca6b);
  }
  return (high >>> 0) * LOW_BITS + (low >>> 11);
}

/** How many characters of its text a message's `nth` mark stands for. */
export function charactersAt(nth: number): number {
  const near = STEP.farFrom / STEP.near;
  return nth < near ? (nth + 1) * STEP.near : STEP.farFrom + (nth + 1 - near) * STEP.far;
}

/** Each mark stands for all that comes before it. The last is at the message's end. */
export function marksOf(before: number, { role, content, ...rest }: ChatMessage): number[] {
  const marks: number[] = [];
  const plain = rest.media?.[0]?.at ?? content.length;
  let [hash, done] = [hashed(before, role), 0];
  for (let end = charactersAt(0); end <= plain; end = charactersAt(marks.length)) {
    marks.push(hash = hashed(hash, content, done, end));
    done = end;
  }
  marks.push(hashed(hashed(hash, content, done), JSON.stringify(rest)));
  return marks;
}

/**
 * The marks of a whole corpus, in a fixed size. New marks overwrite old ones, but common ones keep
 * being added again.
 */
export class MarkTable {
  readonly #slots = new Float64Array(TABLE_SLOTS);

  has(mark: number): boolean {
    return this.#slots[mark % TABLE_SLOTS] === mark;
  }

  add(mark: number): void {
    this.#slots[mark % TABLE_SLOTS] = mark;
  }
}
