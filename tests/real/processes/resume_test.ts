import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readExperiment } from "../../../coordinator/experiments/read.ts";
import { endedRows, rowCount } from "../../../coordinator/resume/cut_batch.ts";
import { openCutRun } from "../../../coordinator/resume/cut_run.ts";
import { JOURNAL_NAME, readJournal } from "../../../coordinator/resume/journal.ts";
import { readReport } from "../../../coordinator/store/read.ts";
import { sum } from "../../../shared/collections.ts";
import { startSimulator } from "../../../simulator/server.ts";
import { assertAddsUp, planFor } from "../../support/fleet.ts";
import { type TestFolder, testFolder } from "../../support/folder.ts";
import { runEntry, spawnEntry } from "../../support/process.ts";
import { eventually } from "../../support/programs/service.ts";

const KEY = "sk-resume-4f9a7c1e";
const NEVER = 600_000;

async function coordinator(folder: TestFolder, codes: number[], ...args: string[]) {
  const { code, stdout, stderr } = await runEntry("coordinator/main.ts", args, {
    cwd: folder.path,
  });
  assert.ok(codes.includes(code), `exit ${code}\n${stdout}${stderr}`);
  return stdout + stderr;
}

async function start(folder: TestFolder, plan: object, ...flags: string[]) {
  await folder.write("plan.json", JSON.stringify(plan));
  const args = ["plan.json", "--out=out", ...flags];
  return spawnEntry("coordinator/main.ts", args, { cwd: folder.path });
}

async function linesOf(path: string) {
  return (await Deno.readTextFile(path)).trimEnd().split("\n").map((line) => JSON.parse(line));
}

function upTo(count: number) {
  return Array.from({ length: count }, (_, at) => at);
}

Deno.test("a run killed in its second stage resumes without sending the first again", async () => {
  const seen: { prompt: string; length: number }[] = [];
  let hangsFrom = 2 + 6 + 3;
  await using server = await startSimulator({
    apiKey: KEY,
    onRequest({ prompt, promptTokens: length }) {
      seen.push({ prompt, length });
      return { ttftMs: seen.length > hangsFrom ? NEVER : 1 };
    },
  });
  await using folder = await testFolder();
  const out = join(folder.path, "out");
  const stage = (num_requests: number) => ({ concurrency_level: 1, num_requests });
  const plan = planFor(server.url, {
    server: { api_key: KEY },
    data: { type: "random", input_distribution: { min: 20, max: 200 }, output_distribution: 4 },
    load: { type: "concurrent", stages: [{ ...stage(2), warmup: true }, stage(6), stage(8)] },
    report: { request_lifecycle: { per_request: true } },
    thresholds: ["error_rate < 1%"],
  });
  await using first = await start(folder, plan, "--agents=1", "--load.request_timeout=500");
  await server.log.arrived(hangsFrom + 1);
  await eventually("stage 2's checkpoint", async () => (await readReport(out)).stages.length === 3);
  await assert.rejects(openCutRun(out), /still going/);
  await first.close();
  const before = await readReport(out);
  const cut = seen.splice(0);
  hangsFrom = Infinity;

  assert.match(await coordinator(folder, [2], "resume", "out"), /server\.api_key must be given/);
  await folder.write("other.json", JSON.stringify({ ...plan, thresholds: ["error_rate < 2%"] }));
  assert.match(await coordinator(folder, [2], "resume", "out", "other.json"), /in thresholds/);
  const said = await coordinator(folder, [0], "resume", "out", "plan.json", "--junit=j.xml");
  assert.match(said, /Resumed +at stage 2/);

  const lengths = (requests: typeof seen) => requests.map(({ length }) => length);
  assert.equal(seen.length, 2 + 8);
  assert.deepEqual(lengths(seen.slice(0, 2 + 4)), lengths(cut.toSpliced(2, 6)));
  assert.ok(
    seen.every(({ prompt }) => !cut.some((it) => it.prompt.startsWith(prompt.slice(0, 40)))),
  );
  const report = await readReport(out);
  assertAddsUp(report);
  assert.deepEqual(report.stages.slice(0, 2), before.stages.slice(0, 2));
  assert.deepEqual([report.id, report.plan], [before.id, before.plan]);
  assert.equal(report.summary.requests.succeeded, 6 + 8);
  assert.equal(report.timeline.reduce((sum, point) => sum + point.succeeded, 0), 2 + 6 + 8);
  assert.deepEqual(await readReport(join(out, report.resumes![0]!.earlier_report)), before);
  const records = await linesOf(join(out, "per_request.jsonl"));
  assert.deepEqual(
    records.map(({ stage, index }) => [stage, index]),
    [2, 6, 8].flatMap((count, stage) => upTo(count).map((index) => [stage, index])),
  );
  const array = JSON.parse(
    await Deno.readTextFile(join(out, "per_request_lifecycle_metrics.json")),
  );
  assert.deepEqual(
    array.map((it: { start_time: number }) => it.start_time),
    records.map(({ start }) => start),
  );
  for await (const { name } of Deno.readDir(out)) {
    assert.ok(!(await Deno.readTextFile(join(out, name))).includes(KEY), name);
  }
  const lifecycle = await Deno.readTextFile(join(out, "summary_lifecycle_metrics.json"));
  const lengthsOfStages = report.stages.slice(1).map(({ start, end }) => end! - start);
  assert.ok(JSON.parse(lifecycle).benchmark_time_seconds <= sum(lengthsOfStages) + 1e-6);
  await assert.rejects(openCutRun(out), /has finished/);
});

