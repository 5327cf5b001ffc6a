import { atMost } from "../../../shared/clock.ts";

/** A page that has not asked for this long has been closed. */
const ABSENT_MS = 5000;

/** The open pages of a run whose port closes with it. */
export class Watchers {
  readonly #askedAt = new Map<string, number>();
  #onNoneLeft = (): void => {};

  note(watcher: string, hasVerdict: boolean): void {
    if (hasVerdict) this.#askedAt.delete(watcher);
    else this.#askedAt.set(watcher, performance.now());
    if (this.#areNone()) this.#onNoneLeft();
  }

  /** Waits until each has been sent the verdict. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#areNone()) return;
    await atMost(ABSENT_MS, new Promise<void>((resolve) => this.#onNoneLeft = resolve));
  }

  #areNone(): boolean {
    for (const [watcher, time] of this.#askedAt) {
      if (performance.now() - time > ABSENT_MS) this.#askedAt.delete(watcher);
    }
    return this.#askedAt.size === 0;
  }
}
