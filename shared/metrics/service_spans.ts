import type { Timing } from "./catalog.ts";
import type { Progress } from "./progress.ts";

interface TokenTimes extends Timing {
  /** When the events that held tokens came. */
  readonly events: { readonly count: number; readonly times: Float64Array };
}

/** A reply's pace changes, as when the server drains, so a long one is credited in pieces. */
const LEAST_EVENTS_IN_A_PIECE = 32;
const MOST_PIECES = 16;

/** Tells when each success was being served, as against waiting in the server's queue. */
export class ServiceSpans {
  /** The quickest first token, or whole reply, so far. Any more than that is taken for a wait. */
  #leadMs = Infinity;

  /** `zero` is the stage's start on the agent's clock. */
  constructor(private readonly zero: number) {}

  credit(progress: Progress, timing: TokenTimes, input: number, output: number): void {
    const { startedAt, endedAt, firstTokenAt, events: { count, times } } = timing;
    const first = firstTokenAt < endedAt ? firstTokenAt : endedAt;
    if (first - startedAt < this.#leadMs) this.#leadMs = Math.max(0, first - startedAt);
    const { zero } = this;
    const length = endedAt - first + this.#leadMs;
    progress.noteLength(length, output > 0 ? output : 1);
    let from = first - this.#leadMs;
    let done = 0;
    if (count >= 2 * LEAST_EVENTS_IN_A_PIECE && first < endedAt) {
      const step = Math.max(LEAST_EVENTS_IN_A_PIECE, Math.ceil(count / MOST_PIECES));
      const lead = this.#leadMs / length;
      for (let event = 0; event < count - 1; event += step) {
        const to = Math.max(first, times[event]!);
        const part = lead + (1 - lead) * event / (count - 1) - done;
        progress.credit(from - zero, to - zero, part, part * input, part * output);
        from = to;
        done += part;
      }
    }
    const rest = 1 - done;
    progress.credit(from - zero, endedAt - zero, rest, rest * input, rest * output);
  }
}
