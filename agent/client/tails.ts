import { Alarm, systemClock } from "../../shared/clock.ts";
import type { OpenExchanges } from "./open_exchanges.ts";

/** A stream that has said `[DONE]`, and whose body has not ended. */
export interface Tail {
  readonly doneAt: number;
  readonly isOpen: boolean;
  /** Hands over the reply, and goes on reading. */
  deliver(): void;
  hangUp(): void;
}

/** Most servers end the body just after `[DONE]`, and the next request can then take the connection. */
const WAIT_MS = 10;
const DRAIN_MS = 1000;
const SPARE_TAILS = 2;

/**
 * After `[DONE]`, waits for each body to end so that its connection can be reused. If this server's
 * bodies never end, it closes the connections instead.
 */
export class Tails {
  /** Both oldest first, and may hold some that have ended. */
  readonly #waiting: Tail[] = [];
  #draining: Tail[] = [];
  /** How long the latest tail took to end: Infinity if it never did, and NaN while unknown. */
  #latestMs = 0;
  readonly #alarm = new Alarm(systemClock, (): void => this.#sweep());

  constructor(private readonly open: OpenExchanges) {}

  add(tail: Tail): void {
    if (!(this.#latestMs <= WAIT_MS)) return this.#drain(tail);
    this.#waiting.push(tail);
    this.#alarm.ringBy(tail.doneAt + WAIT_MS);
  }

  ended(afterMs: number): void {
    this.#latestMs = afterMs;
  }

  close(): void {
    this.#alarm.cancel();
    for (const tail of [...this.#waiting.splice(0), ...this.#draining.splice(0)]) tail.hangUp();
  }

  #drain(tail: Tail): void {
    const endsCome = this.#latestMs < Infinity;
    if (endsCome || this.#draining.length < this.open.most + SPARE_TAILS) {
      this.#draining.push(tail);
      this.#alarm.ringBy(tail.doneAt + WAIT_MS);
    } else tail.hangUp();
    tail.deliver();
  }

  #sweep(): void {
    const now = performance.now();
    this.#draining = this.#draining.filter((tail) => tail.isOpen);
    for (const tail of this.#draining.filter(({ doneAt }) => now >= doneAt + DRAIN_MS)) {
      this.#latestMs = Infinity;
      tail.hangUp();
    }
    for (const tail of this.#waiting.splice(0)) {
      if (!tail.isOpen) continue;
      if (now < tail.doneAt + WAIT_MS) this.#waiting.push(tail);
      else {
        if (this.#latestMs <= WAIT_MS) this.#latestMs = NaN;
        this.#drain(tail);
      }
    }
    const next = this.#waiting[0]?.doneAt ?? (this.#draining.length > 0 ? now : Infinity);
    this.#alarm.ringBy(next + WAIT_MS);
  }
}
