// The inverse of the forms: turns as any of the APIs spells them, with nulls for absent fields.
import { isMap } from "../../collections.ts";
import { mapOf } from "../../json.ts";
import { clip } from "../../text.ts";
import { type ChatMessage, type Content, embeddedJson, type Fields } from "../request.ts";
import { readMedia } from "./read_media.ts";
import { type OnLeftOut, Unreadable } from "./unreadable.ts";

type Role = ChatMessage["role"];

const ROLES = new Map<unknown, Role>([
  ["system", "system"],
  ["developer", "system"],
  ["user", "user"],
  ["assistant", "assistant"],
  ["tool", "tool"],
  ["function", "tool"],
]);
const THOUGHTS = ["thinking", "redacted_thinking", "reasoning"];
/** Keys of a turn or a part that a server acts on, and that a `ChatMessage` has no place for. */
const UNKEPT_KEYS = [
  "cache_control",
  "reasoning",
  "reasoning_details",
  "thinking",
  "audio",
  "uuid",
];

function named(value: unknown): string {
  return JSON.stringify(clip(String(value), 60));
}

/** Half a character, left by a careless cut, would make servers reject the request. */
function stringOf(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value.toWellFormed() : undefined;
}

function listOf(value: unknown): unknown[] {
  return value === undefined || value === null || value === "" ? [] : [value].flat();
}

class TurnReader {
  readonly messages: ChatMessage[] = [];
  readonly #leaveOut: OnLeftOut;
  /** Ids of the latest calls that have no result yet. */
  readonly #open = new Set<string>();
  #calls = 0;

  constructor(leaveOut: OnLeftOut) {
    this.#leaveOut = leaveOut;
  }

  read(turn: Fields): void {
    const { type } = turn;
    if (type === "function_call") return this.#addCall(this.#caller(), turn);
    if (type === "function_call_output") return this.#addResult(turn.call_id, turn.output);
    if (type === "reasoning") return this.#leaveOut("reasoning in a turn");
    const role = ROLES.get(turn.role);
    if (role === undefined) {
      throw new Unreadable(
        turn.role || !type
          ? `the role ${named(turn.role)} is not system, user, assistant or tool`
          : `an item of type ${named(type)} cannot be sent (data.type requests sends it)`,
      );
    }
    this.#noteKeys(turn);
    const name = stringOf(turn.name);
    if (role === "tool") {
      return this.#addResult(turn.tool_call_id, turn.content, name ? { name } : {});
    }
    const before = this.messages.length;
    const message = this.#message(role, turn.content);
    const reasoning = stringOf(turn.reasoning_content);
    if (name) message.name = name;
    if (reasoning) message.reasoning_content = reasoning;
    for (const call of listOf(embeddedJson(turn.tool_calls ?? turn.function_call))) {
      this.#addCall(message, embeddedJson(call));
    }
    const heldOnlyResults = this.messages.length > before && !message.content && !message.media;
    if (!heldOnlyResults) this.messages.push(message);
  }

  #noteKeys(fields: Fields): void {
    for (const key of UNKEPT_KEYS) {
      if (fields[key] && key !== fields.type) this.#leaveOut(`${key} in a turn`);
    }
  }

  /** Results among the parts become messages of their own, which come before this one. */
  #message(role: Role, content: unknown): ChatMessage {
    const message: ChatMessage = { role, content: "" };
    let followsText = false;
    for (const part of listOf(content)) {
      const text = isMap(part) ? this.#readPart(message, part) : String(part ?? "");
      if (text) message.content += (followsText ? "\n" : "") + text.toWellFormed();
      if (text !== "") followsText = text !== null;
    }
    return message;
  }

  /** Its text; null for any other part, which is added to the message. */
  #readPart(message: ChatMessage, part: Fields): string | null {
    const { type, is_error } = part;
    if (THOUGHTS.includes(type as string)) {
      this.#leaveOut("reasoning in a turn");
      return "";
    }
    this.#noteKeys(part);
    const media = readMedia(part, message.content.length);
    if (media) (message.media ??= []).push(media);
    else if (type === "tool_use") this.#addCall(message, part);
    else if (type === "tool_result" && message.role !== "tool") {
      const flag = typeof is_error === "boolean" ? { is_error } : {};
      this.#addResult(part.tool_use_id, part.content, flag);
    } else {
      const text = part.text ?? part.refusal ?? (type === "text" ? part.content : undefined);
      if (text !== undefined && typeof text !== "object") return String(text);
      throw new Unreadable(
        `a message has a part of type ${named(type)}, which only data.type requests can send`,
      );
    }
    return null;
  }

  /** In Responses, a call follows the assistant's text as an item of its own. */
  #caller(): ChatMessage {
    if (this.messages.at(-1)?.role !== "assistant") {
      this.messages.push({ role: "assistant", content: "" });
    }
    return this.messages.at(-1)!;
  }

  #addCall(message: ChatMessage, call: unknown): void {
    const outer = mapOf(call);
    const called = isMap(outer.function) ? outer.function : outer;
    const name = stringOf(called.name);
    if (name === undefined) throw new Unreadable("a tool call is not JSON with a name");
    const given = called.arguments ?? called.input ?? called.parameters ?? {};
    const text = typeof given === "string" ? given.toWellFormed() : JSON.stringify(given);
    // Mistral's templates want nine letters and digits.
    const id = stringOf(outer.call_id) ?? stringOf(outer.id) ??
      `call${String(++this.#calls).padStart(5, "0")}`;
    if (!message.tool_calls) this.#open.clear();
    this.#open.add(id);
    (message.tool_calls ??= []).push({ id, type: "function", function: { name, arguments: text } });
  }

  /** A result that names no call answers the first that is open. */
  #addResult(given: unknown, content: unknown, rest: Partial<ChatMessage> = {}): void {
    const id = stringOf(given) ?? this.#open.values().next().value;
    if (id !== undefined) this.#open.delete(id);
    const isData = listOf(content).some((part) => isMap(part) && !isPart(part));
    const message = this.#message("tool", isData ? JSON.stringify(content) : content);
    this.messages.push({ ...message, ...(id !== undefined && { tool_call_id: id }), ...rest });
  }
}

/** Datasets also give a result as the object that the tool returned. */
function isPart({ type }: Fields): boolean {
  return /^(input_|output_)?(text|image|audio|video|file|document)(_url)?$/.test(String(type));
}

/** Chat's messages, Responses' items or Messages' turns. Throws `Unreadable`. */
export function readTurns(
  turns: readonly Fields[],
  leaveOut: OnLeftOut = (): void => {},
): ChatMessage[] {
  const reader = new TurnReader(leaveOut);
  for (const turn of turns) reader.read(turn);
  return reader.messages;
}

/** Undefined unless the prompt in a request's fields is token ids. */
export function readTokenIds({ prompt, input }: Fields): number[] | undefined {
  const given = prompt ?? input;
  return Array.isArray(given) && typeof given[0] === "number" ? given : undefined;
}

/** The prompt in a request's fields. Token ids are spelled out. Throws `Unreadable`. */
export function readContent({ prompt, system, instructions, messages, input }: Fields): Content {
  const opening = system ?? instructions;
  const given = prompt ?? messages ?? input;
  if (typeof given === "string" && !opening) return given;
  const turns = typeof given === "string" ? [{ role: "user", content: given }] : listOf(given);
  if (!turns.every(isMap)) return turns.join(typeof turns[0] === "number" ? " " : "\n");
  return readTurns(opening ? [{ role: "system", content: opening }, ...turns] : turns);
}
