import type { CacheHabits } from "../../../shared/metrics/cache_counts.ts";
import type { Tally } from "../../../shared/metrics/tally.ts";
import { cacheRatesOf, cacheRepliesOf, isCacheNotable } from "../../report/cache.ts";
import { formatNames, formatShare, outOf } from "../../report/numbers.ts";
import { mergeResults } from "../../results/merge.ts";
import type { Checks, Evidence } from "./evidence.ts";

/** A gap of this share of the input, beyond what whole blocks explain, is worth a look. */
const LARGE_GAP = 0.1;
/** With fewer, a gap could be due to the first requests alone, which find the cache empty. */
const LEAST_REQUESTS = 20;
/** How far the ideal rate may be from `data.prefix_hit_rate`. */
const RATE_TOLERANCE = 0.03;

function hasLargeGap(tally: Tally, inRun?: CacheHabits): boolean {
  const { cache_hit_rate: rate, ideal_cache_hit_rate: ideal } = cacheRatesOf(tally, inRun);
  const { count, sum } = tally.histograms.input_tokens;
  if (rate === null || ideal === null || count < LEAST_REQUESTS) return false;
  // The two rates must be of the same requests.
  if (cacheRepliesOf(tally, inRun).unknown > 0) return false;
  const rounding = count * tally.cacheHabits.within(inRun).largestBlock / sum;
  return ideal - rate - rounding >= LARGE_GAP;
}

function gap({ record: { plan, stages, servers } }: Evidence): string | null {
  const { tally } = mergeResults(stages.filter(({ warmup }) => !warmup));
  const inRun = stages[0]?.cells.cacheHabitsInRun({});
  if (!hasLargeGap(tally, inRun)) return null;
  const rates = cacheRatesOf(tally, inRun);
  const figures = `The server's cache held ${formatShare(rates.cache_hit_rate)} of the input, ` +
    `where the prompts allow ${formatShare(rates.ideal_cache_hit_rate)}`;
  if (rates.cache_hit_rate === 0) {
    return `${figures}. Check that prefix caching is on, that the shared text is long enough for ` +
      "it, and that no gateway replaces the count.";
  }
  const header = tally.bins.along("turn").length > 0 && !plan.api.session_id_header_key
    ? " (api.session_id_header_key gives a router the session)"
    : "";
  const apart = servers.length > 1 ? " The ideal is for one cache, and this run has several." : "";
  return `${figures}, and whole blocks do not explain the gap. Requests that share text may reach ` +
    `different replicas${header}, come after it was evicted, or start before it is cached.${apart}`;
}

function partlyReported({ record: { stages }, summary }: Evidence): string | null {
  const { cache_replies: replies, cache_hit_rate, requests } = summary;
  if (!replies?.unknown || cache_hit_rate === null || !isCacheNotable(summary)) return null;
  const regions = stages.flatMap((stage) => [...stage.regions]);
  const silent = [...Map.groupBy(regions, ([name]) => name)].filter(([, parts]) =>
    parts.some(([, { requests }]) => requests.succeeded > 0) &&
    parts.every(([, { tally }]) => tally.counters.cache_reports === 0)
  ).map(([name]) => name);
  const where = silent.length > 0 ? ` (none came from ${formatNames(silent)})` : "";
  return `There is no count of cached tokens for ${
    outOf(replies.unknown, requests.succeeded, "request")
  }${where}, so cache_hit_rate is that of the others.`;
}

function rateMissed({ record: { plan: { data } }, summary }: Evidence): string | null {
  const { ideal_cache_hit_rate: ideal = null, requests } = summary;
  const wanted = data.type === "random" ? data.prefix_hit_rate : undefined;
  if (wanted === undefined || ideal === null || requests.succeeded < LEAST_REQUESTS) return null;
  if (Math.abs(ideal - wanted) <= RATE_TOLERANCE + wanted / requests.succeeded) return null;
  return `The prompts allow a hit rate of ${formatShare(ideal)}, where data.prefix_hit_rate asks ` +
    `for ${
      formatShare(wanted)
    }. Use longer prompts, of which a template takes less, or more of them.`;
}

/** Warnings about the prefix cache, by code. */
export const CACHE_CHECKS: Checks = {
  cache_gap: gap,
  cache_partly_reported: partlyReported,
  prefix_hit_rate_missed: rateMissed,
};
