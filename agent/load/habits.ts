import { retryAfterMs } from "../../shared/http.ts";
import { PURPOSE, Random } from "../../shared/load/random.ts";
import { LONGEST_RETRY_AFTER_SECONDS } from "../../shared/plan/load_section.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Reply } from "../api/target.ts";
import type { Request } from "./request.ts";

/** The stage and the call's position are packed into one random key, with this as the base. */
const MOST_STAGES = 2 ** 32;

/**
 * Decides which requests are abandoned, and which open a new connection. Each decision is a
 * separate random function of the seed and the index, so it does not correlate with the agent, the
 * adapter or the other decision.
 */
export class Habits {
  readonly #random = new Random(0);

  constructor(private readonly load: Plan["load"], private readonly stage: number) {}

  /** `call` is its position in its session. */
  giveTo(request: Request, call = 0): void {
    const { abandon, new_connection_share: share = 0 } = this.load;
    const { index } = request;
    if (abandon && this.#draw(PURPOSE.abandon, index, call) < abandon.share) {
      request.abandon = abandon;
    }
    request.newConnection = share > 0 && this.#draw(PURPOSE.newConnection, index, call) < share;
  }

  #draw(purpose: number, index: number, call: number): number {
    const stage = this.stage + call * MOST_STAGES;
    return this.#random.reseed(this.load.base_seed, purpose, stage, index).uniform();
  }
}

/** Null where every user waits for the whole reply, on a pooled connection. */
export function habitsOf({ load }: Plan, stage: number): Habits | null {
  return load.abandon || load.new_connection_share ? new Habits(load, stage) : null;
}

/** How long the user of a failed request waits before the next. */
export function backOffMs({ load: { on_error } }: Plan, { head }: Reply): number {
  if (on_error === undefined) return 0;
  const asked = on_error.retry_after && head !== null ? retryAfterMs(head.headers) ?? 0 : 0;
  return Math.max(on_error.pause * 1000, Math.min(asked, LONGEST_RETRY_AFTER_SECONDS * 1000));
}
