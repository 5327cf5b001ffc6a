import { pause, systemClock } from "../../shared/clock.ts";
import type { Answer } from "./server_calls.ts";

/** However patient, a call waits no longer than this in all. A limit by the minute fits in it. */
const LONGEST_WAIT_MS = 120_000;
const FIRST_GAP_MS = 125;
const LONGEST_GAP_MS = 4000;
/** Each refusal doubles the gap between calls, and each answer shortens it by this factor. */
const RECOVERY = 0.9;

function isLimited({ status, retryAfterMs }: Answer): boolean {
  return status === 429 || (status === 503 && retryAfterMs !== undefined);
}

/**
 * Slows one agent's calls to the pace that a rate limit allows. Agents do not coordinate this: each
 * backs off when it is refused.
 */
export class CallPacer {
  readonly #signal: AbortSignal;
  /** How many refusals one call waits through before it gives up. */
  readonly #patience: number;
  #gapMs = 0;
  #nextAt = 0;
  #slowedAt = 0;
  /** The refusal that used up a call's patience, until some call is answered again. */
  #givenUp: Answer | null = null;

  constructor(patience: number, signal: AbortSignal) {
    this.#patience = patience;
    this.#signal = signal;
  }

  /** The first answer that is not a refusal by the limit; failing that, the last refusal. */
  async call(attempt: () => Promise<Answer>): Promise<Answer> {
    const deadline = systemClock.now() + LONGEST_WAIT_MS;
    for (let refusals = 1;; refusals++) {
      if (this.#givenUp && systemClock.now() < this.#nextAt) return this.#givenUp;
      await this.#takeTurn();
      const startedAt = systemClock.now();
      const answer = await attempt();
      if (!isLimited(answer)) {
        this.#givenUp = null;
        this.#gapMs = this.#gapMs > 1 ? this.#gapMs * RECOVERY : 0;
        return answer;
      }
      // Calls that were already on their way say nothing about the slower pace.
      if (startedAt >= this.#slowedAt) this.#slowDown();
      // Agents that were refused together must not all come back together.
      const waitMs = (answer.retryAfterMs ?? this.#gapMs) + Math.random() * this.#gapMs / 2;
      this.#nextAt = Math.max(this.#nextAt, systemClock.now() + waitMs);
      if (refusals >= this.#patience || this.#nextAt > deadline) this.#givenUp = answer;
    }
  }

  #slowDown(): void {
    this.#gapMs = Math.min(Math.max(2 * this.#gapMs, FIRST_GAP_MS), LONGEST_GAP_MS);
    this.#slowedAt = systemClock.now();
  }

  async #takeTurn(): Promise<void> {
    while (!this.#givenUp && systemClock.now() < this.#nextAt) {
      await pause(this.#nextAt - systemClock.now(), this.#signal);
      this.#signal.throwIfAborted();
    }
    this.#nextAt = systemClock.now() + this.#gapMs;
  }
}
