import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { gzipSync } from "node:zlib";
import { search } from "@jmespath-community/jmespath";
import {
  agentTrace,
  graphOf,
  ids,
  readCorpus,
  request,
  sessionPlan,
  subAgent,
  wekaTrace,
} from "../../../../tests/support/block_traces.ts";
import { testFolder } from "../../../../tests/support/folder.ts";
import { assertRefused } from "../../../../tests/support/refusal.ts";
import { startHub } from "../../../../tests/support/stand_ins/hub.ts";
import { jsonLines } from "../../../../tests/support/traces.ts";

async function read(content: unknown[] | string | Uint8Array, keys = {}, data = {}) {
  await using folder = await testFolder();
  const file = await folder.write("t.json", Array.isArray(content) ? jsonLines(content) : content);
  const weka_trace_replay = { trace_files: [file], ...keys };
  return await readCorpus(sessionPlan({ weka_trace_replay, ...data }));
}

async function graph(requests: object[], keys = {}) {
  return graphOf((await read([wekaTrace("t", requests)], keys)).sessions[0]!);
}

/** The first sub-agent ends at 6, and the second outlasts the turn at 8 and ends at 11. */
function delegating(innerBase: (spawned: number) => number) {
  const inner = (t: number, first: number, gap: number) =>
    subAgent(t, [
      request(innerBase(t), [first], 20, { think_time: 0 }),
      request(innerBase(t) + gap, [first, first + 1], 20, { think_time: gap - 1 }),
    ]);
  return [
    request(0, [1], 20, { think_time: 0 }),
    inner(2, 10, 3),
    inner(2.5, 20, 7.5),
    request(8, [1, 2], 20, { think_time: 7 }),
    request(14, [1, 2, 3], 20, { think_time: 5 }),
  ];
}

Deno.test("a turn waits for the sub-agents that had ended, and their time is not paused again", async () => {
  const expected = [
    [[], 0],
    [[0], 1000],
    [[0], 1500],
    [[1], 2000],
    [[0, 3], 2000],
    [[2], 6500],
    [[4, 5], 3000],
  ];
  for (const innerBase of [() => 0, (spawned: number) => spawned]) {
    assert.deepEqual(await graph(delegating(innerBase)), expected);
  }
  const byThought = await graph(delegating(() => 0), { use_think_time_only: true });
  assert.deepEqual(byThought.slice(3), expected.slice(3));
});

Deno.test("sub-agents that are stamped with their ends start together, and are waited for", async () => {
  const lasting = (t: number, seconds: number, id: number) =>
    subAgent(t, [request(0, [id], 20, { api_time: seconds })], { duration_ms: 1000 * seconds });
  assert.deepEqual(
    await graph([request(0, [1]), lasting(7.5, 6, 10), lasting(10.5, 9, 20), request(12, [1, 2])]),
    [[[], 0], [[0], 500], [[0], 500], [[1, 2], 1500]],
  );
  // This one cannot have ended at 1.5, as it would have begun before the reply that called it.
  assert.deepEqual(
    await graph([request(0, [1]), lasting(1.5, 6, 10), request(9, [1, 2])]),
    [[[], 0], [[0], 500], [[1], 1500]],
  );
});

Deno.test("requests that overlapped run side by side, unless the overlap is rounding", async () => {
  const slow = { api_time: 5 };
  assert.deepEqual(
    await graph([
      request(100, [1]),
      request(102, [1, 2], 20, slow),
      request(103, [9]),
      request(109, [1, 2, 3], 20, { api_time: 1.4 }),
      request(110, [8]),
    ]),
    [[[], 0], [[0], 1000], [[0], 2000], [[1, 2], 2000], [[3], 0]],
  );
  const sliding = ids(0, 499).map((t) => request(2 * t, [t], 20, { api_time: 3.5 }));
  assert.ok((await graph(sliding)).every(([parents]) => parents.length <= 3));
});

Deno.test("pauses are capped by either key, and the usual cap is not silent", async () => {
  const requests = [request(0, [1]), request(101, [1, 2])];
  const pause = async (keys: object) => (await graph(requests, keys))[1]![1];
  assert.equal(await pause({}), 15_000);
  assert.equal(await pause({ max_wait_ms: 999_000 }), 60_000);
  assert.equal(await pause({ max_wait_ms: 999_000, trace_idle_gap_cap_seconds: 999 }), 100_000);
  assert.equal(await pause({ ignore_trace_delays: true }), 0);
  assert.deepEqual((await read([wekaTrace("t", requests)])).codes, ["trace_pauses_cut"]);
  const untimed = [request(0, [1], 20, { api_time: null }), request(9, [2], 20, { think_time: 2 })];
  assert.equal((await graph(untimed))[1]![1], 2000);
});

Deno.test("traces read alike as JSON Lines, a JSON list, UTF-16 and gzip", async () => {
  const traces = [agentTrace("a"), agentTrace("b")];
  const calls = async (content: Parameters<typeof read>[0]) =>
    (await read(content)).sessions.map(({ id, calls }) => ({ id, calls }));
  const clean = await calls(traces);
  const list = JSON.stringify(traces, null, 2);
  const wide = Buffer.from(`\ufeff${list.replaceAll("\n", "\r\n")}`, "utf16le");
  for (const saved of [list, wide, gzipSync(list)]) assert.deepEqual(await calls(saved), clean);
  assert.deepEqual(await calls(JSON.stringify(traces[0], null, 2)), clean.slice(0, 1));
});

