import type { Kind } from "./completion_event.ts";

/** How many tokens some text may be, judged by its looks alone. */
export class Weight {
  /** The events with text, and its length as it was on the wire. */
  events = 0;
  bytes = 0;
  least = 0;
  /** Counts an event of one word at its `least`, and an event of several words at its `most`. */
  likely = 0;
  most = 0;
  /** The events that look like one token and no more. */
  singles = 0;

  clear(): void {
    this.events = this.bytes = 0;
    this.least = this.likely = this.most = 0;
    this.singles = 0;
  }
}

/** The events of one stream that may stand for a token, in order, and the text that they held. */
export interface Arrivals {
  readonly count: number;
  readonly textBytes: number;
  kindOf(event: number): Kind;
  /** When it was read, as a `performance.now()` value. */
  timeOf(event: number): number;
  /** The output tokens billed so far, where events carry a running `usage`; otherwise 0. */
  billedBy(event: number): number;
  /** Weighs the text of a range of events. It reads that text, so it is for cases of doubt. */
  weigh(start: number, end: number, into: Weight): void;
  /** The answer, with the reasoning and tool calls before it. */
  allText(): string;
}

/** When the first event of this kind, or of a higher one, was read. NaN if there is none. */
export function firstTimeFrom(arrivals: Arrivals, lowest: Kind): number {
  for (let event = 0; event < arrivals.count; event++) {
    if (arrivals.kindOf(event) >= lowest) return arrivals.timeOf(event);
  }
  return NaN;
}
