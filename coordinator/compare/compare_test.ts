import assert from "node:assert/strict";
import type { Random } from "../../shared/load/random.ts";
import {
  alone,
  compareReports,
  independentRun,
  queuedRun,
} from "../../tests/support/compared_runs.ts";
import { type SampleOptions, sampleRun } from "../../tests/support/sample_run.ts";
import { sized } from "../../tests/support/size.ts";
import { buildReport } from "../judge/build_report.ts";
import type { Search } from "../results/answers/schema.ts";
import type { Comparison } from "./compare.ts";
import { normalQuantile, studentQuantile } from "./quantiles.ts";
import { outcomeOf } from "./words.ts";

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
  const pairs = sized({ quick: 10, full: 40 });
  for (const utilisation of [0.3, 0.8, 1.3]) {
    let alarms = 0;
    for (let pair = 0; pair < pairs; pair++) {
      const [a, b] = [queuedRun(2 * pair, utilisation), queuedRun(2 * pair + 1, utilisation)];
      if (found(compareReports(a, b), "better", "worse").length > 0) alarms++;
    }
    assert.ok(alarms <= pairs * 0.05, `${alarms} false alarms at ${utilisation}`);
  }
});

const usual = (random: Random) => 0.05 * Math.exp(0.5 * random.normal());

const PAIRS = sized({ quick: 20, full: 200 });

Deno.test(`of ${PAIRS} pairs at 1,000 requests, at most 5% of equal ones are flagged, and 90% of those 20% slower`, () => {
  let [alarms, caught] = [0, 0];
  for (let pair = 0; pair < PAIRS; pair++) {
    const [a, same] = [0, 1].map((side) => independentRun(3 * pair + side, 1000, usual));
    const slower = independentRun(3 * pair + 2, 1000, (random) => 1.2 * usual(random));
    if (found(compareReports(a!, same!), "better", "worse").length > 0) alarms++;
    if (compareReports(a!, slower, "10").exit_code === 3) caught++;
  }
  assert.ok(
    alarms <= 0.05 * PAIRS && caught >= 0.9 * PAIRS,
    `${alarms} false alarms, ${caught} caught`,
  );
});

const tight = (random: Random) => 0.05 * (1 + 0.1 * random.uniform());

Deno.test("a p99 that rises tenfold in 200 requests is a regression, however few are slow", () => {
  // From every fiftieth request to every fifth, and then ten in a row.
  for (const [every, inRow] of [[50, 1], [33, 1], [20, 1], [5, 1], [200, 10]] as const) {
    const spiked = (random: Random, index: number) =>
      tight(random) * ((index + 100) % every < inRow ? 10 : 1);
    const comparison = compareReports(
      independentRun(1, 200, tight),
      independentRun(2, 200, spiked),
      "100",
    );
    const p99 = comparison.stages[0]!.metrics.find(({ metric }) => metric === "ttft.p99")!;
    assert.deepEqual([p99.regression, comparison.exit_code], [true, 3], `every ${every}`);
  }
});

Deno.test("a server that has always had rare spikes is seldom blamed for them", () => {
  // About two spikes a run is the rate at which A most often has none and B has three.
  const spiky = (random: Random) => tight(random) * (random.uniform() < 0.009 ? 10 : 1);
  let alarms = 0;
  for (let pair = 0; pair < PAIRS; pair++) {
    const [a, b] = [0, 1].map((side) => independentRun(2 * pair + side, 200, spiky));
    if (compareReports(a!, b!, "100").exit_code === 3) alarms++;
  }
  // The chance is 4.5%, and 15 of 200 is two standard deviations over that.
  assert.ok(alarms <= PAIRS * 15 / 200, `${alarms} false alarms`);
});

Deno.test("it passes only where a regression is ruled out", () => {
  const outcome = (count: number, ...limits: string[]) => {
    const [a, b] = [1, 2].map((seed) => independentRun(seed, count, tight));
    return outcomeOf(alone(compareReports(a!, b!, ...limits)));
  };
  assert.equal(outcome(2000, "30").word, "PASSED");
  assert.equal(outcome(50, "ttft.p50=30").word, "PASSED");
  assert.equal(outcome(50, "30").word, "UNPROVEN");
  assert.match(outcome(50, "ttft=30").sentence, /cannot tell for ttft\.p99\./);
  assert.match(outcome(2000, "inputs_per_sec=5").sentence, /figure_unmeasured/);
});

