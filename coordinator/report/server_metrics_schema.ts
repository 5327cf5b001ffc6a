import { z } from "zod";
import { measured } from "./results_schema.ts";

/** Counted over a window. Token counts are the server's, for all its clients. */
export const TOTALS = [
  "requests",
  "input_tokens",
  "output_tokens",
  "cached_input_tokens",
  "preemptions",
  "corrupted_requests",
  "prefix_cache_hits",
  "prefix_cache_queries",
  "external_prefix_cache_hits",
  "external_prefix_cache_queries",
  "mm_cache_hits",
  "mm_cache_queries",
] as const;

/** Sampled levels. Requests are summed over replicas; `kv_cache_usage` (0 to 1) is their mean. */
export const GAUGES = ["running", "waiting", "swapped", "kv_cache_usage"] as const;

/** Histograms of a request's phases and sizes. */
export const REQUEST_DETAILS = [
  "request_queue_time",
  "request_inference_time",
  "request_prefill_time",
  "request_decode_time",
  "request_prompt_tokens",
  "request_generation_tokens",
  "request_max_num_generation_tokens",
  "request_params_n",
  "request_params_max_tokens",
] as const;

/** The server's own histograms, in seconds or tokens. */
export const DISTRIBUTIONS = [
  "request_latency",
  "time_to_first_token",
  "time_per_output_token",
  "inter_token_latency",
  ...REQUEST_DETAILS,
  "iteration_tokens",
  "request_prefill_kv_computed_tokens",
  "kv_block_idle_before_evict",
  "kv_block_lifetime",
  "kv_block_reuse_gap",
] as const;

export const PERCENTILES = ["p50", "p90", "p99"] as const;

export type Percentile = typeof PERCENTILES[number];
export type Total = typeof TOTALS[number];
export type Gauge = typeof GAUGES[number];
export type ServerDistribution = typeof DISTRIBUTIONS[number];

const boundSchema = z.union([z.object({ at_most: z.number() }), z.object({ above: z.number() })]);

const statisticsSchema = z.object({
  count: z.number(),
  mean: measured,
  p50: measured,
  p90: measured,
  p99: measured,
  /** All that is known of a percentile in a histogram's first bucket or past its last: it is null. */
  bounds: z.partialRecord(z.enum(PERCENTILES), boundSchema).optional(),
});

const windowSchema = z.object({
  /** The stages' own time, which rates divide by. */
  seconds: z.number(),
  /** False when a restart, a failed read, rounding or too short a pause blurred the totals. */
  exact: z.boolean(),
  totals: z.record(z.enum(TOTALS), measured),
  gauges: z.record(z.enum(GAUGES), statisticsSchema.nullable()),
  distributions: z.record(z.enum(DISTRIBUTIONS), statisticsSchema.nullable()),
});

/** Means over `seconds` from `time`, which counts from the start of the first stage. */
const pointSchema = z.object({
  time: z.number(),
  seconds: z.number(),
  running: measured,
  waiting: measured,
  kv_cache_usage: measured,
  input_tokens_per_sec: measured,
  output_tokens_per_sec: measured,
});

export const serverMetricsSchema = z.object({
  source: z.enum(["prometheus", "scrape"]),
  /** How many replicas the figures were read from. */
  replicas: z.int(),
  /** All stages but warm-ups; null if there were only warm-ups. */
  summary: windowSchema.nullable(),
  stages: z.array(windowSchema.extend({ index: z.int() })),
  timeline: z.array(pointSchema),
});

/** What the servers said of themselves during a run. A series they lack is null. */
export type ServerMetrics = z.infer<typeof serverMetricsSchema>;
export type ServerWindow = z.infer<typeof windowSchema>;
export type ServerStatistics = z.infer<typeof statisticsSchema>;
export type Bound = z.infer<typeof boundSchema>;
export type ServerPoint = z.infer<typeof pointSchema>;
