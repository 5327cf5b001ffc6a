import assert from "node:assert/strict";
import * as fc from "fast-check";
import { sized } from "../../tests/support/size.ts";
import type { ReplyFormat } from "../api/api.ts";
import { CHOICES } from "../api/choices.ts";
import { MESSAGES } from "../api/messages.ts";
import { RESPONSES } from "../api/responses.ts";
import { decode, encoder, viewOf } from "../http/bytes.ts";
import { EventScanner } from "./event_scanner.ts";

/** Events with `$` for a string's inside and `#` for a number. */
const FORMS = [
  '{"id":"$","created":#,"choices":[{"index":#,"text":"$","finish_reason":null}],"usage":null}',
  '{"choices": [{"delta": {"content": "$"}, "finish_reason": "$"}], "model": "$"}',
  '{"choices":[{"delta":{"reasoning":"$","reasoning_content":"$","content":"$"}}]}',
  '{"choices":[{"delta":{"reasoning_content":"$"}}],"obfuscation":"$"}',
  '{"choices":[{"delta":{"tool_calls":[{"function":{"name":"$","arguments":"$"}}]}}]}',
  '{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"$"}}]}}]}',
  '{"choices":[],"usage":{"prompt_tokens":#,"completion_tokens":#,"prompt_tokens_details":{"cached_tokens":#}},"ms":#}',
  '{"text":"$","choices":[{"text":"$","text":"$"},{"text":"$"}]}',
  '{"choices":[{"text":"$","te\\u0078t":"$","logprobs":{"content":["$","$",#]}}]}',
  '{"object":"$","choices":[{"text":"$"}],"usage":{"prompt_tokens":#,"completion_tokens":#}}',
  '{"choices":[{"message":{"content":"$"},"finish_reason":"stop"}],"message":"$","detail":#}',
  '{"choices":[{"delta":{"content":[{"type":"text","text":"$"}]}}],"code":#}',
  '{"id":"$","choices":[{"delta":{"role":"assistant","content":""}}],"created":#}',
  '{"choices":[{"text":""}],"usage":{"completion_tokens":#,"total_tokens":#,"completion_tokens_details":{"reasoning_tokens":#}}}',
];
/** These are mostly errors, or hold text outside the fields that may vary. */
const PARSED_FORMS = [
  '{"error":#,"choices":[{"text":"$"}],"x":"\\"text\\":\\"$"}',
  '{"choices":[{"delta":{"content":"$","refusal":"$"}}]}',
  '{"id":"$","detail":#}',
  '{"choices":[{"text":"$"}],"base_resp":{"status_code":#}}',
  '{"code":#,"msg":"$"}',
  '{"choices":[{"delta":{"content":{"value":"$"}}}]}',
  '{"text":"$","message":"$"}',
];
const VALID_PIECES = [
  "a",
  " word",
  "你",
  "😀",
  '\\"',
  "\\\\",
  "\\n",
  "\\u00e9",
  "\\ud83d",
  "error",
  "\ufeff",
  '\\",\\"text\\":\\"',
  "[DONE]",
];
const BROKEN_PIECES = ['"', "\\", "\\u12", "\\x", "\n", "\x01", '","error":"x', '"}]}'];
const VALID_NUMBERS = [
  "0",
  "7",
  "128",
  "1798166198",
  "-1",
  "1.5",
  "1e3",
  "2E-2",
  "9007199254740993",
];
const BROKEN_NUMBERS = ["", "01", "-", "1.", ".5", "1e", "1e+", "+1", "null", '"7"', "0x1"];

