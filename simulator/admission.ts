// Turns a request into the job that the server will do for it, or throws a `Refusal`.
import type { Body, GeneratingApi, Job } from "./apis/api.ts";
import { admitWork, type PoolingApi } from "./apis/pooling.ts";
import type { Engine } from "./core/engine.ts";
import type { RequestRecord } from "./core/log.ts";
import { mediaIn, type MediaItem, withMedia } from "./core/media.ts";
import { parseOrRefuse, Refusal } from "./core/refusal.ts";
import { type CompletionRequest, completionSchema } from "./core/request.ts";
import { parseSettings, type Settings } from "./core/settings.ts";
import { type Dialect, type Prompt, requireModel, templatedPrompt } from "./dialects/dialect.ts";

/** Where the model stops when neither the request nor the settings say. */
const NATURAL_TOKENS = 64;

function promptOf({ model }: Engine, dialect: Dialect, request: CompletionRequest): Prompt {
  const { prompt, messages } = request;
  if (request.chat) {
    if (!messages) throw new Refusal(400, "messages is required");
    return (dialect.chatPrompt ?? templatedPrompt)(model, { messages, tools: request.tools });
  }
  if (prompt === undefined) throw new Refusal(400, "prompt is required");
  if (typeof prompt === "string") {
    const plain = dialect.honours.includes("add_special_tokens") &&
      request.add_special_tokens === false;
    return { text: prompt, ids: model.encode(prompt, !plain) };
  }
  if (!dialect.takesTokenIds) throw new Refusal(400, "prompt must be a string");
  return { text: model.tokenizer.decode(prompt), ids: prompt };
}

function pricedPrompt({ model }: Engine, prompt: Prompt, items: readonly MediaItem[]): Prompt {
  if (items.length === 0) return prompt;
  // A dialect may put special tokens before its template's text.
  const opening = prompt.ids.slice(0, prompt.ids.length - model.encode(prompt.text, false).length);
  return withMedia(prompt.text, items, (text) => opening.concat(model.encode(text, false)));
}

interface ReadRequest {
  readonly body: Body;
  readonly request: CompletionRequest;
  readonly media: MediaItem[];
  readonly prompt: Prompt;
}

/** Reads a request of any generating API as a completion or a chat, and tokenizes its prompt. */
export function readRequest(
  engine: Engine,
  dialect: Dialect,
  api: GeneratingApi,
  sent: Pick<RequestRecord, "path" | "body" | "headers">,
): ReadRequest {
  const body = api.translate(sent, dialect);
  const request = { ...parseOrRefuse(completionSchema, body), chat: api.chat };
  const media = mediaIn(body.messages);
  const prompt = pricedPrompt(engine, promptOf(engine, dialect, request), media);
  return { body, request, media, prompt };
}

function recordPrompt(record: RequestRecord, { text, ids }: Prompt): void {
  record.prompt = text;
  record.promptIds = ids;
  record.promptTokens = ids.length;
}

/** The settings for one request: the hook's changes applied, and a fault only if it strikes. */
function settingsFor(engine: Engine, record: RequestRecord): Settings {
  const overrides = record.isPreflight ? undefined : engine.hooks.onRequest?.(record);
  const settings = overrides instanceof Object
    ? parseSettings({ ...engine.settings, ...overrides })
    : engine.settings;
  // A preflight counts as a first request: only a fault that spares none strikes it.
  const spared = settings.fault && (Math.max(record.index, 0) + 1) % settings.fault.every !== 0;
  return spared ? { ...settings, fault: null } : settings;
}

/** Where the model would stop by itself. */
function naturalLength(dialect: Dialect, settings: Settings, request: CompletionRequest): number {
  if (request.ignore_eos && dialect.honours.includes("ignore_eos")) return Infinity;
  const unlimited = dialect.maxTokens(request) === null;
  const length = settings.eosAfterTokens ?? (unlimited ? NATURAL_TOKENS : Infinity);
  return Math.max(length, dialect.honours.includes("min_tokens") ? request.min_tokens ?? 0 : 0);
}

export function admit(
  engine: Engine,
  dialect: Dialect,
  api: GeneratingApi,
  record: RequestRecord,
): Job {
  const { body, request, media, prompt } = readRequest(engine, dialect, api, record);
  record.media = media;
  recordPrompt(record, prompt);
  const maxTokens = dialect.maxTokens(request);
  const { room, truncated } = dialect.admit({ request, body, prompt, maxTokens }, engine);
  if (truncated) {
    record.truncatedFrom = record.promptTokens;
    recordPrompt(record, truncated);
  }
  const settings = settingsFor(engine, record);
  const limit = Math.min(room, maxTokens ?? Infinity);
  const outputTokens = Math.min(limit, naturalLength(dialect, settings, request));
  const reasons = request.chat && (dialect.stream.reasoningField || dialect.reasoningUsage);
  // Hidden reasoning leaves room for one answer token, so that the stream has a finish.
  const mostReasoning = dialect.stream.reasoningField ? outputTokens : outputTokens - 1;
  return {
    api,
    dialect,
    settings,
    request,
    record,
    outputTokens,
    reasoningTokens: reasons ? Math.min(settings.reasoningTokens, mostReasoning) : 0,
    finishReason: outputTokens < limit ? "stop" : "length",
  };
}

/** A job for vectors or scores takes one slot, and ends when a first token would come. */
export function admitPooling(
  engine: Engine,
  dialect: Dialect,
  api: PoolingApi,
  record: RequestRecord,
): Job {
  const request = { chat: false, model: record.body.model as string | undefined };
  const { sequences, reply } = admitWork(api, record, engine);
  if (["vllm", "openai", "ollama"].includes(engine.settings.dialect)) {
    requireModel(request.model, engine, {});
  }
  record.inputTokens = sequences.map(({ ids }) => ids.length);
  const text = sequences.map((sequence) => sequence.text).join("\n\n");
  recordPrompt(record, { text, ids: sequences.flatMap(({ ids }) => ids) });
  const settings = settingsFor(engine, record);
  const none = (): string => "";
  const whole = (): string =>
    JSON.stringify(reply(settings.usage ? record.promptTokens : undefined));
  return {
    api: { reply: () => ({ opening: none, text: none, closing: none, failure: none, whole }) },
    dialect,
    // Nothing is generated that could go on for ever.
    settings: settings.fault?.kind === "endless"
      ? { ...settings, fault: { ...settings.fault, kind: "stall" } }
      : settings,
    request,
    record,
    outputTokens: 0,
    reasoningTokens: 0,
    finishReason: "stop",
  };
}
