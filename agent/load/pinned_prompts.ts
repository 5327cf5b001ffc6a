import type { Prompt } from "../prompts/prompt_source.ts";

/** A `PinnedRow` that has been prepared. */
export type Pinned = Prompt | "empty" | "generated";

/**
 * Holds prompts from their arrival until they are sent, in a stage where each index has its own
 * dataset row, as in a replayed trace.
 */
export class PinnedPrompts {
  readonly #held = new Map<number, { pinned: Pinned; since: number }>();
  /** No row below this will come any more. */
  #floor = 0;
  /** The stage has no use for rows below this. */
  #reached = 0;
  #awaited = -1;
  #catchingUp: PromiseWithResolvers<void> | null = null;

  add(rows: readonly { index: number; pinned: Pinned }[], floor: number, now: number): void {
    this.#floor = Math.max(this.#floor, floor);
    // Drops the rows that went to another agent, or that fell due in an outage.
    for (const index of this.#held.keys()) {
      if (index >= Math.min(this.#reached, this.#floor)) break;
      this.#held.delete(index);
    }
    for (const { index, pinned } of rows) this.#held.set(index, { pinned, since: now });
  }

  /** Whether its row is still on the way, or never will be, or else what it is. */
  peek(index: number): Pinned | "awaited" | "forgotten" {
    return this.#held.get(index)?.pinned ?? (index < this.#floor ? "forgotten" : "awaited");
  }

  /** True once for each index whose row was not here when it fell due. */
  isNewlyLate(index: number, dueAt: number): boolean {
    if (index === this.#awaited || (this.#held.get(index)?.since ?? Infinity) <= dueAt) {
      return false;
    }
    this.#awaited = index;
    return true;
  }

  remove(index: number): void {
    this.#held.delete(index);
  }

  /** `next` is the lowest index that the stage has yet to send. */
  reach(next: number): void {
    this.#reached = next;
    if (next < this.#floor) return;
    this.#catchingUp?.resolve();
    this.#catchingUp = null;
  }

  /** An agent that is behind the schedule asks for no more rows, so that they do not pile up here. */
  async caughtUp(): Promise<void> {
    if (this.#reached < this.#floor) await (this.#catchingUp ??= Promise.withResolvers()).promise;
  }
}
