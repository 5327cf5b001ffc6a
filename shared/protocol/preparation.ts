import { z } from "zod";
import { mediaCostsSchema, mediaFactsSchema } from "../content/media.ts";
import { API_TYPES } from "../plan/values/apis.ts";
import { warningSchema } from "../warning.ts";

export const fingerprintSchema = z.object({
  sha256: z.string().max(64),
  library: z.string().max(100),
  probeIds: z.array(z.int()).max(1000),
});

/** Identifies an agent's tokenizer by its files, its library and what it makes of a probe text. */
export type Fingerprint = z.infer<typeof fingerprintSchema>;

export const calibrationSchema = z.object({
  /** Whose counts set prompt lengths: checked against the server, the tokenizer alone, or a guess. */
  basis: z.enum(["server", "tokenizer", "estimate"]),
  /** The tokenizer and the server already disagree, so every dataset row must be aligned. */
  mismatch: z.boolean(),
  /** The tokens that the server puts around a prompt of one text, where it could tell. */
  overhead: z.int().optional(),
  media: mediaCostsSchema.optional(),
  tokenizeCalls: z.int(),
  /** One-token completions sent for what `/tokenize` could not tell. */
  probeCompletions: z.int(),
  warnings: z.array(warningSchema),
  /** The word pool and overheads. Only agents read it; the coordinator passes it on. */
  details: z.unknown(),
});

/** What one agent learns about a server's tokens on behalf of all. */
export type Calibration = z.infer<typeof calibrationSchema>;

/** How a dataset's rows offer tools: for the model to pick from, or with a `tool_choice` that picks. */
export const toolUseSchema = z.enum(["auto", "chosen"]);
export type ToolUse = z.infer<typeof toolUseSchema>;

/** The failure of a batch row that no prompt could be made of. */
export const UNUSABLE_ROW = "Unusable Row";

export const ROW_COUNTS = [
  /** Prepared and held for sending. */
  "kept",
  /** Kept, but cut to fit. */
  "truncated",
  /** Too long, under `truncation: drop`, or impossible to fit. */
  "dropped",
  /** Outside the plan's length filters. */
  "filtered",
  /** Counted by the server. */
  "verified",
  /** Counted differently by the server and the tokenizer. */
  "mismatched",
  /** Left with a length that could not be reached or confirmed. */
  "missed",
  "tokenize_calls",
] as const;
export type RowCounts = Record<typeof ROW_COUNTS[number], number>;

export const rowOutcomeSchema = z.object({
  /** For this call alone. Realigning earlier rows can make a count negative. */
  counts: z.record(z.enum(ROW_COUNTS), z.int()),
  /** Rows held in all, and how many of them no request has used yet. */
  held: z.int(),
  unused: z.int(),
  /** How many requests have taken a row so far. */
  taken: z.int(),
  /** The memory for rows is full of unused ones: deal no more. */
  full: z.boolean(),
  warnings: z.array(warningSchema),
});
export type RowOutcome = z.infer<typeof rowOutcomeSchema>;
export type Holding = Omit<RowOutcome, "counts" | "warnings">;

export const promptSampleSchema = z.object({
  /** The start and end of the prompt. */
  excerpt: z.string().max(1000),
  inputTokens: z.int(),
  outputTokens: z.int(),
  /** Of embeddings or a rerank, which have no output. */
  inputs: z.int().optional(),
  /** The server's count of the same prompt, where it can tokenize. */
  serverTokens: z.int().nullable(),
  /** Set for a body of a log, whose `outputTokens` is its limit, or 0 for none. */
  recorded: z.object({ line: z.int(), api: z.enum(API_TYPES), bytes: z.int() }).optional(),
  media: z.array(mediaFactsSchema).readonly().optional(),
  truncated: z.boolean(),
});
export type PromptSample = z.infer<typeof promptSampleSchema>;
