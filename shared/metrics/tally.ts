import { z } from "zod";
import { tabulate } from "../collections.ts";
import { Bins, sparseBinsSchema } from "./bins.ts";
import { CACHE_COUNTERS, CacheHabits, sparseHabitsSchema } from "./cache_counts.ts";
import {
  type DistributionName,
  DISTRIBUTIONS,
  GOODPUT_KEYS,
  NO_TPOT,
  USAGE_PARTS,
} from "./catalog.ts";
import { Histogram, type SparseHistogram, sparseHistogramSchema } from "./histogram.ts";
import {
  keepLargest,
  type LengthDifference,
  lengthDifferenceSchema,
  MOST_DIFFERENCES,
} from "./length_differences.ts";
import { Progress, sparseProgressSchema } from "./progress.ts";

export const NANOSECONDS_PER_MS = 1e6;
export const NANOSECONDS_PER_SECOND = 1e9;

export const COUNTERS = [
  "started",
  "succeeded",
  "failed",
  "cancelled",
  /** Of those, the ones cut by the run's being stopped, and by their agent's leaving. */
  "cut_by_stop",
  "cut_by_leaving",
  /** The ones cut when their agent's lease ran out in an outage. */
  "cut_by_outage",
  /** The ones whose user hung up; those of them without a token; and their tokens and time. */
  "abandoned",
  "abandoned_unanswered",
  "abandoned_input_tokens",
  "abandoned_output_tokens",
  "abandoned_ms",
  /** Requests that ended before their user would have hung up, and the good ones among them. */
  "impatient_succeeded",
  "impatient_failed",
  "impatient_good",
  /** Failures with a `Retry-After`; failures after which the user waited, and for how long. */
  "asked_to_wait",
  "back_offs",
  "back_off_ms",
  /** Ended requests that `load.new_connection_share` chose. */
  "new_connections",
  /** Due requests, sent or not, that waited for a slot under the cap, and for a conversation. */
  "held_for_slot",
  "held_for_conversation",
  /** Requests that fell due in an outage and were dropped, or slots of a closed loop that it emptied. */
  "held_for_outage",
  "retried",
  /** Started requests that went to their region's `fallback_url`. */
  "failed_over",
  /** Started requests that got no socket, and so never ended. */
  "out_of_sockets",
  /** In a closed loop, the time from a reply's arrival until the agent had sent the next request. */
  "slots_empty_us",
  /** Connections that were not opened ahead of the stage, so that a request waited for each. */
  "connected_late",
  "first_tokens_read_late",
  /** Successes whose output tokens the agent counted, for want of `usage`. */
  "output_counted_by_agent",
  /** The same, where there was no tokenizer either and each chunk was taken as one token. */
  "output_counted_by_chunks",
  /** Successes of embeddings or rerank, which have no output, and the inputs that they held. */
  "pooled",
  "inputs",
  /** Successes with fewer output tokens than were asked for. */
  "output_short",
  "output_long",
  /** Successes whose `usage` held a count that cannot be true, by count. */
  ...USAGE_PARTS.map((part) => `impossible_${part}` as const),
  /** Streamed successes that were held back on the way, and that billed tokens they did not show. */
  "streams_buffered",
  "streams_hiding_reasoning",
  "streams_hiding_tokens",
  /** Streamed successes without a TPOT, by reason. */
  ...NO_TPOT.map((reason) => `no_tpot_${reason}` as const),
  /** Tokens that came in one event with another: the zeros in inference-perf's inter-token latency. */
  "tokens_sharing_a_chunk",
  /** Successes whose `usage.prompt_tokens` was compared with the intended length, and the findings. */
  "prompts_compared",
  "prompts_differing",
  "prompt_tokens_over",
  "prompt_tokens_under",
  /** Successes without `usage.prompt_tokens`, recorded at their intended length. */
  "prompts_unconfirmed",
  /** Started requests whose prompt was cut, and whose row had been sent before. */
  "prompts_truncated",
  "rows_reused",
  /** Prompts in which a recorded reply stayed, since the live one could not take its place. */
  "replies_recorded",
  /** Times of a trace whose own row could not be sent, and those whose row came after its time. */
  "times_left_empty",
  "rows_late",
  "sessions_started",
  "sessions_succeeded",
  "sessions_failed",
  "sessions_cancelled",
  /** Of those, the ones that the stage's time ended, and the ones whose agent left. */
  "sessions_cut_by_end",
  "sessions_cut_by_leaving",
  /** Sessions that waited at `concurrent_sessions`, that came after their time, and that were played before. */
  "sessions_held",
  "sessions_late",
  "sessions_reused",
  /** Calls that never fell due because one before them failed, and those that did but never started. */
  "calls_skipped",
  "calls_unsent",
  /** Successes that reported `cached_tokens`. */
  "cache_reports",
  ...CACHE_COUNTERS,
  /** Successes that met every goodput constraint, their input plus output tokens, and each constraint. */
  "good",
  "good_tokens",
  ...GOODPUT_KEYS.map((key) => `met_${key}` as const),
  /** Successes that broke no constraint, but lack the time for one. They are not good. */
  "good_unknown",
] as const;
export type CounterName = typeof COUNTERS[number];

const MAX_FAILURE_LABELS = 200;
const USUAL_MESSAGES_PER_LABEL = 100;
export const OVERFLOW_LABEL = "other";

const count = z.int().nonnegative();

const failureGroupSchema = z.object({
  label: z.string().max(200),
  count,
  /** The first few different messages, each with how often it came. */
  messages: z.array(z.tuple([z.string().max(2000), count])),
});

