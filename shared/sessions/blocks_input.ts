import { z } from "zod";

const count = z.int().nonnegative();

/** Where equal ids mean equal text. Each kind of agent has an opening, numbered from `opening`. */
export const ID_SPACE = { session: 0, corpus: 1, opening: 2 } as const;

/** Blocks whose ids follow each other. */
const blockRun = z.tuple([count, z.number(), count]);
export type BlockRun = [space: number, first: number, count: number];

/** A call that is known by its lengths and blocks. What follows its blocks is its own. */
export const blocksInputSchema = z.object({
  kind: z.literal("blocks"),
  inputTokens: count,
  outputTokens: count,
  /** It begins with the first `kept` blocks of the call at `from`, which added the last of them. */
  from: count.optional(),
  kept: count,
  added: z.array(blockRun),
  /** How many of its first blocks an earlier session of the corpus has sent. */
  known: count.optional(),
  model: z.string().optional(),
});
export type BlocksInput = z.infer<typeof blocksInputSchema>;

/** What all such calls of one session have in common. */
export const blocksCommonSchema = z.object({
  kind: z.literal("blocks"),
  blockTokens: z.int().positive(),
  /** Which copy of its trace this is, under `duplicate_sessions_target`. */
  copy: count.optional(),
  /** It shares nothing with other sessions. */
  isAlone: z.boolean().optional(),
});
export type BlocksCommon = z.infer<typeof blocksCommonSchema>;
