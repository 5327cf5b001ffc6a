import { z } from "zod";
import { entryOf, greatestDivisor } from "../collections.ts";

/** What hit rates are made of. All are of successes. */
export const CACHE_COUNTERS = [
  /** The sum of `cached_tokens`, and the input of the replies that gave it. */
  "cached_tokens",
  "cache_reported_input",
  /** The input of the replies whose `usage` left it out. */
  "cache_silent_input",
  /** Those whose ideal cached tokens are known, and their sum. */
  "ideal_reports",
  "ideal_cached_tokens",
] as const;
export type CacheCounters = Record<typeof CACHE_COUNTERS[number], number>;

const MAX_SERVER_NAME = 500;
const LARGE_BLOCK = 128;
const count = z.int().nonnegative();

const habitSchema = z.object({
  /** Replies that gave a positive count, that gave 0, and that gave none; and the latter's input. */
  hits: count,
  zeros: count,
  silent: count,
  silent_input: count,
  /** The greatest common divisor of the positive counts, and the largest of them. */
  step: count,
  most: count,
});
type Habit = z.infer<typeof habitSchema>;

export const sparseHabitsSchema = z.array(z.tuple([z.string().max(MAX_SERVER_NAME), habitSchema]));
type SparseHabits = z.infer<typeof sparseHabitsSchema>;

/** Tells apart the servers of a run, and the APIs of one, since each reports in its own way. */
export function cacheServerName(baseUrl: string, api: string, model: string): string {
  const { origin, pathname } = new URL(baseUrl);
  return `${api} ${origin}${pathname.replace(/\/+$/, "")} ${model}`.slice(0, MAX_SERVER_NAME);
}

function noHabit(): Habit {
  return { hits: 0, zeros: 0, silent: 0, silent_input: 0, step: 0, most: 0 };
}

function noteCounts(habit: Habit, hits: number, step: number, most: number): void {
  habit.hits += hits;
  habit.step = greatestDivisor(step, habit.step);
  if (most > habit.most) habit.most = most;
}

/** How each server reports its cache, which decides what a reply without `cached_tokens` means. */
export class CacheHabits {
  readonly #byServer = new Map<string, Habit>();
  #latestServer: string | null = null;
  #latest = noHabit();

  note(server: string, input: number, cached: number | null): void {
    if (server !== this.#latestServer) {
      this.#latestServer = server;
      this.#latest = entryOf(this.#byServer, server, noHabit);
    }
    const habit = this.#latest;
    if (cached === null) {
      habit.silent++;
      habit.silent_input += input;
    } else if (cached > 0) noteCounts(habit, 1, cached, cached);
    else habit.zeros++;
  }

  /**
   * A copy that keeps its own count of replies without `cached_tokens`, but takes what is known of
   * each server from `whole`, a larger set that includes them.
   */
  within(whole: CacheHabits = this): CacheHabits {
    const informed = new CacheHabits();
    for (const [server, own] of this.#byServer) {
      const { silent, silent_input } = own;
      informed.#byServer.set(server, {
        ...whole.#byServer.get(server) ?? own,
        silent,
        silent_input,
      });
    }
    return informed;
  }

  /** The silent replies of servers that report hits and never a 0, as vLLM does: those are misses. */
  get silentMisses(): { readonly replies: number; readonly input: number } {
    const misses = { replies: 0, input: 0 };
    for (const { hits, zeros, silent, silent_input } of this.#byServer.values()) {
      if (hits === 0 || zeros > 0) continue;
      misses.replies += silent;
      misses.input += silent_input;
    }
    return misses;
  }

  /** The most tokens that a cache's block may have, by the counts that were reported. */
  get largestBlock(): number {
    const blocks = [...this.#byServer.values()].map(({ step, most }) =>
      // One value alone may be any number of blocks.
      most > step ? step : Math.min(step || LARGE_BLOCK, LARGE_BLOCK)
    );
    return Math.max(0, ...blocks);
  }

  add(other: SparseHabits): void {
    for (const [server, { hits, zeros, silent, silent_input, step, most }] of other) {
      const habit = entryOf(this.#byServer, server, noHabit);
      noteCounts(habit, hits, step, most);
      habit.zeros += zeros;
      habit.silent += silent;
      habit.silent_input += silent_input;
    }
  }

  /** Undefined when empty. */
  toSparse(): SparseHabits | undefined {
    if (this.#byServer.size === 0) return undefined;
    return [...this.#byServer].map(([server, habit]) => [server, { ...habit }]);
  }

  clear(): void {
    this.#byServer.clear();
    this.#latestServer = null;
  }
}
