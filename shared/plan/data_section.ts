import { z } from "zod";
import { AGENT_TRACE_TYPES } from "./agent_traces/common_keys.ts";
import { otelSection } from "./agent_traces/otel_section.ts";
import { wekaSection } from "./agent_traces/weka_section.ts";
import { multimodalSection, VISION_ARENA, visionArenaSection } from "./media_section.ts";
import { type Distribution, distribution, fixedAt } from "./values/distribution_schema.ts";
import {
  complain,
  concurrency,
  inputPath,
  LIMITS,
  list,
  plainText,
  section,
  tokenCount,
} from "./values/fields.ts";

/** The types that read rows from `data.path`. */
export const DATASET_TYPES = [
  "shareGPT",
  "file",
  "cnn_dailymail",
  "billsum_conversations",
  "infinity_instruct",
  "visionarena",
  "requests",
] as const;

/** Where a type's rows come from when the plan names no path, as in inference-perf. */
export const USUAL_DATASETS: Partial<Record<string, { path: string; subset?: string }>> = {
  shareGPT: {
    path:
      "hf://datasets/anon8231489123/ShareGPT_Vicuna_unfiltered/ShareGPT_V3_unfiltered_cleaned_split.json",
  },
  cnn_dailymail: { path: "hf://datasets/abisee/cnn_dailymail", subset: "3.0.0" },
  visionarena: { path: `hf://datasets/${VISION_ARENA}` },
};

const GENERATED_TYPES = [
  "mock",
  "random",
  "synthetic",
  "shared_prefix",
  "conversation_replay",
] as const;

/** The seconds in each. */
export const TIME_UNITS = { s: 1, ms: 1e-3, us: 1e-6, ns: 1e-9 } as const;

export const traceSection = section({
  file: inputPath.describe("The trace file."),
  format: z.enum(["AzurePublicDataset", "BurstGPT", "Mooncake", "Bailian"]).optional()
    .describe("Default: detected from the file."),
  time_unit: z.enum(["s", "ms", "us", "ns"]).optional()
    .describe("The unit of timestamps and delays that are plain numbers. Default: the format's."),
  block_size: z.int().positive().max(1_000_000).optional()
    .describe("The tokens that each of a row's `hash_ids` stands for. Default: the format's."),
  speed: z.number().positive().max(1_000_000).default(1)
    .describe("How many times faster than recorded to replay."),
});
export type TraceSection = z.output<typeof traceSection>;
export type TraceFormat = NonNullable<TraceSection["format"]>;

const writtenSharedPrefix = section({
  num_groups: concurrency.optional().describe("Different system prompts. Default 10."),
  num_prompts_per_group: concurrency.optional()
    .describe("Questions, or users, for each system prompt. Default 10."),
  system_prompt_len: distribution.prefault(100).describe("Tokens in a system prompt."),
  question_len: distribution.prefault(50).describe("Tokens in a question."),
  output_len: distribution.prefault(50).describe("Tokens in a reply."),
  seed: z.int().optional().describe("Seeds the prompts. Default: `load.base_seed`."),
  enable_multi_turn_chat: z.boolean().default(false)
    .describe(
      "Make each user's requests a conversation, in which a prompt includes the earlier " +
        "questions and replies.",
    ),
  turns_per_conversation: z.int().positive().optional()
    .describe("Turns in a user's session, in stages of sessions. Default 10."),
  multimodal: multimodalSection.optional()
    .describe("Media in each group's prefix, the same in all its requests."),
  num_unique_system_prompts: concurrency.optional().describe("Another name for `num_groups`."),
  num_users_per_system_prompt: concurrency.optional()
    .describe("Another name for `num_prompts_per_group`."),
  question_distribution: distribution.optional().describe("Older form of `question_len`."),
  output_distribution: distribution.optional().describe("Older form of `output_len`."),
});

type WrittenPrefix = z.output<typeof writtenSharedPrefix>;
type Count = "num_groups" | "num_prompts_per_group";
type CountAlias = "num_unique_system_prompts" | "num_users_per_system_prompt";
type OlderLength = "question_distribution" | "output_distribution";
type SharedPrefix = Omit<WrittenPrefix, CountAlias | OlderLength> & Record<Count, number>;

