import assert from "node:assert/strict";
import { sum } from "../collections.ts";
import { Random } from "./random.ts";
import { scheduleOf } from "./schedule.ts";
import type { StageShape } from "./stage.ts";
import { closedParts, partsOf } from "./workload_parts.ts";

function rate(rate: number, end_rate: number, duration: number, burstiness: number | null = null) {
  return { kind: "rate", rate, end_rate, duration, burstiness } as const;
}

function timesOf(shape: StageShape, seed = 1): number[] {
  const { count, dueAt } = scheduleOf(shape, { seed, stage: 0, trace: null })!;
  return Array.from({ length: count }, (_, index) => dueAt(index));
}

Deno.test("evenly spaced workloads take turns", () => {
  const order: string[] = [];
  partsOf(rate(10, 10, 1), [7, 3]).forEach((part, at) => {
    for (const ms of timesOf(part!)) order[Math.round(ms / 100)] = "ab"[at]!;
  });
  assert.equal(order.join(""), "abaaabaaba");
});

Deno.test("the parts of a steady stage or a ramp have its arrivals among them, each once", () => {
  const random = new Random(5);
  for (let trial = 0; trial < 300; trial++) {
    const from = random.below(40);
    const whole = rate(from, random.below(2) ? from : random.below(40), 0.5 + random.below(9));
    const shares = Array.from({ length: 2 + random.below(6) }, () => 1 + random.below(9));
    const parts = partsOf(whole, shares).map((part) => timesOf(part!));
    const [expected, merged] = [timesOf(whole), parts.flat().sort((a, b) => a - b)];
    assert.equal(merged.length, Math.floor((whole.rate + whole.end_rate) / 2 * whole.duration));
    merged.forEach((ms, at) => assert.ok(Math.abs(ms - expected[at]!) < 1e-6));
    parts.forEach((times, at) => {
      assert.ok(Math.abs(times.length - merged.length * shares[at]! / sum(shares)) < 1);
      assert.deepEqual(times, times.toSorted((a, b) => a - b));
    });
  }
});

Deno.test("each part of a Poisson stage is a Poisson stream, and so is their sum", () => {
  const parts = partsOf(rate(100, 100, 100, 1), [7, 3]).map((part, at) => timesOf(part!, at));
  assert.deepEqual(parts.map(({ length }) => length), [7000, 3000]);
  for (const times of [...parts, parts.flat().sort((a, b) => a - b)]) {
    const mean = 100_000 / times.length;
    const squares = times.slice(1).map((ms, at) => (ms - times[at]! - mean) ** 2);
    assert.ok(Math.abs(Math.sqrt(sum(squares) / squares.length) / mean - 1) < 0.06);
  }
});

Deno.test("slots and requests go by share, and each workload has one while there are enough", () => {
  const dealt = (...asked: Parameters<typeof closedParts>) =>
    closedParts(...asked).map(({ slots, requests }) => `${slots}:${requests}`).join(" ");
  assert.equal(dealt(10, 100, [7, 3]), "7:70 3:30");
  assert.equal(dealt(2, 100, [7, 3]), "1:70 1:30");
  assert.equal(dealt(4, null, [98, 1, 1]), "2:null 1:null 1:null");
  assert.equal(dealt(4, 8, [95, 5]), "3:7 1:1");
  assert.equal(dealt(1, 100, [3, 7]), "0:0 1:100");
  assert.equal(dealt(8, 2, [1, 2, 2]), "0:0 4:1 4:1");
});
