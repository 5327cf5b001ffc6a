import { Buffer } from "node:buffer";
import { z } from "zod";
import type { Engine } from "../core/engine.ts";
import type { MetricFamilies } from "../core/metrics.ts";
import { parseOrRefuse, Refusal } from "../core/refusal.ts";
import { chatOf } from "../core/request.ts";
import {
  type Admission,
  type Candidate,
  type Dialect,
  DONE,
  event,
  modelList,
  statedLimit,
  templatedPrompt,
} from "./dialect.ts";

/** TGI generates in rounds of this many tokens, and checks that the first round fits. */
const ROUND_TOKENS = 1024;
const OPEN_PATHS = ["/health", "/info", "/metrics", "/v1/models"];
const ERROR_TYPES: Record<number, string> = { 422: "validation", 429: "overloaded" };

const tokenizeSchema = z.object({ inputs: z.string() });
const grammarSchema = z.object({
  type: z.enum(["json", "json_object", "json_schema", "regex"]),
  value: z.union([z.string(), z.looseObject({})]),
});
/** The status with which TGI answers a malformed body. */
const MALFORMED = 422;

/** Each token with its UTF-8 byte span; one that spells nothing of the text gets an empty span. */
function spans(text: string, ids: number[], { model }: Engine): unknown[] {
  const bytes = Buffer.from(text);
  let stop = 0;
  return ids.map((id) => {
    const piece = model.tokenizer.decode([id]);
    const size = Buffer.byteLength(piece);
    const start = stop;
    // A short search is enough to step over a space or a character that was split between tokens.
    const offset = bytes.subarray(start, start + size + 16).indexOf(piece);
    if (offset >= 0) stop += offset + size;
    return { id, text: bytes.toString("utf8", start, stop), start, stop };
  });
}

function metrics({ totals, slots }: Engine): MetricFamilies {
  return {
    prefix: "tgi_",
    gauges: { batch_current_size: slots.running, queue_size: slots.waiting },
    counters: { request_count: totals.requests, request_success: totals.successes },
    histograms: {
      request_mean_time_per_token_duration: totals.timePerToken,
      request_duration: totals.latency,
      request_queue_duration: totals.queueTime,
      request_input_length: totals.promptLength,
      request_generated_tokens: totals.outputLength,
    },
  };
}

function admit({ request, body, prompt, maxTokens }: Candidate, { settings }: Engine): Admission {
  if (request.chat && body.response_format) {
    parseOrRefuse(grammarSchema, body.response_format, MALFORMED);
  }
  if (request.chat && request.max_tokens && request.max_completion_tokens) {
    throw new Refusal(422, "duplicate field `max_tokens`");
  }
  const room = settings.maxModelLen - prompt.ids.length;
  if (room >= Math.min(maxTokens ?? 1, ROUND_TOKENS)) return { room };
  throw new Refusal(
    422,
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= " +
      `${settings.maxModelLen}. Given: ${prompt.ids.length} \`inputs\` tokens and ` +
      `${maxTokens ?? 0} \`max_new_tokens\``,
  );
}

export const tgi: Dialect = {
  get: {
    "/info": ({ settings }) => ({
      model_id: settings.model,
      max_input_tokens: settings.maxModelLen - 1,
      max_total_tokens: settings.maxModelLen,
      router: "text-generation-router",
      version: "3.3.7",
    }),
    "/v1/models": ({ settings }) => modelList([settings.model], (name) => ({ owned_by: name })),
  },
  post: {
    "/tokenize": (body, engine) => {
      const { inputs } = parseOrRefuse(tokenizeSchema, body, MALFORMED);
      return spans(inputs, engine.model.encode(inputs, true), engine);
    },
    "/chat_tokenize": (body, engine) => {
      const { text, ids } = templatedPrompt(engine.model, chatOf(body, MALFORMED));
      return { tokenize_response: spans(text, ids, engine), templated_text: text };
    },
  },
  metrics,
  guards: (path) => !OPEN_PATHS.includes(path),
  unauthorizedBody: undefined,
  maxBodyBytes: 2_000_000,
  takesTokenIds: false,
  honours: [],
  maxTokens: statedLimit,
  admit,
  errorBody: ({ message, status }) => ({
    error: message,
    error_type: ERROR_TYPES[status] ?? "generation",
  }),
  errorEvents: ({ message }) => event({ error: { message, http_status_code: 422 } }) + DONE,
  statusesInStream: [422, 429],
  stream: {
    role: "every",
    reasoningField: null,
    finishAlone: { chat: false, completions: false },
    usageOnFinish: true,
    completionReasons: { unfinished: "", stop: "eos_token" },
  },
  cachedTokens: "never",
};
