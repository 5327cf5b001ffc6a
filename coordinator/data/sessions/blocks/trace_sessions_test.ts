import assert from "node:assert/strict";
import type { BlocksInput } from "../../../../shared/sessions/blocks_input.ts";
import { graphOf, readCorpus, sessionPlan } from "../../../../tests/support/block_traces.ts";
import { testFolder } from "../../../../tests/support/folder.ts";
import { assertRefused } from "../../../../tests/support/refusal.ts";
import { jsonLines } from "../../../../tests/support/traces.ts";
import { readTrace } from "../../traces/trace.ts";

async function read(rows: unknown[], name = "trace.jsonl") {
  await using folder = await testFolder();
  const file = await folder.write(name, jsonLines(rows));
  const read = await readCorpus(sessionPlan({ trace: { file } }));
  const graphs = Object.fromEntries(read.sessions.map((it) => [it.id, graphOf(it)]));
  const inputs = read.sessions.map(({ calls }) => calls.map(({ input }) => input as BlocksInput));
  return { ...read, graphs, inputs };
}

function chat(chat_id: number, parent_chat_id: number, timestamp: number, output_length = 3) {
  return { chat_id, parent_chat_id, timestamp, input_length: 20, output_length, hash_ids: [1, 2] };
}

Deno.test("Mooncake's rows make sessions by id, with their delays", async () => {
  const lengths = { input_length: 1024, output_length: 3 };
  const { graphs, inputs, codes } = await read([
    { session_id: "a", ...lengths, hash_ids: [1, 2] },
    { session_id: 7, ...lengths, hash_ids: [1, 3] },
    { session_id: "a", delay: 250, ...lengths, input_length: 1100, hash_ids: [1, 2, 4] },
    { session_id: "7", ...lengths, hash_ids: [1, 2] },
  ]);
  assert.deepEqual(graphs, { a: [[[], 0], [[0], 250]], 7: [[[], 0], [[0], 0]] });
  const cached = inputs.map((calls) => calls.map(({ kept, known }) => known ?? kept));
  assert.deepEqual([cached, codes], [[[0, 2], [1, 2]], []]);
});

Deno.test("Bailian's rows make trees, in any order and around a failed turn", async () => {
  const rows = [chat(5, 3, 9), chat(1, -1, 1), chat(2, -1, 0.5), chat(3, 1, 4, 0), chat(4, 1, 2.5)];
  const { graphs, sessions, codes } = await read(rows);
  assert.deepEqual(sessions.map(({ id }) => id), ["2", "1"]);
  assert.deepEqual(graphs[1], [[[], 0], [[0], 1500], [[0], 8000]]);
  assert.deepEqual(sessions[1]!.calls.map(({ turn }) => turn), [1, 2, 2]);
  assert.ok(codes.includes("trace_times_assumed") && codes.includes("trace_rows_skipped"));
});

Deno.test("a missing parent, a cycle and a repeated id are refused with their line", async () => {
  const first = chat(1, -1, 0);
  await assertRefused(
    read([first, chat(2, 9, 1)]),
    /jsonl:2: parent_chat_id "9" is the chat_id of/,
  );
  await assertRefused(read([first, chat(2, 3, 1), chat(3, 2, 2)]), /jsonl:2: .* a cycle/);
  await assertRefused(read([first, chat(2, 3, 1), chat(3, 3, 2, 0)]), /jsonl:2: .* a cycle/);
  await assertRefused(read([first, chat(1, -1, 1)]), /jsonl:2: chat_id "1" is already on line 1/);
});

Deno.test("BurstGPT's pauses leave out the reply's time, and a longer turn goes on from the last", async () => {
  const { graphs, inputs, codes } = await read([
    "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens",
    "10,s1,2,ChatGPT,100,5",
    "11,,1,ChatGPT,40,5",
    "15,s1,3.5,ChatGPT,200,5",
    "30,s1,1,ChatGPT,50,5",
  ], "trace.csv");
  assert.deepEqual(graphs, { s1: [[[], 0], [[0], 3000], [[1], 11_500]], "line-3": [[[], 0]] });
  assert.deepEqual(inputs[0]!.map(({ kept }) => kept), [0, Math.floor(100 / 16), 0]);
  assert.deepEqual(codes, ["trace_history_assumed"]);
});

Deno.test("a replay by the clock says that turns do not wait", async () => {
  await using folder = await testFolder();
  const codes = async (rows: object[]) => {
    const file = await folder.write("trace.jsonl", jsonLines(rows));
    const { warnings } = await readTrace({ file }, { times: true, prompts: "rows" });
    return warnings.map(({ code }) => code);
  };
  assert.deepEqual(await codes([chat(1, -1, 0), chat(2, 1, 1)]), ["trace_turns_timed"]);
  assert.deepEqual(await codes([chat(1, -1, 0), chat(2, -1, 1)]), []);
});
