import { entryOf, sumOf } from "../../../shared/collections.ts";
import { joinOpen, type OpenRequests } from "../../../shared/metrics/open_requests.ts";
import { NANOSECONDS_PER_SECOND, type SparseTally } from "../../../shared/metrics/tally.ts";
import type { Delta } from "../../../shared/protocol/messages.ts";
import type { Member } from "../../fleet/member.ts";

/** The requests in flight of one workload in one region. Times are in seconds. */
export interface Waiting {
  readonly region: string;
  readonly workload: string | undefined;
  readonly inFlight: number;
  /** The age of the oldest; null if there is none, or the agents do not tell. */
  readonly oldest: number | null;
  readonly isStreaming: boolean;
  readonly stall: Stall | null;
}

/** For longer than its replies so far explain, no reply has ended and the oldest got no token. */
export interface Stall {
  readonly seconds: number;
  /** How long a request waited for those before; null if none has been answered. */
  readonly usual: number | null;
  /** False if this stage has shown too little to rule out that it is merely slow. */
  readonly isSure: boolean;
}

/** What an agent said at the end of a second. */
interface Level {
  readonly at: number;
  readonly inFlight: number;
  readonly open: OpenRequests | undefined;
}

/** The replies that ended in one second of a stage, and the longest that any of them was silent. */
interface Answers {
  readonly stage: number;
  readonly second: number;
  count: number;
  wait: number;
}

/**
 * The shortest silence that is a stall: if this stage has shown the usual wait, if there are only
 * hints of it, and if nothing has been answered.
 */
const LEAST_SECONDS = { proven: 5, hinted: 10, unknown: 30 } as const;
const TIMES_USUAL = 2;
const PROVING_REPLIES = 10;
/** Fewer requests may all be among the slowest by chance. */
const SEVERAL = 3;
const KEPT_SECONDS = 600;
const STREAMING_SECONDS = 2;

/** A stream is silent before and between its tokens, and any other reply until it ends. */
function longestSilence({ histograms: { ttft, chunk_gap, request_latency } }: SparseTally): number {
  const longest = ttft ? Math.max(ttft.max, chunk_gap?.max ?? 0) : request_latency?.max ?? 0;
  return longest / NANOSECONDS_PER_SECOND;
}

/** With several requests waiting, the slowest tenth is left out, so that one stall does not hide the next. */
function usualWait(answers: readonly Answers[], inFlight: number): number | null {
  const waits = answers.map(({ wait }) => wait).sort((a, b) => a - b);
  return waits[Math.ceil(waits.length * (inFlight < SEVERAL ? 1 : 0.9)) - 1] ?? null;
}

class Watched {
  readonly #levels = new Map<Member, Level>();
  readonly #answers: Answers[] = [];
  #answeredAt = -Infinity;

  constructor(readonly region: string, readonly workload: string | undefined) {}

  add(member: Member, stage: number, { second, inFlight, open, tallies }: Delta): void {
    if (inFlight !== null) this.#levels.set(member, { at: second + 1, inFlight, open });
    this.#answeredAt = Math.max(this.#answeredAt, (open?.lastTokenAt ?? -Infinity) / 1000);
    for (const { tally } of tallies) {
      const { succeeded = 0, abandoned = 0, abandoned_unanswered = 0 } = tally.counters;
      const count = succeeded + abandoned - abandoned_unanswered;
      if (count === 0) continue;
      this.#answeredAt = Math.max(this.#answeredAt, second + 1);
      const last = this.#answers.at(-1);
      if (last?.stage !== stage || last.second < second) {
        this.#answers.push({ stage, second, count: 0, wait: 0 });
      }
      const answers = this.#answers.at(-1)!;
      answers.count += count;
      answers.wait = Math.max(answers.wait, longestSilence(tally));
      if (this.#answers.length > KEPT_SECONDS) this.#answers.shift();
    }
  }

  read(stage: number, isHeard: (member: Member) => boolean): Waiting {
    const levels = [...this.#levels]
      .flatMap(([member, level]) => isHeard(member) && level.inFlight > 0 ? level : []);
    const inFlight = sumOf(levels, (level) => level.inFlight);
    const facts = { region: this.region, workload: this.workload, inFlight };
    const open = joinOpen(levels.map((level) => level.open));
    if (open === null) return { ...facts, oldest: null, isStreaming: false, stall: null };
    // The time of the agents' last word, so that results which are late do not pass for a silence.
    const at = Math.max(...levels.map((level) => level.at));
    const oldest = Math.max(0, Math.round(at * 1000 - open.oldestAt) / 1000);
    const silence = Math.min(oldest, at - this.#answeredAt);
    return {
      ...facts,
      oldest,
      isStreaming: at - (open.lastTokenAt ?? -Infinity) / 1000 < STREAMING_SECONDS,
      stall: this.#stall(silence, stage, inFlight, open.lastTokenAt !== null),
    };
  }

  #stall(seconds: number, stage: number, inFlight: number, isMidStream: boolean): Stall | null {
    if (seconds < LEAST_SECONDS.proven) return null;
    const own = this.#answers.filter((answers) => answers.stage === stage);
    const isProven = sumOf(own, ({ count }) => count) >= PROVING_REPLIES;
    const usual = usualWait(isProven ? own : this.#answers, inFlight);
    const evidence = isProven ? "proven" : usual !== null || isMidStream ? "hinted" : "unknown";
    const limit = Math.max(LEAST_SECONDS[evidence], TIMES_USUAL * (usual ?? 0));
    return seconds < limit ? null : { seconds, usual, isSure: isProven || isMidStream };
  }
}

/** Follows the requests in flight, for each workload in each region, since any one may hang alone. */
export class Stalls {
  readonly #watched = new Map<string, Watched>();

  add(member: Member, stage: number, delta: Delta): void {
    const [{ region }, { workload }] = [member, delta];
    entryOf(this.#watched, JSON.stringify([region, workload]), () => new Watched(region, workload))
      .add(member, stage, delta);
  }

  read(stage: number, isHeard: (member: Member) => boolean): Waiting[] {
    return [...this.#watched.values()].map((one) => one.read(stage, isHeard));
  }
}
