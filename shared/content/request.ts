// What a request asks, whichever API carries it. Tools are spelled as in Chat Completions.
import { z } from "zod";
import { isMap } from "../collections.ts";
import { parseJson } from "../json.ts";
import { MEDIA_KINDS, mediaFactsSchema } from "./media.ts";

const mediaSchema = z.object({
  kind: z.enum(MEDIA_KINDS),
  /** A `data:` URL in base64, or an address for the server to fetch. */
  url: z.string(),
  /** The offset in its message's text at which it stands. */
  at: z.int(),
  detail: z.string().optional(),
  /** What the coordinator found in a row's item. It is never sent. */
  facts: mediaFactsSchema.optional(),
});
export type Media = z.infer<typeof mediaSchema>;

const toolCallSchema = z.object({
  id: z.string(),
  type: z.literal("function"),
  /** `arguments` is JSON text. */
  function: z.object({ name: z.string(), arguments: z.string() }),
});
export type ToolCall = z.infer<typeof toolCallSchema>;

export const chatMessageSchema = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string(),
  /** In the order of their offsets. */
  media: z.array(mediaSchema).optional(),
  tool_calls: z.array(toolCallSchema).optional(),
  tool_call_id: z.string().optional(),
  /** Only Chat Completions has these two. */
  name: z.string().optional(),
  reasoning_content: z.string().optional(),
  /** Only Messages has this. */
  is_error: z.boolean().optional(),
});
export type ChatMessage = z.infer<typeof chatMessageSchema>;

/** A prompt as the server receives it: one text, or messages. */
export type Content = string | readonly ChatMessage[];

export const requestOptionsSchema = z.object({
  tools: z.array(z.record(z.string(), z.unknown())).optional(),
  tool_choice: z.unknown().optional(),
  parallel_tool_calls: z.boolean().optional(),
  response_format: z.record(z.string(), z.unknown()).optional(),
});

/** What a row asks for beside its prompt. */
export type RequestOptions = z.infer<typeof requestOptionsSchema>;

/** Fields of a request's body. */
export type Fields = Record<string, unknown>;

/** How one API spells a prompt. */
export interface Form {
  /** The fields that hold the prompt. Its texts come in the order of its messages. */
  write(content: Content, options?: RequestOptions): Fields;
}

/** A message's text and media in their order, without empty texts. */
export function piecesOf({ content, media = [] }: ChatMessage): (string | Media)[] {
  const before = media.flatMap((item, nth) => [content.slice(media[nth - 1]?.at, item.at), item]);
  return [...before, content.slice(media.at(-1)?.at)].filter((piece) => piece !== "");
}

export function userMessage(content: string): ChatMessage[] {
  return [{ role: "user", content }];
}

export function messagesOf(content: Content): readonly ChatMessage[] {
  return typeof content === "string" ? userMessage(content) : content;
}

export function mediaOf(content: Content): Media[] {
  return typeof content === "string" ? [] : content.flatMap(({ media }) => media ?? []);
}

/** The message with `text` before all else that it holds. */
export function prefixed(message: ChatMessage, text: string): ChatMessage {
  const media = message.media?.map((item) => ({ ...item, at: item.at + text.length }));
  return { ...message, content: text + message.content, ...(media && { media }) };
}

export function opened(content: Content, opening: string): Content {
  if (typeof content === "string") return opening + content;
  return content.with(0, prefixed(content[0]!, opening));
}

/** Whether a prompt defines or calls a tool, or has a tool's result. */
export function usesTools(content: Content, options?: RequestOptions): boolean {
  return options?.tools !== undefined ||
    messagesOf(content).some(({ role, tool_calls }) => role === "tool" || tool_calls);
}

/** A call's arguments as an object; null if their text spells none. */
export function argumentsOf(call: ToolCall): Fields | null {
  const value = embeddedJson(call.function.arguments.trim() || "{}");
  return isMap(value) ? value : null;
}

/** The value that a string spells in JSON, or the string itself if it is not JSON. */
export function embeddedJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  const parsed = parseJson(value);
  return parsed === undefined ? value : parsed;
}

/** The two halves of a `data:` URL in base64; null for any other address. */
export function inlineData(url: string): { mime: string; base64: string } | null {
  const found = /^data:([^;,]*)[^,]*;base64,/.exec(url);
  return found && { mime: found[1]!, base64: url.slice(found[0].length) };
}

/** What the model wrote: its text, and its calls' names and arguments. */
export function replyText({ content, tool_calls = [] }: ChatMessage): string {
  const calls = tool_calls.map((call) => `${call.function.name} ${call.function.arguments}`);
  return [content, ...calls].filter(Boolean).join("\n");
}
