/** An agent is overloaded if it is this late, and is later still after the same time again. */
const LATE_MS = 100;
/** No load that needs fewer sockets is ever held back. */
const LOWEST_CEILING = 2048;

/**
 * Bounds the requests in flight of an open loop that the agent cannot keep up with. Such a stage
 * allows no verdict, and more sockets would only slow the agent further.
 */
export class Overload {
  /** The most that may be in flight. */
  ceiling = Infinity;
  #lookAt = -Infinity;
  #lateMs = Infinity;

  get isOn(): boolean {
    return this.ceiling < Infinity;
  }

  /** The next request is `lateMs` overdue, and no cap of the plan is to blame. */
  note(now: number, lateMs: number, inFlight: number): void {
    if (lateMs < LATE_MS) {
      this.ceiling = this.#lateMs = Infinity;
      this.#lookAt = -Infinity;
    } else if (now >= this.#lookAt && !this.isOn) {
      // An agent that had only paused is catching up by now.
      if (lateMs > this.#lateMs) this.ceiling = Math.max(LOWEST_CEILING, 2 * inFlight);
      this.#lateMs = lateMs;
      this.#lookAt = now + LATE_MS;
    }
  }
}
