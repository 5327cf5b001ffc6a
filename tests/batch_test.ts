import assert from "node:assert/strict";
import { EXIT } from "../shared/errors.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "./support/fleet.ts";
import { type TestFolder, testFolder } from "./support/folder.ts";
import { startNats } from "./support/programs/nats.ts";
import { distinct } from "./support/traffic.ts";

function sentences(count: number) {
  return Array.from({ length: count }, (_, at) => `Sentence ${at} asks for a short reply.`);
}

async function batchPlan(url: string, folder: TestFolder, rows: string[], level: number) {
  const path = await folder.write("sentences.txt", rows.join("\n"));
  return planFor(url, {
    data: { path, output_distribution: 3 },
    load: { type: "batch", concurrency_level: level },
    fleet: { lease_seconds: 5 },
  });
}

Deno.test("a batch writes every row once, in input order, with its completion or error", async () => {
  const rows = sentences(1000).with(7, "A very long row. ".repeat(100).trim());
  const fails = (prompt: string) => /^Sentence \d*13 /.test(prompt);
  await using server = await startSimulator({
    maxModelLen: 64,
    tokenGapMs: 1,
    // The first row ends long after those behind it.
    onRequest: ({ prompt, index }) => ({
      ttftMs: prompt === rows[0] ? 1500 : index < 8 ? 900 : 2,
      fault: fails(prompt) ? { kind: "status", status: 503, message: "Overloaded" } : null,
    }),
  });
  await using folder = await testFolder();
  const plan = await batchPlan(server.url, folder, rows.toSpliced(1, 0, ""), 8);
  await using coordinator = await startCoordinator(plan, { agents: 3 });
  const { report } = await coordinator.finished(0);

  const lines = await coordinator.readLines("completions.jsonl");
  const served = new Map(server.log.requests.map((request) => [request.prompt, request]));
  assert.deepEqual([lines.length, served.size, server.log.arrivals], [1000, 1000, 1000]);
  for (const [index, { prompt, error, ...line }] of lines.entries()) {
    const { output, promptTokens } = served.get(prompt)!;
    assert.ok(index === 7 ? rows[7]!.startsWith(prompt) : prompt === rows[index]);
    assert.deepEqual(line, {
      index,
      line: index === 0 ? 1 : index + 2,
      truncated: index === 7,
      completion: fails(prompt) ? null : output,
      input_tokens: promptTokens,
      output_tokens: fails(prompt) ? null : 3,
    });
    assert.match(error ?? "none", fails(prompt) ? /503.*Overloaded/ : /^none$/);
  }
  assert.deepEqual(report.batch, { file: "completions.jsonl", rows: 1000, redealt: 0 });
  assert.deepEqual([report.summary.requests.succeeded, report.summary.requests.failed], [990, 10]);
  assert.equal(server.log.peakInFlight, 8);
  assert.ok(server.log.tokenizeCalls < 400, `${server.log.tokenizeCalls} calls to /tokenize`);
});

Deno.test("a batch recovers in full from one agent killed and another told to stop", async () => {
  await using server = await startSimulator({ fastTokenize: true });
  await using folder = await testFolder();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ ownProcess: true }, {}, {}]);
  const rows = sentences(1500);
  const plan = await batchPlan(server.url, folder, rows, 12);
  await using coordinator = await startCoordinator(plan, { nats, agents: 3 });
  await server.log.arrived(100);
  agents[0]!.signal("SIGKILL");
  await server.log.arrived(300);
  agents[1]!.signal("SIGTERM");
  const { report } = await coordinator.finished(0);

  const lines = await coordinator.readLines("completions.jsonl");
  const completed = server.log.requests.filter(({ outcome }) => outcome === "completed");
  const outputs = new Map(completed.map(({ prompt, output }) => [prompt, output]));
  assert.deepEqual(
    lines.map(({ prompt, completion }) => [prompt, completion]),
    rows.map((row) => [row, outputs.get(row)]),
  );
  assert.deepEqual(report.agents.map(({ state }) => state).sort(), ["active", "left", "lost"]);
  assert.deepEqual([report.status, report.summary.requests.succeeded], ["complete", 1500]);
  assert.equal(report.dataset!.rows.kept, 1500);
  const { redealt } = report.batch!;
  assert.ok(redealt > 0 && server.log.arrivals <= 1500 + redealt, `${redealt}`);
});