/** Milliseconds since the run's first stage began, on the fleet's shared clock. */
const spanSchema = z.object({ first: z.number(), last: z.number() });
export type Span = z.infer<typeof spanSchema>;

/**
 * `starts` runs from the first request's start to the last one's, and `sessions` is the same for
 * sessions. `requests` runs from the first start to the last end, and `successes` is the same for
 * those that succeeded.
 */
const SPANS = ["starts", "requests", "successes", "sessions"] as const;

export const sparseTallySchema = z.object({
  counters: z.partialRecord(z.enum(COUNTERS), count),
  histograms: z.partialRecord(z.enum(DISTRIBUTIONS), sparseHistogramSchema),
  spans: z.partialRecord(z.enum(SPANS), spanSchema),
  failures: z.array(failureGroupSchema).max(MAX_FAILURE_LABELS + 1),
  differences: z.array(lengthDifferenceSchema).max(MOST_DIFFERENCES).optional(),
  bins: sparseBinsSchema.optional(),
  cacheHabits: sparseHabitsSchema.optional(),
  progress: sparseProgressSchema.optional(),
});
export type SparseTally = z.infer<typeof sparseTallySchema>;

interface FailureGroup {
  count: number;
  readonly messages: Map<string, number>;
}

export function widen(span: Span, first: number, last: number): void {
  if (first < span.first) span.first = first;
  if (last > span.last) span.last = last;
}

/** Everything measured about a set of requests, in a form that adds up. */
export class Tally {
  readonly counters: Record<CounterName, number> = tabulate(COUNTERS, () => 0);
  readonly histograms: Record<DistributionName, Histogram> = tabulate(
    DISTRIBUTIONS,
    () => new Histogram(),
  );
  /** Empty while `first` is greater than `last`. */
  readonly spans: Record<typeof SPANS[number], Span> = tabulate(
    SPANS,
    () => ({ first: Infinity, last: -Infinity }),
  );
  readonly failures: Map<string, FailureGroup> = new Map();
  /** The prompts whose length by the server was furthest from the intended one. */
  readonly differences: LengthDifference[] = [];
  readonly bins: Bins = new Bins(this);
  readonly cacheHabits: CacheHabits = new CacheHabits();
  /** In its stage's own time, so it means nothing in a sum of stages. */
  readonly progress: Progress = new Progress();
  /** How many different messages it keeps for each cause of failure. */
  readonly maxMessages: number;

  constructor(wantedMessages = 0) {
    this.maxMessages = Math.max(wantedMessages, USUAL_MESSAGES_PER_LABEL);
  }

  addFailures(label: string, count: number, messages: Iterable<[string, number]>): void {
    const fits = this.failures.has(label) || this.failures.size < MAX_FAILURE_LABELS;
    const key = fits ? label : OVERFLOW_LABEL;
    const group = this.failures.get(key) ?? { count: 0, messages: new Map<string, number>() };
    this.failures.set(key, group);
    group.count += count;
    for (const [message, times] of messages) {
      if (!group.messages.has(message) && group.messages.size >= this.maxMessages) continue;
      group.messages.set(message, (group.messages.get(message) ?? 0) + times);
    }
  }

  /** `only` restricts the histograms taken, and leaves out the bins, for tallies of which there are thousands. */
  add(other: SparseTally, only: readonly DistributionName[] = DISTRIBUTIONS): void {
    if (only === DISTRIBUTIONS) this.bins.add(other);
    if (other.cacheHabits) this.cacheHabits.add(other.cacheHabits);
    for (const name of COUNTERS) this.counters[name] += other.counters[name] ?? 0;
    for (const name of only) {
      const histogram = other.histograms[name];
      if (histogram) this.histograms[name].add(histogram);
    }
    for (const name of SPANS) {
      const span = other.spans[name];
      if (span) widen(this.spans[name], span.first, span.last);
    }
    for (const { label, count, messages } of other.failures) {
      this.addFailures(label, count, messages);
    }
    for (const difference of other.differences ?? []) keepLargest(this.differences, difference);
    if (other.progress && only === DISTRIBUTIONS) this.progress.add(other.progress);
  }

  toSparse(): SparseTally {
    const histograms: Partial<Record<DistributionName, SparseHistogram>> = {};
    for (const name of DISTRIBUTIONS) {
      const sparse = this.histograms[name].toSparse();
      if (sparse) histograms[name] = sparse;
    }
    const spans = SPANS.filter((name) => this.spans[name].first <= this.spans[name].last);
    const [bins, cacheHabits] = [this.bins.toSparse(), this.cacheHabits.toSparse()];
    const progress = this.progress.toSparse();
    return {
      counters: Object.fromEntries(Object.entries(this.counters).filter(([, value]) => value > 0)),
      histograms,
      spans: Object.fromEntries(spans.map((name) => [name, { ...this.spans[name] }])),
      failures: [...this.failures].map(([label, { count, messages }]) => (
        { label, count, messages: [...messages] }
      )),
      ...(this.differences.length > 0 && { differences: [...this.differences] }),
      ...(bins && { bins }),
      ...(cacheHabits && { cacheHabits }),
      ...(progress && { progress }),
    };
  }

  clear(): void {
    for (const name of COUNTERS) this.counters[name] = 0;
    for (const name of DISTRIBUTIONS) this.histograms[name].clear();
    for (const name of SPANS) this.spans[name] = { first: Infinity, last: -Infinity };
    this.failures.clear();
    this.differences.length = 0;
    this.bins.clear();
    this.cacheHabits.clear();
    this.progress.clear();
  }
}
