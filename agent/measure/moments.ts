import { METRICS, type Timing } from "../../shared/metrics/catalog.ts";
import { Histogram } from "../../shared/metrics/histogram.ts";
import { EARLY_TIMES, type EarlyTime, type Moment } from "../../shared/metrics/moment.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { parseThreshold } from "../../shared/plan/values/threshold.ts";
import { recordMs } from "./sample.ts";

const MOST_SPARE = 32;

class Second implements Record<EarlyTime, Histogram> {
  number = 0;
  unanswered = 0;
  readonly ttft = new Histogram();
  readonly ttft_from_due = new Histogram();
  readonly time_to_answer = new Histogram();
}

/**
 * Files times such as TTFT under the second in which they happened, although they are known only
 * when the request ends.
 */
export class Moments {
  readonly #seconds = new Map<number, Second>();
  /** Emptied ones keep their histograms' pages, so that steady recording allocates nothing. */
  readonly #spare: Second[] = [];
  #latest: Second | null = null;
  /** The timeline needs only TTFT. A recovery threshold may name another early time. */
  readonly #keepsAll: boolean;

  /** `zero` is the run's time 0 on the agent's clock. */
  constructor({ thresholds }: Plan, private readonly zero: number) {
    this.#keepsAll = thresholds.map(parseThreshold).some(({ within }) => within !== undefined);
  }

  answered(timing: Timing): void {
    if (Number.isNaN(timing.firstTokenAt)) return;
    const second = this.#at(timing.firstTokenAt);
    recordMs(second.ttft, METRICS.ttft.of(timing));
    if (this.#keepsAll) this.#keepOthers(second, timing);
  }

  #keepOthers(second: Second, timing: Timing): void {
    recordMs(second.ttft_from_due, METRICS.ttft_from_due.of(timing));
    if (Number.isNaN(timing.firstAnswerAt)) return;
    const { time_to_answer } = this.#at(timing.firstAnswerAt);
    recordMs(time_to_answer, METRICS.time_to_answer.of(timing));
  }

  unanswered(startedAt: number): void {
    this.#at(startedAt).unanswered++;
  }

  take(): Moment[] {
    const moments = [...this.#seconds].map(([second, filed]): Moment => {
      const names = EARLY_TIMES.filter((name) => filed[name].count > 0);
      const histograms = Object.fromEntries(names.map((name) => [name, filed[name].toSparse()]));
      return { second, unanswered: filed.unanswered, histograms };
    });
    for (const filed of this.#seconds.values()) {
      filed.unanswered = 0;
      for (const name of EARLY_TIMES) filed[name].clear();
      if (this.#spare.length < MOST_SPARE) this.#spare.push(filed);
    }
    this.#seconds.clear();
    this.#latest = null;
    return moments;
  }

  #at(time: number): Second {
    const number = time > this.zero ? (time - this.zero + 1e-6) / 1000 | 0 : 0;
    return this.#latest?.number === number ? this.#latest : this.#open(number);
  }

  #open(number: number): Second {
    const filed = this.#seconds.get(number) ?? this.#spare.pop() ?? new Second();
    filed.number = number;
    this.#seconds.set(number, filed);
    return this.#latest = filed;
  }
}
