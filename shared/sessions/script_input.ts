import { z } from "zod";

/** A turn of a generated conversation, whose text the agent works out from the plan. */
export const scriptInputSchema = z.object({ kind: z.literal("script") });

export const scriptCommonSchema = z.object({
  kind: z.literal("script"),
  /** The conversation's number, and how many have had that number before it. */
  conversation: z.int().nonnegative(),
  generation: z.int().nonnegative(),
});
export type ScriptCommon = z.infer<typeof scriptCommonSchema>;