function filled(form: string, pieces: string[], numbers: string[]): fc.Arbitrary<string> {
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 3 }).map((parts) =>
    parts.join("")
  );
  const parts = form.split(/([$#])/).map((part) =>
    part === "$" ? text : part === "#" ? fc.constantFrom(...numbers) : fc.constant(part)
  );
  return fc.tuple(...parts).map((values) => values.join(""));
}

function damaged(json: fc.Arbitrary<string>): fc.Arbitrary<Uint8Array> {
  return fc.tuple(json, fc.nat(), fc.nat(255), fc.nat(2)).map(([text, place, byte, edit]) => {
    const bytes = [...encoder.encode(text)];
    bytes.splice(place % bytes.length, edit === 0 ? 0 : 1, ...edit === 1 ? [] : [byte]);
    return Uint8Array.from(bytes);
  });
}

/** What the scanner makes of the bytes, in the full parse's terms. */
function scanned(scanner: EventScanner, bytes: Uint8Array, end = bytes.length) {
  const after = scanner.match(bytes, viewOf(bytes), 0, end);
  if (after < 0) return null;
  const { answerStart, answerEnd, otherStart, otherEnd, hasUsage, ...rest } = scanner.scan;
  const text = (start: number, stop: number) => JSON.parse(`"${decode(bytes, start, stop)}"`);
  const texts = { answer: text(answerStart, answerEnd), otherText: text(otherStart, otherEnd) };
  return { after, hasUsage, event: { ...rest, ...texts, error: null } };
}

function inputsLike(form: string): fc.Arbitrary<{ form: string; bytes: Uint8Array }> {
  const valid = filled(form, VALID_PIECES, VALID_NUMBERS);
  const wild = filled(form, [...VALID_PIECES, ...BROKEN_PIECES], [
    ...VALID_NUMBERS,
    ...BROKEN_NUMBERS,
  ]);
  return fc.oneof(
    valid.map((json) => encoder.encode(json)),
    wild.map((json) => encoder.encode(json)),
    damaged(valid),
  ).map((bytes) => ({ form, bytes }));
}

const RUNS = sized({ quick: 200, full: 1000 });

async function assertScansAsParsed(
  format: ReplyFormat,
  scannedForms: string[],
  parsedForms: string[],
) {
  // One scanner meets several forms, as in a stream, so what one event leaves behind would show.
  const cases = fc.subarray([...scannedForms, ...parsedForms], { minLength: 1, maxLength: 3 })
    .chain(
      (forms) =>
        fc.tuple(
          fc.array(fc.oneof(...forms.map((form) => filled(form, VALID_PIECES, VALID_NUMBERS))), {
            minLength: 8,
            maxLength: 16,
          }),
          fc.array(fc.oneof(...forms.map(inputsLike)), { minLength: 30, maxLength: 30 }),
        ),
    );
  const accepted = new Map(scannedForms.map((form) => [form, 0]));
  let total = 0;
  await fc.assert(
    fc.property(cases, ([lessons, inputs]) => {
      const scanner = new EventScanner(format);
      for (const json of lessons) scanner.learn(json);
      for (const { form, bytes } of inputs) {
        const result = scanned(scanner, bytes);
        if (result === null) continue;
        total++;
        if (accepted.has(form)) accepted.set(form, accepted.get(form)! + 1);
        assert.deepEqual(result.event, format.parse(decode(bytes, 0, result.after)));
        assert.ok(result.hasUsage || result.event.outputTokens === null);
        assert.equal(scanned(scanner, bytes, result.after - 1), null, "it read past the end");
      }
    }),
    { seed: 1, numRuns: RUNS },
  );
  assert.ok(total > 3 * RUNS, `only ${total} inputs took the fast path`);
  assert.deepEqual(
    [...accepted].filter(([, count]) => count < RUNS / 50),
    [],
    "seldom on the fast path",
  );
}

Deno.test("whatever the scan accepts, the full parse reads the same way", async () => {
  await assertScansAsParsed(CHOICES, FORMS, PARSED_FORMS);
  await assertScansAsParsed(RESPONSES, [
    '{"type":"response.output_text.delta","sequence_number":#,"item_id":"$","content_index":#,"delta":"$"}',
    '{"delta":"$","type":"response.reasoning_text.delta"}',
    '{"type":"response.output_text.done","text":"$","delta":"$"}',
    '{"type":"response.output_item.added","item":{"type":"function_call","name":"$","arguments":"$"}}',
    '{"type":"response.completed","response":{"output":[{"content":[{"text":"$"}]}],"usage":{"input_tokens":#,"output_tokens":#}}}',
  ], [
    '{"type":"response.created","error":#}',
    '{"type":"$","delta":"$"}',
    '{"output":[{"content":[{"text":"$"},{"text":"$"}]}]}',
  ]);
  await assertScansAsParsed(MESSAGES, [
    '{"type":"content_block_delta","index":#,"delta":{"type":"text_delta","text":"$"}}',
    '{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":"$"}}',
    '{"type":"content_block_start","content_block":{"type":"tool_use","name":"$","thinking":"$"}}',
    '{"type":"message_start","message":{"id":"$","usage":{"input_tokens":#,"cache_creation_input_tokens":#,"output_tokens":#}}}',
    '{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":#}}',
  ], [
    '{"type":"ping","error":#}',
    '{"type":"message","content":[{"type":"tool_use","input":{"id":"$","n":#}}]}',
  ]);
});

Deno.test("a tool's name does not make one value of an event pass for another", () => {
  // The full parse joins the reasoning, the event's second value, to the name; the last is its 11th.
  const json = JSON.stringify({
    id: "x",
    choices: [{ delta: { reasoning: "why", tool_calls: [{ function: { name: "0" } }] } }],
    filler: Array(8).fill(0),
    model: "wrong",
  });
  const scanner = new EventScanner(CHOICES);
  scanner.learn(json);
  assert.equal(scanned(scanner, encoder.encode(json)), null);
});

Deno.test("one parsed event is enough to scan those of other requests", () => {
  const event = (id: string, text: string) =>
    JSON.stringify({ id, created: id.length, choices: [{ index: 0, delta: { content: text } }] });
  const scanner = new EventScanner(CHOICES);
  scanner.learn(event("a", "first"));
  const result = scanned(scanner, encoder.encode(event("chatcmpl-0123", 'say "你好"\n')));
  assert.equal(result?.event.answer, 'say "你好"\n');
  assert.equal(scanned(scanner, encoder.encode(event("a", ""))), null);
});
