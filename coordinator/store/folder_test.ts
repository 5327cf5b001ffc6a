import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { appendFile, mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { InputError } from "../../shared/errors.ts";
import type { RequestRecord } from "../../shared/metrics/request_record.ts";
import { testFolder } from "../../tests/support/folder.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { largeTest } from "../../tests/support/size.ts";
import { RequestLog } from "../formats/request_log.ts";
import { buildReport } from "../judge/build_report.ts";
import { claimReportFolder } from "./folder.ts";
import { readReport } from "./read.ts";
import { rebuildReport } from "./rebuild.ts";

const record = sampleRun({ stages: 2, duration: 3, errors: 0.1, regions: ["us", "eu"] });
const report = buildReport(record);
const partial = buildReport({ ...record, ending: { kind: "running" } });
const ARRAY = "per_request_lifecycle_metrics.json";

const request: RequestRecord = {
  stage: 1,
  index: 7,
  outcome: "succeeded",
  due: 1.998,
  start: 2,
  end: 2.15,
  times: { ttft: 0.1, tpot: 0.01, request_latency: 0.15, ttft_from_due: 0.102 },
  interleaved: false,
  has_gaps: true,
  chunk_times: [2.1, 2.13, 2.14],
  input_tokens: 100,
  output_tokens: 5,
  adapter: null,
  session: null,
  error: null,
  request: '{"prompt": "秘密\n]"}',
  response: "data: [DONE]\n\n",
  chunks: ["a", "b", "c"],
  usage: null,
};

function claim(cwd: string, path: string, report_file_prefix?: string) {
  const storage = { local_storage: { path, report_file_prefix } };
  return claimReportFolder({ ...record.plan, storage }, {
    cwd,
    now: new Date(2026, 0, 2, 3, 4, 5),
  });
}

function inFolder(name: string, test: (cwd: string) => Promise<void>) {
  Deno.test(name, async () => {
    await using folder = await testFolder();
    await test(folder.path);
  });
}

function refusal(message: RegExp) {
  return (error: unknown) => error instanceof InputError && message.test(error.message);
}

inFolder("a report reads back the same, and rebuilds the same files", async (cwd) => {
  const folder = await claim(cwd, "out", "a_");
  const pending = folder.checkpoint(partial);
  const files = await folder.finish(report);
  await Promise.all([pending, folder.checkpoint(partial), folder.abandon()]);
  assert.equal(files[0], join(cwd, "out", "a_report.json"));
  assert.deepEqual((await readdir(folder.path)).sort(), files.map((f) => basename(f)).sort());
  assert.deepEqual(await readReport(folder.path), JSON.parse(JSON.stringify(report)));
  const texts = () => Promise.all(files.map((file) => readFile(file, "utf8")));
  const before = await texts();
  for (const file of files.slice(1)) await rm(file);
  await rebuildReport(folder.path);
  assert.deepEqual(await texts(), before);
});

inFolder("of racing runs, one gets a named folder and each gets a dated one", async (cwd) => {
  const race = (path: string) => [1, 2, 3, 4].map(() => claim(cwd, path));
  await mkdir(join(cwd, "out"));
  const named = (await Promise.allSettled(race("out")))
    .flatMap((result) => result.status === "fulfilled" ? [result.value] : []);
  assert.equal(named.length, 1);
  const dated = await Promise.all(race("reports-{timestamp}"));
  assert.deepEqual(
    dated.map((folder) => basename(folder.path)).sort(),
    ["", "-2", "-3", "-4"].map((suffix) => `reports-20260102-030405${suffix}`),
  );
  for (const folder of [...named, ...dated]) await folder.abandon();
  assert.deepEqual(await readdir(cwd, { recursive: true }), ["out"]);
});

inFolder("nothing is overwritten, but another prefix may share the folder", async (cwd) => {
  await (await claim(cwd, "out")).finish(report);
  await assert.rejects(claim(cwd, "out"), refusal(/already holds report\.json/));
  await (await claim(cwd, "out", "b_")).finish(partial);
  await assert.rejects(readReport(join(cwd, "out")), refusal(/several.*b_report\.json/));
  assert.equal((await readReport(join(cwd, "out", "b_report.json"))).status, "aborted");
  await writeFile(join(cwd, "config.yaml"), "my plan");
  await assert.rejects(claim(cwd, "."), refusal(/already holds config\.yaml/));
  await assert.rejects(claim(cwd, "config.yaml/out"), refusal(/cannot be written/));
});

inFolder("an abandoned folder loses only what was made for it", async (cwd) => {
  await mkdir(join(cwd, "mine"));
  const folder = await claim(cwd, "mine/new/out");
  assert.throws(() => folder.pathOf("../elsewhere"), InputError);
  new RequestLog(folder).close();
  await folder.abandon();
  assert.deepEqual(await readdir(cwd, { recursive: true }), ["mine"]);
});

inFolder("a live run's folder is left alone; a dead one's is repaired", async (cwd) => {
  const folder = await claim(cwd, "out");
  const log = new RequestLog(folder);
  log.write([request, request], { id: "a1", region: "eu" });
  await folder.checkpoint(partial);
  const unclosed = await readFile(folder.pathOf(ARRAY), "utf8");
  const live = await rebuildReport(folder.path);
  assert.deepEqual([live.live, live.files, live.report.ending], [true, [], "running"]);
  assert.equal(await readFile(folder.pathOf(ARRAY), "utf8"), unclosed);

  log.close();
  await folder.abandon();
  await writeFile(folder.pathOf("report.lock"), "");
  await writeFile(folder.pathOf(ARRAY), `${unclosed},{"request":"${"x".repeat(200_000)}`);
  await appendFile(folder.pathOf("per_request.jsonl"), '{"stage":');
  assert.equal((await rebuildReport(folder.path)).live, false);
  assert.equal(JSON.parse(await readFile(folder.pathOf(ARRAY), "utf8")).length, 2);
  assert.match(await readFile(folder.pathOf("per_request.jsonl"), "utf8"), /^(\{.*\}\n){2}$/);
  assert.equal(JSON.parse(await readFile(folder.pathOf("report.json"), "utf8")).status, "aborted");
});

inFolder(
  "the request log gives each request's metrics, and bodies only in the array",
  async (cwd) => {
    const log = new RequestLog({ pathOf: (name) => join(cwd, name) });
    const error = { label: "Timeout", error_type: "TimeoutError", error_msg: "too slow" };
    log.write([], { id: "a1", region: "eu" });
    log.write([request], { id: "a1", region: "eu" });
    log.write([{ ...request, outcome: "failed", times: {}, error }], { id: "a2", region: "us" });
    assert.equal(log.close(), null);
    const entries = JSON.parse(await readFile(join(cwd, ARRAY), "utf8"));
    assert.equal(entries[0].request, request.request);
    assert.deepEqual(entries[1].error, { error_type: "TimeoutError", error_msg: "too slow" });
    const text = await readFile(join(cwd, "per_request.jsonl"), "utf8");
    assert.doesNotMatch(text, /秘密|DONE/);
    const [good, bad] = text.trim().split("\n").map((line) => JSON.parse(line));
    assert.deepEqual(
      [good.ttft, good.tpot, good.chunk_gaps, good.request_latency, good.ttft_from_due],
      [0.1, 0.01, [0.03, 0.01], 0.15, 0.102],
    );
    assert.deepEqual([bad.agent, bad.region, bad.ttft, bad.error], ["a2", "us", null, "Timeout"]);
  },
);

inFolder("a file that is not a report is refused with the cause", async (cwd) => {
  await assert.rejects(readReport(join(cwd, "none")), refusal(/no such report/));
  await assert.rejects(readReport(cwd), refusal(/holds no report\.json/));
  const whole = JSON.stringify(report);
  const { requests, ttft } = report.summary;
  const withSummary = (changes: object) =>
    JSON.stringify({ ...report, summary: { ...report.summary, ...changes } });
  const cases: [string, RegExp][] = [
    [whole.slice(0, 500), /cut off/],
    ["null", /not a tokenfleet report/],
    [JSON.stringify({ ...report, format: 2 }), /format 2.*Upgrade/],
    [JSON.stringify({ ...report, stages: [{}] }), /damaged at stages\.0\./],
    [JSON.stringify({ ...report, plan: {} }), /damaged at plan/],
    [JSON.stringify({ ...report, stages: Array(30_000).fill({}) }), /damaged at stages\.0\./],
    [withSummary({ requests: { ...requests, succeeded: 1e6 } }), /summary\.requests: 100\d{4} /],
    [withSummary({ requests: { ...requests, planned: 1e6 } }), /of 1000000 planned/],
    [withSummary({ ttft: { ...ttft, p50: 1e3 } }), /summary\.ttft: its percentiles/],
    [withSummary({ histograms: report.stages[0]!.histograms }), /summary\.histograms\./],
    [withSummary({ histograms: {} }), /summary\.histograms\.request_latency/],
    [JSON.stringify({ ...report, stages: report.stages.slice(1) }), /and the stages have/],
  ];
  for (const [text, message] of cases) {
    await writeFile(join(cwd, "report.json"), text);
    await assert.rejects(readReport(cwd), refusal(message));
  }
  await writeFile(join(cwd, "report.json"), Buffer.from(`\ufeff${whole}`, "utf16le"));
  assert.equal((await readReport(cwd)).id, report.id);
});

inFolder(
  "a file that cannot be written costs no other, and the remedy is a command",
  async (cwd) => {
    const folder = await claim(cwd, "out");
    await mkdir(folder.pathOf("summary.csv"));
    await assert.rejects(folder.finish(report), /summary\.csv.*"deno task coordinator report DIR"/);
    const written = await readdir(folder.path);
    assert.ok(written.includes("report.json") && written.includes("report.html"));
  },
);

for (const isTaken of [false, true]) {
  inFolder(`a removed folder costs no report and no log (name taken: ${isTaken})`, async (cwd) => {
    const folder = await claim(cwd, "out");
    const log = new RequestLog(folder);
    log.write([request], { id: "a1", region: "eu" });
    await folder.checkpoint(partial);
    await rm(folder.path, { recursive: true });
    const other = isTaken ? await claim(cwd, "out") : null;
    await folder.checkpoint(partial);
    log.write([request], { id: "a1", region: "eu" });
    log.close();
    await folder.finish(report);
    assert.equal(folder.path, join(cwd, isTaken ? "out-2" : "out"));
    assert.deepEqual(folder.warnings.map(({ code }) => code), ["report_folder_removed"]);
    assert.equal((await readReport(folder.path)).id, report.id);
    assert.equal(JSON.parse(await readFile(join(folder.path, ARRAY), "utf8")).length, 2);
    if (other === null) return;
    assert.deepEqual(await readdir(other.path), ["report.lock"]);
    await other.abandon();
  });
}

largeTest("a day's report stays under 10 MB", async () => {
  await using place = await testFolder();
  const day = sampleRun({ stages: 4, duration: 21_600, agents: 100, regions: ["us", "eu", "ap"] });
  assert.equal(day.timeline.length, 14_400);
  const folder = await claim(place.path, "out");
  await folder.checkpoint(buildReport(day));
  await folder.abandon();
  assert.ok((await Deno.stat(folder.pathOf("checkpoint.json"))).size < 10e6);
});
