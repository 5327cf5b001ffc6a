import type { Cap, Recorder } from "../measure/recorder.ts";
import type { Sent } from "../measure/sample.ts";

/** Records what a stage's requests waited for, so that the plan's caps are told from the agent's lag. */
export class Waits {
  readonly #recorder: Recorder;
  /** For each free slot of a closed loop: since when the agent has not been allowed to send. */
  readonly #heldSince: number[] = [];
  #isAtCap = false;
  /** What the last wait was for; null if it was for a dataset's rows, which the plan does not limit. */
  #cap: Cap | null = null;
  #freeAt = -Infinity;
  /**
   * The free slots of a closed loop that the agent has yet to fill, and the sum of the times at
   * which they became free.
   */
  readonly #freed = { count: 0, sum: 0 };

  constructor(recorder: Recorder) {
    this.#recorder = recorder;
  }

  /** The next request has no slot, or no prompt. */
  get isAtCap(): boolean {
    return this.#isAtCap;
  }

  /** What the last wait was for, and when it ended. */
  get cap(): Cap | null {
    return this.#cap;
  }

  get freeAt(): number {
    return this.#freeAt;
  }

  /** How overdue a request is, less any wait at a cap. */
  ownLateness(dueAt: number, now: number): number {
    return this.#isAtCap ? 0 : now - Math.max(dueAt, this.#freeAt);
  }

  reachCap(cap: Cap | null): void {
    this.#isAtCap = true;
    this.#cap = cap;
    this.#heldSince.length = 0;
  }

  leaveCap(now: number): void {
    if (this.#isAtCap) this.#freeAt = now;
    this.#isAtCap = false;
  }

  /** This many slots of a closed loop are free and may not send. */
  holdSlots(count: number, now: number): void {
    while (this.#heldSince.length < count) this.#heldSince.push(now);
  }

  slotFreed(at: number): void {
    this.#freed.count++;
    this.#freed.sum += at;
  }

  /** Slots that are still free by now are waiting for something other than the agent. */
  forgetFreedSlots(): void {
    this.#freed.count = this.#freed.sum = 0;
  }

  started(request: Sent, now: number): void {
    const freed = this.#freed;
    if (freed.count > 0) {
      const freedAt = freed.sum / freed.count--;
      freed.sum -= freedAt;
      this.#recorder.slotWasEmpty(now - freedAt);
    }
    const { dueAt, adapter } = request;
    if (dueAt === null) return this.#recorder.started(request, now, this.#heldSince.pop() ?? now);
    this.#recorder.started(request, now, this.#freeAt);
    if (dueAt < this.#freeAt && this.#cap !== null) this.#recorder.count(this.#cap, adapter, 1);
  }

  /** An outage dropped these requests, or emptied these slots. That is no lag of the agent's. */
  meetOutage(count: number): void {
    this.#recorder.count("held_for_outage", null, count);
    this.#heldSince.length = 0;
    this.#isAtCap = false;
  }

  /** No more will start, and `overdue` requests of an open loop stay unsent. */
  giveUp(overdue: number, now: number): void {
    if (this.#isAtCap && this.#cap !== null) this.#recorder.count(this.#cap, null, overdue);
    for (const since of this.#heldSince.splice(0)) this.#recorder.heldBack(now - since);
  }
}
