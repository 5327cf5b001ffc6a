import { sumOf, tabulate } from "../../shared/collections.ts";
import type { CacheHabits } from "../../shared/metrics/cache_counts.ts";
import {
  DISTRIBUTIONS,
  MEDIA_METRICS,
  metricNamed,
  NO_TPOT,
  SESSION_METRICS,
  USAGE_PARTS,
  USUAL_DISTRIBUTIONS,
} from "../../shared/metrics/catalog.ts";
import type { CounterName, Span, Tally } from "../../shared/metrics/tally.ts";
import type { Results } from "../results/record.ts";
import { binsOf, cacheRatesOf, cacheRepliesOf } from "./cache.ts";
import { describe, describeUserSpeed, encode } from "./distribution.ts";
import type {
  DistributionSummary,
  ErrorGroup,
  MetricName,
  ReportResults,
  Scalars,
  Statistics,
} from "./results_schema.ts";
import type { Cost } from "./schema.ts";
import { impatientOf, usersOf } from "./users.ts";

export type GoodputLimits = Readonly<Record<string, number>>;

/** What a part of the load is measured against. */
export interface Basis {
  /** What rates divide by. */
  readonly seconds: number | null;
  readonly goodputLimits: GoodputLimits;
  /** In a mix, whether some workload has goodput limits. Each request is judged by its workload's. */
  readonly hasOwnLimits?: boolean;
  /** The results of the other workloads, which goodput leaves out. */
  readonly withoutLimits?: readonly Results[];
  /** How the servers reported their caches in the whole run. */
  readonly cacheHabits?: CacheHabits | undefined;
  /** A stage is running, so what counts as lost is still under way. */
  readonly running?: boolean;
  /** The API is embeddings or rerank. */
  readonly pools?: boolean;
}

/** The agents' health is stored without histograms, since nothing needs its other percentiles. */
const ENCODED = DISTRIBUTIONS.filter((name) => metricNamed(name)?.internal !== "health");

/** The times that `compare` looks at. */
export const COMPARED_LATENCIES = ["ttft", "tpot", "chunk_gap", "request_latency"] as const;

/** Null where there is nothing to divide, or to divide by. */
export function ratio(amount: number | null, whole: number | null): number | null {
  return amount !== null && whole !== null && whole > 0 ? amount / whole : null;
}

function spanInSeconds({ first, last }: Span): Span | null {
  return first <= last ? { first: first / 1000, last: last / 1000 } : null;
}

/** Null for a span that is missing or has no length. */
export function lengthOf(span: Span | null): number | null {
  return span !== null && span.last > span.first ? span.last - span.first : null;
}

function hasLimits({ goodputLimits, hasOwnLimits = false }: Basis): boolean {
  return hasOwnLimits || Object.keys(goodputLimits).length > 0;
}

/** Requests that the client gave up on for reasons of its own, which say nothing of the server. */
function cutOf({ counters }: Tally): number {
  return counters.cut_by_stop + counters.cut_by_leaving + counters.cut_by_outage;
}

/** A count of requests, without those that have no goodput limits to be judged by. */
export function withLimits(
  results: Results,
  basis: Basis,
  count: (part: Results) => number,
): number {
  return count(results) - sumOf(basis.withoutLimits ?? [], count);
}

/**
 * The requests that goodput is a share of, including those skipped after a failure. All requests
 * chosen for a hang-up are left out, even if they ended first: those are only the quick and the
 * refused ones, so they would bias the share.
 */
export function owedOf(results: Results, basis: Basis): number {
  return withLimits(
    results,
    basis,
    ({ requests, tally }) =>
      requests.planned + tally.counters.calls_skipped - cutOf(tally) - impatientOf(tally) -
      (basis.running ? requests.lost : 0),
  );
}

/** The good ones among those. */
export function goodCountOf({ counters }: Tally): number {
  return counters.good - counters.impatient_good;
}

export function errorCountOf({ requests, tally }: Results): number {
  return requests.failed + requests.cancelled - cutOf(tally) - tally.counters.abandoned;
}

/** Null where no reply can have any. */
function outputTokensOf({ counters, histograms }: Tally, pools = false): number | null {
  const onlyPooled = counters.pooled > 0 && counters.pooled === counters.succeeded;
  return pools || onlyPooled ? null : histograms.output_tokens.sum;
}

export function scalarsOf(results: Results, basis: Basis): Scalars {
  const { requests: { sessions: _, ...requests }, tally } = results;
  const errors = errorCountOf(results);
  const { abandoned, pooled } = tally.counters;
  const inputs = basis.pools || pooled > 0 ? tally.counters.inputs : null;
  return {
    requests: { ...requests, ...impatientOf(tally) > 0 && { abandoned } },
    requests_per_sec: ratio(requests.succeeded, basis.seconds),
    input_tokens_per_sec: ratio(tally.histograms.input_tokens.sum, basis.seconds),
    output_tokens_per_sec: ratio(outputTokensOf(tally, basis.pools), basis.seconds),
    inputs,
    inputs_per_sec: ratio(inputs, basis.seconds),
    error_rate: ratio(errors, errors + requests.succeeded + abandoned),
    goodput: hasLimits(basis) ? ratio(goodCountOf(tally), owedOf(results, basis)) : null,
    ...cacheRatesOf(tally, basis.cacheHabits),
  };
}

export function distributionsOf<Name extends MetricName>(
  tally: Tally,
  names: readonly Name[],
): Record<Name, DistributionSummary | null> {
  return tabulate(names, (name) => describe(tally.histograms[name], name));
}

