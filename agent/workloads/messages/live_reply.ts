// Puts what the server said in the place of what was recorded.
import { argumentsOf, type ChatMessage, type ToolCall } from "../../../shared/content/request.ts";
import type { Entry } from "../../../shared/sessions/messages_input.ts";
import type { TurnReply } from "../../prompts/prompt_source.ts";
import { toolCallsIn } from "../../reply/tool_calls.ts";

/** Servers refuse an assistant's turn with nothing in it. */
const NOTHING_SAID = "…";
/** A reply read back can take more tokens than were generated, above all where it has U+FFFD. */
const RETOKENIZING_MARGIN = 0.25;
const TOKENS_PER_REPLACEMENT = 3;

export interface LiveReply {
  readonly text: string;
  readonly calls: readonly ToolCall[];
  /** Its reasoning and calls as text, for a reply that holds nothing else. */
  readonly otherText: string;
  readonly tokensPerCharacter: number;
}

/** A message of a prompt, with its tokens as expected and how many more it may have. */
export interface Weighed {
  readonly message: ChatMessage;
  readonly tokens: number;
  readonly doubt: number;
  /** The live reply had no text, or too few tool calls, to take its place. */
  readonly isRecorded?: boolean;
}

/** With `wantsJson`, a reply with a call whose arguments are broken counts as one without calls. */
export function liveReplyOf(reply: TurnReply, wantsJson: boolean): LiveReply {
  const { text, otherText, outputTokens, callEvents = [] } = reply;
  const calls = toolCallsIn(callEvents);
  return {
    text: text.toWellFormed(),
    calls: wantsJson && calls.some((call) => argumentsOf(call) === null) ? [] : calls,
    otherText: calls.length > 0 && text === "" ? "" : otherText.toWellFormed(),
    tokensPerCharacter: outputTokens / Math.max(1, text.length + otherText.length),
  };
}

/** A recorded call stays where the reply has none for it, so that its result keeps its call. */
function callsFor({ message, reply }: Entry, live: LiveReply): ToolCall[] | undefined {
  const isWhole = reply!.calls.every((position, at) => position === at);
  const unused = new Set(live.calls);
  // Results answer tools by name, and a model may call the same tools in another order.
  const matched = message.tool_calls?.map((recorded, at) => {
    const candidates = isWhole ? [...unused] : [live.calls[reply!.calls[at]!]];
    const call = candidates.find((it) => it?.function.name === recorded.function.name);
    return call && unused.delete(call) ? call : undefined;
  });
  return message.tool_calls?.map((recorded, at) => {
    const call = matched![at] ?? (isWhole ? [...unused][0] : live.calls[reply!.calls[at]!]);
    if (call) unused.delete(call);
    return call ? { ...call, id: call.id || recorded.id } : recorded;
  });
}

/** `recorded` is the entry's own message with its count, and `framing` what any message costs. */
export function substituted(
  entry: Entry,
  recorded: Weighed,
  live: LiveReply,
  framing: number,
): Weighed {
  const { message, reply } = entry;
  if (message.tool_calls && live.calls.length === 0) return { ...recorded, isRecorded: true };
  const tool_calls = callsFor(entry, live);
  const said = tool_calls ? live.text : [live.text, live.otherText].find((it) => it.trim() !== "");
  if (said === undefined) {
    const content = message.content || NOTHING_SAID;
    return { ...recorded, message: { ...message, content }, isRecorded: true };
  }
  const content = reply!.hasText ? said : "";
  const written = content +
    (tool_calls ?? []).map(({ function: it }) => it.name + it.arguments).join("");
  const tokens = Math.round(written.length * live.tokensPerCharacter);
  const replaced = written.split("\ufffd").length - 1;
  return {
    message: { role: "assistant", content, ...tool_calls && { tool_calls } },
    tokens: framing + tokens,
    isRecorded: tool_calls?.some((call) => message.tool_calls!.includes(call)),
    doubt: Math.ceil(tokens * RETOKENIZING_MARGIN) + TOKENS_PER_REPLACEMENT * replaced + framing,
  };
}

/** Gives each tool's result the id of the live call that stands where its own was recorded. */
export function withLiveIds(entries: readonly Entry[], prompt: readonly Weighed[]): Weighed[] {
  const ids = new Map<string | undefined, string>();
  return prompt.map((weighed, at) => {
    const { message } = weighed;
    entries[at]!.message.tool_calls?.forEach(({ id }, nth) =>
      ids.set(id, message.tool_calls![nth]!.id)
    );
    const id = ids.get(message.tool_call_id);
    return id === undefined ? weighed : { ...weighed, message: { ...message, tool_call_id: id } };
  });
}