Deno.test("a figure's own limit outranks its metric's and the plain one", () => {
  const [a, b] = [independentRun(1, 2000, tight), independentRun(2, 2000, (it) => 1.2 * tight(it))];
  const failed = (...limits: string[]) =>
    compareReports(a, b, ...limits).stages[0]!.metrics.filter((one) => one.regression)
      .map(({ metric }) => metric);
  assert.deepEqual(failed("TTFT.p99=10%", "50"), ["ttft.p99"]);
  assert.deepEqual(failed("ttft.mean=50", "ttft=10"), ["ttft.p50", "ttft.p99"]);
  assert.deepEqual(failed("ttft.p90=10"), ["ttft.p90"]);
  assert.deepEqual(failed("ttft=50", "10"), []);
  assert.throws(() => failed("ttfb.p99=10"), /Did you mean ttft\.p99/);
  for (const bad of ["ttft.p99", "ttft.p99=", "-5", "1,5"]) {
    assert.throws(() => failed(bad), /Give a percentage/);
  }
});

Deno.test("repeats show what varies from run to run, which one pair takes for a change", () => {
  const runs = (...speeds: number[]) =>
    speeds.map((speed) => independentRun(speed * 1000, 500, (random) => speed * tight(random)));
  const [before, after] = [runs(0.9, 1.0, 1.12), runs(1.1, 0.93, 1.04)];
  assert.equal(compareReports(before[0]!, after[0]!, "10").exit_code, 3);
  assert.deepEqual(found(compareReports(before, after, "10"), "better", "worse"), []);
  const slower = compareReports(runs(0.99, 1.0, 1.01), runs(1.19, 1.2, 1.21), "10");
  const median = slower.stages[0]!.metrics.find(({ metric }) => metric === "ttft.p50")!;
  assert.ok(median.regression && Math.abs(median.change! - 0.2) < 0.01, JSON.stringify(median));
});

Deno.test("a server 15% slower is caught, and fails only past the limit", () => {
  const [a, b] = [queuedRun(1, 0.3), queuedRun(2, 0.345)];
  assert.ok(found(compareReports(a, b), "worse").includes("tpot.mean"));
  assert.ok(found(compareReports(b, a), "better").includes("tpot.mean"));
  assert.equal(compareReports(a, b).exit_code, 0);
  assert.equal(compareReports(a, b, "10").exit_code, 3);
  assert.equal(compareReports(a, b, "25").exit_code, 0);
  assert.equal(compareReports(b, a, "0").exit_code, 0);
  assert.throws(() => compareReports(a, b, "NaN"), /--max-regression/);
});

Deno.test("a growing backlog does not hide a loss of capacity", () => {
  const worse = found(compareReports(queuedRun(1, 1.3), queuedRun(2, 1.7)), "worse");
  assert.ok(worse.includes("requests_per_sec") && worse.includes("ttft.mean"), worse.join());
});

Deno.test("errors where there were none are a regression", () => {
  const comparison = compareReports(sample({}), sample({ errors: 1 }), "500");
  assert.equal(comparison.exit_code, 3);
  assert.ok(found(comparison, "unknown").includes("ttft.p50"));
  const { sentence } = outcomeOf(
    alone(compareReports(sample({}), sample({ errors: 1 }), "ttft=5")),
  );
  assert.match(sentence, /ttft\.p99, which only one side measured\. Beyond/);
});

Deno.test("what else differs is named, and a new seed is not", () => {
  assert.deepEqual(compareReports(sample({}), sample({ seed: 2 })).warnings, []);
  const other = sample({ stages: 2, inputTokens: 1000, events: true });
  const { warnings } = compareReports(sample({}), { ...other, tokenizer: null });
  assert.deepEqual(warnings.map((warning) => warning.code), [
    "run_incomplete",
    "stages_unmatched",
    "plans_differ",
    "tokenizers_differ",
    "prompt_lengths_differ",
  ]);
});

