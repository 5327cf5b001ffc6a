// Embeddings and rerank: what a request gives the model, and the reply to it.
import { Buffer } from "node:buffer";
import { z } from "zod";
import type { Engine } from "../core/engine.ts";
import type { RequestRecord } from "../core/log.ts";
import { PromptRandom } from "../core/prompt_random.ts";
import { parseOrRefuse, Refusal } from "../core/refusal.ts";
import { tokenIdsSchema } from "../core/request.ts";
import type { DialectName } from "../core/settings.ts";
import type { Prompt } from "../dialects/dialect.ts";

const text = z.string().min(1);
const embeddingsSchema = z.object({
  input: z.union([
    z.union([text, tokenIdsSchema.min(1)]).transform((input) => [input]),
    z.array(text).min(1),
    z.array(tokenIdsSchema.min(1)).min(1),
  ]),
  encoding_format: z.enum(["float", "base64"]).nullish(),
  dimensions: z.int().min(1).max(65_536).nullish(),
});
const rerankSchema = z.object({
  query: text,
  documents: z.array(z.string()).min(1),
  top_n: z.int().min(0).nullish(),
});

interface Work {
  readonly sequences: readonly Prompt[];
  /** `tokens` is undefined where the server does not tell. */
  reply(tokens: number | undefined): unknown;
}

export interface PoolingApi {
  readonly paths: readonly string[];
  readonly title: string;
  readonly lackedBy: readonly DialectName[];
  /** How a server says that it was started without it, if not as vLLM does. */
  readonly off: Partial<Record<DialectName, Refusal>>;
  /** Throws a `Refusal`. */
  read(record: RequestRecord, engine: Engine): Work;
}

/** The same text always gets the same numbers, between −1 and 1. */
function numbersOf({ ids }: Prompt, length: number): Float32Array {
  const random = new PromptRandom(ids);
  return Float32Array.from({ length }, () => random.next() / 2 ** 31);
}

function usageOf(tokens: number | undefined): object | undefined {
  return tokens === undefined ? undefined : { prompt_tokens: tokens, total_tokens: tokens };
}

function llamaLacks(what: string, flag: string): Refusal {
  const message = `This server does not support ${what}. Start it with \`${flag}\``;
  return new Refusal(501, message, { type: "not_supported_error" });
}

const SGLANG_LACKS = new Refusal(400, "This is no embedding model. Please add `--is-embedding`.");

const embeddings: PoolingApi = {
  paths: ["/v1/embeddings"],
  title: "Embeddings",
  lackedBy: ["tgi"],
  off: { llamacpp: llamaLacks("embeddings", "--embeddings"), sglang: SGLANG_LACKS },
  read({ body }, { model, settings }): Work {
    const { input, encoding_format, dimensions } = parseOrRefuse(embeddingsSchema, body);
    const sequences = input.map((item) =>
      typeof item === "string"
        ? { text: item, ids: model.encode(item, true) }
        : { text: model.tokenizer.decode(item), ids: item }
    );
    const vectorOf = (sequence: Prompt): string | number[] => {
      const numbers = numbersOf(sequence, dimensions ?? settings.dimensions);
      return encoding_format === "base64"
        ? Buffer.from(numbers.buffer).toString("base64")
        : [...numbers];
    };
    const reply = (tokens: number | undefined): unknown => ({
      object: "list",
      model: settings.model,
      data: sequences.map((one, index) => ({
        object: "embedding",
        index,
        embedding: vectorOf(one),
      })),
      usage: usageOf(tokens),
    });
    return { sequences, reply };
  },
};

const rerank: PoolingApi = {
  paths: ["/v1/rerank", "/rerank"],
  title: "Rerank (Score)",
  lackedBy: ["tgi", "ollama", "trtllm", "dynamo"],
  off: { llamacpp: llamaLacks("reranking", "--reranking"), sglang: SGLANG_LACKS },
  read({ body }, { model, settings }): Work {
    const { query, documents, top_n } = parseOrRefuse(rerankSchema, body);
    const separator = model.tokenizer.specialIds[0] ?? 0;
    const opening = [...model.encode(query, true), separator];
    const sequences = documents.map((document) => ({
      text: `${query}\n${document}`,
      ids: [...opening, ...model.encode(document, false), separator],
    }));
    const ranked = sequences.map((pair, index) => ({ index, score: numbersOf(pair, 1)[0]! }))
      .sort((a, b) => b.score - a.score).slice(0, top_n || undefined);
    function reply(tokens: number | undefined): unknown {
      if (settings.dialect === "sglang") {
        return ranked.map(({ index, score }) => {
          const meta_info = tokens && { prompt_tokens: sequences[index]!.ids.length };
          return { score, document: documents[index], index, meta_info };
        });
      }
      const echoes = settings.dialect === "vllm";
      const results = ranked.map(({ index, score }) => (
        { index, document: echoes ? { text: documents[index] } : undefined, relevance_score: score }
      ));
      const usage = echoes ? tokens && { total_tokens: tokens } : usageOf(tokens);
      return { model: settings.model, usage, results };
    }
    return { sequences, reply };
  },
};

export const POOLING_APIS: readonly PoolingApi[] = [embeddings, rerank];

/** Throws the `Refusal` of a server that cannot take this work. */
export function admitWork(api: PoolingApi, record: RequestRecord, engine: Engine): Work {
  const { pooling, dialect, maxModelLen } = engine.settings;
  if (!pooling) {
    throw api.off[dialect] ?? new Refusal(400, `The model does not support ${api.title} API`);
  }
  const work = api.read(record, engine);
  const long = work.sequences.find(({ ids }) => ids.length > maxModelLen);
  if (long === undefined) return work;
  throw new Refusal(
    400,
    `This model's maximum context length is ${maxModelLen} tokens. However, you requested ` +
      `${long.ids.length} tokens in the input.`,
  );
}
