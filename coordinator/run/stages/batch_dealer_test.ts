import assert from "node:assert/strict";
import { largeTest } from "../../../tests/support/size.ts";
import { startBatch } from "../../../tests/support/stand_ins/virtual_batch.ts";
import { joined, meanOpen } from "../../../tests/support/stand_ins/virtual_fleet.ts";

function upTo(count: number) {
  return Array.from({ length: count }, (_, index) => index);
}

function indicesOf(items: { index: number }[]) {
  return items.map(({ index }) => index).sort((a, b) => a - b);
}

Deno.test("a batch sends each row once, pairs it with its result, and ends by itself", async () => {
  const world = await joined({
    agents: [{}, {}, {}],
    answer: ({ index }) => ({ ms: 5 + index % 7 * 30 }),
  });
  const { finish, results, batch } = startBatch(world, 200, 5);
  const { stopped, requests } = await finish();
  assert.deepEqual(indicesOf(world.arrivals), upTo(200));
  assert.deepEqual(indicesOf(results), upTo(200));
  assert.ok(results.every(({ index, line }) => line === index + 1));
  assert.deepEqual([stopped, requests.succeeded, batch], [false, 200, { rows: 200, redealt: 0 }]);
});

Deno.test("a fast agent far from the coordinator is dealt enough to keep its slots full", async () => {
  const world = await joined({
    agents: [{}, {}],
    network: { delayMs: 75 },
    answer: ({ agent }) => ({ ms: agent === "a0" ? 20 : 500 }),
  });
  const { finish, startAt } = startBatch(world, 3000, 8);
  await finish();
  // The slots start 4 × 50 + 4 × 2 requests a second, so the rows last for 14 s.
  const open = meanOpen(world.arrivals, startAt + 4000, startAt + 12_000);
  assert.ok(open > 7.9 && open < 8.001, `${open} requests were open`);
});

Deno.test("a lost agent's unfinished rows are dealt again, and counted once", async () => {
  const world = await joined({ agents: [{}, {}], answer: () => ({ ms: 100 }) });
  const { finish, startAt, results, batch } = startBatch(world, 100, 4);
  world.time.at(startAt + 1000, () => world.agents[0]!.machine.frozenUntil = Infinity);
  await finish();
  assert.deepEqual(indicesOf(results), upTo(100));
  const sentBy = (id: string) =>
    new Set(indicesOf(world.arrivals.filter(({ agent }) => agent === id)));
  const sentByBoth = sentBy("a0").intersection(sentBy("a1")).size;
  assert.ok(sentByBoth >= 2, "the two requests that were open must be sent again");
  assert.ok(batch.redealt >= sentByBoth && batch.redealt < 50, `${batch.redealt} redealt`);
  assert.equal(world.state.record().dataset!.rows.kept, 100);
});

Deno.test("reading stops 20,000 rows past a row that has not ended", async () => {
  const world = await joined({
    agents: [{}],
    answer: ({ index }) => ({ ms: index === 0 ? 60_000 : 10 }),
  });
  const { finish, startAt, dataset, batch } = startBatch(world, 21_000, 50);
  let readMeanwhile = 0;
  world.time.at(startAt + 59_000, () => readMeanwhile = dataset.read);
  await finish();
  assert.deepEqual([readMeanwhile, batch.rows], [20_000 + 2 * 50, 21_000]);
});

largeTest("a fast agent's reserve of long rows is bounded by their size", async () => {
  const world = await joined({ agents: [{}], answer: () => ({ ms: 1 }) });
  const { finish, startAt, dataset, results } = startBatch(world, 100, 2, "x".repeat(1_000_000));
  let mostHeld = 0;
  for (let ms = 0; ms < 3000; ms += 10) {
    world.time.at(startAt + ms, () => mostHeld = Math.max(mostHeld, dataset.read - results.length));
  }
  await finish();
  // Two rows for each slot, and 8 MB.
  assert.deepEqual([mostHeld, results.length], [2 * 2 + 8, 100]);
});

Deno.test("reading waits while too much text waits to be written", async () => {
  const world = await joined({ agents: [{}] });
  const { finish, startAt, dataset, file, batch } = startBatch(world, 20, 2);
  file.waitingCharacters = 64_000_001;
  let readMeanwhile = NaN;
  world.time.at(startAt + 5000, () => {
    readMeanwhile = dataset.read;
    file.waitingCharacters = 0;
  });
  await finish();
  assert.deepEqual([readMeanwhile, batch.rows], [0, 20]);
});
