// Anthropic's Messages API. `max_tokens` is only a ceiling: no server can be made to reach it.
import { ANTHROPIC_FORM } from "../../shared/content/forms/anthropic.ts";
import { type JsonMap, listOf, mapOf, stringOf } from "../../shared/json.ts";
import { type Api, schemaOf } from "./api.ts";
import {
  type CompletionEvent,
  countOf,
  foreignEvent,
  joined,
  Kind,
  NO_EVENT,
  objectIn,
  textEvent,
} from "./completion_event.ts";

function isCall({ type }: JsonMap): boolean {
  return stringOf(type).endsWith("tool_use");
}

/** A call's block opens with its name; its arguments follow. */
function blockEvent(block: JsonMap): CompletionEvent {
  if (isCall(block) && block.name) return textEvent(Kind.toolCall, block.name);
  if (block.type === "text" && block.text) return textEvent(Kind.answer, block.text);
  return block.thinking ? textEvent(Kind.reasoning, block.thinking) : NO_EVENT;
}

function partsOf(block: JsonMap): CompletionEvent[] {
  const input = isCall(block) ? [textEvent(Kind.toolCall, JSON.stringify(block.input))] : [];
  return [blockEvent(block), ...input];
}

function deltaEvent(delta: JsonMap): CompletionEvent {
  switch (delta.type) {
    case "text_delta":
      return textEvent(Kind.answer, delta.text);
    case "thinking_delta":
      return textEvent(Kind.reasoning, delta.thinking);
    case "input_json_delta":
      return textEvent(Kind.toolCall, delta.partial_json);
    case "signature_delta":
    case "citations_delta":
      return NO_EVENT;
    default:
      return { ...NO_EVENT, kind: Kind.unread };
  }
}

function billed(event: CompletionEvent, value: unknown): CompletionEvent {
  const usage = mapOf(value);
  return {
    ...event,
    promptTokens: countOf(usage.input_tokens),
    outputTokens: countOf(usage.output_tokens),
    cachedTokens: countOf(usage.cache_read_input_tokens),
    cacheWriteTokens: countOf(usage.cache_creation_input_tokens),
    reasoningTokens: countOf(mapOf(usage.output_tokens_details).thinking_tokens),
  };
}

function parse(json: string): CompletionEvent {
  const body = objectIn(json);
  switch (body.error ? "error" : body.type) {
    case "content_block_delta":
      return deltaEvent(mapOf(body.delta));
    case "content_block_start":
      return blockEvent(mapOf(body.content_block));
    case "message_start":
      // Its count of the output is a placeholder.
      return { ...billed(NO_EVENT, mapOf(body.message).usage), outputTokens: null };
    case "message_delta":
      return billed(mapOf(body.delta).stop_reason ? joined([]) : NO_EVENT, body.usage);
    case "message_stop":
      return { ...NO_EVENT, last: true };
    case "content_block_stop":
    case "ping":
      return NO_EVENT;
    case "message":
      return billed(joined(listOf(body.content).flatMap(partsOf)), body.usage);
    default:
      return foreignEvent(body, json);
  }
}

export const MESSAGES: Api = {
  form: ANTHROPIC_FORM,
  promptFields: ["messages"],
  limitFields: () => ["max_tokens"],
  ownFields: () => ({}),
  takesIgnoreEos: () => false,
  formatFields: (format, dialect) =>
    dialect === "llamacpp" || dialect === "ollama"
      ? null
      : { output_config: { format: { type: "json_schema", schema: schemaOf(format) } } },
  countRoute: "/count_tokens",
  parse,
  varyingKeys: /^(text|thinking|partial_json|signature|data|name|id|model)$/,
  ending: "a stop_reason or message_stop",
  countsCacheApart: true,
};
