import { z } from "zod";
import { tabulate } from "../../shared/collections.ts";
import {
  type DistributionName,
  MEDIA_METRICS,
  NO_TPOT,
  SESSION_METRICS,
  USAGE_PARTS,
  USUAL_DISTRIBUTIONS,
} from "../../shared/metrics/catalog.ts";
import { type Steady, steadySchema } from "../results/answers/schema.ts";

// The results of some part of the load, as report.json holds them. The rules of schema.ts apply.

export const count = z.int().nonnegative();
export const measured = z.number().nullable();

const distributionSchema = z.object({
  count: z.int().positive(),
  mean: z.number(),
  min: z.number(),
  max: z.number(),
  p50: z.number(),
  p75: z.number(),
  p90: z.number(),
  p95: z.number(),
  p99: z.number(),
  "p99.9": z.number(),
});
export type DistributionSummary = z.infer<typeof distributionSchema>;

export const distribution = distributionSchema.nullable();

export type MetricName = DistributionName;

const requestsSchema = z.object({
  planned: count,
  succeeded: count,
  failed: count,
  cancelled: count,
  /** The part of `cancelled` whose users hung up. Absent where `load.abandon` chose no request. */
  abandoned: count.optional(),
  unsent: count,
  lost: count,
});

const span = z.object({ first: z.number(), last: z.number() }).nullable();

const errorGroupSchema = z.object({
  label: z.string(),
  count,
  messages: z.array(z.object({ message: z.string(), count })),
  /** In a stage: the whole seconds of the run between which these requests failed. */
  span: span.optional(),
});
export type ErrorGroup = z.infer<typeof errorGroupSchema>;

export const scalarsSchema = z.object({
  requests: requestsSchema,
  requests_per_sec: measured,
  input_tokens_per_sec: measured,
  output_tokens_per_sec: measured,
  /** Texts embedded, or documents scored, by successes. Null in an API that generates. */
  inputs: count.nullish(),
  inputs_per_sec: measured.optional(),
  /**
   * Failed and cancelled, over the requests with a known outcome. `cut` ones have none; `abandoned`
   * ones are no errors.
   */
  error_rate: measured,
  /**
   * Good requests over planned ones, but for those that were `cut`, are under way, or that
   * `load.abandon` chose.
   */
  goodput: measured,
  /** Cached over input tokens, of the successes for which the server's cached tokens are known. */
  cache_hit_rate: measured.optional(),
  /** The same for one cache that forgets nothing. Null unless it is known for every success. */
  ideal_cache_hit_rate: measured.optional(),
});
export type Scalars = z.infer<typeof scalarsSchema>;

