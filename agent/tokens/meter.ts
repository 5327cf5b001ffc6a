import { sumOf } from "../../shared/collections.ts";
import {
  type ChatMessage,
  type Content,
  type RequestOptions,
  userMessage,
  usesTools,
} from "../../shared/content/request.ts";
import { takesMessages } from "../../shared/plan/values/apis.ts";
import type { CalibrationData, Framing } from "../prompts/calibration_data.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { ANCHOR } from "./piece_counter.ts";
import type { TimeSlicer } from "./time_slicer.ts";
import { forTemplate, TOOL_SAMPLE, toolText } from "./tool_text.ts";

/** Tokens of a text alone. */
export type CountText = (text: string) => Promise<number>;

/** One way of counting tokens. */
export interface Meter {
  readonly text: CountText;
  /** Special tokens and chat template included. */
  prompt(content: Content, options?: RequestOptions): Promise<number>;
  /** It counts tools and calls as a template shows them, and does not estimate them. */
  readonly knowsTools?: boolean;
}

/** Typical of chat templates, for when neither the server nor a template can say. */
export const GUESSED_CHAT_FRAMING: Framing = { single: 8, system: 5, exchange: 10 };

/** A token for each short word, digit, sign, line break and non-Latin character: on the high side. */
export function* estimateTokens(text: string): Generator<void, number> {
  const token = /[A-Za-z]{1,7}| {2,8}|[^ ]/gu;
  let tokens = 0;
  while (token.test(text)) if (++tokens % 4096 === 0) yield;
  return tokens;
}

export function estimator(slicer: TimeSlicer): CountText {
  return (text) => slicer.run(estimateTokens(text));
}

export function canAskServer({ plan, server }: PromptContext): boolean {
  return server.countsText && plan.tokenizer.align !== "off";
}

/** What the framing adds to the texts of a prompt. */
function framingCost(content: Content, { single, system, exchange }: Framing): number {
  if (typeof content === "string") return single;
  const messages = sumOf(content, ({ role }) => role === "system" ? system : exchange / 2);
  return Math.ceil(single - exchange / 2 + messages);
}

/** Counts each text alone, and adds what the framing is known to cost. */
function framedMeter(text: CountText, framing: Framing): Meter {
  async function prompt(content: Content, options?: RequestOptions): Promise<number> {
    let tokens = framingCost(content, framing);
    if (typeof content === "string") return tokens + await text(content);
    for (const message of content) tokens += await text(message.content);
    return usesTools(content, options) ? tokens + await text(toolText(content, options)) : tokens;
  }
  return { text, prompt };
}

/** A chat by the tokenizer's template, given the plan's arguments to it; null without a template. */
export function renderChat(
  { plan, tokenizer }: PromptContext,
  messages: readonly ChatMessage[],
  options?: RequestOptions,
): string | null {
  const variables = Object(plan.server.extra_body.chat_template_kwargs);
  return tokenizer?.renderChat(messages.map(forTemplate), { variables, tools: options?.tools }) ??
    null;
}

/** Many templates ignore tools or refuse them, and a server then has a way of its own. */
function rendersTools(context: PromptContext): boolean {
  try {
    const text = renderChat(context, TOOL_SAMPLE.messages, TOOL_SAMPLE.options);
    return TOOL_SAMPLE.marks.every((mark) => text?.includes(mark));
  } catch {
    return false;
  }
}

/** Renders chats with the tokenizer's template where the server's is like it, shifted to its overhead. */
export async function localMeter(
  context: PromptContext,
  text: CountText,
  { framing, templateAgrees, toolCounts }: CalibrationData,
): Promise<Meter> {
  const framed = framedMeter(text, framing);
  const renders = templateAgrees && takesMessages(context.plan.api);
  const sample = renders ? renderChat(context, userMessage(ANCHOR)) : null;
  if (sample === null) return framed;
  const shift = await framed.prompt(ANCHOR) - await text(sample);
  const showsTools = rendersTools(context);
  return {
    text,
    knowsTools: showsTools && toolCounts.template,
    prompt: async (content, options) =>
      typeof content === "string" || (!showsTools && usesTools(content, options))
        ? await framed.prompt(content, options)
        : await text(renderChat(context, content, options)!) + shift,
  };
}

/** The server's own count of whole prompts, where it has a route for the plan's API. */
export function countsWholePrompts({ plan, server }: PromptContext): boolean {
  return takesMessages(plan.api) ? server.countsChat : server.countsText;
}

export function serverMeter(
  context: PromptContext,
  { framing, unseen, toolCounts }: CalibrationData,
): Meter {
  const { counter } = context;
  const text: CountText = (text) => counter.countText(text);
  const framed = framedMeter(text, framing);
  if (!countsWholePrompts(context)) return framed;
  return {
    text,
    knowsTools: toolCounts.server,
    prompt: async (content, options) =>
      toolCounts.server || !usesTools(content, options)
        ? await counter.countPrompt(content, options) + framingCost(content, unseen)
        : await framed.prompt(content, options),
  };
}