Deno.test("a batch that is killed, and then interrupted, resumes to every row exactly once", async () => {
  const rows = upTo(300).map((at) => `Sentence ${at} asks for a short reply.`);
  const answered: string[] = [];
  // Row 50 holds up the file, so that later rows have ended without being in it.
  let hangs = (row: number) => row === 50 || row >= 100;
  await using server = await startSimulator({
    fastTokenize: true,
    tokenGapMs: 0,
    onRequest({ prompt }) {
      if (hangs(rows.indexOf(prompt))) return { ttftMs: NEVER };
      answered.push(prompt);
      return { ttftMs: 1 };
    },
  });
  await using folder = await testFolder();
  const [out, file] = [join(folder.path, "out"), join(folder.path, "out", "completions.jsonl")];
  const path = await folder.write("rows.txt", rows.join("\n"));
  const plan = planFor(server.url, {
    data: { path, output_distribution: 3 },
    load: { type: "batch", concurrency_level: 4, stage_teardown_grace_seconds: 0 },
  });
  const ended = (count: number) =>
    eventually(`${count} rows`, async () => {
      // The checkpoint is seconds behind the journal, which `report` must make up for.
      const journal = await readJournal(join(out, JOURNAL_NAME), (await readReport(out)).id);
      return rowCount(await endedRows(file, journal!.entries)) === count;
    });
  await using first = await start(folder, plan, "--agents=1");
  await ended(99);
  await first.close();
  await Deno.writeTextFile(file, '{"index":50,"line":51,"pro', { append: true });

  await coordinator(folder, [0], "report", "out");
  const killed = await readReport(out);
  const counts = [killed.batch!.rows, killed.summary.requests.succeeded];
  assert.deepEqual([...counts, (await linesOf(file)).length], [99, 99, 99]);

  await folder.write("rows.txt", rows.toReversed().join("\n"));
  assert.match(await coordinator(folder, [2], "resume", "out"), /dataset file has changed/);
  assert.deepEqual(await readReport(out), killed);
  await folder.write("rows.txt", rows.join("\n"));

  hangs = (row) => row >= 200;
  await using second = spawnEntry("coordinator/main.ts", ["resume", "out"], { cwd: folder.path });
  await ended(200);
  second.signal("SIGINT");
  assert.match((await second.exited).stdout, /To finish it: .* resume \S+out\n/);

  hangs = () => false;
  const said = await coordinator(folder, [0], "resume", "out", "--agents=2");
  assert.deepEqual(said.match(/Resumed after \d+ rows/g), ["Resumed after 200 rows"]);
  assert.doesNotMatch(said, /lost its end/);
  const lines = await linesOf(file);
  assert.deepEqual(lines.map(({ index, prompt }) => [index, prompt]), [...rows.entries()]);
  assert.deepEqual(answered.toSorted(), rows.toSorted());
  const report = await readReport(out);
  assertAddsUp(report);
  assert.deepEqual(report.stages.map(({ requests }) => requests.succeeded), [99, 101, 100]);
  assert.deepEqual([report.batch!.rows, report.dataset!.rows.kept], [300, 300]);
  assert.equal(report.timeline.reduce((sum, point) => sum + point.succeeded, 0), 300);
  assert.ok(report.resumes!.every(({ earlier_report }) => existsSync(join(out, earlier_report))));
});

Deno.test("an experiment killed halfway resumes to the same cells, seeds and order", async () => {
  const lengths: number[] = [];
  let hangsFrom = 2 * 3;
  await using server = await startSimulator({
    apiKey: KEY,
    onRequest: ({ promptTokens }) => ({
      ttftMs: lengths.push(promptTokens) > hangsFrom ? NEVER : 1,
    }),
  });
  await using folder = await testFolder();
  const out = join(folder.path, "out");
  const plan = planFor(server.url, {
    server: { api_key: KEY },
    load: { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 3 }] },
    experiment: { matrix: { "data.input_distribution": [20, 40] } },
  });
  await using first = await start(folder, plan, "--agents=1", "--repeat=2");
  await server.log.arrived(hangsFrom + 1);
  await first.close();
  const before = await readExperiment(out);
  [lengths.length, hangsFrom] = [0, Infinity];

  await coordinator(folder, [0], "resume", "out", "plan.json", "--junit=j.xml");
  assert.deepEqual(lengths, [40, 40, 40, 20, 20, 20]);
  const { id, seed, runs, cells, ending } = await readExperiment(out);
  assert.deepEqual([id, ending, runs.slice(0, 2)], [before.id, "completed", before.runs]);
  assert.deepEqual(runs.map((run) => run.seed - seed), [0, 0, 1, 1]);
  assert.deepEqual(
    cells.map(({ name, runs }) => [name, runs]),
    [[before.cells[0]!.name, [0, 3]], [before.cells[1]!.name, [1, 2]]],
  );
  const junit = await Deno.readTextFile(join(folder.path, "j.xml"));
  assert.equal(junit.match(/<testsuite /g)!.length, 4);
  assert.ok(existsSync(join(out, "experiment-before-resume-1.json")));
});