Deno.test("a batch's rows on one line get their own openings and lengths, and one mismatch aligns them all", async () => {
  // Only the first row shows the mismatch, and only one agent sees it.
  const countTokens = (text: string, count: number) => count + (text.includes(" 0 asks") ? 2 : 0);
  await using server = await startSimulator({ countTokens });
  await using folder = await testFolder();
  const path = await folder.write("rows.json", JSON.stringify(sentences(400)));
  const plan = planFor(server.url, {
    data: { path, cache_bust: true, output_distribution: { type: "uniform", min: 1, max: 4 } },
    load: { type: "batch", concurrency_level: 4 },
  });
  const { report } = await runPlan(plan, { agents: 2 });

  assert.equal(distinct(server.log.requests, ({ prompt }) => prompt.split("Sentence")[0]), 400);
  assert.equal(distinct(server.log.requests, ({ outputTokens }) => outputTokens), 4);
  const { mismatched, verified } = report.dataset!.rows;
  // An agent that had not been told would have checked under 70 of its 200 rows.
  assert.ok(mismatched === 1 && verified! > 380, `${verified}`);
});

Deno.test("an interrupted batch keeps the rows that ended, in order", async () => {
  const rows = sentences(5000);
  await using server = await startSimulator({
    onRequest: ({ prompt }) => prompt === rows[2] ? { fault: { kind: "stall" } } : undefined,
  });
  await using folder = await testFolder();
  await using coordinator = await startCoordinator(await batchPlan(server.url, folder, rows, 4));
  await server.log.finished(20);
  coordinator.process.signal("SIGINT");
  const { report } = await coordinator.finished(130);

  const lines = await coordinator.readLines("completions.jsonl");
  const { succeeded } = report.summary.requests;
  assert.ok(succeeded >= 20);
  assert.deepEqual([distinct(lines, ({ index }) => index), report.batch!.rows], [
    succeeded,
    succeeded,
  ]);
  assert.deepEqual(lines.slice(0, 4).map(({ index }) => index), [0, 1, 3, 4]);
});

for (
  const [change, content] of Object.entries({ emptied: "", overwritten: "New.\n".repeat(1e6) })
) {
  Deno.test(`a batch whose file is ${change} finishes the rows that it had read, and fails`, async () => {
    await using folder = await testFolder();
    const rows = sentences(10_000).map((row) => row + " Please.".repeat(30));
    await using server = await startSimulator({
      onRequest({ prompt }) {
        if (prompt === rows[20]) {
          Deno.writeTextFileSync(`${folder.path}/sentences.txt`, content);
        }
        return {};
      },
    });
    const plan = await batchPlan(server.url, folder, rows, 16);
    await using coordinator = await startCoordinator(plan, { agents: 2 });
    const { report } = await coordinator.finished(EXIT.couldNotRun);
    // A read may fall between the truncation and the write.
    assert.match(
      report.verdict,
      new RegExp(`sentences.txt: was (emptied|${change}) during the run`),
    );
    const lines = await coordinator.readLines("completions.jsonl");
    assert.ok(lines.length > 20 && lines.every(({ completion }) => completion !== null));
    assert.deepEqual(lines.map(({ prompt }) => prompt), rows.slice(0, server.log.arrivals));
  });
}

Deno.test("a batch keeps what a reply holds beside its answer", async () => {
  await using server = await startSimulator({ ttftMs: 0, tokenGapMs: 0, reasoningTokens: 2 });
  await using folder = await testFolder();
  const plan = await batchPlan(server.url, folder, sentences(1), 1);
  await using coordinator = await startCoordinator(plan, { args: ["--chat"] });
  await coordinator.finished(0);
  const [{ other_text, completion }] = await coordinator.readLines("completions.jsonl");
  assert.equal(other_text.trim().split(" ").length, 2);
  assert.equal(completion, server.log.requests.at(-1)!.output);
});
