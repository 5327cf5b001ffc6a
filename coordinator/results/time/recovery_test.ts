import assert from "node:assert/strict";
import { Random } from "../../../shared/load/random.ts";
import { Tally } from "../../../shared/metrics/tally.ts";
import { parseThreshold } from "../../../shared/plan/values/threshold.ts";
import { sampleRun } from "../../../tests/support/sample_run.ts";
import { sized } from "../../../tests/support/size.ts";
import { checkThresholds } from "../../judge/conclusions/thresholds.ts";
import { Recoveries } from "./recovery.ts";

/** A request's TTFT in seconds, by when it is answered; null if it fails. */
type Server = (second: number, region: string) => number | null;

interface Drill {
  rate?: number;
  seconds?: number;
  markAt?: number;
  regions?: string[];
}

const template = sampleRun({ stages: 1, duration: 1, regions: ["eu", "us"] });

function resultsOf(text: string, server: Server, drill: Drill = {}) {
  const { rate = 20, seconds = 60, markAt, regions = ["us"] } = drill;
  const recoveries = new Recoveries([parseThreshold(text)], 0, seconds);
  for (let second = 0; second < seconds; second++) {
    if (second === Math.floor(markAt ?? -1)) recoveries.mark(markAt!);
    for (const region of regions) {
      const tally = new Tally();
      const ttfts = Array.from({ length: rate }, () => server(second, region)).filter((it) =>
        it !== null
      );
      for (const ttft of ttfts) {
        tally.histograms.ttft.record(ttft * 1e9);
        tally.histograms.request_latency.record(ttft * 1e9);
      }
      const unanswered = rate - ttfts.length;
      Object.assign(tally.counters, { started: rate, succeeded: ttfts.length, failed: unanswered });
      const sparse = tally.toSparse();
      recoveries.add(region, {
        type: "delta",
        stage: 0,
        second,
        inFlight: 0,
        tallies: [{ group: {}, tally: sparse }],
        moments: [{ second, unanswered, histograms: { ttft: sparse.histograms.ttft } }],
        breakers: [],
        records: [],
        results: [],
      });
    }
  }
  recoveries.end(true);
  const record = { ...template, plan: { ...template.plan, thresholds: [text] }, goodputLimits: {} };
  return checkThresholds(record, { ...template.stages[0]!, recoveries }, null);
}

function judge(...given: Parameters<typeof resultsOf>) {
  return resultsOf(...given).map(({ outcome, recovered_after }) => [outcome, recovered_after]);
}

const LIMIT = "ttft.p90 < 500ms within 20s";

function slowIn(...spells: [from: number, to: number][]): Server {
  return (second) => spells.some(([from, to]) => second >= from && second < to) ? 2 : 0.1;
}

Deno.test("recovery is the end of the last slow spell, so a relapse counts", () => {
  assert.deepEqual(judge(LIMIT, slowIn()), [["met", 0]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 12])), [["met", 12]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 20])), [["met", 20]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 23])), [["missed", 23]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 5], [40, 42])), [["missed", 42]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 35])), [["missed", 35]]);
  assert.deepEqual(judge(LIMIT, slowIn([50, 60])), [["missed", null]]);
});

Deno.test("a mark restarts the clock, and what cannot be told gets no verdict", () => {
  assert.deepEqual(judge(LIMIT, slowIn([0, 42]), { markAt: 30.25 }), [["met", 11.75]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 31]), { markAt: 10.5 }), [["no_verdict", 20.5]]);
  assert.deepEqual(judge(LIMIT, slowIn([0, 60]), { markAt: 50 }), [["no_verdict", null]]);
});

Deno.test("after a late mark, no figure is shown for a time that never came, and the rest is called unjudged", () => {
  const [{ outcome, observed, samples, reason }] = resultsOf(LIMIT, slowIn([0, 50]), {
    markAt: 55,
  });
  assert.deepEqual([outcome, observed, samples], ["met", null, 100]);
  assert.match(reason!, /the 55 s before the mark were not judged/);
});

Deno.test("a server that fails its requests has not recovered, however quick the rest are", () => {
  let nth = 0;
  const shedding: Server = (second) => second < 30 && nth++ % 2 ? null : 0.1;
  assert.deepEqual(judge(LIMIT, shedding), [["missed", 30]]);
  assert.deepEqual(judge("error_rate < 1% within 40s", shedding), [["met", 30]]);
  assert.deepEqual(judge("requests_per_sec > 15 within 10s", shedding), [["missed", 30]]);
  assert.deepEqual(judge(LIMIT, () => null), [["missed", null]]);
});

Deno.test("each region recovers by itself", () => {
  const server: Server = (second, region) => second < (region === "eu" ? 30 : 4) ? 2 : 0.1;
  const results = judge(`region:* ${LIMIT}`, server, { regions: ["eu", "us"] });
  assert.deepEqual(results, [["missed", 30], ["met", 4]]);
});

Deno.test("a stage of hours is judged as a short one is", () => {
  const drill = { rate: 2, seconds: 10_000 };
  assert.deepEqual(judge("ttft.p50 < 1s within 1h", slowIn([0, 700]), drill), [["met", 700]]);
  assert.deepEqual(judge("ttft.p50 < 1s within 1h", slowIn([5000, 5100]), drill), [[
    "missed",
    5100,
  ]]);
});

Deno.test("chance alone seldom fails a healthy server, and a spell at twice the limit is timed", () => {
  const SEEDS = Array.from({ length: sized({ quick: 4, full: 20 }) }, (_, seed) => seed);
  const limits = [
    ["ttft.p90 < 500ms", 0.05],
    ["ttft.p99 < 500ms", 0.003],
    ["ttft.mean < 500ms", 0.05],
    ["error_rate < 10%", 0.05],
    ["requests_per_sec > 15", 0.15],
  ] as const;
  for (const [limit, badShare] of limits) {
    for (const [rate, seconds] of [[2, 600], [20, 300], [200, 40]]) {
      const text = `${limit.replace("> 15", `> ${0.75 * rate}`)} within 20s`;
      const misses = SEEDS.filter((seed) => {
        const random = new Random(seed, rate);
        const bad = limit.startsWith("ttft") ? 2 : null;
        const server: Server = () => random.uniform() < badShare ? bad : 0.1;
        return judge(text, server, { rate, seconds })[0]![0] === "missed";
      });
      assert.ok(
        misses.length <= SEEDS.length / 20,
        `${text}, at ${rate}/s: ${misses.length} misses`,
      );
    }
  }
  for (const seed of SEEDS) {
    const random = new Random(seed);
    const server: Server = (second) => random.uniform() < (second < 30 ? 0.2 : 0.02) ? 2 : 0.1;
    const [[outcome, after]] = judge(LIMIT, server, { rate: 50, seconds: 120 });
    assert.ok(
      outcome === "missed" && Math.abs(Number(after) - 30) <= 3,
      `${outcome} after ${after} s`,
    );
  }
});