Deno.test("a malformed trace is named by file and place, or skipped and counted", async () => {
  const good = agentTrace("good");
  const waves = (count: number, width: number) =>
    ids(0, count * width - 1).map((at) =>
      request(10 * Math.floor(at / width), [at], 20, { api_time: 5 })
    );
  const faults: [unknown, RegExp][] = [
    [{ spans: [] }, /requests is missing, among the keys "spans"/],
    [wekaTrace("t", []), /the session has no call/],
    [wekaTrace("t", [request(0, [1], 0, { in: -4 })]), /requests\[0\]\.in is -4/],
    [wekaTrace("t", [request(0, [1], 0, { t: null })]), /requests\[0\]\.t is missing/],
    [
      wekaTrace("t", [request(0, [1]), subAgent(1, [request(0, [1.5])])]),
      /requests\[1\]\.requests\[0\]\.hash_ids holds 1.5/,
    ],
    [wekaTrace("t", waves(1, 1001)), /over 1000 requests .* overlap at t = 0/],
    [wekaTrace("t", waves(3, 1000)), /wait for each other in over 1000000 pairs/],
    [{ ...good, hash_id_scope: "team" }, /hash_id_scope is "team"/],
    ['{"id": "cut', /not valid JSON/],
  ];
  for (const [trace, problem] of faults) {
    await assertRefused(read([good, trace]), new RegExp(`t.json:2: .*${problem.source}`));
  }
  const { sessions, corpus } = await read([good, ...faults.map(([trace]) => trace), good], {
    skip_invalid_files: true,
  });
  assert.equal(sessions.length, 2);
  assert.match(corpus.warnings[0]!.message, /9 malformed traces. The first: .*t.json:2/);
});

Deno.test("a filter chooses traces, copies make up the target, and Python is refused", async () => {
  const traces = [agentTrace("long"), wekaTrace("short", [request(0, [1])])];
  const keys = { filter: "length(requests) < `2`", duplicate_sessions_target: 3 };
  const { sessions } = await read(traces, keys);
  assert.deepEqual(sessions.map(({ id }) => id), ["short", "short_copy1", "short_copy2"]);
  await assertRefused(read(traces, { filter: "id == 'none'" }), /filter is false for 2 traces/);
  await assert.rejects(read(traces, { filter: "lambda x: x['id']" }), /is Python.*JMESPath/);
});

Deno.test("a context that is too long is told of, with a filter that works, or refused", async () => {
  const deep = wekaTrace("deep", [request(0, [1]), subAgent(2, [request(0, ids(1, 20))])]);
  const { corpus } = await read([agentTrace("fits"), deep]);
  assert.deepEqual([corpus.checkFit!(null), corpus.checkFit!(1302)], [[], []]);
  const { message } = corpus.checkFit!(1000)[0]!;
  assert.match(message, /1,300 prompt tokens .*t.json:2/);
  const filter = /filter: "(.*)"/.exec(message)![1]!;
  const kept = [agentTrace("fits"), deep].map((trace) => search(trace as never, filter));
  assert.deepEqual(kept, [true, false]);
  const strict = await read([deep], {}, { truncation: "error" });
  assert.throws(() => strict.corpus.checkFit!(1000), /does not fit the context limit of 1000/);
});

Deno.test("a dataset on the Hub gives its first traces, and again offline", async () => {
  const traces = jsonLines(["a", "b", "c"].map(agentTrace));
  const main = { "traces.jsonl": traces, "stats.json": "{}", "plots.json": "{}" };
  const sharded = { "data/train-00000-of-00001.jsonl": traces };
  await using hub = startHub({ "datasets/org/set": { revisions: { main, sharded } } });
  await using home = await testFolder();
  const env = { HF_ENDPOINT: hub.url, HF_HOME: home.path };
  for (const hf_dataset_path of ["org/set", { path: "org/set", revision: "sharded" }]) {
    const plan = sessionPlan({ weka_trace_replay: { hf_dataset_path, num_dataset_entries: 2 } });
    for (const HF_HUB_OFFLINE of ["0", "1"]) {
      const { sessions } = await readCorpus(plan, { ...env, HF_HUB_OFFLINE });
      assert.deepEqual(sessions.map(({ id }) => id), ["a", "b"]);
      assert.match(sessions[1]!.place, /^hf:\/\/datasets\/org\/set.*\.jsonl:2$/);
    }
  }
});

Deno.test("a private dataset is read with the plan's token, and a choice names the keys of traces", async () => {
  const main = Object.fromEntries(
    ["a", "b"].map((id) => [`data/${id}-00000-of-00001.jsonl`, jsonLines([agentTrace(id)])]),
  );
  await using hub = startHub({ "datasets/org/set": { revisions: { main }, access: "private" } });
  await using home = await testFolder();
  function read(part: object) {
    const plan = sessionPlan({
      weka_trace_replay: { hf_dataset_path: { path: "org/set", ...part } },
    });
    const tokenizer = { ...plan.tokenizer, token: hub.token };
    return readCorpus({ ...plan, tokenizer }, { HF_ENDPOINT: hub.url, HF_HOME: home.path });
  }
  assert.deepEqual((await read({ split: "b" })).sessions.map(({ id }) => id), ["b"]);
  await assert.rejects(read({}), /several splits\. Set hf_dataset_path\.split to one of "a", "b"/);
  await assert.rejects(read({ name: "x" }), /no subset "x"\. Set hf_dataset_path\.name to/);
});
