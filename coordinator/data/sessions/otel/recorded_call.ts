import { isMap } from "../../../../shared/collections.ts";
import { readOptions } from "../../../../shared/content/forms/read_options.ts";
import {
  type ChatMessage,
  embeddedJson,
  type Fields,
  type RequestOptions,
} from "../../../../shared/content/request.ts";
import { LIMITS } from "../../../../shared/plan/values/fields.ts";
import type { LeaveOut } from "../../datasets/row_notes.ts";
import { BadRecord, isBlank, wholeNumber } from "../../records/source_record.ts";
import type { InstantReader } from "../text/instants.ts";
import { plainAttributes } from "./otlp.ts";
import { inputOf, listIn, outputOf } from "./span_messages.ts";

const CHAT_OPERATIONS: unknown[] = ["chat", "generate_content", "text_completion"];
const SAMPLING = ["temperature", "top_p", "top_k", "seed", "stop_sequences", "frequency_penalty"];

/** A span that stands for a call to a model. */
export interface CallSpan {
  readonly id: string;
  readonly startMs: number;
  readonly endMs: number;
  readonly failed: boolean;
  readonly attributes: Fields;
}

export interface RecordedCall {
  readonly messages: ChatMessage[];
  readonly reply: ChatMessage | undefined;
  readonly options: RequestOptions | undefined;
  readonly model: string | undefined;
  readonly outputTokens: number | undefined;
}

export function attributesOf(span: Fields): Fields {
  const attributes = embeddedJson(span.attributes) ?? {};
  if (Array.isArray(attributes)) return plainAttributes(attributes);
  if (isMap(attributes)) return attributes;
  throw new BadRecord("its attributes are not an object");
}

/** The span of an agent or a tool may list messages too, but is no call. */
export function isChat(span: Fields, attributes: Fields): boolean {
  return /^chat( |$)/.test(String(span.name)) ||
    CHAT_OPERATIONS.includes(attributes["gen_ai.operation.name"]);
}

export function hasMessages(attributes: Fields): boolean {
  const given = attributes["gen_ai.input.messages"];
  return !isBlank(given) && given !== "[]" && !(Array.isArray(given) && given.length === 0);
}

function timeOf(span: Fields, edge: "start" | "end", instants: InstantReader): number | undefined {
  const nanoseconds = span[`${edge}_time_unix_nano`];
  if (/^\d+$/.test(String(nanoseconds))) return Number(nanoseconds) / 1e6;
  const given = nanoseconds ?? span[`${edge}_time`];
  return isBlank(given) ? undefined : instants.milliseconds(given);
}

export function callSpanOf(
  span: Fields,
  id: string,
  attributes: Fields,
  instants: InstantReader,
): CallSpan {
  const startMs = timeOf(span, "start", instants);
  if (startMs === undefined) throw new BadRecord("it has no start time");
  const endMs = timeOf(span, "end", instants) ?? startMs;
  if (endMs < startMs) throw new BadRecord("it ends before it starts");
  const { code, status_code } = Object(embeddedJson(span.status));
  const failed = /^(2|(STATUS_CODE_)?ERROR)$/i.test(String(code ?? status_code));
  return { id, startMs, endMs, failed, attributes };
}

export function recordedCallOf({ attributes }: CallSpan, leaveOut: LeaveOut): RecordedCall {
  const usage = attributes["gen_ai.usage.output_tokens"] ??
    attributes["gen_ai.usage.completion_tokens"];
  const tokens = isBlank(usage) ? 0 : wholeNumber(usage, "its count of output tokens");
  if (tokens > LIMITS.tokens) throw new BadRecord(`it has over ${LIMITS.tokens} output tokens`);
  if (SAMPLING.some((name) => !isBlank(attributes[`gen_ai.request.${name}`]))) {
    leaveOut("sampling settings, such as temperature", "set them in server.extra_body");
  }
  const model = attributes["gen_ai.request.model"];
  return {
    messages: inputOf(attributes, leaveOut),
    reply: outputOf(attributes),
    options: readOptions({ tools: listIn(attributes, "gen_ai.tool.definitions") }),
    model: typeof model === "string" ? model : undefined,
    outputTokens: tokens || undefined,
  };
}
