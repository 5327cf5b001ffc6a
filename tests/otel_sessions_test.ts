import assert from "node:assert/strict";
import { CallGraph } from "../coordinator/data/sessions/otel/call_graph.ts";
import { Random } from "../shared/load/random.ts";
import { SESSION_LOAD } from "./support/block_traces.ts";
import { planFor, runPlan } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { agentFor, instantServer } from "./support/prompts.ts";
import { assertRefused } from "./support/refusal.ts";
import { startHub } from "./support/stand_ins/hub.ts";
import { FIRST, graphOf, play, readSessions, readTraces } from "./support/text_sessions.ts";
import {
  assistant,
  callPart,
  otlp,
  resultOf,
  span,
  system,
  toolSpans,
  user,
  WEATHER,
} from "./support/text_traces.ts";
import { jsonLines } from "./support/traces.ts";

const PLANNED = [user("Plan a trip."), assistant("First trains, then hotels.")];
const JOINED = [...PLANNED, assistant("The 9:15."), assistant("The Grand."), user("Sum up.")];
const DIAMOND = [
  span("join", [6000, 7000], JOINED, "Done."),
  span("plan", [0, 1000], PLANNED.slice(0, 1), PLANNED[1]!.content),
  span("train", [1500, 5000], [...PLANNED, user("Trains?")], "The 9:15."),
  span("hotel", [2000, 3000], [...PLANNED, user("Hotels?")], "The Grand."),
  span("other", [60_000, 61_000], [user("Something else.")], "Yes."),
];
const DIAMOND_GRAPH = [[[], 0], [[0], 500], [[0], 1000], [[1, 2], 1000], [[3], 15_000]];

function callEvent(...calls: [id: string, text: string][]) {
  const tool_calls = calls.map(([id, text]) => ({
    id,
    function: { name: "weather", arguments: text },
  }));
  return { text: "", callEvents: [JSON.stringify({ choices: [{ message: { tool_calls } }] })] };
}

Deno.test("a call waits for the replies that it holds and the latest call that had ended", async () => {
  const read = await readTraces([{ spans: DIAMOND }]);
  assert.deepEqual(graphOf(read.sessions[0]!), DIAMOND_GRAPH);
  const calls = await play(read);
  assert.deepEqual(calls[3]!.texts, ["Plan a trip.", "live 0", "live 1", "live 2", "Sum up."]);
  assert.deepEqual(calls.map(({ prompt }) => prompt.turnNumber), [1, 2, 2, 3, 1]);
  // GPT-2 spells the recorded replies in these many tokens.
  assert.deepEqual(calls.map(({ prompt }) => prompt.outputTokens), [6, 5, 3, 2, 2]);

  const recorded = await readTraces([{ spans: DIAMOND }], { disable_output_substitution: true });
  assert.deepEqual(graphOf(recorded.sessions[0]!), DIAMOND_GRAPH);
  assert.deepEqual((await play(recorded))[3]!.messages, JOINED);
});

Deno.test("OTLP's spans are gathered by trace or conversation, from any line", async () => {
  const talk = { "gen_ai.conversation.id": "talk" };
  const lines = [
    otlp(["t1", DIAMOND[0]!], ["t2", span("x", [0, 5], [user("Hi")], "Hello", talk)]),
    { resourceLogs: [] },
    otlp(...DIAMOND.slice(1).map((it): [string, typeof it] => ["t1", it])),
    otlp(["t3", span("y", [9, 20], [user("Hi"), assistant("Hello"), user("Bye")], "Bye", talk)]),
  ];
  const { sessions } = await readTraces(lines);
  assert.deepEqual(sessions.map(({ id }) => id), ["t1", "talk"]);
  assert.deepEqual(sessions.map(graphOf), [DIAMOND_GRAPH, [[[], 0], [[0], 4]]]);
  const kept = await readTraces(lines, { filter: "length(spans) < `3`" });
  assert.deepEqual(kept.sessions.map(({ id }) => id), ["talk"]);
});

Deno.test("each row of a Hub dataset is a trace, and its spans may be JSON text", async () => {
  const rows = ["kept", "other"].map((name) => ({
    session_id: name,
    spans: JSON.stringify(DIAMOND),
  }));
  const main = { "data/train-0.jsonl": jsonLines(rows) };
  await using hub = startHub({ "datasets/org/agents": { revisions: { main } } });
  await using home = await testFolder();
  const otel_trace_replay = { hf_dataset_path: "org/agents", filter: "session_id == 'kept'" };
  const env = { HF_ENDPOINT: hub.url, HF_HOME: home.path };
  const { sessions } = await readSessions({}, () => ({ data: { otel_trace_replay } }), env);
  assert.deepEqual(sessions.map((it) => [it.id, graphOf(it)]), [["kept", DIAMOND_GRAPH]]);
});

