import { isMap } from "../../shared/collections.ts";
import { type JsonMap, parseJson, stringOf } from "../../shared/json.ts";
import { BadReply } from "../http/failures.ts";
import { errorIn } from "./error_body.ts";

/**
 * What an event holds. The order matters: `reasoning` and the kinds above it have text, and every
 * kind above `none` may stand for a token.
 */
export const Kind = {
  /** No choice, as in the event that brings `usage`. */
  none: 0,
  /** A choice without text, and the same with a role or with a finish reason. */
  blank: 1,
  role: 2,
  finish: 3,
  /** Something in a shape that is not known. */
  unread: 4,
  reasoning: 5,
  /** `kind >= Kind.answer` means any output that is not reasoning, so it includes tool calls. */
  answer: 6,
  toolCall: 7,
} as const;
export type Kind = typeof Kind[keyof typeof Kind];

/** Stands for a value in `usage` that is no count, such as 1.5 or −7. */
export const NOT_A_COUNT = -1;

/** The counts in `usage`. */
export interface Usage {
  readonly promptTokens: number | null;
  readonly outputTokens: number | null;
  readonly cachedTokens: number | null;
  /** Only where the API counts the cache apart from the prompt. */
  readonly cacheWriteTokens: number | null;
  readonly reasoningTokens: number | null;
  readonly totalTokens: number | null;
}

/** What one streamed event, or a whole reply that was not streamed, says. */
export interface CompletionEvent extends Usage {
  readonly answer: string;
  /** Reasoning and tool-call text. */
  readonly otherText: string;
  readonly kind: Kind;
  readonly finished: boolean;
  /** Nothing follows it, as nothing follows `[DONE]`. */
  readonly last: boolean;
  readonly error: string | null;
}

/** An event that says nothing. Others are spread from it, so that all have one shape in memory. */
export const NO_EVENT: CompletionEvent = {
  answer: "",
  otherText: "",
  kind: Kind.none,
  finished: false,
  last: false,
  promptTokens: null,
  outputTokens: null,
  cachedTokens: null,
  cacheWriteTokens: null,
  reasoningTokens: null,
  totalTokens: null,
  error: null,
};

export function countOf(value: unknown): number | null {
  if (value === undefined || value === null) return null;
  return Number.isSafeInteger(value) && Number(value) >= 0 ? Number(value) : NOT_A_COUNT;
}

/** Whether there is a string in it, other than a label. */
export function holdsText(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null || depth > 4) return stringOf(value) !== "";
  return Object.entries(value)
    .some(([key, part]) => !/^(role|type|name)$/.test(key) && holdsText(part, depth + 1));
}

export function objectIn(json: string): JsonMap {
  const body = parseJson(json);
  if (!isMap(body)) throw new BadReply("invalid", `expected a JSON object, got: ${json}`);
  return body;
}

/** An event with some output. One whose text is empty may still stand for a token. */
export function textEvent(kind: Kind, value: unknown): CompletionEvent {
  const text = stringOf(value);
  if (text === "") return { ...NO_EVENT, kind: holdsText(value) ? Kind.unread : Kind.blank };
  return kind === Kind.answer
    ? { ...NO_EVENT, kind, answer: text }
    : { ...NO_EVENT, kind, otherText: text };
}

/** The parts of a reply that was not streamed, as one finished event. */
export function joined(parts: readonly CompletionEvent[]): CompletionEvent {
  const answer = parts.map((part) => part.answer).join("");
  const otherText = parts.map((part) => part.otherText).join("");
  const most = parts.reduce<Kind>((kind, part) => part.kind > kind ? part.kind : kind, Kind.finish);
  return { ...NO_EVENT, answer, otherText, kind: answer ? Kind.answer : most, finished: true };
}

/** An event of no type that the API has: a gateway's error, or something that is not understood. */
export function foreignEvent(body: JsonMap, json: string): CompletionEvent {
  const error = errorIn(body, json) ?? (body.type === "error" ? json : null);
  return { ...NO_EVENT, error, kind: error === null && holdsText(body) ? Kind.unread : Kind.none };
}
