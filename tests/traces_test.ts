import assert from "node:assert/strict";
import type { Report } from "../coordinator/report/schema.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { startNats } from "./support/programs/nats.ts";
import { jsonLines } from "./support/traces.ts";
import { anyEnding, warning } from "./support/traffic.ts";

type Simulator = Awaited<ReturnType<typeof startSimulator>>;

function replayOf(server: Simulator, file: string, data = {}, more = {}) {
  return planFor(server.url, { data, load: { type: "trace_replay", trace: { file } }, ...more });
}

/** The server saw just these prompts, and none before its time in milliseconds. */
function assertSent({ log }: Simulator, report: Report, times: Record<string, number>) {
  const zero = Date.parse(report.started_at!);
  assert.deepEqual(log.requests.map(({ prompt }) => prompt).sort(), Object.keys(times).sort());
  for (const { prompt, arrivedAt } of log.requests) {
    assert.ok(arrivedAt - zero > times[prompt]! - 30, `${prompt} came at ${arrivedAt - zero} ms`);
  }
}

Deno.test("beside a trace, a row that cannot be sent moves no other, on 3 agents", async () => {
  await using server = await startSimulator({ maxModelLen: 64 });
  await using folder = await testFolder();
  const times = [0, 200, 400, 600, 800, 1200, 1000];
  const file = await folder.write(
    "times.jsonl",
    jsonLines(times.map((timestamp) => (
      { timestamp, input_length: 9, output_length: timestamp === 600 ? 0 : 9 }
    ))),
  );
  const rows = times.map((time): unknown => ({ prompt: `At ${time}` }))
    .with(1, "{cut off").with(2, { prompt: "long ".repeat(99) });
  const path = await folder.write("rows.jsonl", jsonLines(rows));
  const data = { path, output_distribution: 2, truncation: "drop" };
  const { report } = await runPlan(replayOf(server, file, data), { agents: 3 });

  assertSent(server, report, { "At 0": 0, "At 800": 800, "At 1000": 1000, "At 1200": 1200 });
  const { requests: { planned, succeeded, unsent }, prompts } = report.summary;
  assert.deepEqual([planned, succeeded, unsent, prompts.left_empty], [4, 4, 0, 2]);
  assert.match(warning(report, "times_left_empty")!, /2 of 6 times/);
  assert.match(warning(report, "rows_unusable")!, /line 2/);
  assert.match(warning(report, "row_left_out")!, /line 3 .*longer than/);
});

Deno.test("a trace's own text is sent at its time, among rows that give only a length", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const file = await folder.write(
    "trace.jsonl",
    jsonLines([
      { timestamp: 0, input_length: 40, output_length: 2 },
      { timestamp: 200, text_input: "First", input_length: 500, output_length: 3 },
      { timestamp: 300, text_input: "", output_length: 9 },
      { timestamp: 400, messages: [{ role: "user", content: "Second" }], output_length: 4 },
      { timestamp: 600, payload: { prompt: "Third", max_tokens: 5 } },
      { timestamp: 700, input_length: 50, output_length: 6 },
    ]),
  );
  const { report, stdout } = await runPlan(replayOf(server, file), { agents: 2 });

  const sent = server.log.requests.toSorted((a, b) => a.outputTokens - b.outputTokens);
  assert.deepEqual(
    sent.map(({ prompt, promptTokens }) => promptTokens < 40 ? prompt : promptTokens),
    [40, "First", "Second", "Third", 50],
  );
  assert.deepEqual(sent.map(({ outputTokens }) => outputTokens), [2, 3, 4, 5, 6]);
  const times = [0, 200, 400, 600, 700];
  assertSent(
    server,
    report,
    Object.fromEntries(sent.map(({ prompt }, at) => [prompt, times[at]!])),
  );
  assert.match(warning(report, "rows_unusable")!, /1 unusable row.*line 3/);
  assert.match(stdout, /Trace\s+trace\.jsonl as Mooncake: 6 requests/);
});

Deno.test("a dataset that is shorter than the trace is sent in turn, and that is said", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const file = await folder.write("times.csv", "timestamp\n0\n10\n20\n30\n");
  const path = await folder.write("rows.txt", "One\nTwo\n");
  const { report } = await runPlan(replayOf(server, file, { path, output_distribution: 2 }), {
    agents: 1,
  });
  assert.deepEqual(server.log.requests.map(({ prompt }) => prompt).sort(), [
    "One",
    "One",
    "Two",
    "Two",
  ]);
  assert.match(warning(report, "trace_rows_unpaired")!, /2 rows and the trace 4 rows/);
});

Deno.test("Bailian's rows share blocks of 16 tokens, and one without an output length has 128", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const file = await folder.write(
    "trace.jsonl",
    jsonLines([
      { parent_chat_id: -1, timestamp: 0, input_length: 40, output_length: 2, hash_ids: [1, 2, 3] },
      { parent_chat_id: 0, timestamp: 0.5, input_length: 64, hash_ids: [1, 2, 4, 5] },
    ]),
  );
  const { report } = await runPlan(replayOf(server, file), { agents: 2 });
  const [first, second] = server.log.requests.toSorted((a, b) => a.promptTokens - b.promptTokens);
  assertSent(server, report, { [first!.prompt]: 0, [second!.prompt]: 500 });
  assert.equal(first!.promptIds.findIndex((id, at) => id !== second!.promptIds[at]), 32);
  assert.deepEqual([first!.promptTokens, second!.promptTokens, second!.outputTokens], [
    40,
    64,
    128,
  ]);
});

Deno.test("when an agent is killed, the others send its later rows at their own times", async () => {
  await using server = await startSimulator({ fastTokenize: true });
  await using folder = await testFolder();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ ownProcess: true }, {}, {}]);
  const times = Array.from({ length: 90 }, (_, row) => 100 * row);
  const rows = times.map((timestamp) => ({ timestamp, text_input: `At ${timestamp}` }));
  rows[4]!.text_input = "";
  const file = await folder.write("trace.jsonl", jsonLines(rows));
  const plan = replayOf(server, file, { output_distribution: 1 }, { fleet: { lease_seconds: 3 } });
  await using coordinator = await startCoordinator(plan, { nats, agents: 3 });
  await server.log.arrived(6);
  agents[0]!.signal("SIGKILL");
  const { report } = await anyEnding(coordinator);

  const sent = [...new Set(server.log.requests.map(({ prompt }) => prompt))];
  assertSent(server, report, Object.fromEntries(sent.map((it) => [it, Number(it.slice(3))])));
  // One of any three rows in a row was the lost agent's.
  assert.ok(["At 8700", "At 8800", "At 8900"].every((prompt) => sent.includes(prompt)));
  const { planned, lost, succeeded } = report.summary.requests;
  assert.ok(lost > 0 && succeeded + lost >= sent.length, `${lost} lost, ${succeeded} succeeded`);
  assert.ok(planned === 89 || planned === 90, `${planned}`);
});