Deno.test("the graph has the closure of the rules as they are written", () => {
  for (let seed = 0; seed < 200; seed++) {
    const random = new Random(seed);
    const below = (limit: number) => random.uint32() % limit;
    let startMs = 0;
    const calls = Array.from(
      { length: 25 },
      () => ({ startMs: startMs += below(3), endMs: startMs + below(9) }),
    );
    const graph = new CallGraph(calls);
    const closures: Set<number>[] = [];
    const closureOf = (links: number[]) => new Set(links.flatMap((it) => [it, ...closures[it]!]));
    for (const [at, call] of calls.entries()) {
      const reads = at === 0 ? [] : Array.from({ length: below(4) }, () => below(at));
      const ended = calls.slice(0, at).findLastIndex(({ endMs }) => endMs <= call.startMs);
      const { parents } = graph.next(reads);
      closures.push(closureOf(ended < 0 ? reads : [...reads, ended]));
      assert.deepEqual(closureOf(parents), closures[at], `seed ${seed}`);
      assert.ok(parents.every((one) => parents.every((other) => !closures[other]!.has(one))));
    }
  }
});

Deno.test("replies that are alike are told apart, and a quoted one is waited for", async () => {
  const [one, two] = [[user("One?"), assistant("OK")], [user("Two?"), assistant("OK")]];
  const report = "The quarter closed well above plan.";
  const read = await readTraces([{
    spans: [
      span("a", [0, 90], [one[0]], "OK"),
      span("b", [1, 91], [two[0]], "OK"),
      span("c", [2, 92], [user("Report.")], report),
      span("d", [3, 93], [...one, ...two, assistant(`I heard: ${report}`), user("So?")]),
    ],
  }]);
  assert.deepEqual(read.sessions[0]!.calls[3]!.parents, [0, 1, 2]);
  assert.deepEqual((await play(read))[3]!.texts.slice(0, 4), ["One?", "live 0", "Two?", "live 1"]);
  assert.match(read.warnings, /a live reply within a longer message/);
});

Deno.test("a session holds each message once, however often its prompts repeat it", async () => {
  const history = [system("Be brief.")];
  const spans = Array.from({ length: 200 }, (_, at) => {
    history.push(user(`Question ${at}. `.repeat(20)));
    const made = span(`s${at}`, [10 * at, 10 * at + 5], history, `Answer ${at}.`);
    history.push(assistant(`Answer ${at}.`));
    return made;
  });
  const { sessions: [session] } = await readTraces([{ spans }]);
  assert.ok(JSON.stringify(session).length < 3 * JSON.stringify(history).length);
  assert.deepEqual(session!.calls.at(-1)!.parents, [198]);
});

Deno.test("a recorded tool call is forced, and its result answers the live call", async () => {
  const read = await readTraces([{ spans: toolSpans() }]);
  const reply = (call: number) =>
    call === 0 ? callEvent(["live-id", '{"city":"Rome"}']) : undefined;
  const [ask, tell, thank] = await play(read, { reply });
  assert.deepEqual(ask!.body.tool_choice, { type: "function", function: { name: "weather" } });
  assert.deepEqual([ask!.prompt.outputTokens, ask!.prompt.fields], [4096, {
    ignore_eos: undefined,
  }]);
  assert.deepEqual([tell!.prompt.outputTokens, tell!.body.tool_choice], [12, undefined]);
  const call = { name: "weather", arguments: '{"city":"Rome"}' };
  assert.deepEqual(thank!.messages.slice(2), [
    {
      role: "assistant",
      content: null,
      tool_calls: [{ id: "live-id", type: "function", function: call }],
    },
    { role: "tool", content: '{"c":4}', tool_call_id: "live-id" },
    assistant("live 1"),
    user("Thanks."),
  ]);

  const [tight] = await play(read, { limits: { contextLimit: 500 } });
  assert.ok(tight!.prompt.outputTokens > 300 && !tight!.prompt.truncated);
  assert.ok(tight!.prompt.inputTokens + tight!.prompt.outputTokens <= 500);

  for (const type of ["responses", "anthropic_messages"]) {
    const other = await readTraces([{ spans: toolSpans() }], {}, { api: { type } });
    const json = JSON.stringify((await play(other, { reply }))[1]!.body);
    assert.deepEqual([json.split("live-id").length - 1, json.includes("recorded1")], [2, false]);
  }
});

