import assert from "node:assert/strict";
import { parse } from "csv-parse/sync";
import { type SampleOptions, sampleRun } from "../../tests/support/sample_run.ts";
import { buildReport } from "../judge/build_report.ts";
import type { RunRecord } from "../results/record.ts";
import { lifecycleFiles } from "./inference_perf.ts";
import { DERIVED_FILES, DERIVED_NAME } from "./registry.ts";
import { summaryCsv } from "./summary_csv.ts";

function run(options: SampleOptions = {}) {
  return sampleRun({ stages: 2, duration: 5, ...options });
}

function filesOf(record: RunRecord) {
  const files = lifecycleFiles(buildReport(record));
  return Object.fromEntries(
    files.map(({ name, text }) => [name.replace("_lifecycle_metrics.json", ""), JSON.parse(text)]),
  );
}

Deno.test("lifecycle files have inference-perf's keys, and its summary includes the pauses", () => {
  const record = run();
  const { summary, stage_0: stage } = filesOf(record);
  const keys = (value: object) => Object.keys(value).join(" ");
  assert.equal(keys(stage), "benchmark_time_seconds load_summary successes failures");
  assert.equal(keys(summary.load_summary), "count schedule_delay");
  assert.equal(
    keys(stage.successes),
    "count latency throughput request_size_bytes image video audio prompt_tokens output_len " +
      "output_tokens token_count_mismatches",
  );
  assert.equal(
    keys(stage.successes.latency.time_to_first_token),
    "mean min max p0.1 p1 p5 p10 p25 median p75 p90 p95 p99 p99.9",
  );
  assert.deepEqual(stage.failures.prompt_tokens, { total: 0, cached: 0, uncached: 0 });
  assert.equal(stage.load_summary.requested_rate, 10);
  assert.equal(stage.load_summary.achieved_rate, 50 / 4.9);
  assert.equal(stage.successes.prompt_tokens.total, 50 * 512);
  const seconds = record.stages[1]!.tally.spans.requests.last / 1000;
  assert.equal(summary.successes.throughput.requests_per_sec, 150 / seconds);
});

Deno.test("tokens that share a chunk are gaps of zero", () => {
  const record = run({ stages: 1 });
  const { counters, histograms } = record.stages[0]!.tally;
  histograms.chunk_gap.clear();
  for (const ms of [30, 10]) histograms.chunk_gap.record(ms * 1e6);
  counters.tokens_sharing_a_chunk = 2;
  const gaps = filesOf(record).summary.successes.latency.inter_token_latency;
  assert.deepEqual([gaps.min, gaps.mean, gaps.max], [0, 0.01, 0.03]);
});

Deno.test("the plan chooses the files, the percentiles and the number of messages", () => {
  const request_lifecycle = {
    per_stage: false,
    per_adapter_stage: true,
    percentiles: [50, 97.5],
    max_error_messages: 0,
  };
  const files = filesOf(run({
    stages: 1,
    errors: 0.5,
    adapters: ["../a", ".._a"],
    plan: { report: { request_lifecycle, goodput: { constraints: { ttft: 100 } } } },
  }));
  assert.deepEqual(Object.keys(files).sort(), [
    "adapter_.._a",
    "adapter_.._a_stage_0",
    "adapter_.._a~1",
    "adapter_.._a~1_stage_0",
    "summary",
  ]);
  const { successes, failures } = files.summary;
  assert.deepEqual(Object.keys(successes.output_len), ["mean", "min", "max", "median", "p97.5"]);
  assert.equal(successes.goodput_metrics.ttft_attainment_percentage, 100);
  assert.deepEqual(failures.by_label["503 - Service Unavailable"].messages, []);
});

Deno.test("summary.csv keeps outside text as text, and leaves the unmeasured empty", () => {
  const record = run({ model: " =1+1", regions: ["@SUM(A1)", '-2,"x"\n\x1b[2J'] });
  const rows: Record<string, string>[] = parse(summaryCsv(buildReport(record))[0]!.text, {
    columns: true,
  });
  assert.equal(rows.length, 1 + 2 + 2 + 4);
  assert.deepEqual([rows[0]!.model, rows[0]!.planned, rows[0]!.goodput], ["'=1+1", "150", ""]);
  assert.deepEqual(rows.slice(3, 5).map((row) => row.name), [
    `'-2,"x"\\u000a\\u001b[2J`,
    "'@SUM(A1)",
  ]);
});

Deno.test("every derived file is one that a new run refuses to replace", async () => {
  const report = buildReport(run({ adapters: ["sql"] }));
  const files = (await Promise.all(DERIVED_FILES.map((derive) => derive(report)))).flat();
  assert.ok(files.length >= 6);
  for (const { name } of files) assert.ok(name === "summary.md" || DERIVED_NAME.test(name), name);
});
