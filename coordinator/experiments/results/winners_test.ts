import assert from "node:assert/strict";
import { Random } from "../../../shared/load/random.ts";
import type { Experiment, ExperimentRun } from "../schema.ts";
import { intervalOf, summedUp } from "./cells.ts";
import { failure } from "./figures.ts";
import { rulingsOf } from "./winners.ts";

type Changes = Partial<ExperimentRun>;

/** Each cell is a list of its runs. */
function ruling(...cellsRuns: Changes[][]) {
  const runs = cellsRuns.flatMap((own, cell) => own.map((changes) => ({ cell, ...changes })))
    .map((changes, index) => (
      { ...failure(""), outcome: "finished", exit_code: 0, index, ...changes } as ExperimentRun
    ));
  const unset = { matrix: {}, settings: {}, gpus: null, hourly_price: null, target_rate: null };
  const cells = cellsRuns.map((_, index) => {
    const name = "abc"[index]!;
    return summedUp({ ...unset, index, name, variant: name, contest: 0, seeks_load: false }, runs);
  });
  return rulingsOf({ cells, runs } as Experiment)[0]!;
}

function held(rates: number[], ceiling: (rate: number) => number | null = (it) => it): Changes[] {
  return rates.map((rate) => ({ capacity: { rate, ceiling: ceiling(rate), stage: 0 } }));
}

function took(times: number[], error_rate = 0, more = {}): Changes[] {
  return times.map((request_latency_p50) => {
    const figures = { request_latency_p50, error_rate };
    return {
      stages: [{ index: 0, load: "5/s", closed_loop: false, held: true, figures, ...more }],
    };
  });
}

Deno.test("an interval is Student's", () => {
  // The mean is 10, the deviation 1, and the tables give t = 4.303 for 2 degrees of freedom.
  const { mean, low, high } = intervalOf([9, 10, 11]);
  assert.deepEqual([mean, low!.toFixed(2), high!.toFixed(2)], [10, "7.52", "12.48"]);
  assert.deepEqual(intervalOf([4]), { mean: 4, low: null, high: null, runs: 1 });
});

Deno.test("a winner is named only where the evidence carries it", () => {
  const [slow, fast] = [[39, 40, 41], [59, 60, 61]];
  assert.equal(ruling(held(slow), held(fast)).winner, 1);
  assert.equal(ruling(held(slow), held(fast, () => null)).winner, 1);
  assert.equal(ruling(took(slow), took(fast)).winner, 0);
  const undecided: [RegExp, ...Changes[][]][] = [
    [/overlap/, held(slow), held([42, 43, 44])],
    [/c and b .* overlap/, held(slow), held(fast), held([60, 61, 62])],
    [/one run gives no interval/, held([40]), held([60])],
    [/a was not driven to its limit/, held(slow, () => null), held(fast)],
    // The one failed at 50/s and the other held 45/s, so either may be the faster.
    [/overlap/, held([40, 40, 40], () => 50), held([45, 45, 45], () => 50)],
    [/load generator/, took(slow), took(fast, 0, { client_limited: true })],
    [/a missed a threshold/, took(slow, 0, { held: false }), took(fast)],
    [/no result at 5\/s/, took(slow, 0, { held: null }), took(fast)],
    [/failed in a/, took(slow, 0.2), took(fast)],
    [/a run of a had no verdict/, held(slow).map((it) => ({ ...it, exit_code: 4 })), held(fast)],
    [/b failed under load/, held(slow), [...held(fast), { ...took([1])[0], outcome: "failed" }]],
    [/no run of a finished/, [{ outcome: "failed" }], held(fast)],
  ];
  for (const [reason, ...cells] of undecided) {
    assert.equal(ruling(...cells).winner, null);
    assert.match(ruling(...cells).text, reason);
  }
});

Deno.test("equal cells seldom get a winner, and a gap of 20% nearly always does", () => {
  const random = new Random(1);
  const noisy = (mean: number) => held([0, 1, 2].map(() => mean * (1 + 0.02 * random.normal())));
  const wins = (mean: number) =>
    Array.from({ length: 200 }).filter(() => ruling(noisy(100), noisy(mean)).winner !== null)
      .length;
  assert.ok(wins(100) <= 10);
  assert.ok(wins(120) >= 180);
});