Deno.test("every result keeps a call, whatever the live reply holds", async () => {
  const calls = [callPart("r1", "Oslo"), callPart("r2", "Rome")];
  const results = [resultOf("r1", "cold"), resultOf("r2", "warm")];
  const together = [{ role: "assistant", parts: calls }, ...results];
  const apart = calls.flatMap((call, at) => [{ role: "assistant", parts: [call] }, results[at]]);
  const broken = callEvent(["a", "{"], ["b", "{}"]);
  const cases: [reply: object, keys: object, ids: string[]][] = [
    [callEvent(["a", "{}"], ["b", "{}"], ["c", "{}"]), {}, ["a", "b"]],
    [callEvent(["a", "{}"]), {}, ["a", "r2"]],
    [{ text: "I would rather talk." }, {}, ["r1", "r2"]],
    [broken, {}, ["a", "b"]],
    [broken, { bad_tool_call_handling: "use_recorded" }, ["r1", "r2"]],
  ];
  for (const history of [together, apart]) {
    const spans = [
      span("a", [0, 1], [user("Both?")], calls, { "gen_ai.tool.definitions": [WEATHER] }),
      span("b", [2, 3], [user("Both?"), ...history]),
    ];
    for (const [reply, keys, ids] of cases) {
      const [first, second] = await play(await readTraces([{ spans }], keys), {
        reply: () => reply,
      });
      assert.equal(first!.body.tool_choice, "required");
      assert.equal(second!.prompt.keepsRecorded, ids.includes("r2"));
      assert.deepEqual(
        second!.messages.flatMap((it) => it.tool_calls ?? []).map(({ id }) => id),
        ids,
      );
      assert.deepEqual(second!.messages.flatMap((it) => it.tool_call_id ?? []), ids);
    }
  }
});

Deno.test("a repeated session shares only its system prompt, and less where the plan asks", async () => {
  const opening = [system("Be brief. ".repeat(50)), user("Hello there. ".repeat(30))];
  const spans = [
    span("a", [0, 1], opening, "Hi."),
    span("b", [2, 3], [...opening, assistant("Hi."), user("Bye.")]),
  ];
  const read = await readTraces([{ spans }], { duplicate_sessions_target: 3 });
  assert.deepEqual([read.corpus!.count, read.corpus!.outline.calls], [3, 6]);
  const [first] = await play(read);
  assert.deepEqual([first!.messages, first!.prompt.idealCachedTokens], [opening, 0]);
  const repeats = [{ ordinal: 1, index: 1 }, { ordinal: 2, index: 2 }, { pass: 1, index: 3 }];
  const questions = new Set([first!.texts[1]]);
  for (const key of repeats) {
    const [a, b] = await play(read, { key });
    assert.deepEqual([a!.texts[0], b!.texts.slice(0, 2)], [opening[0]!.content, a!.texts]);
    // The system prompt is 151 tokens, and its framing a few more.
    assert.ok(Math.abs(a!.prompt.idealCachedTokens! - 155) < 10);
    questions.add(a!.texts[1]);
  }
  assert.equal(questions.size, 4);

  const own = await play(await readTraces([{ spans }], { inject_random_session_id: true }));
  assert.ok(own[0]!.texts[0] !== opening[0]!.content && own[1]!.texts[0] === own[0]!.texts[0]);
  const busted = await play(await readTraces([{ spans }], {}, { data: { cache_bust: true } }));
  assert.notEqual(busted[1]!.texts[0], busted[0]!.texts[0]);
  assert.equal(busted[1]!.prompt.idealCachedTokens, 0);
});

Deno.test("a prompt that is too long loses its oldest exchanges, and is marked", async () => {
  const long = (word: string) => `${word} `.repeat(100).trim();
  const messages = [system("Hi."), user(long("one")), assistant("1"), user(long("two"))];
  const traces = [{ spans: [span("a", [0, 1], messages, "Yes")] }];
  const [fitted] = await play(await readTraces(traces), { limits: { contextLimit: 150 } });
  assert.deepEqual([fitted!.texts, fitted!.prompt.truncated], [["Hi.", long("two")], true]);
  const strict = await readTraces(traces, {}, { data: { truncation: "error" } });
  await assertRefused(play(strict, { limits: { contextLimit: 150 } }), /trace.jsonl:1: .* 150/);
});

