import { countDue } from "../../shared/load/schedule.ts";
import { countBelow, lowestIndices } from "../../shared/load/stripe.ts";
import { sessionsAhead } from "../../shared/sessions/ahead.ts";
import type { GraphCall } from "../../shared/sessions/graph.ts";
import type { WorkHost } from "../load/stage_context.ts";
import type { OpenSession } from "../prompts/session_prompts.ts";

/** A session that is ready to start. */
export interface Playable {
  readonly id: string;
  /** The run has been through the corpus before. */
  readonly isReused: boolean;
  readonly calls: readonly GraphCall[];
  readonly prompts: OpenSession;
}

const SECOND_MS = 1000;
const USED_BETWEEN_LOOKS = 1 / 16;

/**
 * The sessions of a stage from their arrival until their start. The agent asks for those at the head
 * of its own queue, so whatever moves indices between agents moves their sessions too.
 */
export class HeldSessions {
  /** Null while it is on the way. */
  readonly #held = new Map<number, Playable | null>();
  /**
   * How many more sessions may start before the queue is looked at again. A change of the queue
   * brings that forward.
   */
  #startsToLook = 0;
  #revision = -1;
  #ends = { since: -Infinity, count: 0, before: 0 };

  /** Set once the stage's order has come. */
  onReady: (() => void) | null = null;

  constructor(private readonly onClosed: () => void) {}

  /** Before the stage's order, any may come. */
  wants(index: number): boolean {
    return this.#revision < 0 || this.#held.get(index) === null;
  }

  add(index: number, session: Playable): void {
    if (!this.wants(index)) return;
    this.#held.set(index, session);
    this.onReady?.();
  }

  has(index: number): boolean {
    return Boolean(this.#held.get(index));
  }

  take(index: number): Playable {
    const session = this.#held.get(index)!;
    this.#held.delete(index);
    this.#startsToLook--;
    return session;
  }

  /** The pace of the ends tells how many sessions a closed loop is about to need. */
  noteEnd(now: number): void {
    const { since, count } = this.#ends;
    if (now < since + SECOND_MS) this.#ends.count++;
    else this.#ends = { since: now, count: 1, before: now < since + 2 * SECOND_MS ? count : 0 };
  }

  /** Lets go of sessions that are no longer this agent's, and asks for those that come next. */
  lookAhead({ order, uplink, queue, schedule, slots, state }: WorkHost): void {
    if (state === "closed") {
      this.#held.clear();
      return this.onClosed();
    }
    const isChanged = queue.revision !== this.#revision;
    if (!isChanged && this.#startsToLook > 0) return;
    this.#revision = queue.revision;
    if (isChanged) {
      for (const index of this.#held.keys()) if (!queue.has(index)) this.#held.delete(index);
    }
    const elapsedMs = Math.max(0, uplink.clock.now() - order.startAt);
    const wanted = sessionsAhead({
      slots: slots.total,
      free: slots.free,
      endsPerSecond: Math.max(this.#ends.count, this.#ends.before),
      dueWithin: schedule &&
        ((ms) => countBelow(queue.stripes, countDue(schedule, elapsedMs + ms))),
    });
    this.#startsToLook = Math.ceil(wanted * USED_BETWEEN_LOOKS);
    const indices = lowestIndices(queue.stripes, wanted).filter((index) => !this.#held.has(index));
    for (const index of indices) this.#held.set(index, null);
    if (indices.length > 0) uplink.send({ type: "wants_sessions", stage: order.stage, indices });
  }
}
