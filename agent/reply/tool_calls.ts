// Puts a reply's tool calls together again from its events, in any of the APIs.
import { entryOf } from "../../shared/collections.ts";
import type { ToolCall } from "../../shared/content/request.ts";
import { type JsonMap, listOf, mapOf, stringOf } from "../../shared/json.ts";
import { objectIn } from "../api/completion_event.ts";

/** Some of one call. Pieces with the same `place` belong together. */
interface Piece {
  readonly place: unknown;
  readonly id?: unknown;
  readonly name?: unknown;
  readonly text?: unknown;
}

function chatPieces({ delta, message }: JsonMap): Piece[] {
  return listOf(mapOf(delta ?? message).tool_calls).map(({ index, id, function: called }, at) => {
    const { name, arguments: text } = mapOf(called);
    return { place: index ?? (delta ? id : at), id, name, text };
  });
}

/** An item of Responses, or a block of Messages. */
function wholePiece(item: JsonMap, place: unknown): Piece[] {
  const { type, id, call_id, name, input } = item;
  if (type === "function_call") return [{ place, id: call_id, name, text: item.arguments }];
  if (type !== "tool_use") return [];
  const text = Object.keys(mapOf(input)).length > 0 ? JSON.stringify(input) : "";
  return [{ place, id, name, text }];
}

function piecesIn(event: JsonMap): Piece[] {
  const { type, choices, delta } = event;
  if (choices) return chatPieces(mapOf(listOf(choices)[0]));
  const whole = event.output ?? event.content;
  if (whole) return listOf(whole).flatMap(wholePiece);
  const place = event.index ?? event.output_index;
  if (type === "response.function_call_arguments.delta") return [{ place, text: delta }];
  if (type === "content_block_delta") return [{ place, text: mapOf(delta).partial_json }];
  // Without a number, an item is one of its own, and the deltas after it belong to it.
  return wholePiece(mapOf(event.item ?? event.content_block), place ?? event);
}

/** A call's `id` is empty if the server gave none. */
export function toolCallsIn(events: readonly string[]): ToolCall[] {
  const calls = new Map<unknown, ToolCall>();
  let latest: unknown;
  for (const { place = latest, id, name, text } of events.flatMap((it) => piecesIn(objectIn(it)))) {
    latest = place;
    const call = entryOf(
      calls,
      place,
      (): ToolCall => ({ id: "", type: "function", function: { name: "", arguments: "" } }),
    );
    call.id ||= stringOf(id);
    call.function.name ||= stringOf(name);
    call.function.arguments += stringOf(text);
  }
  return [...calls.values()].filter((call) => call.function.name !== "").map((call) => {
    call.function.arguments = call.function.arguments.toWellFormed() || "{}";
    return call;
  });
}
