// Events that arrive together form a burst. Only the last token of a burst was generated at about
// that time; the others were held back somewhere.
import { AT_ONCE_MS } from "./stream_outline.ts";
import type { TokenEvents } from "./token_events.ts";

/** So many tokens at once are no accident of the network. */
export const LARGE_BURST = 8;
/** A reply that was quicker than this, in all or for each event, had no time to be held back. */
const SLOW = { ms: 50, msPerEvent: 1 } as const;
const LONG_HOLD_MS = 100;
/**
 * A gateway may hold a reply and then pass it on event by event. This shows as events that come
 * much faster than the wait for the first one would suggest.
 */
const REPLAY = { msPerEvent: 0.75, shareOfWait: 0.1 } as const;

/** The bursts of one stream. One object serves all replies. */
export class Bursts {
  count = 0;
  /** The last event of the first burst. */
  headEnd = 0;
  /** From that event to the last one: the time, and the number of events. */
  spanMs = NaN;
  gaps = 0;
  /** All events came in what was, or may have been, one flush, so they show no pace. */
  isOneFlush = false;
  /** For about how long something kept tokens back; 0 if nothing did. */
  heldMs = 0;

  read(events: TokenEvents, startedAt: number): void {
    const { count, times } = events;
    this.count = 1;
    this.headEnd = 0;
    for (let event = 1; event < count; event++) {
      if (times[event]! - times[event - 1]! >= AT_ONCE_MS) this.count++;
      else if (this.count === 1) this.headEnd = event;
    }
    this.gaps = count - 1 - this.headEnd;
    this.spanMs = count > 0 ? times[count - 1]! - times[this.headEnd]! : NaN;
    const waitMs = times[0]! - startedAt;
    const isReplay = count >= LARGE_BURST && waitMs >= LONG_HOLD_MS &&
      this.spanMs < Math.min(this.gaps * REPLAY.msPerEvent, waitMs * REPLAY.shareOfWait);
    this.isOneFlush = count > 1 && (isReplay || this.#seemsOneFlush(count, waitMs));
    this.heldMs = count === 0 ? 0 : isReplay ? waitMs : this.#findHold(events, startedAt);
  }

  #seemsOneFlush(events: number, waitMs: number): boolean {
    // A burst may be read a token late, which matters if little follows it.
    if (this.gaps <= Math.min(this.headEnd, 3)) return true;
    // One flush can take several reads. Unlike a server's steps, they are over soon after the wait.
    const brief = this.spanMs < waitMs / 4;
    if (events >= LARGE_BURST * this.count) return brief || this.count < 3;
    return events >= 2 * this.count && brief && this.spanMs < SLOW.ms;
  }

  #findHold({ count: events, times, tokens, unplaced }: TokenEvents, startedAt: number): number {
    const wholeMs = times[events - 1]! - startedAt;
    if (events === 1) return tokens - unplaced >= LARGE_BURST ? wholeMs : 0;
    if (wholeMs < Math.max(SLOW.ms, events * SLOW.msPerEvent)) return 0;
    if (events >= LARGE_BURST * this.count) return wholeMs;
    const head = this.headEnd + 1;
    const headMs = head * this.spanMs / this.gaps;
    return head >= LARGE_BURST && headMs >= LONG_HOLD_MS ? headMs : 0;
  }
}