function foldAliases(given: WrittenPrefix, context: z.RefinementCtx): SharedPrefix {
  function count(key: Count, alias: CountAlias): number {
    if (given[key] && given[alias] && given[key] !== given[alias]) {
      complain(context, [alias], `is another name for ${key}: keep one of them`);
    }
    return given[key] ?? given[alias] ?? 10;
  }
  function length(key: "question_len" | "output_len", older: OlderLength): Distribution {
    if (given[older] && given[key].type !== "fixed") {
      complain(context, [older], `cannot go with a distribution in ${key}: keep one of them`);
    }
    return given[older] ?? given[key];
  }
  return {
    num_groups: count("num_groups", "num_unique_system_prompts"),
    num_prompts_per_group: count("num_prompts_per_group", "num_users_per_system_prompt"),
    system_prompt_len: given.system_prompt_len,
    question_len: length("question_len", "question_distribution"),
    output_len: length("output_len", "output_distribution"),
    ...(given.seed !== undefined && { seed: given.seed }),
    enable_multi_turn_chat: given.enable_multi_turn_chat,
    ...(given.turns_per_conversation && { turns_per_conversation: given.turns_per_conversation }),
    ...(given.multimodal && { multimodal: given.multimodal }),
  };
}

const sharedPrefixSection = writtenSharedPrefix.transform(foldAliases);

const conversationSection = section({
  seed: z.int().default(42).describe("Seeds the conversations."),
  num_conversations: concurrency.default(200).describe("Conversations under way at once."),
  shared_system_prompt_len: z.int().min(0).max(LIMITS.tokens).default(8359)
    .describe("Tokens of system prompt that all conversations share."),
  dynamic_system_prompt_len: distribution.optional()
    .describe("Further tokens of system prompt, different in each conversation."),
  turns_per_conversation: distribution.prefault(10).describe("Turns in a conversation."),
  input_tokens_per_turn: distribution.prefault(512).describe("Tokens in a user's turn."),
  output_tokens_per_turn: distribution.prefault(256).describe("Tokens in a reply."),
  tool_call_latency_sec: distribution.optional().describe("Seconds of pause between turns."),
  max_model_len: tokenCount.optional().describe("Trim conversations to this many tokens."),
});

