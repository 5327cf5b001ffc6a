// Seeded runs whose true latencies are known, for `compare`.
import { compareSetups, type Comparison } from "../../coordinator/compare/compare.ts";
import { parseLimits } from "../../coordinator/compare/limits.ts";
import { buildReport } from "../../coordinator/judge/build_report.ts";
import type { Report } from "../../coordinator/report/schema.ts";
import { Random } from "../../shared/load/random.ts";
import { Tally, widen } from "../../shared/metrics/tally.ts";
import { sampleRun } from "./sample_run.ts";

const template = sampleRun({ stages: 1, duration: 1 });
const [RATE, SLOTS, TOKENS] = [20, 8, 16];

/** Poisson arrivals, each timed by `serve` in seconds. */
function runOf(
  random: Random,
  count: number,
  serve: (start: number, index: number) => { ttft: number; gap: number },
) {
  const tally = new Tally();
  const ended: { ttft: number; latency: number }[][] = [];
  const arrivals = Array.from({ length: count }, () => random.uniform() * count / RATE);
  for (const [index, start] of arrivals.sort((a, b) => a - b).entries()) {
    const { ttft, gap } = serve(start, index);
    const latency = ttft + gap * (TOKENS - 1);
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
  const requests = { ...stage.requests, planned: count, succeeded: count };
  const stages = [{ ...stage, requests, tally, regions: new Map() }];
  return buildReport({ ...template, stages, timeline, agents: [] });
}

/** A server with a queue, so that neighbouring requests are slow together. */
export function queuedRun(seed: number, utilisation: number, count = 1200) {
  const random = new Random(seed);
  const free = new Array<number>(SLOTS).fill(0);
  return runOf(random, count, (start) => {
    // One speed for all of a request's tokens: its gaps are as dependent as they can be.
    const gap = utilisation * SLOTS / RATE / TOKENS * Math.exp(0.3 * random.normal() - 0.045);
    const slot = free.indexOf(Math.min(...free));
    const ttft = Math.max(0, free[slot]! - start) + gap;
    free[slot] = start + ttft + gap * (TOKENS - 1);
    return { ttft, gap };
  });
}

/** Only the TTFT is drawn, so no other figure can give a change away. */
export function independentRun(
  seed: number,
  count: number,
  ttftOf: (random: Random, index: number) => number,
) {
  const random = new Random(seed);
  return runOf(random, count, (_, index) => (
    { ttft: ttftOf(random, index), gap: 0.02 * Math.exp(0.3 * random.normal()) }
  ));
}

/** Each side is a run or its repeats. `limits` are as `--max-regression` takes them. */
export function compareReports(a: Report | Report[], b: Report | Report[], ...limits: string[]) {
  const setupOf = (name: string, runs: Report | Report[]) => (
    { name, runs: [runs].flat() as [Report] }
  );
  return compareSetups(setupOf("before", a), setupOf("after", b), { limits: parseLimits(limits) });
}

export function alone(comparison: Comparison) {
  return { ...comparison, warnings: [], comparisons: [comparison] };
}
