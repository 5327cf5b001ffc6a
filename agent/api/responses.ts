// OpenAI's Responses API. Only deltas bring tokens: the `.done` events and the last one repeat them.
import { RESPONSES_FORM } from "../../shared/content/forms/responses.ts";
import { type JsonMap, listOf, mapOf, stringOf } from "../../shared/json.ts";
import type { Api } from "./api.ts";
import { CHAT } from "./chat.ts";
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

const DELTAS: ReadonlyMap<unknown, Kind> = new Map([
  ["response.output_text.delta", Kind.answer],
  ["response.refusal.delta", Kind.answer],
  ["response.reasoning.delta", Kind.reasoning],
  ["response.reasoning_text.delta", Kind.reasoning],
  ["response.reasoning_summary_text.delta", Kind.reasoning],
  ["response.function_call_arguments.delta", Kind.toolCall],
  ["response.custom_tool_call_input.delta", Kind.toolCall],
  ["response.mcp_call_arguments.delta", Kind.toolCall],
  ["response.code_interpreter_call_code.delta", Kind.toolCall],
]);
const LAST = /^response\.(completed|incomplete|failed|cancelled|done)$/;
const UNFINISHED = /^(failed|cancelled|queued|in_progress)$/;

function isCall({ type }: JsonMap): boolean {
  return type === "function_call" || type === "custom_tool_call";
}

function partsOf(item: JsonMap): CompletionEvent[] {
  if (isCall(item)) {
    return [item.name, item.arguments ?? item.input].map((text) => textEvent(Kind.toolCall, text));
  }
  const content = listOf(item.content);
  const kind = item.type === "reasoning" ? Kind.reasoning : Kind.answer;
  return (content.length > 0 ? content : listOf(item.summary))
    .map((part) => textEvent(kind, part.text ?? part.refusal));
}

/** What a finished response says beside its output. Stopping at the limit is `incomplete`, and normal. */
function ended(event: CompletionEvent, response: JsonMap, status: string): CompletionEvent {
  const usage = mapOf(response.usage);
  const words = stringOf(response.error) || stringOf(mapOf(response.error).message);
  const isUnfinished = UNFINISHED.test(status);
  return {
    ...event,
    last: true,
    promptTokens: countOf(usage.input_tokens),
    outputTokens: countOf(usage.output_tokens),
    cachedTokens: countOf(mapOf(usage.input_tokens_details).cached_tokens),
    reasoningTokens: countOf(mapOf(usage.output_tokens_details).reasoning_tokens),
    totalTokens: countOf(usage.total_tokens),
    error: words || (isUnfinished ? `the server ended the reply with status "${status}"` : null),
  };
}

function parse(json: string): CompletionEvent {
  const body = objectIn(json);
  const type = stringOf(body.type);
  const kind = DELTAS.get(type);
  if (kind !== undefined) return textEvent(kind, body.delta);
  const last = LAST.exec(type)?.[1];
  if (last !== undefined) {
    const response = mapOf(body.response);
    // vLLM sends `response.completed` whatever the status.
    const isAborted = response.status === "failed" || response.status === "cancelled";
    return ended(joined([]), response, isAborted ? String(response.status) : last);
  }
  if (Array.isArray(body.output)) {
    return ended(joined(listOf(body.output).flatMap(partsOf)), body, stringOf(body.status));
  }
  if (!type.startsWith("response.") || type === "response.error" || body.error) {
    return foreignEvent(body, json);
  }
  if (type.endsWith(".delta")) return { ...NO_EVENT, kind: Kind.unread };
  // A call's name comes whole, before its arguments.
  const item = mapOf(body.item);
  const namesCall = type === "response.output_item.added" && isCall(item) && item.name;
  return namesCall ? textEvent(Kind.toolCall, item.name) : NO_EVENT;
}

export const RESPONSES: Api = {
  form: RESPONSES_FORM,
  promptFields: ["input"],
  limitFields: () => ["max_output_tokens"],
  // OpenAI would keep every reply of the run.
  ownFields: () => ({ store: false }),
  takesIgnoreEos: (dialect) => dialect === "vllm" || dialect === "llamacpp",
  formatFields(format, dialect) {
    // llama.cpp ignores `text`, and hands other fields on to its chat.
    if (dialect === "llamacpp") return CHAT.formatFields(format, dialect);
    const { type, name, json_schema: schema } = format;
    return { text: { format: type === "json_object" ? { type } : { type, name, schema } } };
  },
  respellsFormat: "llamacpp",
  countRoute: "/input_tokens",
  parse,
  varyingKeys:
    /^(delta|text|refusal|arguments|name|id|item_id|call_id|response_id|model|obfuscation|encrypted_content|instructions|description)$/,
  ending: "response.completed or response.incomplete",
};
