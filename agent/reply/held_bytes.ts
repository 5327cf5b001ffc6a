import { BadReply } from "../http/failures.ts";

/**
 * This much of each reply does not count towards the limit, so that an ordinary reply never fails
 * because of others.
 */
const FREE_BYTES = 16 * 1024;
const MAX_HELD_BYTES = 128 * 1024 * 1024;

/** What all replies to one target hold of events and bodies that have not ended. */
export class HeldBytes {
  #total = 0;

  /** One reply went from holding `before` to `after`. Throws if it grew past what is left. */
  change(before: number, after: number): void {
    this.#total += Math.max(after, FREE_BYTES) - Math.max(before, FREE_BYTES);
    if (this.#total <= MAX_HELD_BYTES || after <= Math.max(before, FREE_BYTES)) return;
    throw new BadReply(
      "tooLarge",
      `the agent's open replies together hold over ${MAX_HELD_BYTES} bytes that have not ended`,
    );
  }
}
