// The prefix cache, and results by turn and input length: their figures, and their words.
import { sumOf } from "../../shared/collections.ts";
import { type Axis, type Bin, BIN_ENDS } from "../../shared/metrics/bins.ts";
import type { CacheCounters, CacheHabits } from "../../shared/metrics/cache_counts.ts";
import type { Tally } from "../../shared/metrics/tally.ts";
import { conversationCount } from "../../shared/plan/traits.ts";
import { workloadsOf } from "../../shared/plan/workloads.ts";
import { counted } from "../../shared/text.ts";
import { describe } from "./distribution.ts";
import { formatNames, formatNumber, formatSeconds, formatShare } from "./numbers.ts";
import type { BinResults, ReportResults, Scalars, Statistics } from "./results_schema.ts";
import type { Report } from "./schema.ts";

/** Below this, hits are those of a template or of chance, and no news in a run that shares nothing. */
const NOTABLE_RATE = 0.05;

type Rates = Required<Pick<Scalars, "cache_hit_rate" | "ideal_cache_hit_rate">>;

function hitRateOf(counters: CacheCounters, missedInput: number): number | null {
  const input = counters.cache_reported_input + missedInput;
  return input > 0 ? counters.cached_tokens / input : null;
}

function idealRateOf(counters: CacheCounters, requests: number, input: number): number | null {
  const isKnown = input > 0 && counters.ideal_reports === requests;
  return isKnown ? counters.ideal_cached_tokens / input : null;
}

/**
 * `inRun` is how the servers reported in the whole run. It decides whether a reply without a count
 * was a miss.
 */
export function cacheRatesOf(
  { counters, histograms, cacheHabits }: Tally,
  inRun?: CacheHabits,
): Rates {
  const { count, sum } = histograms.input_tokens;
  return {
    cache_hit_rate: hitRateOf(counters, cacheHabits.within(inRun).silentMisses.input),
    ideal_cache_hit_rate: idealRateOf(counters, count, sum),
  };
}

export function cacheRepliesOf(
  { counters, cacheHabits }: Tally,
  inRun?: CacheHabits,
): NonNullable<Statistics["cache_replies"]> {
  const reported = counters.cache_reports;
  const misses = cacheHabits.within(inRun).silentMisses.replies;
  const unknown = Math.max(0, counters.succeeded - reported - misses);
  return { reported, taken_as_misses: misses, unknown };
}

/**
 * A bin does not record servers, so it has a rate only if all replies without a count were misses,
 * or none.
 */
function binHitRateOf({ counters }: Bin, tally: Tally, missed: number): number | null {
  if (missed === 0 || counters.cache_silent_input === 0) return hitRateOf(counters, 0);
  const areAllMisses = missed === tally.counters.cache_silent_input;
  return areAllMisses ? hitRateOf(counters, counters.cache_silent_input) : null;
}

function binsAlong(tally: Tally, axis: Axis, missed: number): BinResults[] {
  return tally.bins.along(axis).map(([place, bin]): BinResults => {
    const { requests, input } = bin.counters;
    return {
      from: (BIN_ENDS[axis][place - 1] ?? 0) + 1,
      to: BIN_ENDS[axis][place] ?? null,
      count: requests,
      mean_input_tokens: input / requests,
      ttft: describe(bin.ttft, "ttft"),
      tpot: describe(bin.tpot, "tpot"),
      cache_hit_rate: binHitRateOf(bin, tally, missed),
      ideal_cache_hit_rate: idealRateOf(bin.counters, requests, input),
    };
  });
}

export function binsOf(
  tally: Tally,
  inRun?: CacheHabits,
): Pick<ReportResults, "by_turn" | "by_input_tokens"> {
  const missed = tally.cacheHabits.within(inRun).silentMisses.input;
  return {
    by_turn: binsAlong(tally, "turn", missed),
    by_input_tokens: binsAlong(tally, "input", missed),
  };
}

/** "3", "11–20", "641+". */
export function binName({ from, to }: BinResults): string {
  if (to === null) return `${formatNumber(from)}+`;
  return from === to ? formatNumber(from) : `${formatNumber(from)}–${formatNumber(to)}`;
}

export function isCacheNotable({ cache_hit_rate, ideal_cache_hit_rate }: Scalars): boolean {
  return Math.max(cache_hit_rate ?? 0, ideal_cache_hit_rate ?? 0) >= NOTABLE_RATE;
}

function ratesText(results: Statistics): string {
  const { cache_hit_rate: rate = null, ideal_cache_hit_rate: ideal = null } = results;
  const best = ideal === null ? "" : `; ideally ${formatShare(ideal)}`;
  if (rate === null) {
    return "the server reported no cached tokens: it had no hit, or does not say (vLLM needs " +
      `--enable-prompt-tokens-details)${best}`;
  }
  // The ideal covers all successes, so it is not shown beside a rate that covers only some.
  return `${formatShare(rate)} of input tokens were cached` +
    (results.cache_replies?.unknown ? " where the server said" : best);
}

/** Null where next to nothing was cached, or could have been, in the whole or in a workload. */
export function cacheText(
  results: Statistics,
  workloads: Readonly<Record<string, Scalars>> = {},
): string | null {
  const parts = Object.entries(workloads).filter(([, part]) => isCacheNotable(part))
    .map(([name, { cache_hit_rate: rate = null, ideal_cache_hit_rate: ideal = null }]) =>
      `${name} ${rate === null ? "unreported" : formatShare(rate)}` +
      (ideal === null ? "" : ` (ideally ${formatShare(ideal)})`)
    );
  if (parts.length > 0) return `${ratesText(results)}. By workload: ${formatNames(parts)}`;
  return isCacheNotable(results) ? ratesText(results) : null;
}

/** Null in a run without conversations or sessions. */
export function turnsText({ plan }: Report, { by_turn = [] }: ReportResults): string | null {
  const [first, last] = [by_turn[0], by_turn.at(-1)];
  if (first === undefined || last === undefined) return null;
  const conversations = sumOf(workloadsOf(plan), (workload) => conversationCount(workload.plan));
  const turns = counted(sumOf(by_turn, ({ count }) => count), "turn");
  const ends = [...new Set([first, last])].map((bin) =>
    `turn ${binName(bin)}: ${formatNumber(bin.mean_input_tokens)} tokens in` +
    (bin.ttft ? `, TTFT p50 ${formatSeconds(bin.ttft.p50)}` : "")
  );
  const among = conversations > 0 ? `, ${counted(conversations, "conversation")} at a time` : "";
  return [turns + among, ...ends].join("; ");
}
