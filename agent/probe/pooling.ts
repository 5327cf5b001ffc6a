// What the probe must know of servers of embeddings and rerank.
import type { Plan } from "../../shared/plan/schema.ts";
import { readsDataset } from "../../shared/plan/traits.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import { completionUrl } from "../../shared/plan/values/server_url.ts";
import type { Dialect, ServerInfo } from "../../shared/protocol/server_info.ts";
import type { Endpoint } from "../http/endpoint.ts";
import { largestOf } from "../prompts/lengths.ts";
import { type CallLimits, callOnce } from "./server_calls.ts";

const POOLING_MODEL = "Serve a pooling model, or start vLLM with --runner pooling.";
const HOW_TO_SERVE: Partial<Record<Dialect, { embeddings: string; rerank: string }>> = {
  llamacpp: {
    embeddings: "Start llama-server with --embeddings, and with --pooling mean if the model " +
      "names no pooling.",
    rerank: "Start llama-server with --reranking, and a reranker.",
  },
  vllm: { embeddings: POOLING_MODEL, rerank: POOLING_MODEL },
  sglang: {
    embeddings: "Start SGLang with --is-embedding, and an embedding model.",
    rerank: "Start SGLang with a reranker, and with --is-embedding if that is a cross-encoder.",
  },
  ollama: { embeddings: "Name an embedding model with --model.", rerank: "Ollama has no rerank." },
  tgi: { embeddings: "TGI has no embeddings.", rerank: "TGI has no rerank." },
};
const NOT_SERVED = /(not|n't) support|not supported|is-embedding|pooling type/i;

/** What makes a server that lacks the plan's API serve it; null if that is not the trouble. */
export function howToServe(
  { api: { type } }: Plan,
  { dialect }: ServerInfo,
  status: number,
  problem: string,
): string | null {
  if (type !== "embeddings" && type !== "rerank") return null;
  const advice = HOW_TO_SERVE[dialect]?.[type] ?? null;
  if (status === 501 || NOT_SERVED.test(problem) && status !== 422) {
    return advice ?? `Name a model for ${type} with --model (server.model_name).`;
  }
  return status === 404 ? advice : null;
}

/** More than a query and the separators, or a template, usually add to a document. */
const BESIDE_DOCUMENT = 128;
/** An ordinary token in any vocabulary. */
const FILLER_ID = 200;

function longestSequence(plan: Plan): number {
  const { input_distribution: lengths, query_tokens = 0, trace, type } = plan.data;
  const isRerank = plan.api.type === "rerank";
  const isOpen = trace || type === "shared_prefix" || readsDataset(plan) && (!lengths || isRerank);
  return isOpen ? Infinity : largestOf(lengths) + (isRerank ? query_tokens + BESIDE_DOCUMENT : 0);
}

/**
 * Sets `promptLimit` to the longest input. llama.cpp tells it only by refusing one: most models need
 * it to fit in a physical batch, and the others want a token of the context to spare.
 */
export async function findInputLimit(
  endpoint: Endpoint,
  server: ServerInfo,
  limits: CallLimits,
): Promise<void> {
  const { plan, baseUrl } = endpoint;
  const { dialect, model, contextLimit, prefix } = server;
  if (generates(plan.api) || contextLimit === null) return;
  // vLLM never answers an input that fills its context, if it happens to prefill that in chunks.
  // Encoders are never chunked, so a plan may still ask for exactly that length.
  if (dialect === "vllm" && longestSequence(plan) > contextLimit) {
    server.promptLimit = contextLimit - 1;
  }
  if (dialect !== "llamacpp") return;
  const tokens = Math.min(
    longestSequence(plan),
    contextLimit,
    plan.server.max_model_len ?? Infinity,
  );
  if (tokens <= BESIDE_DOCUMENT && tokens < contextLimit) return;
  // A reranker serves this route too, and only it takes ids, whose count is beyond doubt.
  const url = completionUrl(baseUrl, "embeddings", prefix);
  const input = Array(tokens).fill(FILLER_ID);
  const { problem } = await callOnce(endpoint, url, { model, input }, limits);
  const batch = Number(/current batch size: (\d+)/.exec(problem)?.[1]);
  if (tokens === contextLimit && /context size/.test(problem)) server.promptLimit = tokens - 1;
  if (batch > 0 && batch < tokens) server.promptLimit = batch;
}
