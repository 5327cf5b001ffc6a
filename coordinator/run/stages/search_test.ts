import assert from "node:assert/strict";
import * as fc from "fast-check";
import type { Search } from "../../results/answers/schema.ts";
import { searchLoad, type Step } from "./search.ts";

const RANGE = { over: "rate", min: 1, max: 1000, tolerance: 0.05 } as const;

function gist({ rate, failed_rate, ended_by }: Search) {
  return { rate, failed_rate, ended_by };
}

/** Searches a server that holds up to `capacity`; `change` alters what a step finds. */
async function search(capacity: number, change = (_rate: number): Partial<Step> => ({})) {
  const tried: number[] = [];
  const progress: Search[] = [];
  const found = await searchLoad(RANGE, (rate) => {
    tried.push(rate);
    return Promise.resolve({ held: rate <= capacity, clientLimited: false, ...change(rate) });
  }, (soFar) => progress.push(soFar));
  return { found: gist(found), tried, progress: progress.map(gist) };
}

Deno.test("a search doubles, then bisects", async () => {
  const { found, tried, progress } = await search(21.5);
  assert.deepEqual(tried, [1, 2, 4, 8, 16, 32, 24, 20, 22, 21]);
  assert.deepEqual(found, { rate: 21, failed_rate: 22, ended_by: "tolerance" });
  assert.deepEqual(progress.at(-1), { rate: 20, failed_rate: 22, ended_by: "stopped" });
});

Deno.test("any capacity in range is bracketed within the tolerance, in few steps", async () => {
  const capacities = fc.double({ min: 1, max: 999, noNaN: true });
  await fc.assert(
    fc.asyncProperty(capacities, async (capacity) => {
      const { found: { rate, failed_rate }, tried } = await search(capacity);
      assert.ok(rate! <= capacity && capacity < failed_rate! && failed_rate! <= rate! * 1.0500001);
      assert.ok(tried.length <= 16);
    }),
    { seed: 1 },
  );
});

Deno.test("a capacity outside the range ends the search at that end", async () => {
  assert.deepEqual((await search(0.5)).found, { rate: null, failed_rate: 1, ended_by: "min_rate" });
  const { found } = await search(5000);
  assert.deepEqual(found, { rate: 1000, failed_rate: null, ended_by: "max_rate" });
});

Deno.test("a client-limited step gives a lower bound, and its miss is not the server's", async () => {
  const limited = (rate: number) => ({ clientLimited: rate >= 16 });
  const atLeast = (rate: number) => ({ rate, failed_rate: null, ended_by: "client_limited" });
  assert.deepEqual((await search(100, limited)).found, atLeast(16));
  assert.deepEqual((await search(10, limited)).found, atLeast(8));
});

Deno.test("a step that cannot be judged leaves the bracket as it was", async () => {
  const { found } = await search(21.5, (rate) => rate === 24 ? { held: null } : {});
  assert.deepEqual(found, { rate: 16, failed_rate: 32, ended_by: "stopped" });
});

Deno.test("the plan's limit narrows a search without being held against the server", async () => {
  const capped = (rate: number): Partial<Step> =>
    rate > 21.5 ? { held: null, undecided: "plan_limited" } : {};
  const { found } = await search(100, capped);
  assert.deepEqual(found, { rate: 21, failed_rate: null, ended_by: "plan_limited" });
  const lower = (await search(18.5, capped)).found;
  assert.deepEqual(lower, { rate: 18.5, failed_rate: 19, ended_by: "tolerance" });
});

Deno.test("a search over a level tries whole numbers, each once, and gives no rate", async () => {
  for (const capacity of [1, 2, 5, 13, 19, 300]) {
    const tried: number[] = [];
    const found = await searchLoad({ ...RANGE, over: "concurrency_level" }, (level) => {
      tried.push(level);
      return Promise.resolve({ held: level <= capacity, clientLimited: false });
    }, () => {});
    assert.ok(tried.every(Number.isInteger) && new Set(tried).size === tried.length, `${tried}`);
    assert.deepEqual([found.rate, found.failed_rate, found.ended_by], [null, null, "tolerance"]);
    assert.ok(found.value! <= capacity && capacity < found.failed_value!);
    assert.ok(found.failed_value! - found.value! <= Math.max(1, 0.05 * found.value!));
  }
});