export const statisticsSchema = scalarsSchema.extend({
  /** What the rates divide by. */
  seconds: measured,
  /**
   * Of the run or a stage, and of their regions and workloads. Null if a stage was too short to
   * have any.
   */
  steady: steadySchema.nullable().optional(),
  /** The distribution of 1 / TPOT. */
  tokens_per_sec_per_user: distribution.optional(),
  // A report may be older than a metric.
  ...tabulate(USUAL_DISTRIBUTIONS, () => distribution.default(null)),
  ...tabulate(MEDIA_METRICS, () => distribution.optional()),
  /** These two, and the distributions of sessions, are present only where stages count sessions. */
  sessions: requestsSchema.omit({ abandoned: true }).extend({
    /** Calls that never fell due because one before them failed. They are not among `requests`. */
    skipped_requests: count,
  }).optional(),
  session_details: z.object({
    /** Cancelled sessions that the stage's time ended, and those whose agent left. */
    cut_by_end: count,
    cut_by_leaving: count,
    /** Due sessions, begun or not, that waited at `concurrent_sessions`. */
    held: count,
    /** Those that reached their agent after their time, and those that the run had played before. */
    late: count,
    reused: count,
  }).optional(),
  ...tabulate(SESSION_METRICS, () => distribution.optional()),
  tokens: z.object({
    /** Totals over successes. */
    input: count,
    output: count.nullable(),
    cached: count.nullable(),
    /** Successes, by who counted their output. */
    output_counted_by: z.object({ server: count, agent: count, chunks: count }),
    /** Successes with fewer output tokens than were asked for. */
    short_outputs: count,
    /** Output tokens that came in a chunk with an earlier one. */
    sharing_a_chunk: count,
    /** Successes with more output tokens than were asked for. */
    long_outputs: count.optional(),
    /** Successes whose `usage` held a count that cannot be true, and so was not used. */
    impossible_usage: z.object(tabulate(USAGE_PARTS, () => count)).optional(),
  }),
  /** Successes that had a count of cached tokens; that lacked one and count as misses; and the rest. */
  cache_replies: z.object({ reported: count, taken_as_misses: count, unknown: count }).optional(),
  /** Streamed successes, by what kept their arrivals from showing the server's times. */
  streams: z.object({
    buffered: count,
    hiding_reasoning: count,
    hiding_tokens: count,
    no_tpot: z.object(tabulate(NO_TPOT, () => count)),
  }).optional(),
  prompts: z.object({
    /** Successes whose length by the server was compared with the intended one, and the findings. */
    compared: count,
    differing: count,
    tokens_over: count,
    tokens_under: count,
    unconfirmed: count,
    truncated: count,
    reused: count,
    /** Times of a trace whose own row could not be sent. They are not among the planned requests. */
    left_empty: count.optional(),
  }),
  good: z.object({
    requests: count,
    tokens: count,
    /** Successes that broke no limit but lack a time for one, so the shares are lower bounds. */
    unknown: count.optional(),
    /** In a mix where some workloads have no limits, the successes of the others. */
    of_successes: count.optional(),
    share_of_successes: measured,
    share_of_planned: measured,
    /** Successes that met each constraint. */
    met: z.record(z.string(), count),
  }).nullable(),
  /** Cancelled requests that the run's stop, their agent's leaving or an outage did not wait for. */
  cut: z.object({ by_stop: count, by_leaving: count, by_outage: count.optional() }).optional(),
  /** Due requests, sent or not, that waited at one of the plan's own limits, or for an outage. */
  held: z.object({
    for_slot: count,
    for_conversation: count,
    for_outage: count.optional(),
    for_socket: count.optional(),
  })
    .optional(),
  /** Absent where every one of these is 0. */
  users: z.object({
    /** Abandoned requests that have no TTFT. */
    abandoned_before_first_token: count,
    /** The intended lengths of abandoned prompts, and the output that had surely come. */
    abandoned_input_tokens: count,
    abandoned_output_tokens: count,
    /** Requests that `load.abandon` chose, and that succeeded or failed first. */
    ended_before_hang_up: count,
    /** Failures with a `Retry-After`. */
    asked_to_wait: count,
    /** The waits of `load.on_error`, and their whole length, also where a stage ended sooner. */
    back_offs: count,
    back_off_seconds: z.number(),
    /** Ended requests that `load.new_connection_share` chose. */
    new_connections: count,
  }).optional(),
  /** Requests sent to a `fallback_url`. */
  failed_over: count.optional(),
  retried: count.nullable(),
  /** Most frequent first. */
  errors: z.array(errorGroupSchema),
  /** Of all starts; from the first start to the last end; and the same over successes. */
  spans: z.object({ starts: span, requests: span, successes: span }),
});
export type Statistics = z.infer<typeof statisticsSchema>;

/** The steady throughput where there is one, and else that which includes the fill and the drain. */
export function ratesOf(results: Statistics): Pick<Statistics, keyof Steady> {
  return results.steady ?? results;
}

/** The successes whose turn, or input length, lies in a range. The last range has no end. */
const binSchema = z.object({
  from: count,
  to: count.nullable(),
  count,
  mean_input_tokens: z.number(),
  ttft: distribution,
  tpot: distribution,
  cache_hit_rate: measured,
  ideal_cache_hit_rate: measured,
});
export type BinResults = z.infer<typeof binSchema>;

export const resultsSchema = statisticsSchema.extend({
  /** Ascending, without empty bins. */
  by_turn: z.array(binSchema).optional(),
  by_input_tokens: z.array(binSchema).optional(),
  /** HdrHistogram's compressed base64 encoding, by metric. Times are in nanoseconds. */
  histograms: z.record(z.string(), z.string()),
});
export type ReportResults = z.infer<typeof resultsSchema>;

/** At the steady rate of requests, where there is one, so that the two agree. */
export function inputRateOf(
  { inputs_per_sec, requests_per_sec, steady }: Statistics,
): number | null {
  if (!inputs_per_sec || !requests_per_sec || !steady) return inputs_per_sec ?? null;
  return inputs_per_sec * steady.requests_per_sec / requests_per_sec;
}
