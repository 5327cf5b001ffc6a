import assert from "node:assert/strict";
import type { ApiType } from "../../shared/plan/values/apis.ts";
import { APIS } from "../api/registry.ts";
import type { ResponseHead } from "../http/response_head.ts";
import { EventScanner } from "./event_scanner.ts";
import { ReplyReader } from "./reply_reader.ts";
import { toolCallsIn } from "./tool_calls.ts";
import { Transcript } from "./transcript.ts";

const CALLS = [["a", "find", ['{"q"', ':"é\\n', '"}']], ["b", "stop", ["{", "}"]]] as const;
const EXPECTED = CALLS.map(([id, name, texts]) => (
  { id, type: "function", function: { name, arguments: texts.join("") } }
));

function chatDelta(call: object) {
  return { choices: [{ delta: { tool_calls: [call] } }] };
}

const STREAMS: [ApiType, object[]][] = [
  [
    "chat",
    CALLS.flatMap(([id, name, texts], index) => [
      chatDelta({ index, id, function: { name, arguments: "" } }),
      ...texts.map((text) => chatDelta({ index, function: { arguments: text } })),
    ]),
  ],
  [
    "responses",
    CALLS.flatMap(([call_id, name, texts], output_index) => [
      {
        type: "response.output_item.added",
        output_index,
        item: { type: "function_call", call_id, name },
      },
      ...texts.map((delta) => ({
        type: "response.function_call_arguments.delta",
        output_index,
        delta,
      })),
    ]),
  ],
  // llama.cpp numbers no item.
  [
    "responses",
    CALLS.flatMap(([call_id, name, texts]) => [
      { type: "response.output_item.added", item: { type: "function_call", call_id, name } },
      ...texts.map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
    ]),
  ],
  [
    "anthropic_messages",
    CALLS.flatMap(([id, name, texts], index) => [
      {
        type: "content_block_start",
        index,
        content_block: { type: "tool_use", id, name, input: {} },
      },
      ...texts.map((partial_json) => (
        { type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json } }
      )),
    ]),
  ],
];

const WHOLE: [ApiType, object][] = [
  ["chat", { choices: [{ message: { content: "On it.", tool_calls: EXPECTED } }] }],
  ["responses", {
    output: EXPECTED.map((it) => ({ type: "function_call", call_id: it.id, ...it.function })),
  }],
  ["anthropic_messages", {
    type: "message",
    content: EXPECTED.map(({ id, function: { name, arguments: text } }) => (
      { type: "tool_use", id, name, input: JSON.parse(text) }
    )),
  }],
];

function callsIn(
  api: ApiType,
  content: "events" | "json",
  body: string,
  scanner: EventScanner | null,
) {
  const reader = new ReplyReader(APIS[api], 100, new Transcript(), scanner, null);
  reader.callEvents = [];
  reader.onHead({ status: 200, content } as ResponseHead, content === "events");
  const bytes = new TextEncoder().encode(body);
  reader.onBody(bytes, 0, bytes.length, 0);
  reader.verdict(null);
  return toolCallsIn(reader.callEvents);
}

Deno.test("tool calls are read from every API's replies, parsed or scanned", () => {
  for (const [api, events] of STREAMS) {
    const scanner = new EventScanner(APIS[api]);
    const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
    for (const _ of ["learning", "scanning"]) {
      assert.deepEqual(callsIn(api, "events", body, scanner), EXPECTED, api);
    }
  }
  for (const [api, body] of WHOLE) {
    assert.deepEqual(callsIn(api, "json", JSON.stringify(body), null), EXPECTED, api);
  }
});