Deno.test("a malformed trace is named by its file and span, or left out with a word", async () => {
  const good = span("good", [0, 1], [user("Hi")]);
  const withMessages = (text: string) => ({
    ...good,
    attributes: { "gen_ai.input.messages": text },
  });
  const cases: [unknown, RegExp][] = [
    [withMessages('[{"role":"user","cont'), /span "good": gen_ai.input.messages is not valid JSON/],
    [withMessages('[{"role":"oracle","content":"x"}]'), /span "good": the role "oracle"/],
    [{ ...good, start_time: "noon" }, /span "good": the timestamp "noon"/],
    [{ ...good, start_time: null }, /span "good": it has no start time/],
    [span("back", [5, 1], [user("Hi")]), /span "back": it ends before it starts/],
    [7, /span 1 is 7/],
  ];
  for (const [bad, message] of cases) {
    const traces = [{ spans: [good] }, { spans: [bad] }];
    await assertRefused(readTraces(traces), new RegExp(`trace.jsonl:2: ${message.source}`));
    const { sessions, warnings } = await readTraces(traces, { skip_invalid_files: true });
    assert.equal(sessions.length, 1);
    assert.match(warnings, message);
  }
  const failed = [{ spans: [{ ...good, status: { code: 2 } }] }];
  await assertRefused(readTraces(failed, { include_errors: false }), /no call to replay/);
  await assert.rejects(readTraces(failed, { filter: "lambda x: True" }), /JMESPath/);
});

Deno.test("lengths and the ideal cache agree with the server's, through every API", async () => {
  const shared = system("Answer from these notes. ".repeat(60));
  const traces = ["ships", "shoes"].map((topic) => {
    const asked = [shared, user(`${"Consider the matter well. ".repeat(40)}Tell me of ${topic}.`)];
    const reply = `Much is said of ${topic}. `.repeat(5);
    return {
      spans: [
        span("a", [0, 1], asked, reply),
        span("b", [2, 3], [...asked, assistant(reply), user("More.")], "No"),
      ],
    };
  });
  for (const type of ["chat", "responses", "anthropic_messages", "completion"]) {
    await using server = await instantServer("qwen3", { prefixCache: true });
    const { sessions, parts } = await readTraces(traces, {}, { api: { type } });
    await using agent = await agentFor(server.url, parts, "qwen3");
    for (const [index, session] of sessions.entries()) {
      const open = await agent.source.sessions!.open(session, { ...FIRST, index, ordinal: index });
      for (const call of [0, 1]) {
        const prompt = open.prompt(call);
        const reply = await agent.ask(prompt);
        const { promptTokens, cachedTokens } = server.log.requests.at(-1)!;
        const label = `${type}, session ${index}, call ${call}`;
        assert.equal(prompt.exact, call === 0, label);
        assert.ok(Math.abs(prompt.inputTokens - promptTokens) <= 6 * call, label);
        // The server caches whole blocks of 16, and text is compared in steps of 64 characters.
        assert.ok(
          Math.abs(prompt.idealCachedTokens! - cachedTokens) < 24,
          `${label}: ${prompt.idealCachedTokens} ${cachedTokens}`,
        );
        open.replied(call, { ...reply, text: reply.text!, outputTokens: reply.outputTokens! });
      }
    }
  }
});

Deno.test("a run sends each call after its parents' replies, and holds those replies", async () => {
  await using server = await instantServer("gpt2", { ttftMs: 20 });
  await using folder = await testFolder();
  const spans = DIAMOND.map((it) => ({
    ...it,
    attributes: { ...it.attributes, "gen_ai.request.model": "big" },
  }));
  const trace_files = [await folder.write("trace.json", jsonLines([{ spans }]))];
  const keys = { trace_files, max_wait_ms: 0, model_mapping: { big: "mock-model" } };
  const { report } = await runPlan(planFor(server.url, {
    api: { type: "chat", session_id_header_key: "x-session" },
    data: { otel_trace_replay: keys },
    load: SESSION_LOAD,
  }));
  assert.equal(report.summary.sessions!.succeeded, 1);
  const asking = (text: string) =>
    server.log.requests.find(({ body }) =>
      (body.messages as typeof JOINED).at(-1)!.content === text
    )!;
  const [plan, train, hotel, join] = ["Plan a trip.", "Trains?", "Hotels?", "Sum up."].map(asking);
  assert.deepEqual(
    (join!.body.messages as typeof JOINED).slice(1, 4).map(({ content }) => content),
    [plan!.output, train!.output, hotel!.output],
  );
  assert.equal(asking("Something else.").index, 4);
  assert.equal(new Set(server.log.requests.map(({ headers }) => headers["x-session"])).size, 1);
});
