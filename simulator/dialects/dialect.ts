import type { Engine } from "../core/engine.ts";
import type { MetricFamilies } from "../core/metrics.ts";
import type { Model } from "../core/model.ts";
import { Refusal } from "../core/refusal.ts";
import type { Chat, CompletionRequest } from "../core/request.ts";

export interface Prompt {
  text: string;
  ids: number[];
}

/** What the server will really work on. */
export interface Admission {
  /** The most it will generate. */
  room: number;
  /** Set when it cuts the prompt without a word. */
  truncated?: Prompt;
}

export interface Candidate {
  request: CompletionRequest;
  /** The request as it came, with unknown fields. */
  body: Record<string, unknown>;
  prompt: Prompt;
  /** The output limit that the request set or defaults to. */
  maxTokens: number | null;
}

/** Everything in which one kind of server differs from another. */
export interface Dialect {
  /** Its model, identifying and tokenizing routes, by path. Each gives JSON, or plain text. */
  get: Record<string, (engine: Engine) => unknown>;
  post?: Record<string, (body: unknown, engine: Engine) => unknown>;
  /** Its routes of APIs other than completions and chat. */
  otherRoutes?: readonly string[];
  /** It stands for the makers' own APIs, OpenAI's and Anthropic's, which are strict. */
  hosted?: boolean;
  /** It reads a key in `x-api-key` too. */
  takesKeyHeader?: boolean;
  metrics?(engine: Engine): MetricFamilies;
  serverHeader?: string;
  /** Whether the API key is needed for a path. */
  guards(path: string): boolean;
  unauthorizedBody: unknown;
  maxBodyBytes?: number;
  takesTokenIds: boolean;
  honours: readonly ("ignore_eos" | "min_tokens" | "add_special_tokens" | "cache_salt")[];
  maxTokens(request: CompletionRequest): number | null;
  /** By default, `templatedPrompt`. */
  chatPrompt?(model: Model, chat: Chat): Prompt;
  /** Throws a `Refusal` for a request that it would turn down. */
  admit(candidate: Candidate, engine: Engine): Admission;
  errorBody(refusal: Refusal): unknown;
  /** The events that end a stream which fails. */
  errorEvents(refusal: Refusal): string;
  /** Statuses that a streaming request gets as an error event under HTTP 200. */
  statusesInStream?: readonly number[];
  stream: {
    /** The content of an opening role-only chunk, or which text chunks carry the role. */
    role: { content: "" | null } | "first" | "every";
    reasoningField: "reasoning" | "reasoning_content" | null;
    /** Whether the finish reason has a chunk of its own. */
    finishAlone: { chat: boolean; completions: boolean };
    /** Whether HTTP headers wait for the first token. */
    lateHeaders?: boolean;
    /** Completions put usage on the finishing chunk, asked for or not. */
    usageOnFinish?: boolean;
    continuousUsage?: boolean;
    /** The usage on earlier chunks, when usage was asked for. */
    earlyUsage?: (chat: boolean) => unknown;
    /** Its own spellings of finish reasons on completions. */
    completionReasons?: { unfinished: string; stop: string };
  };
  cachedTokens: "always" | "with_cache" | "never";
  /** Whether usage counts reasoning tokens apart. */
  reasoningUsage?: boolean;
}

export const DONE = "data: [DONE]\n\n";

export function event(data: unknown): string {
  return `data: ${JSON.stringify(data)}\n\n`;
}

/** The template supplies the special tokens. */
export function templatedPrompt(model: Model, chat: Chat): Prompt {
  const text = model.renderChat(chat);
  return { text, ids: model.encode(text, false) };
}

export function eitherLimit(request: CompletionRequest): number | null {
  return request.max_completion_tokens ?? request.max_tokens ?? null;
}

/** Chat takes either name, and completions know only `max_tokens`. */
export function statedLimit(request: CompletionRequest): number | null {
  return request.chat ? eitherLimit(request) : request.max_tokens ?? null;
}

/** As `statedLimit`, but completions default to 16. */
export function openAiLimit(request: CompletionRequest): number | null {
  return statedLimit(request) ?? (request.chat ? null : 16);
}

export function requireModel(
  name: string | null | undefined,
  engine: Engine,
  details: Record<string, unknown>,
): void {
  if (!name || engine.modelNames.includes(name)) return;
  throw new Refusal(404, `The model \`${name}\` does not exist.`, details);
}

/** The body of `/v1/models`. */
export function modelList(
  names: string[],
  fields: (name: string, isAdapter: boolean) => Record<string, unknown>,
): Record<string, unknown> {
  const data = names.map((id, index) => ({
    id,
    object: "model",
    created: 0,
    ...fields(id, index > 0),
  }));
  return { object: "list", data };
}

/** The same as vLLM and SGLang give it, with each adapter's parent and the context limit. */
export function pythonModelList(
  { modelNames, settings }: Engine,
  owner: string,
): Record<string, unknown> {
  return modelList(modelNames, (name, isAdapter) => ({
    owned_by: owner,
    root: name,
    parent: isAdapter ? settings.model : null,
    max_model_len: isAdapter ? null : settings.maxModelLen,
  }));
}

export function openAiError({ message, status, details }: Refusal): unknown {
  const type = status < 500 ? "invalid_request_error" : "api_error";
  return { error: { message, type, param: null, code: null, ...details } };
}

export function pythonError({ message, status, details }: Refusal): Record<string, unknown> {
  const type = status < 500 ? "BadRequestError" : "InternalServerError";
  return { message, type, param: null, code: status, ...details };
}
