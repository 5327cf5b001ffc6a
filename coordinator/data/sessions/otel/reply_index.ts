import { entryOf } from "../../../../shared/collections.ts";
import {
  argumentsOf,
  type ChatMessage,
  type ToolCall,
} from "../../../../shared/content/request.ts";
import type { ReplyLink } from "../../../../shared/sessions/messages_input.ts";

/** A reply inside a longer message is found by this many of its first characters. */
const ANCHOR = 16;
/** Of the replies that begin alike, only the latest are tried at each place. */
const MOST_TRIED = 16;
/** What `readTurns` calls a tool call that has no id. */
const MADE_UP_ID = /^call\d{5}$/;

interface Source {
  readonly call: number;
  /** Which of the reply's tool calls it is. */
  readonly position: number;
}

/**
 * Keys to find a tool call by, the most reliable first: some servers number each reply's calls from
 * 0, and some traces lack ids.
 */
function keysOf(call: ToolCall): string[] {
  const what = JSON.stringify([call.function.name, argumentsOf(call) ?? call.function.arguments]);
  return [`both ${call.id} ${what}`, ...MADE_UP_ID.test(call.id) ? [] : [`id ${call.id}`], what];
}

/** Finds the call whose reply a message repeats, without going through the calls. */
export class ReplyIndex {
  /** For each key, its source after a given prompt or message, and under `null` its latest. */
  readonly #sources = new Map<string, Map<unknown, Source>>();
  readonly #byAnchor = new Map<string, { call: number; text: string }[]>();
  readonly #replies = new Map<number, ChatMessage>();

  /** `clues` tell this call from others with the same reply: its prompt, then its last message. */
  add(call: number, reply: ChatMessage, clues: readonly unknown[]): void {
    const note = (key: string, position: number): void => {
      const sources = entryOf(this.#sources, key, () => new Map());
      for (const clue of [...clues, null]) sources.set(clue, { call, position });
    };
    const text = reply.content.trim();
    this.#replies.set(call, reply);
    if (text !== "") note(`text ${text}`, 0);
    reply.tool_calls?.forEach((it, at) => keysOf(it).forEach((key) => note(key, at)));
    if (text.length < ANCHOR) return;
    const alike = entryOf(this.#byAnchor, text.slice(0, ANCHOR), () => []);
    if (alike.push({ call, text }) > MOST_TRIED) alike.shift();
  }

  /** Set if the message is a reply, or a part of one, so that the live reply can take its place. */
  linkOf(
    { content, tool_calls = [] }: ChatMessage,
    clues: readonly unknown[],
  ): ReplyLink | undefined {
    const found = tool_calls.map((it) => this.#find(keysOf(it), clues));
    const call = (found[0] ?? this.#find([`text ${content.trim()}`], clues))?.call;
    if (call === undefined || found.some((source) => source?.call !== call)) return undefined;
    const calls = found.map((source) => source!.position);
    const hadText = this.#replies.get(call)!.content.trim() !== "";
    return { call, hasText: content.trim() !== "" || (!hadText && calls[0] === 0), calls };
  }

  /** The calls whose replies or tool calls are somewhere in a message that has no link. */
  quotedIn({ content, tool_calls = [] }: ChatMessage, clues: readonly unknown[]): number[] {
    const quoted = tool_calls.flatMap((it) => this.#find(keysOf(it), clues)?.call ?? []);
    for (let at = 0; this.#byAnchor.size > 0 && at + ANCHOR <= content.length; at++) {
      const found = this.#byAnchor.get(content.slice(at, at + ANCHOR))
        ?.findLast(({ text }) => content.startsWith(text, at));
      if (found === undefined) continue;
      quoted.push(found.call);
      at += found.text.length - 1;
    }
    return quoted;
  }

  #find(keys: readonly string[], clues: readonly unknown[]): Source | undefined {
    const sources = keys.map((key) => this.#sources.get(key)).find(Boolean);
    return sources && [...clues, null].map((clue) => sources.get(clue)).find(Boolean);
  }
}