export const dataSection = section({
  type: z.enum([...GENERATED_TYPES, ...DATASET_TYPES, ...AGENT_TRACE_TYPES]).optional().describe(
    "Where prompts come from. Default: what the other keys imply (`file` for a `path`, `random` for lengths or a trace), else `mock`. `requests` sends the recorded bodies in `path` as they are.",
  ),
  path: inputPath.optional().describe(
    "A file, a folder, or `hf://datasets/ORG/NAME` with or without a `/FILE`. `shareGPT`, `cnn_dailymail` and `visionarena` without it come from the Hub.",
  ),
  subset: plainText.optional()
    .describe(
      "The subset of a dataset on the Hub or in a folder. Default: the dataset's default " +
        "subset, or its only one.",
    ),
  split: plainText.optional()
    .describe(
      "The split of a dataset on the Hub or in a folder. Default: `train`, or its only one.",
    ),
  format: z.enum(["text", "jsonl", "json", "csv", "parquet"]).optional()
    .describe("The format of `path`. Default: detected."),
  columns: section({
    prompt: plainText.optional().describe("The column with the prompt."),
    answer: plainText.optional().describe(
      "The column with a recorded reply. Its length sets the output length.",
    ),
    output_tokens: plainText.optional().describe("The column with the output length."),
    query: plainText.optional().describe("The column with the query of a `rerank`."),
    system: plainText.optional().describe("The column with a system prompt."),
    context: z.union([plainText, list(plainText)]).optional()
      .describe("A column, or a list of them, whose text goes before the prompt."),
    session: plainText.optional()
      .describe("The column that says which [session](recorded-sessions.md) a row belongs to."),
    tools: plainText.optional().describe("The column with the definitions of tools."),
    media: z.union([z.array(plainText), plainText, z.literal(false)]).optional().describe(
      "The column or columns with [images, audio or video](media.md#media-in-a-dataset), or `false` to send none.",
    ),
  }).optional().describe("Names the dataset's columns or fields. Default: detected."),
  corpus_file_path: inputPath.optional().describe("A text that `synthetic` cuts prompts from."),
  input_distribution: distribution.optional().describe(
    "Prompt tokens, as the server counts them; 512 for `random` and `synthetic` if not given. For a dataset, `min` and `max` filter rows.",
  ),
  output_distribution: distribution.optional().describe(
    "Output tokens; 128 for `random` and `synthetic` if not given. For a dataset, `min` and `max` filter rows.",
  ),
  batch_size: z.int().min(1).max(LIMITS.batchSize).optional().describe(
    "Inputs in an `embeddings` request, or documents in a `rerank`. The input length " +
      "applies to each of them. Default: 1, or as many as a dataset's row lists.",
  ),
  query_tokens: tokenCount.optional()
    .describe("Tokens in the query of a `rerank`, where no dataset gives one. Default 32."),
  truncation: z.enum(["right", "left", "drop", "error"]).default("right").describe(
    "What to do with a prompt that is too long for the context: cut its end (`right`), " +
      "cut its start (`left`), skip it (`drop`) or stop the run (`error`).",
  ),
  cache_bust: z.boolean().default(false)
    .describe(
      "Start every prompt differently, so that no prefix cache is hit. `shared_prefix` still shares its system prompts.",
    ),
  prefix_hit_rate: z.number().min(0).max(0.99).optional().describe(
    "Start all `random` prompts with the same text, so that an unlimited [prefix " +
      "cache](cache.md) would have this hit rate.",
  ),
  use_chat_template: z.boolean().default(false)
    .describe("Wrap `random` completion prompts in the model's chat template."),
  trace: traceSection.optional().describe("A trace that gives the lengths of prompts and outputs."),
  multimodal: multimodalSection.optional()
    .describe(
      "[Images, video or audio](media.md) to add to every generated prompt. Their tokens " +
        "are in addition to the input length.",
    ),
  shared_prefix: sharedPrefixSection.optional().describe("Settings of type `shared_prefix`."),
  conversation_replay: conversationSection.optional()
    .describe("Settings of type `conversation_replay`."),
  weka_trace_replay: wekaSection.optional()
    .describe("Settings of type [`weka_trace_replay`](agent-traces.md)."),
  otel_trace_replay: otelSection.optional()
    .describe("Settings of type [`otel_trace_replay`](recorded-sessions.md)."),
  visionarena: visionArenaSection.optional().describe("Settings of type `visionarena`."),
});

type WrittenData = z.output<typeof dataSection>;
export type Data = Omit<WrittenData, "type"> & { type: NonNullable<WrittenData["type"]> };

export function impliedType(data: WrittenData, traced: boolean): Data["type"] {
  if (data.path) return "file";
  if (data.shared_prefix) return "shared_prefix";
  if (data.conversation_replay) return "conversation_replay";
  const recorded = AGENT_TRACE_TYPES.find((type) => data[type]);
  if (recorded) return recorded;
  if (data.corpus_file_path) return "synthetic";
  if (data.prefix_hit_rate !== undefined) return "random";
  return traced || data.trace || data.input_distribution || data.output_distribution
    ? "random"
    : "mock";
}

export const RANDOM_INPUT_TOKENS = 512;

/** Fills in what the data type needs. `replayed` is the trace that times the load, if any. */
export function completeData(written: WrittenData, replayed: WrittenData["trace"]): Data {
  const data = { ...written, type: written.type ?? impliedType(written, replayed !== undefined) };
  if (data.type === "shared_prefix") data.shared_prefix ??= sharedPrefixSection.parse({});
  if (data.type === "visionarena") data.visionarena ??= visionArenaSection.parse({});
  if (data.type === "conversation_replay") {
    data.conversation_replay ??= conversationSection.parse({});
  }
  if (data.type !== "random" && data.type !== "synthetic") return data;
  if (replayed && !data.input_distribution && !data.output_distribution) data.trace ??= replayed;
  if (!data.trace) {
    // Beside a replayed trace it is left open: the trace may hold the prompts and lack the outputs.
    if (!replayed) data.input_distribution ??= fixedAt(RANDOM_INPUT_TOKENS);
    data.output_distribution ??= fixedAt(128);
  }
  return data;
}
