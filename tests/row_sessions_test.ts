import assert from "node:assert/strict";
import { SESSION_LOAD } from "./support/block_traces.ts";
import { planFor, runPlan } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { instantServer } from "./support/prompts.ts";
import { toolChat, USAGE } from "./support/recorded_log.ts";
import { assertRefused } from "./support/refusal.ts";
import { graphOf, play, readRows } from "./support/text_sessions.ts";
import { assistant, system, user } from "./support/text_traces.ts";
import { jsonLines } from "./support/traces.ts";
import { warning } from "./support/traffic.ts";

function turn(text: string, more: object = {}) {
  return { messages: [user(text)], ...more };
}

async function textsOf(read: Awaited<ReturnType<typeof readRows>>, ordinal = 0) {
  return (await play(read, { key: { ordinal } })).map(({ texts }) => texts.join("|"));
}

Deno.test("each of AIPerf's turns follows the live reply, after its delay", async () => {
  const extra = { temperature: 0, stream: false };
  const read = await readRows([
    {
      session_id: "s",
      turns: [{ text: "Hi" }, { text: "More", delay: 500, output_length: 7, extra }],
    },
    { system: "Judge.", turns: ["Why?", "Why not?"] },
    { turns: [{ texts: ["A"], timestamp: 1000 }, { text: "B", timestamp: 1250 }] },
  ]);
  assert.deepEqual(read.sessions.map((it) => graphOf(it)[1]), [[[0], 500], [[0], 0], [[0], 250]]);
  const [, second] = await play(read);
  assert.deepEqual(second!.messages, [user("Hi"), assistant("live 0"), user("More")]);
  assert.deepEqual([second!.prompt.outputTokens, second!.prompt.fields], [7, { temperature: 0 }]);
  assert.deepEqual(await textsOf(read, 1), ["Judge.|Why?", "Judge.|Why?|live 0|Why not?"]);
  assert.match(read.warnings, /the field "stream" of extra/);
  assert.match(read.warnings, /gaps between a session's timestamps/);
});

Deno.test("a fork goes on from the history, and a spawn starts empty and is waited for", async () => {
  const read = await readRows([
    { session_id: "slow", turns: [turn("s1"), turn("s2", { delay: 30 })] },
    {
      session_id: "root",
      pre_session_spawns: ["quick"],
      turns: [
        turn("r1", { spawns: ["quick", { children: ["slow"], join_at: 2 }] }),
        turn("r2"),
        turn("r3", { forks: ["left", { child: "right", background: true }] }),
      ],
    },
    ...["quick", "left", "right"].map((id) => ({ session_id: id, turns: [turn(id)] })),
  ]);
  assert.deepEqual(read.sessions.map(({ id }) => id), ["root"]);
  const whole = "r1|live 1|r2|live 5|r3";
  assert.deepEqual(await textsOf(read), [
    "quick",
    "r1",
    "quick",
    "s1",
    "s1|live 3|s2",
    "r1|live 1|r2",
    whole,
    `${whole}|live 6|left`,
    `${whole}|live 6|right`,
  ]);
  const parents = read.sessions[0]!.calls.map((call) => call.parents);
  assert.deepEqual(parents, [[], [], [1], [1], [3], [1, 2], [5, 4], [6], [6]]);
});

Deno.test("an orchestrator's rounds follow each other", async () => {
  const { sessions } = await readRows([
    { session_id: "boss", orchestrator: true, rounds: 2, think_time_ms: 40, spawns: ["a", "b"] },
    ...["a", "b"].map((id) => ({ session_id: id, turns: [turn(id)] })),
  ]);
  assert.deepEqual(sessions.map(graphOf), [[[[], 40], [[], 40], [[0, 1], 40], [[0, 1], 40]]]);
});

Deno.test("a graph with a cycle, a missing child or a bad link is refused by its line", async () => {
  const row = (id: string, links: object = {}) => ({ session_id: id, turns: [turn(id, links)] });
  const doubling = Array.from(
    { length: 40 },
    (_, at) => row(`n${at}`, { spawns: [`n${at + 1}`, `n${at + 1}`] }),
  );
  const cases: [unknown[], RegExp][] = [
    [
      [row("ok"), row("a", { forks: ["b"] }), row("b", { spawns: ["a"] })],
      /jsonl:\d: .*cycle \("\w", "\w", "\w"\)/,
    ],
    [[row("a", { spawns: ["a"] })], /jsonl:1: .*cycle/],
    [[row("ok"), row("a", { forks: ["ghost"] })], /jsonl:2: it starts the session "ghost"/],
    [[row("a", { spawns: [{ children: ["b"], join_at: 3 }] }), row("b")], /jsonl:1: join_at is 3/],
    [[row("a", { forks: ["b"] }), row("b", { delay: -1 })], /jsonl:2: its delay is -1/],
    [[...doubling, row("n40")], /over 100,000 calls/],
  ];
  for (const [rows, message] of cases) await assertRefused(readRows(rows), message);
});

Deno.test("a recorded conversation has a call for each reply, as long as that reply", async () => {
  const said = ["Hello", "one two three", "And?", "four"];
  const conversations = said.map((value, at) => ({ from: at % 2 ? "gpt" : "human", value }));
  const rows = [{ id: "x", conversations }, { id: "y", conversations: [] }];
  const read = await readRows(rows, { type: "shareGPT" });
  assert.deepEqual(await textsOf(read), ["Hello", "Hello|live 0|And?"]);
  assert.deepEqual((await play(read)).map(({ prompt }) => prompt.outputTokens), [3, 1]);
  assert.match(read.warnings, /Skipped 1 unusable row .*rows.jsonl:2/);
  const fixed = await play(await readRows(rows, { output_distribution: 9 }));
  assert.deepEqual(fixed.map(({ prompt }) => prompt.outputTokens), [9, 9]);
});

Deno.test("rows that share an id are one session, however they are laid out", async () => {
  const history = [system("S"), user("a1"), assistant("recorded"), user("a2")];
  const layouts: [rows: unknown[] | string, data?: object, name?: string][] = [
    [["a1", "b1", "a2"].map((prompt) => ({ session_id: prompt[0], system: "S", prompt }))],
    ["Conversation ID;Turn;System;Prompt\r\na;2;S;a2\r\nb;1;S;b1\r\na;1;S;a1\r\n", {}, "rows.csv"],
    [
      [[7, history.slice(0, 2)], [8, [system("S"), user("b1")]], [7, history]]
        .map(([who, messages]) => ({ who, messages })),
      { columns: { session: "who" } },
    ],
    [[
      ...history.map((message) => ({ thread_id: "a", ...message })),
      ...[system("S"), user("b1")].map((message) => ({ thread_id: "b", ...message })),
    ]],
  ];
  for (const layout of layouts) {
    const read = await readRows(...layout);
    assert.deepEqual([await textsOf(read), await textsOf(read, 1)], [["S|a1", "S|a1|live 0|a2"], [
      "S|b1",
    ]]);
    assert.equal(read.warnings, "");
  }
  assert.equal((await readRows([{ prompt: "a" }, { prompt: "b" }])).corpus, null);
  await assertRefused(readRows([{ prompt: "a" }], { columns: { session: "who" } }), /"who"/);
});

Deno.test("a folder of bodies is sent unchanged, file by file in order, and a repeat is told", async () => {
  await using server = await instantServer("gpt2");
  await using folder = await testFolder();
  const bodies = (name: string) =>
    ["😀", "😁 and more", "😁"].map((it) => toolChat(`${name} ${it}`));
  for (const name of ["a", "b"]) await folder.write(`${name}.jsonl`, jsonLines(bodies(name)));
  const { report } = await runPlan(planFor(server.url, {
    data: { type: "requests", path: folder.path },
    load: { ...SESSION_LOAD, stages: [{ concurrent_sessions: 1, num_sessions: 3 }] },
  }));
  assert.deepEqual(
    server.log.requests.map(({ body }) => body),
    ["a", "b", "a"].flatMap(bodies).map((body) => ({ ...body, ...USAGE })),
  );
  assert.match(warning(report, "rows_reused")!, /^3 requests repeated a body/);
});

Deno.test("a log's rows are gathered by their session, in the order of their times", async () => {
  const rows = [["a", 9], ["b", 1], ["a", 2]].map(([session_id, second]) => (
    { session_id, timestamp: `2026-01-05T10:00:0${second}Z`, body: toolChat(`at ${second}`) }
  ));
  const { sessions, corpus } = await readRows(rows, { type: "requests" });
  assert.deepEqual(sessions.map(graphOf), [[[[], 0], [[0], 7000]], [[[], 0]]]);
  assert.deepEqual(sessions[0]!.calls.map(({ input }) => "line" in input && input.line), [3, 1]);
  assert.equal(corpus!.plan!.api.type, "chat");
});