Deno.test("another server version or cache hit rate is named", () => {
  const [a, b] = [["0.10.2", 0.01], ["0.11.0", 0.86]].map(([version, rate]) => {
    const report = sample({});
    report.servers[0]!.version = version as string;
    report.summary.cache_hit_rate = rate as number;
    return report;
  });
  const said = compareReports(a!, b!).warnings.map(({ message }) => message).join("\n");
  assert.match(said, /0\.10\.2 in A.*0\.11\.0 in B/);
  assert.match(said, /hit rate is 1% in A, and 86% in B/);
});

Deno.test("searches differ when their brackets do not overlap", () => {
  const search = (rate: number, failed_rate: number) =>
    sample({ rate, duration: 1 }, { rate, failed_rate, ended_by: "tolerance" });
  assert.equal(compareReports(search(100, 105), search(98, 102)).search?.finding, "noise");
  const fallen = compareReports(search(100, 105), search(80, 84), "10");
  assert.deepEqual([fallen.search?.change, fallen.stages, fallen.exit_code], [-0.2, [], 3]);
});

function searches(...brackets: [held: number, failed: number | null][]) {
  return brackets.map(([rate, failed_rate]) => {
    const ended_by = failed_rate === null ? "client_limited" : "tolerance";
    return sample({ rate, duration: 1 }, { rate, failed_rate, ended_by });
  });
}

Deno.test("repeats neither narrow a search's bracket nor close an open one", () => {
  const finding = (a: ReturnType<typeof searches>, b: typeof a) =>
    compareReports(a, b, "5").search!.finding;
  const before = searches([47, 52], [47, 52], [47, 52]);
  // Both may have a limit of 48.
  assert.equal(finding(before, searches([40, 50], [40, 50], [40, 50])), "noise");
  assert.equal(finding(before, searches([20, null], [21, null], [20, null])), "unknown");
  assert.equal(finding(before, searches([30, 35], [30, 35], [30, 35])), "worse");
});

Deno.test("a lone run is taken to stray as far as the other side's repeats do", () => {
  const run = (speed: number) => independentRun(speed * 1000, 500, (it) => speed * tight(it));
  const isCleared = (limit: string) =>
    compareReports([0.95, 1, 1.05].map(run), run(1.001), `ttft.p50=${limit}`).conclusive;
  // With a deviation of 5%, the bound is 2.92 × 5% × √(1 + 1/3) = 17%, and 8% without the 1.
  assert.deepEqual([isCleared("13"), isCleared("22")], [false, true]);
});

Deno.test("a new tail is caught in repeats as in one run, but not from one bad repeat", () => {
  const spiked = (seed: number, times: number) =>
    independentRun(seed, 200, (random, index) => tight(random) * (index % 40 === 0 ? times : 1));
  const exitCode = (...times: number[]) =>
    compareReports(
      times.map((_, at) => spiked(at, 1)),
      times.map((each, at) => spiked(10 + at, each)),
      "ttft.p99=100",
    ).exit_code;
  assert.deepEqual([exitCode(8, 12), exitCode(8, 10, 14), exitCode(1, 1, 30)], [3, 3, 0]);
});

Deno.test("a run under a lighter load does not pass", () => {
  const [a, b] = [sample({ rate: 100 }), sample({ rate: 50 })];
  const { word, sentence } = outcomeOf(alone(compareReports(a, b, "ttft.p50=500")));
  assert.equal(word, "UNPROVEN");
  assert.match(sentence, /loads_differ/);
});

Deno.test("a pass is claimed only for the figures that have a limit", () => {
  const [a, b] = [1, 2].map((seed) => independentRun(seed, 500, tight));
  const headline = (limit: string) => outcomeOf(alone(compareReports(a!, b!, limit))).headline;
  assert.equal(headline("ttft.p50=50"), "No regression over 50% in ttft.p50.");
  assert.equal(headline("500"), "No regression over 500%.");
});
