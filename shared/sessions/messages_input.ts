import { z } from "zod";

/** A call that is known by its text. */
export const messagesInputSchema = z.object({ kind: z.literal("messages") });

/** What all such calls of one session have in common. */
export const messagesCommonSchema = z.object({ kind: z.literal("messages") });
