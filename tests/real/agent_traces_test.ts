import assert from "node:assert/strict";
import { sumOf } from "../../shared/collections.ts";
import { BLOCK, ids, request, SESSION_LOAD, wekaTrace } from "../support/block_traces.ts";
import { planFor, startCoordinator } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { startLlama } from "../support/programs/llama.ts";

Deno.test("llama.cpp counts a Weka trace's lengths, and finds just its blocks in the cache", async () => {
  await using llama = await startLlama({ slots: 1, contextLength: 2048 });
  await using folder = await testFolder();
  // The first two end so near a block's end that the chat template falls inside the block.
  const requests = [
    request(0, ids(1, 3), 0),
    request(2, ids(1, 5), 2),
    request(4, ids(1, 9), 40),
    request(6, [...ids(1, 7), 20], 63),
    request(8, [30, 31], 10),
  ];
  const file = await folder.write("trace.json", JSON.stringify(wekaTrace("t", requests)));
  for (const type of ["chat", "completion"]) {
    await using run = await startCoordinator(planFor(llama.url, {
      api: { type },
      data: { weka_trace_replay: { trace_files: [file], ignore_trace_delays: true } },
      load: SESSION_LOAD,
      report: { request_lifecycle: { per_request: true } },
    }));
    const { report } = await run.finished(0);
    const records = await run.readLines("per_request.jsonl");
    assert.deepEqual(records.map((it) => it.input_tokens), requests.map((it) => it.in));
    assert.deepEqual(records.map((it) => Math.floor(it.cached_tokens / BLOCK)), [0, 3, 5, 7, 0]);
    const ideal = (3 + 5 + 7) * BLOCK / sumOf(requests, (it) => it.in);
    assert.ok(Math.abs(report.summary.ideal_cache_hit_rate! - ideal) < 1e-4);
  }
});
