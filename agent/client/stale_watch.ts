import { Alarm, type Clock } from "../../shared/clock.ts";
import type { ServerLink } from "../http/server_link.ts";

const TICK_MS = 10;
/** For a server that is slow to close after its last reply. */
const SLACK_MS = 50;

/**
 * Decides whether a request whose connection closed may be sent again. If the server had already
 * closed the idle connection, the close arrives within about a round trip, and the server never saw
 * the request. A busy agent may notice the close late, so the test is whether the agent has had a
 * chance to look since then and found the connection still open.
 */
export class StaleWatch {
  /** The last three ticks, oldest first. What had arrived by the oldest has been handled. */
  readonly #ticks = [-Infinity, -Infinity, -Infinity];
  readonly #alarm: Alarm;
  #lastSentAt = -Infinity;

  /** The clock's timers must wait their turn with the sockets. */
  constructor(private readonly link: ServerLink, clock: Clock) {
    this.#alarm = new Alarm(clock, (): void => this.#tick());
  }

  /** A request has left on a connection that was open before it. */
  watch(sentAt: number): void {
    this.#lastSentAt = sentAt;
    this.#alarm.ringBy(sentAt + TICK_MS);
  }

  /** Whether a close that is noticed now may have crossed a watched request. */
  mayHaveCrossed(sentAt: number): boolean {
    return this.#ticks[0]! < sentAt + 1.5 * this.link.roundTripMs + SLACK_MS;
  }

  close(): void {
    this.#alarm.cancel();
  }

  #tick(): void {
    const now = performance.now();
    this.#ticks.copyWithin(0, 1)[2] = now;
    if (this.mayHaveCrossed(this.#lastSentAt)) this.#alarm.ringBy(now + TICK_MS);
  }
}
