import { z } from "zod";
import { blocksCommonSchema, blocksInputSchema } from "./blocks_input.ts";
import {
  messagesCommonSchema,
  messagesInputSchema,
  recordedInputSchema,
} from "./messages_input.ts";
import { scriptCommonSchema, scriptInputSchema } from "./script_input.ts";

/** Far above any recorded session, and low enough that one fits in an agent's memory. */
export const MOST_CALLS = 100_000;

const callSchema = z.object({
  /** Positions of earlier calls, all of which must have been answered first. */
  parents: z.array(z.int().nonnegative()),
  /** As recorded: after the last parent's end, or for a root after the session's start. */
  pauseMs: z.number().nonnegative(),
  /** From 1. */
  turn: z.int().positive(),
  input: z.discriminatedUnion("kind", [
    blocksInputSchema,
    messagesInputSchema,
    scriptInputSchema,
    recordedInputSchema,
  ]),
});

export const sessionSchema = z.object({
  id: z.string(),
  /** Its file, with a line or a span, for messages. */
  place: z.string(),
  common: z.discriminatedUnion("kind", [
    blocksCommonSchema,
    messagesCommonSchema,
    scriptCommonSchema,
  ]).optional(),
  calls: z.array(callSchema).min(1).max(MOST_CALLS),
});

export type SessionCall = z.infer<typeof callSchema>;

/** A graph of requests with pauses. Every call comes after its parents. */
export type Session = z.infer<typeof sessionSchema>;

/** Tells one playing of a session from the others of its stage. */
export const sessionKeySchema = z.object({
  index: z.int().nonnegative(),
  /** Its place in the corpus, and how often the run had been through the corpus before. */
  ordinal: z.int().nonnegative(),
  pass: z.int().nonnegative(),
  /** For `Prompt.session`: unique to the seed, the salt, the stage, the workload and the index. */
  name: z.string(),
});

export interface DealtSession {
  readonly key: z.infer<typeof sessionKeySchema>;
  readonly session: Session;
}
