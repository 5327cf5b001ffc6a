import assert from "node:assert/strict";
import { Random } from "../../shared/load/random.ts";
import { Tally, widen } from "../../shared/metrics/tally.ts";
import { type SampleOptions, sampleRun } from "../../tests/support/sample_run.ts";
import { buildReport } from "../judge/build_report.ts";
import type { Search } from "../results/answers/schema.ts";
import { compareReports, type Comparison } from "./compare.ts";
import { normalQuantile, studentQuantile } from "./confidence.ts";

const template = sampleRun({ stages: 1, duration: 1 });
const [RATE, SECONDS, SLOTS, TOKENS] = [20, 60, 8, 16];

/** Poisson arrivals at a server with a queue, so that neighbouring requests are slow together. */
function queuedRun(seed: number, utilisation: number) {
  const random = new Random(seed);
  const tally = new Tally();
  const free = new Array<number>(SLOTS).fill(0);
  const ended: { ttft: number; latency: number }[][] = [];
  const arrivals = Array.from({ length: RATE * SECONDS }, () => random.uniform() * SECONDS);
  for (const start of arrivals.sort((a, b) => a - b)) {
    // One speed for all of a request's tokens: its gaps are as dependent as they can be.
    const gap = utilisation * SLOTS / RATE / TOKENS * Math.exp(0.3 * random.normal() - 0.045);
    const slot = free.indexOf(Math.min(...free));
    const ttft = Math.max(0, free[slot]! - start) + gap;
    const latency = ttft + gap * (TOKENS - 1);
    free[slot] = start + latency;
    tally.histograms.ttft.record(ttft * 1e9);
    tally.histograms.tpot.record(gap * 1e9);
    tally.histograms.chunk_gap.record(gap * 1e9, TOKENS - 1);
    tally.histograms.request_latency.record(latency * 1e9);
    tally.histograms.output_tokens.record(TOKENS);
    widen(tally.spans.starts, start * 1000, start * 1000);
    widen(tally.spans.requests, start * 1000, (start + latency) * 1000);
    (ended[Math.floor(start + latency)] ??= []).push({ ttft, latency });
  }
  const timeline = Array.from(ended, (requests = [], time) => {
    const at = (key: "ttft" | "latency", share: number) =>
      requests.map((one) => one[key]).sort((a, b) => a - b)[Math.floor(requests.length * share)] ??
        null;
    return {
      ...template.timeline[0]!,
      time,
      succeeded: requests.length,
      output_tokens: requests.length * TOKENS,
      ttft_p50: at("ttft", 0.5),
      ttft_p99: at("ttft", 0.99),
      request_latency_p50: at("latency", 0.5),
      request_latency_p99: at("latency", 0.99),
    };
  });
  const stage = template.stages[0]!;
  const requests = { ...stage.requests, planned: arrivals.length, succeeded: arrivals.length };
  const stages = [{ ...stage, requests, tally, regions: new Map() }];
  return buildReport({ ...template, stages, timeline, agents: [] });
}

function sample(options: SampleOptions, search: Search | null = null) {
  return buildReport({ ...sampleRun({ stages: 1, ...options }), search });
}

function found(comparison: Comparison, ...findings: string[]) {
  return comparison.stages.flatMap((stage) => stage.metrics)
    .filter((change) => findings.includes(change.finding)).map((change) => change.metric);
}

Deno.test("the quantiles agree with the tables", () => {
  assert.ok(Math.abs(normalQuantile(0.025) - 1.96) < 0.001);
  assert.ok(Math.abs(studentQuantile(normalQuantile(0.001), 8) - 4.501) < 0.02);
});

Deno.test("runs of one unchanged server differ in at most 5% of comparisons", () => {
  const pairs = 40;
  for (const utilisation of [0.3, 0.8, 1.3]) {
    let alarms = 0;
    for (let pair = 0; pair < pairs; pair++) {
      const [a, b] = [queuedRun(2 * pair, utilisation), queuedRun(2 * pair + 1, utilisation)];
      if (found(compareReports(a, b), "better", "worse").length > 0) alarms++;
    }
    assert.ok(alarms <= pairs * 0.05, `${alarms} false alarms at ${utilisation}`);
  }
});

Deno.test("a server 15% slower is caught, and fails only past the limit", () => {
  const [a, b] = [queuedRun(1, 0.3), queuedRun(2, 0.345)];
  assert.ok(found(compareReports(a, b), "worse").includes("tpot.mean"));
  assert.ok(found(compareReports(b, a), "better").includes("tpot.mean"));
  assert.equal(compareReports(a, b).exit_code, 0);
  assert.equal(compareReports(a, b, { maxRegression: 10 }).exit_code, 3);
  assert.equal(compareReports(a, b, { maxRegression: 25 }).exit_code, 0);
  assert.equal(compareReports(b, a, { maxRegression: 0 }).exit_code, 0);
  assert.throws(() => compareReports(a, b, { maxRegression: NaN }), /--max-regression/);
});

Deno.test("a growing backlog does not hide a loss of capacity", () => {
  const worse = found(compareReports(queuedRun(1, 1.3), queuedRun(2, 1.7)), "worse");
  assert.ok(worse.includes("requests_per_sec") && worse.includes("ttft.mean"), worse.join());
});

Deno.test("errors where there were none are a regression", () => {
  const comparison = compareReports(sample({}), sample({ errors: 1 }), { maxRegression: 500 });
  assert.equal(comparison.exit_code, 3);
  assert.ok(found(comparison, "unknown").includes("ttft.p50"));
});

Deno.test("what else differs is named, and a new seed is not", () => {
  assert.deepEqual(compareReports(sample({}), sample({ seed: 2 })).warnings, []);
  const other = sample({ stages: 2, inputTokens: 1000, events: true });
  const { warnings } = compareReports(sample({}), { ...other, tokenizer: null });
  assert.deepEqual(warnings.map((warning) => warning.code), [
    "run_incomplete",
    "plans_differ",
    "tokenizers_differ",
    "prompt_lengths_differ",
    "stages_unmatched",
  ]);
});

Deno.test("searches differ when their brackets do not overlap", () => {
  const search = (rate: number, failed_rate: number) =>
    sample({ rate, duration: 1 }, { rate, failed_rate, ended_by: "tolerance" });
  assert.equal(compareReports(search(100, 105), search(98, 102)).search?.finding, "noise");
  const fallen = compareReports(search(100, 105), search(80, 84), { maxRegression: 10 });
  assert.deepEqual([fallen.search?.change, fallen.stages, fallen.exit_code], [-0.2, [], 3]);
});
