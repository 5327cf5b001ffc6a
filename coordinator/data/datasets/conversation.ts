import { isMap } from "../../../shared/collections.ts";
import { readTurns } from "../../../shared/content/forms/read.ts";
import {
  type ChatMessage,
  embeddedJson,
  type Fields,
  replyText,
} from "../../../shared/content/request.ts";
import { BadRecord, fieldOf, isBlank, looseName, shown } from "../records/source_record.ts";
import { type LeaveOut, REMEDY } from "./row_notes.ts";

/** `call` is an assistant's turn whose text is a tool call in JSON. */
type Speaker = ChatMessage["role"] | "call";

const SPEAKERS: [Speaker, string[]][] = [
  ["system", ["system", "developer"]],
  ["user", ["user", "human"]],
  ["assistant", ["assistant", "gpt", "chatgpt", "bing", "bard", "model"]],
  ["call", ["functioncall", "toolcall"]],
  ["tool", ["tool", "function", "observation", "toolresponse", "functionresponse", "ipython"]],
];
const ROLES = new Map(SPEAKERS.flatMap(([role, names]) => names.map((name) => [name, role])));

export interface PromptAndAnswer {
  messages: ChatMessage[];
  answer: string | undefined;
}

/** Half a character, left by a careless cut, would make servers reject the request. */
export function textOf(value: unknown, what: string): string {
  if (typeof value === "string") return value.toWellFormed();
  if (value === null || value === undefined) return "";
  if (typeof value !== "object") return String(value);
  throw new BadRecord(`${what} is ${shown(value)}, not text`);
}

/** AIPerf's `texts`: strings, or lists of them under `contents`. */
export function textsOf(texts: unknown): string[] {
  return [texts].flat().flatMap((text) => isMap(text) ? text.contents : text)
    .map((text) => textOf(text, "a text"));
}

/** A dataset's turn, as the APIs spell one. Its content is judged only if it comes to be used. */
function apiTurns(entry: unknown): Fields[] {
  const turn = embeddedJson(entry);
  if (!isMap(turn)) throw new BadRecord(`a turn is ${shown(turn)}, not an object with a role`);
  const speaker = turn.role ?? turn.from ?? fieldOf(turn, ["from", "role"]);
  if (isBlank(speaker) && turn.type) return [turn];
  const content = turn.content ?? turn.value ?? fieldOf(turn, ["value", "content", "text"]) ??
    (turn.texts ? textsOf(turn.texts) : undefined);
  const role = ROLES.get(speaker as string) ?? ROLES.get(looseName(String(speaker))) ?? speaker;
  if (role === "call") {
    return [embeddedJson(content)].flat().map((call) => ({
      ...Object(call),
      type: "function_call",
    }));
  }
  const hasCalls = [turn.tool_calls ?? turn.function_call ?? []].flat().some(Boolean);
  return isBlank(content) && !hasCalls && role !== "tool" ? [] : [{ ...turn, role, content }];
}

function isUser({ role }: Fields): boolean {
  return role === "user";
}

/** The model speaks next after a user or a tool. */
function awaitsReply({ role, type }: Fields): boolean {
  return role === "user" || role === "tool" || type === "function_call_output";
}

function isReply({ role, type }: Fields): boolean {
  return role === "assistant" || type === "function_call";
}

function answerIn(later: Fields[]): string | undefined {
  const start = later.findIndex(isReply);
  if (start === -1) return undefined;
  const end = later.findIndex(({ type }, at) => at > start && type !== "function_call");
  return replyText(readTurns(later.slice(start, end < 0 ? undefined : end))[0]!);
}

/** The first user turn, or all turns up to the last that awaits a reply; and that reply. */
export function readPromptAndAnswer(
  entries: unknown[],
  upTo: "first" | "last",
  leaveOut: LeaveOut,
): PromptAndAnswer {
  const turns = entries.flatMap(apiTurns);
  const end = upTo === "first" ? turns.findIndex(isUser) : turns.findLastIndex(awaitsReply);
  const start = upTo === "first" && end !== -1 ? end : 0;
  const used = end === -1 ? turns : turns.slice(start, end + 1);
  if (used.some(({ role, type }) => isBlank(role) && !type)) {
    throw new BadRecord('a turn has neither "from" nor "role"');
  }
  const messages = readTurns(used, (part) => leaveOut(part, REMEDY.asRecorded));
  const last = messages.at(-1);
  if (end === -1 || !last || (last.role === "user" && isBlank(last.content) && !last.media)) {
    throw new BadRecord("the conversation has no user turn with text");
  }
  const later = turns.slice(end + 1);
  for (const { role } of turns.slice(0, start)) {
    leaveOut(role === "system" ? "the system turn" : "turns before the user's first", REMEDY.chat);
  }
  if (later.some(awaitsReply)) leaveOut("later turns", REMEDY.chat);
  else if (later.some(({ role }) => role === "system")) {
    leaveOut("a system turn after the user's last", REMEDY.asRecorded);
  }
  return { messages, answer: answerIn(later) };
}

function append(first: ChatMessage, { content, media = [], tool_calls = [] }: ChatMessage): void {
  if (first.content && content) first.content += "\n\n";
  for (const item of media) {
    (first.media ??= []).push({ ...item, at: item.at + first.content.length });
  }
  for (const call of tool_calls) (first.tool_calls ??= []).push(call);
  first.content += content;
}

/**
 * Scraped chats begin in mid-conversation and repeat speakers, which the chat templates of Gemma,
 * Llama 2 and Mistral refuse. Drops what comes before the user speaks, and joins repeats.
 */
export function alternating(messages: ChatMessage[], leaveOut: LeaveOut): ChatMessage[] {
  const result: ChatMessage[] = [];
  let begun = false;
  for (const message of messages) {
    const { role } = message;
    begun ||= role === "user";
    const last = result.at(-1);
    if (begun === (role === "system")) {
      leaveOut(begun ? "later system turns" : "turns before the user's first", REMEDY.unscraped);
    } else if (last?.role === role && role !== "tool") append(last, message);
    else result.push(message);
  }
  if (!begun) throw new BadRecord("the conversation has no user turn with text");
  return result;
}