function errorsOf(tally: Tally, maxMessages: number): ErrorGroup[] {
  return [...tally.failures].map(([label, group]) => ({
    label,
    count: group.count,
    messages: [...group.messages].sort((a, b) => b[1] - a[1]).slice(0, maxMessages)
      .map(([message, count]) => ({ message, count })),
  })).sort((a, b) => b.count - a.count);
}

function tokensOf({ requests, tally }: Results, { pools }: Basis): Statistics["tokens"] {
  const { counters, histograms } = tally;
  const generated = requests.succeeded - counters.pooled;
  const agent = counters.output_counted_by_agent;
  const chunks = counters.output_counted_by_chunks;
  return {
    input: histograms.input_tokens.sum,
    output: outputTokensOf(tally, pools),
    cached: counters.cache_reports > 0 ? counters.cached_tokens : null,
    output_counted_by: { server: Math.max(0, generated - agent - chunks), agent, chunks },
    short_outputs: counters.output_short,
    sharing_a_chunk: counters.tokens_sharing_a_chunk,
    long_outputs: counters.output_long,
    impossible_usage: tabulate(USAGE_PARTS, (part) => counters[`impossible_${part}`]),
  };
}

function streamsOf({ counters }: Tally): Statistics["streams"] {
  return {
    buffered: counters.streams_buffered,
    hiding_reasoning: counters.streams_hiding_reasoning,
    hiding_tokens: counters.streams_hiding_tokens,
    no_tpot: tabulate(NO_TPOT, (reason) => counters[`no_tpot_${reason}`]),
  };
}

function goodOf(results: Results, basis: Basis): Statistics["good"] {
  const { counters } = results.tally;
  if (!hasLimits(basis)) return null;
  const constraints = Object.keys(basis.goodputLimits);
  const successes = withLimits(results, basis, ({ requests }) => requests.succeeded);
  return {
    requests: counters.good,
    tokens: counters.good_tokens,
    ...(counters.good_unknown > 0 && { unknown: counters.good_unknown }),
    ...(basis.withoutLimits?.length && { of_successes: successes }),
    share_of_successes: ratio(counters.good, successes),
    share_of_planned: ratio(goodCountOf(results.tally), owedOf(results, basis)),
    met: tabulate(constraints, (key) => counters[`met_${key}` as CounterName]),
  };
}

function sessionsOf({ requests: { sessions }, tally }: Results): Partial<Statistics> {
  if (sessions === undefined) return {};
  const { counters } = tally;
  return {
    sessions: { ...sessions, skipped_requests: counters.calls_skipped },
    session_details: {
      cut_by_end: counters.sessions_cut_by_end,
      cut_by_leaving: counters.sessions_cut_by_leaving,
      held: counters.sessions_held,
      late: counters.sessions_late,
      reused: counters.sessions_reused,
    },
    ...distributionsOf(tally, SESSION_METRICS),
  };
}

export function statisticsOf(results: Results, basis: Basis, maxMessages: number): Statistics {
  const { tally } = results;
  const { counters, spans } = tally;
  return {
    ...scalarsOf(results, basis),
    seconds: basis.seconds,
    ...distributionsOf(tally, USUAL_DISTRIBUTIONS),
    ...distributionsOf(tally, MEDIA_METRICS.filter((name) => tally.histograms[name].count > 0)),
    tokens_per_sec_per_user: describeUserSpeed(tally.histograms.tpot),
    ...sessionsOf(results),
    tokens: tokensOf(results, basis),
    cache_replies: cacheRepliesOf(tally, basis.cacheHabits),
    streams: streamsOf(tally),
    prompts: {
      compared: counters.prompts_compared,
      differing: counters.prompts_differing,
      tokens_over: counters.prompt_tokens_over,
      tokens_under: counters.prompt_tokens_under,
      unconfirmed: counters.prompts_unconfirmed,
      truncated: counters.prompts_truncated,
      reused: counters.rows_reused,
      ...counters.times_left_empty > 0 && { left_empty: counters.times_left_empty },
    },
    good: goodOf(results, basis),
    cut: {
      by_stop: counters.cut_by_stop,
      by_leaving: counters.cut_by_leaving,
      by_outage: counters.cut_by_outage,
    },
    held: {
      for_slot: counters.held_for_slot,
      for_conversation: counters.held_for_conversation,
      for_outage: counters.held_for_outage,
      ...counters.out_of_sockets > 0 && { for_socket: counters.out_of_sockets },
    },
    ...usersOf(tally),
    failed_over: counters.failed_over,
    retried: counters.retried,
    errors: errorsOf(tally, maxMessages),
    spans: {
      starts: spanInSeconds(spans.starts),
      requests: spanInSeconds(spans.requests),
      successes: spanInSeconds(spans.successes),
    },
  };
}

/** Statistics, with the histograms behind them. */
export function resultsOf(
  results: Results,
  basis: Basis,
  maxMessages: number,
  encodedNames: readonly MetricName[] = ENCODED,
): ReportResults {
  const histograms: Record<string, string> = {};
  for (const name of encodedNames) {
    const encoded = encode(results.tally.histograms[name], name);
    if (encoded !== null) histograms[name] = encoded;
  }
  return {
    ...statisticsOf(results, basis, maxMessages),
    ...binsOf(results.tally, basis.cacheHabits),
    histograms,
  };
}

export function costOf({ seconds, tokens }: Statistics, hourlyPrice: number | undefined): Cost {
  if (hourlyPrice === undefined || seconds === null) return null;
  const spent = hourlyPrice * seconds / 3600;
  return {
    per_million_input_tokens: ratio(spent * 1e6, tokens.input),
    per_million_output_tokens: ratio(spent * 1e6, tokens.output),
    per_million_tokens: ratio(spent * 1e6, tokens.input + (tokens.output ?? 0)),
  };
}
