import { z } from "zod";

/** A call that is known by its lengths and blocks. */
export const blocksInputSchema = z.object({ kind: z.literal("blocks") });

/** What all such calls of one session have in common. */
export const blocksCommonSchema = z.object({ kind: z.literal("blocks") });
