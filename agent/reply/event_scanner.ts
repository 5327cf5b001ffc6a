import type { ReplyFormat } from "../api/api.ts";
import { type EventShape, Scan, shapeOf } from "./event_shape.ts";

/** A Responses stream with reasoning, text and a tool call has about 20. */
const MAX_SHAPES = 32;
const MAX_LEARNED_LENGTH = 256 * 1024;
/**
 * Learning a shape costs several parses. So after the first few, only one in many unknown events is
 * learned, in case a server's events never repeat.
 */
const FREE_LESSONS = 64;
const PARSES_PER_LESSON = 257;

/** Recognises events by the shapes of earlier ones. All streams of one target share it. */
export class EventScanner {
  readonly scan: Scan = new Scan();
  /** The most recently searched for come first. */
  readonly #shapes: EventShape[] = [];
  #last: EventShape | null = null;
  #parses = 0;

  constructor(private readonly format: ReplyFormat) {}

  /** Fills `scan` and returns the offset after the event's JSON, or returns −1. */
  match(bytes: Uint8Array, view: DataView, start: number, end: number): number {
    const { scan } = this;
    const last = this.#last;
    const shapes = this.#shapes;
    if (last === null) return -1;
    const expected = last.next;
    let after = expected.match(bytes, view, start, end, scan);
    if (after >= 0) {
      this.#last = expected;
      return after;
    }
    for (let i = 0; i < shapes.length; i++) {
      const shape = shapes[i]!;
      if (shape === expected || (after = shape.match(bytes, view, start, end, scan)) < 0) continue;
      shapes[i] = shapes[0]!;
      shapes[0] = this.#last = last.next = shape;
      return after;
    }
    return -1;
  }

  /** Takes the JSON of an event that had to be parsed in full, and that parsed. */
  learn(json: string): void {
    const due = ++this.#parses <= FREE_LESSONS || this.#parses % PARSES_PER_LESSON === 0;
    if (!due || json.length > MAX_LEARNED_LENGTH || /[\r\n]/.test(json)) return;
    const shape = shapeOf(json, this.format);
    if (shape === null) return;
    if (this.#shapes.length === MAX_SHAPES) this.#shapes.pop();
    this.#shapes.unshift(this.#last = shape);
  }
}
