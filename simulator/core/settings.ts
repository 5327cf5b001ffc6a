import { z } from "zod";
import { InputError } from "../../shared/errors.ts";
import { DIALECTS } from "../../shared/plan/server_section.ts";

export type DialectName = (typeof DIALECTS)[number];

const milliseconds = z.number().min(0).max(86_400_000);
const positive = z.int().min(1);

const faultSchema = z.strictObject({
  kind: z.enum(["status", "redirect", "error_event", "reset", "stall", "endless"]),
  /** Strikes every nth request. */
  every: positive.default(1),
  /** For `status`. */
  status: z.int().min(400).max(599).default(429),
  /** For `status` and `error_event`. */
  message: z.string().default("Simulated failure"),
  /** For `redirect`. */
  location: z.string().regex(/^[!-~]+$/).default("/moved"),
  /** Tokens sent before an `error_event`, `reset` or `stall`. */
  afterTokens: z.int().min(0).default(1),
});

const settingsSchema = z.strictObject({
  dialect: z.enum(DIALECTS).default("vllm"),
  model: z.string().min(1).default("mock-model"),
  /** LoRA adapters, served as further model names. */
  adapters: z.array(z.string()).default([]),
  apiKey: z.string().min(1).nullable().default(null),
  ttftMs: milliseconds.default(20),
  tokenGapMs: milliseconds.default(5),
  tokensPerChunk: positive.default(1),
  maxModelLen: positive.default(32_768),
  /** Requests generating at once; the rest wait their turn. */
  capacity: positive.nullable().default(null),
  /** Where the model stops by itself, unless the server honours the request's `ignore_eos`. */
  eosAfterTokens: positive.nullable().default(null),
  /** How many of a chat reply's first tokens are reasoning. */
  reasoningTokens: z.int().min(0).default(0),
  /** Off, it refuses embeddings and rerank, as a server that was started only to generate. */
  pooling: z.boolean().default(true),
  /** The numbers in a vector, unless the request says. */
  dimensions: positive.max(65_536).default(384),
  usage: z.boolean().default(true),
  prefixCache: z.boolean().default(false),
  /** Adds a BOS token even if the tokenizer adds none. */
  bos: z.boolean().default(false),
  /** Remembers the ids of each word instead of tokenizing each prompt whole. */
  fastTokenize: z.boolean().default(false),
  /** vLLM's metric names of before September 2025. */
  oldMetricNames: z.boolean().default(false),
  /** Ollama tells the context limit of a loaded model only. The first request loads it. */
  modelLoaded: z.boolean().default(true),
  /** Advertises keep-alive, then closes the connection after each stream. */
  closeAfterStream: z.boolean().default(false),
  fault: faultSchema.nullable().default(null),
  tokenizeFault: z.enum(["missing", "unauthorized", "unavailable", "hang"]).nullable()
    .default(null),
  tokenizeDelayMs: milliseconds.default(0),
  /** Off, only counts are kept and memory stays flat. */
  log: z.boolean().default(true),
});
export type Settings = z.output<typeof settingsSchema>;
export type SettingsInput = z.input<typeof settingsSchema>;

export function parseSettings(input: unknown): Settings {
  const result = settingsSchema.safeParse(input);
  if (result.success) return result.data;
  const problems = result.error.issues.map((issue) => [...issue.path, issue.message].join(": "));
  throw new InputError(`Bad simulator setting: ${problems.join("; ")}`);
}
