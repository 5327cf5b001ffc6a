import type { Timing } from "./catalog.ts";
import type { Progress } from "./progress.ts";

interface TokenTimes extends Timing {
  /** When the events that held tokens came. */
  readonly events: { readonly count: number; readonly times: Float64Array };
}

/** A reply's pace changes, as when the server drains, so a long one is credited in pieces. */
const LEAST_EVENTS_IN_A_PIECE = 32;
const MOST_PIECES = 16;

/** Under load a reply takes longer than at the quickest pace, by about this much at the most. */
const SLOWED = 1.5;

/**
 * Estimates when each success was being served, and not waiting in the server's queue. Whatever a
 * reply took beyond the quickest comparable one counts as waiting. One object serves an agent's
 * whole run.
 */
export class ServiceSpans {
  #quickestFirstMs = Infinity;
  /** For replies that show no first token. */
  #quickestTokenMs = Infinity;

  /** `zero` is the stage's start on the agent's clock. */
  credit(
    progress: Progress,
    zero: number,
    timing: TokenTimes,
    input: number,
    output: number,
  ): void {
    const { startedAt, endedAt, firstTokenAt, events: { count, times } } = timing;
    const isStreamed = firstTokenAt < endedAt;
    const first = isStreamed ? firstTokenAt : endedAt;
    const waitMs = Math.max(0, first - startedAt);
    const weight = output > 0 ? output : 1;
    let leadMs = this.#quickestFirstMs = Math.min(this.#quickestFirstMs, waitMs);
    if (!isStreamed) {
      this.#quickestTokenMs = Math.min(this.#quickestTokenMs, waitMs / weight);
      leadMs = Math.max(leadMs, this.#quickestTokenMs * weight);
    }
    const length = endedAt - first + leadMs;
    progress.noteLength(isStreamed ? length : Math.min(waitMs, SLOWED * length), weight);
    let from = first - leadMs;
    let done = 0;
    if (count >= 2 * LEAST_EVENTS_IN_A_PIECE && isStreamed) {
      const step = Math.max(LEAST_EVENTS_IN_A_PIECE, Math.ceil(count / MOST_PIECES));
      const lead = leadMs / length;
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
