import { z } from "zod";
import { SEARCH_KEYS } from "../../../shared/plan/values/search.ts";

// What a run found out, as report.json holds it. The rules of report/schema.ts apply.

const count = z.int().nonnegative();
const measured = z.number().nullable();

/** Throughput without the fill and the drain. */
export const steadySchema = z.object({
  /** From the end of the fill to the start of the drain. */
  seconds: z.number(),
  requests_per_sec: z.number(),
  input_tokens_per_sec: z.number(),
  output_tokens_per_sec: measured,
});
export type Steady = z.infer<typeof steadySchema>;

const SEARCH_ENDINGS = [
  "tolerance",
  "max_rate",
  "min_rate",
  "client_limited",
  "plan_limited",
  "unmeasured",
  "stopped",
] as const;

export const searchSchema = z.object({
  /** A report without it searched over `rate`, and has only `rate` and `failed_rate`. */
  over: z.enum(SEARCH_KEYS).optional(),
  /** The highest value at which the thresholds held, and the lowest at which they did not. */
  value: measured.optional(),
  failed_value: measured.optional(),
  /** Why they did not, as a clause. */
  failed_reason: z.string().nullable().optional(),
  /** The same two values; null in a search over something else. */
  rate: measured,
  failed_rate: measured,
  /** `min_rate` and `max_rate` stand for the ends of the range, whatever it is of. */
  ended_by: z.enum(SEARCH_ENDINGS),
});
export type Search = z.infer<typeof searchSchema>;

export const kneeSchema = z.object({
  /** The last stage before the server saturated; null if the lightest had saturated it. */
  stage: count.nullable(),
  /** The lightest stage that saturated it. */
  saturated_stage: count,
  /** An open loop's queue grew, or a closed loop's throughput stopped rising. */
  evidence: z.enum(["queue_growing", "throughput_flat"]),
  /** The most that it served at saturation, in the stage `peak_stage`. */
  requests_per_sec: z.number(),
  output_tokens_per_sec: measured,
  peak_stage: count,
});
export type Knee = z.infer<typeof kneeSchema>;

export const sizingSchema = z.object({
  /** The target, in requests a second. */
  rate: z.number(),
  /** Copies of the deployment that was tested. */
  replicas: count,
  gpus: measured,
  hourly_cost: measured,
  /** What one copy served in the stage `stage`. */
  rate_per_replica: z.number(),
  stage: count,
  /** The run did not find the server's limit, so fewer may do. */
  at_most: z.boolean(),
  assumption: z.string(),
});
export type Sizing = z.infer<typeof sizingSchema>;
