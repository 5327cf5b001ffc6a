import { REDIAL_MS } from "../../shared/protocol/lease.ts";

export type OutageNews =
  | { readonly type: "began"; readonly waitMs: number }
  | { readonly type: "ended"; readonly silenceMs: number };

/**
 * Tells the silence of a whole fleet from that of one agent. When nobody is heard, the fault is
 * likely the broker's or this process's own, and the agents still hold their results.
 */
export class OutageWatch {
  readonly #leaseMs: number;
  readonly #tell: (news: OutageNews) => void;
  #limitMs: number;
  #heardAt: number;
  #redialBy = -Infinity;
  #isOn = false;

  constructor(
    { leaseMs, outageMs = 0 }: { leaseMs: number; outageMs?: number },
    now: number,
    tell: (news: OutageNews) => void,
  ) {
    this.#leaseMs = leaseMs;
    this.#limitMs = outageMs;
    this.#heardAt = now;
    this.#tell = tell;
  }

  /** Some agent got through. `wasAway` is for one that had announced its silence. */
  hear(now: number, wasAway: boolean): void {
    const silenceMs = now - this.#heardAt;
    if (this.#isQuiet(now)) this.#redialBy = now + REDIAL_MS;
    // A process that was suspended may read its messages before it looks at the time.
    if (silenceMs > this.#leaseMs && !wasAway && this.#limitMs > 0) this.#begin();
    if (this.#isOn) this.#tell({ type: "ended", silenceMs });
    this.#isOn = false;
    this.#heardAt = now;
  }

  /** Whether to go on waiting for an agent whose lease ran out this long ago. */
  excuses(overdueMs: number, now: number): boolean {
    if (this.#limitMs === 0) return false;
    if (this.readmits(now)) return overdueMs < this.#limitMs + REDIAL_MS;
    if (!this.#isQuiet(now) || overdueMs >= this.#limitMs) return false;
    this.#begin();
    return true;
  }

  /** Whether an agent with an expired lease may go on, because the whole fleet was cut off with it. */
  readmits(now: number): boolean {
    return now < this.#redialBy;
  }

  /** How long after the last word of any member a joiner may still come. */
  patienceMs(wasAnyLost: boolean): number {
    // Agents that were all asked to stop are given only the time of a restart.
    return wasAnyLost ? this.#leaseMs + this.#limitMs : Math.min(this.#leaseMs, this.#limitMs);
  }

  stopWaiting(): void {
    this.#limitMs = 0;
  }

  /** Several heartbeats of every agent are missing. */
  #isQuiet(now: number): boolean {
    return now - this.#heardAt > this.#leaseMs / 2;
  }

  #begin(): void {
    if (!this.#isOn) this.#tell({ type: "began", waitMs: this.#limitMs });
    this.#isOn = true;
  }
}
