// The messages in a span's attributes: as an API spells them, or in OpenTelemetry's `parts`.
import { isMap } from "../../../../shared/collections.ts";
import { readTurns } from "../../../../shared/content/forms/read.ts";
import { type ChatMessage, embeddedJson, type Fields } from "../../../../shared/content/request.ts";
import type { LeaveOut } from "../../datasets/row_notes.ts";
import { BadRecord, isBlank, shown } from "../../records/source_record.ts";

const ROLES: Partial<Record<string, string>> = {
  human: "user",
  ai: "assistant",
  model: "assistant",
};
const API_PART = /^((input_|output_)?(text|image|audio|video)(_url)?|refusal|tool_(use|result))$/;
const THOUGHT = /^(reasoning|(redacted_)?thinking)$/;
const NO_PLACE = "no key sends it";

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? "");
}

function mediaPart({ type, modality, mime_type: mime, content, uri }: Fields): Fields | null {
  const kind = /^(image|audio|video)\b/.exec(String(modality ?? mime))?.[1];
  if (kind === undefined) return null;
  if (type === "uri") return /^(data|https?):/i.test(String(uri)) ? { type: kind, url: uri } : null;
  return typeof content === "string"
    ? { type: kind, url: `data:${mime ?? ""};base64,${content}` }
    : null;
}

/** The part in the form of Anthropic's Messages; empty if no API can take it. */
function apiParts(part: unknown, leaveOut: LeaveOut): unknown[] {
  if (!isMap(part)) return [part];
  const { type, id } = part;
  if (type === "tool_call") return [{ ...part, type: "tool_use" }];
  if (type === "tool_call_response") {
    const result = part.response ?? part.result ?? part.content ?? "";
    const areTexts = Array.isArray(result) && result.every((it) => Object(it).type === "text");
    return [{ type: "tool_result", tool_use_id: id, content: areTexts ? result : asText(result) }];
  }
  if (type === undefined && typeof part.text !== "string") return [asText(part)];
  if (type === undefined || API_PART.test(String(type)) || THOUGHT.test(String(type))) {
    return [part];
  }
  const media = type === "blob" || type === "uri" ? mediaPart(part) : null;
  if (!media) leaveOut(`a part of type ${shown(type)}`, NO_PLACE);
  return media ? [media] : [];
}

function apiTurn(message: Fields, usualRole: string | undefined, leaveOut: LeaveOut): Fields {
  const { parts, ...turn } = message;
  if (turn.role === undefined && turn.type) return turn;
  const given = turn.role ?? usualRole;
  const role = ROLES[String(given).toLowerCase()] ?? String(given).toLowerCase();
  const listed = embeddedJson(parts) ?? turn.content;
  if (isBlank(listed)) return { ...turn, role };
  const content = [listed].flat().flatMap((part) => apiParts(part, leaveOut));
  // Each result becomes a message of its own.
  const holdsResults = content.some((part) => Object(part).type === "tool_result");
  return { ...turn, role: holdsResults && role === "tool" ? "user" : role, content };
}

/** An attribute that holds a list, or its JSON. */
export function listIn(attributes: Fields, name: string): unknown[] {
  const given = attributes[name];
  if (isBlank(given)) return [];
  const value = embeddedJson(given);
  if (typeof value === "object") return [value ?? []].flat().map(embeddedJson);
  throw new BadRecord(
    value === given
      ? `${name} is not valid JSON, as when an exporter cuts long attributes short`
      : `${name} is ${shown(value)}, not a list`,
  );
}

function read(turns: Fields[], leaveOut: LeaveOut): ChatMessage[] {
  return readTurns(turns, (part) => leaveOut(part, NO_PLACE));
}

function turnsIn(attributes: Fields, name: string): Fields[] {
  return listIn(attributes, name).map((message) => {
    if (isMap(message)) return message;
    throw new BadRecord(`${name} holds ${shown(message)} where a message belongs`);
  });
}

export function inputOf(attributes: Fields, leaveOut: LeaveOut): ChatMessage[] {
  const turns = turnsIn(attributes, "gen_ai.input.messages");
  const given = attributes["gen_ai.system_instructions"];
  const parsed = embeddedJson(given);
  const parts = Array.isArray(parsed) ? parsed : [given];
  if (!isBlank(given) && parts.length > 0 && turns[0]?.role !== "system") {
    turns.unshift({ role: "system", parts });
  }
  return read(turns.map((turn) => apiTurn(turn, undefined, leaveOut)), leaveOut);
}

/** The recorded reply, if the span has one. Of several choices, it is the first. */
export function outputOf(attributes: Fields): ChatMessage | undefined {
  const ignore = (): void => {};
  const turns = turnsIn(attributes, "gen_ai.output.messages")
    .map((turn) => apiTurn(isMap(turn.message) ? turn.message : turn, "assistant", ignore));
  const replies = read(turns, ignore).filter(({ role }) => role === "assistant");
  const reply = replies.find(({ content, tool_calls }) => content !== "" || tool_calls);
  const text = attributes["gen_ai.output.text"] ?? attributes["gen_ai.completion"];
  if (reply || typeof text !== "string" || text === "") return reply;
  return { role: "assistant", content: text.toWellFormed() };
}
