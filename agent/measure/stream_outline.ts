import type { Arrivals } from "../api/arrivals.ts";
import { Kind } from "../api/completion_event.ts";

/** Events closer together than this came at once: no server takes so little for a step. */
export const AT_ONCE_MS = 0.25;
/** A gap of up to this many times the usual one may still be the wait for a single token. */
const SPREAD = 2;

/** Where a stream's text lies among its events, and what their spacing says of those around it. */
export class StreamOutline {
  /** The first event that may be a token. */
  open = 0;
  firstText = 0;
  lastText = 0;
  /** The finish, if that is an event of its own; otherwise the number of events. */
  close = 0;
  #arrivals!: Arrivals;

  /** Events before `start` are left out. */
  read(arrivals: Arrivals, start: number): void {
    const { count } = arrivals;
    let first = start;
    while (first < count && arrivals.kindOf(first) < Kind.reasoning) first++;
    let last = count - 1;
    while (last >= first && arrivals.kindOf(last) < Kind.reasoning) last--;
    this.#arrivals = arrivals;
    this.firstText = first;
    this.lastText = last;
    this.close = count > 0 && arrivals.kindOf(count - 1) === Kind.finish ? count - 1 : count;
    // A role opens a chat and is no token, except on servers that put it on every event.
    const opens = count > 0 && arrivals.kindOf(0) === Kind.role &&
      (count === 1 || arrivals.kindOf(1) !== Kind.role);
    this.open = Math.max(start, opens ? 1 : 0);
  }

  /**
   * For a stream without any text: treats the last event that is surely a token as its text. False
   * if there is no such event.
   */
  anchor(tokens: number): boolean {
    const isFinish = tokens === 1 && this.close < this.#arrivals.count;
    if (tokens === 0 || (!isFinish && this.close - this.open < tokens / 2)) return false;
    this.firstText = this.lastText = isFinish ? this.close : this.close - 1;
    return true;
  }

  /**
   * Whether a first event without text only opens the stream. It then comes before the wait for the
   * first token, while a token would come after it.
   */
  startsWithOpening(startedAt: number, tokens: number): boolean {
    const arrivals = this.#arrivals;
    if (this.open > 0 || this.firstText === 0) return false;
    const waited = arrivals.timeOf(0) - startedAt;
    const gap = this.#span(0, 1);
    const pace = this.#span(1, arrivals.count - 1) / Math.max(tokens - 2, 1);
    return waited < gap && (gap > SPREAD * pace || waited < pace / SPREAD);
  }

  /**
   * Finds the first event, from `earliest` on, after which the gaps match those between events with
   * text. `likely` means that the billed count suggests that they are all tokens, and then only a
   * clearly longer gap rules one out.
   */
  firstInStep(earliest: number, likely: boolean): number {
    const { firstText } = this;
    // The last gap is left out if it can be, since a last chunk is seldom full.
    const end = Math.min(Math.max(this.close - 2, firstText + 1), this.#arrivals.count - 1);
    const longest = SPREAD * this.#meanGap(likely ? earliest : firstText, end);
    const joint = Math.min(firstText + 1, end);
    let first = earliest;
    while (
      first < firstText && (this.#span(first, first + 1) > longest ||
        (!likely && this.#meanGap(first, joint) > 0.75 * longest))
    ) first++;
    return first;
  }

  /**
   * Whether the gap before the finish event is as long as generating from one to `most` tokens
   * would take.
   */
  finishHolds(most: number, tokens: number, first: number): boolean {
    const { close } = this;
    if (most < 1 || close === this.#arrivals.count || close - 1 <= first) return false;
    const pace = this.#span(first, close - 1) / Math.max(tokens - most - 1, 1);
    const wait = this.#span(close - 1, close);
    return wait >= Math.max(AT_ONCE_MS, pace / SPREAD) && wait <= SPREAD * pace * (most + 1);
  }

  /** Where the events that may be tokens end. */
  end(): number {
    const { count } = this.#arrivals;
    return this.close < count && this.#finishIsPrompt() ? this.close : count;
  }

  /**
   * Whether the finish comes at once after an event that was on time. Then nothing was generated
   * for it, even if it bills tokens.
   */
  #finishIsPrompt(): boolean {
    const last = this.close - 1;
    if (last <= this.firstText || this.#span(last, this.close) >= AT_ONCE_MS) return false;
    const ratio = this.#span(last - 1, last) / this.#meanGap(this.firstText, last);
    return ratio > 1 / SPREAD && ratio < SPREAD;
  }

  #span(from: number, to: number): number {
    return this.#arrivals.timeOf(to) - this.#arrivals.timeOf(from);
  }

  #meanGap(from: number, to: number): number {
    return this.#span(from, to) / Math.max(to - from, 1);
  }
}
