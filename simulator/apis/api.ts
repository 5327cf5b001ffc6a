import type { RequestRecord } from "../core/log.ts";
import type { Refusal } from "../core/refusal.ts";
import type { CompletionRequest } from "../core/request.ts";
import type { Settings } from "../core/settings.ts";
import type { Dialect } from "../dialects/dialect.ts";

export type Body = Record<string, unknown>;

/** An admitted request: what to generate, and how. */
export interface Job {
  api: Pick<GeneratingApi, "reply" | "errorBody">;
  dialect: Dialect;
  settings: Settings;
  request: CompletionRequest;
  record: RequestRecord;
  outputTokens: number;
  /** How many of the first output tokens are reasoning. */
  reasoningTokens: number;
  finishReason: "length" | "stop";
}

/** Spells one reply. */
export interface Reply {
  /** The events that open a stream, before any token exists. */
  opening(): string;
  /** The events for some more text; the record must already count its tokens. */
  text(text: string, isReasoning: boolean, isLast: boolean): string;
  /** The events after the last text. */
  closing(answer: string, reasoning: string): string;
  /** The events that end a stream which fails. */
  failure(refusal: Refusal): string;
  /** The body of a reply that is not streamed. */
  whole(answer: string, reasoning: string): string;
}

/** An API whose replies are tokens. As in real servers, the newer ones are translated into a chat. */
export interface GeneratingApi {
  readonly path: string;
  /** Where a server may count its prompts. */
  readonly countPath?: string;
  readonly chat: boolean;
  servedBy(dialect: Dialect, path: string): boolean;
  /** The completion or chat request that this one stands for. Throws a `Refusal`. */
  translate(request: Pick<RequestRecord, "path" | "body" | "headers">, dialect: Dialect): Body;
  reply(job: Job): Reply;
  /** By default, the dialect's. */
  errorBody?(refusal: Refusal, dialect: Dialect): unknown;
}

export function errorBodyOf(refusal: Refusal, dialect: Dialect, api?: Job["api"]): unknown {
  return api?.errorBody?.(refusal, dialect) ?? dialect.errorBody(refusal);
}

export function isListedBy({ otherRoutes = [] }: Dialect, path: string): boolean {
  return otherRoutes.includes(path);
}

/** An event that is named after its type. */
export function namedEvent(type: string, fields: object = {}): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

/** The output limit of a chat, under the name that the dialect takes. */
export function chatLimit({ hosted }: Dialect, limit: unknown): Body {
  return { [hosted ? "max_completion_tokens" : "max_tokens"]: limit };
}

/** Null where the server does not tell. */
export function cachedTokensOf({ dialect, settings, record }: Job): number | null {
  const tells = dialect.cachedTokens === "always" ||
    (dialect.cachedTokens === "with_cache" && settings.prefixCache);
  return tells ? record.cachedTokens : null;
}
