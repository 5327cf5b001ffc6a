// The replies of completions and chat, which both put their output in `choices`.
import { isMap } from "../../shared/collections.ts";
import { type JsonMap, mapOf, stringOf } from "../../shared/json.ts";
import type { ReplyFormat } from "./api.ts";
import { type CompletionEvent, countOf, holdsText, Kind, objectIn } from "./completion_event.ts";
import { errorIn } from "./error_body.ts";

function isThought(part: unknown): boolean {
  const { type, thought } = mapOf(part);
  return thought === true || /thinking|reasoning/.test(stringOf(type));
}

function partsOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [value];
}

/** A string, a part such as `{type: "text", text}`, or a list of either. */
function textOf(value: unknown, depth = 0): string {
  if (typeof value !== "object" || value === null || depth > 4) return stringOf(value);
  if (Array.isArray(value)) return value.map((part) => textOf(part, depth + 1)).join("");
  const part = mapOf(value);
  return textOf(part.text ?? part.thinking ?? part.transcript, depth + 1);
}

function callText(call: unknown): string {
  const called = mapOf(call);
  return stringOf(called.name) + stringOf(called.arguments);
}

function kindWithoutText(body: JsonMap, choice: JsonMap, finished: boolean): Kind {
  if (body.choices === undefined) return !body.usage && holdsText(body) ? Kind.unread : Kind.none;
  if (Object.keys(choice).length === 0) return Kind.none;
  if (finished) return Kind.finish;
  if (holdsText([choice.delta, choice.message, choice.text, choice.content])) return Kind.unread;
  return mapOf(choice.delta).role ? Kind.role : Kind.blank;
}

function parse(json: string): CompletionEvent {
  const body = objectIn(json);
  const choice = mapOf(Array.isArray(body.choices) ? body.choices[0] : null);
  const delta = mapOf(choice.delta ?? choice.message);
  const parts = partsOf(delta.content);
  const answer = textOf(choice.text) || textOf(parts.filter((part) => !isThought(part))) ||
    textOf(delta.refusal) || textOf(delta.text) || textOf(delta.audio);
  const reasoning = textOf(delta.reasoning) || textOf(delta.reasoning_content) ||
    textOf(delta.thinking) || textOf(delta.reasoning_details) || textOf(parts.filter(isThought));
  const calls = Array.isArray(delta.tool_calls) && delta.tool_calls.length > 0
    ? delta.tool_calls.map((call) => mapOf(call).function)
    : partsOf(delta.function_call).filter(isMap);
  const finishReason = stringOf(choice.finish_reason);
  const finished = finishReason !== "";
  const aborted = finishReason === "abort" || finishReason === "error";
  const usage = mapOf(body.usage);
  const otherKind = calls.length > 0 ? Kind.toolCall : reasoning !== "" ? Kind.reasoning : null;
  return {
    answer,
    otherText: reasoning + calls.map(callText).join(""),
    kind: answer !== "" ? Kind.answer : otherKind ?? kindWithoutText(body, choice, finished),
    finished,
    last: false,
    promptTokens: countOf(usage.prompt_tokens),
    outputTokens: countOf(usage.completion_tokens),
    cachedTokens: countOf(mapOf(usage.prompt_tokens_details).cached_tokens),
    cacheWriteTokens: null,
    reasoningTokens: countOf(
      mapOf(usage.completion_tokens_details).reasoning_tokens ?? usage.reasoning_tokens,
    ),
    totalTokens: countOf(usage.total_tokens),
    error: errorIn(body, json) ??
      (aborted ? `the server ended the reply with finish_reason "${finishReason}"` : null),
  };
}

export const CHOICES: ReplyFormat = {
  parse,
  varyingKeys:
    /^(text|content|reasoning|reasoning_content|thinking|arguments|id|request_id|model|obfuscation)$/,
  ending: "a finish_reason or [DONE]",
};
