import { z } from "zod";
import { sparseHistogramSchema } from "./histogram.ts";

/** The times that the timeline files under the reply's first token, and not under its end. */
export const EARLY_TIMES = ["ttft", "ttft_from_due", "time_to_answer"] as const;
export type EarlyTime = typeof EARLY_TIMES[number];

/** What happened in some second of the run, but was known only when its request ended. */
export const momentSchema = z.object({
  second: z.int().nonnegative(),
  /** Requests that started then and failed, or outlasted the stage's grace. */
  unanswered: z.int().nonnegative(),
  histograms: z.partialRecord(z.enum(EARLY_TIMES), sparseHistogramSchema),
});
export type Moment = z.infer<typeof momentSchema>;
