import assert from "node:assert/strict";
import { closedLoop, joined } from "./support/virtual_fleet.ts";

// How a closed loop fills its slots and keeps them filled, on virtual time.

/** Milliseconds from the stage's start to the arrival that first fills every slot. */
async function rampMs(slots: number, end: Parameters<typeof closedLoop>[1], replyMs = 2000) {
  const world = await joined({ agents: [{}], answer: () => ({ ms: replyMs }) });
  const { startAt, finish } = world.start(closedLoop(slots, end), 60_000);
  await finish();
  return Math.round(world.arrivals.find(({ open }) => open === slots)!.at - startAt);
}

Deno.test("many slots are first filled half a millisecond apart, within a bound", async () => {
  assert.equal(await rampMs(201, { num_requests: 400 }), 100);
  assert.equal(await rampMs(2000, { num_requests: 2001 }), 500);
  assert.equal(await rampMs(201, { duration: 1 }), 50);
});

Deno.test("few slots, a single burst and quick replies get no ramp", async () => {
  assert.equal(await rampMs(128, { num_requests: 400 }), 0);
  assert.equal(await rampMs(400, { num_requests: 400 }), 0);
  assert.equal(await rampMs(400, { num_requests: 800 }, 20), 20);
});

Deno.test("a closed loop holds its level to the last request, however unequal its agents", async () => {
  const msOf: Record<string, number> = { a0: 1000, a1: 2000, a2: 8000 };
  const world = await joined({
    agents: [{}, {}, {}],
    answer: ({ agent }) => ({ ms: msOf[agent]! }),
  });
  const { startAt, finish } = world.start(closedLoop(6, { num_requests: 260 }), 60_000);
  const { requests } = await finish(400_000);
  assert.deepEqual([requests.planned, requests.succeeded, world.arrivals.length], [260, 260, 260]);
  // Two slots on each agent start 2 + 1 + 0.25 requests a second, so 260 take 80 s.
  assert.ok(Math.abs(world.arrivals.at(-1)!.at - startAt - 79_000) <= 1100);
  assert.ok(world.arrivals.every(({ open }) => open <= 6));
});
