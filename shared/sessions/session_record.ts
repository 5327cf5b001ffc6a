import { z } from "zod";

const count = z.int().nonnegative();

const SESSION_OUTCOMES = ["succeeded", "failed", "cancelled"] as const;
export type SessionOutcome = typeof SESSION_OUTCOMES[number];

export const sessionRecordSchema = z.object({
  /** Its index in the stage, and its id in the corpus. */
  index: count,
  id: z.string(),
  /** In milliseconds from the run's start. */
  startMs: z.number(),
  endMs: z.number(),
  outcome: z.enum(SESSION_OUTCOMES),
  /** All of its calls, those that succeeded or failed, and those skipped for a failed parent. */
  calls: count,
  succeeded: count,
  failed: count,
  skipped: count,
  /** Of the calls that succeeded. The cached tokens are null if the server told none. */
  inputTokens: count,
  outputTokens: count,
  cachedTokens: count.nullable(),
});

/** How one session ended. */
export type SessionRecord = z.infer<typeof sessionRecordSchema>;

/** The calls that were skipped, cut short or never reached. */
export function cancelledCalls({ calls, succeeded, failed }: SessionRecord): number {
  return Math.max(0, calls - succeeded - failed);
}
