import assert from "node:assert/strict";
import { Random } from "../../shared/load/random.ts";
import { scheduleOf } from "../../shared/load/schedule.ts";
import { QUARTERS, QueueTrend } from "../../shared/metrics/queue_trend.ts";
import { queueGrowth } from "./queue_growth.ts";

const SEEDS = Array.from({ length: 20 }, (_, seed) => seed);
const USUAL = {
  slots: 8,
  ms: 200,
  burstiness: null as number | null,
  seed: 1,
  spread: 0,
  streams: true,
  duration: 3,
};

/** A stage against a first-come, first-served server. The usual one serves 40 a second. */
function growthAt(rate: number, changes: Partial<typeof USUAL> = {}) {
  const { slots, ms, burstiness, seed, spread, streams, duration } = { ...USUAL, ...changes };
  const shape = { kind: "rate", rate, end_rate: rate, duration, burstiness } as const;
  const schedule = scheduleOf(shape, { seed, stage: 0, trace: null })!;
  const random = new Random(seed);
  const freeAt = Array(slots).fill(0);
  const trend = new QueueTrend();
  for (let index = 0; index < schedule.count; index++) {
    const at = schedule.dueAt(index);
    const wait = Math.max(0, freeAt.sort((a, b) => a - b)[0] - at);
    const service = ms * (1 + spread * (2 * random.uniform() - 1));
    freeAt[0] = at + wait + service;
    const ttft = streams ? wait + service / 4 : NaN;
    const quarter = Math.floor(QUARTERS * index / schedule.count);
    trend.record(quarter, at - index * 1000 / rate, ttft, wait + service);
  }
  return queueGrowth(trend, duration);
}

Deno.test("a queue grows by the share of the load that is too much", () => {
  for (const rate of [42, 52.5, 80]) {
    for (const streams of [true, false]) {
      assert.ok(Math.abs(growthAt(rate, { streams })! / (rate / 40 - 1) - 1) < 0.1, `${rate}`);
    }
  }
  assert.ok(growthAt(48, { slots: 80, ms: 2000 }), "replies of 2 s");
  for (const seed of SEEDS) assert.ok(growthAt(52.5, { burstiness: 1, seed }), `seed ${seed}`);
});

Deno.test("long, uneven or bunched, a load that the server can bear shows no growth", () => {
  assert.deepEqual([1, 20, 40].map((rate) => growthAt(rate)), [null, null, null]);
  for (const seed of SEEDS) {
    assert.equal(growthAt(36, { burstiness: 1, seed }), null);
    assert.equal(growthAt(32, { burstiness: 0.3, seed }), null);
    for (const rate of [4, 50]) {
      assert.equal(growthAt(rate, { slots: 1000, ms: 15_000, spread: 0.9, seed }), null);
    }
  }
});

// docs/verdicts.md gives these figures.
Deno.test("near its limit, a server's verdict is surer in a longer stage", () => {
  const overloadedOf100 = (duration: number, spread: number) =>
    [32, 38, 42, 48].map((rate) =>
      Array.from({ length: 100 }, (_, seed) => growthAt(rate, { duration, spread, seed }))
        .filter(Boolean).length
    );
  assert.deepEqual(overloadedOf100(3, 0), [0, 0, 100, 100]);
  assert.deepEqual(overloadedOf100(3, 0.9), [0, 3, 48, 100]);
  assert.deepEqual(overloadedOf100(30, 0.9), [0, 0, 91, 100]);
});
