import assert from "node:assert/strict";
import type { StageShape } from "../shared/load/stage.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import { startBatch } from "./support/stand_ins/virtual_batch.ts";
import {
  closedLoop,
  joined,
  meanOpen,
  near,
  rate,
  type VirtualFleet,
} from "./support/stand_ins/virtual_fleet.ts";

// Stages on the clock, joiners and outages, on virtual time.

async function onClock(world: VirtualFleet, shapes: StageShape[], seconds: number) {
  const startAt = world.time.now() + world.fleet.leadMs;
  const begun = shapes.map((shape, at) =>
    world.start(shape, 60_000, undefined, startAt + 1000 * seconds * at)
  );
  const stages = [];
  for (const { finish } of begun) stages.push(await finish());
  return { startAt, stages };
}

function cutOff(world: VirtualFleet, from: number, to: number) {
  for (const set of [world.mute, world.deaf]) {
    world.time.at(from, () => set.add(world.coordinator));
    world.time.at(to, () => set.delete(world.coordinator));
  }
}

function assertEachOnce(arrivals: Arrival[], count = arrivals.length) {
  assert.deepEqual([new Set(arrivals.map(({ index }) => index)).size, arrivals.length], [
    count,
    count,
  ]);
}

Deno.test("an open loop on the clock keeps its spacing across every boundary", async () => {
  const world = await joined({ agents: [{}, {}, {}], answer: () => ({ ms: 5000 }) });
  const { startAt } = await onClock(world, new Array(24).fill(rate(10, 2)), 2);
  assert.equal(world.arrivals.length, 480);
  world.arrivals.forEach(({ at, stage }, nth) => {
    near(at - startAt, 100 * nth, 1);
    assert.equal(stage, Math.floor(nth / 20));
  });
});

Deno.test("a closed loop on the clock keeps its users: none idles, and none is added by a boundary", async () => {
  const world = await joined({
    agents: [{}, {}],
    answer: ({ index }) => ({ ms: 1700 + 300 * (index % 7) }),
  });
  const levels = [4, 4, 8, 8, 2, 2];
  const { startAt, stages } = await onClock(
    world,
    levels.map((it) => closedLoop(it, { duration: 5 })),
    5,
  );
  levels.forEach((level, at) => {
    const own = world.arrivals.filter(({ stage }) => stage === at);
    const from = startAt + 5000 * at;
    const most = Math.max(level, levels[at - 1] ?? 0);
    assert.ok(own.every(({ open, at }) => open <= most && at > from - 1 && at < from + 5001));
    assert.equal(stages[at]!.requests.succeeded, own.length);
    // After a step down, the level is reached as replies end.
    if (at !== 4) near(meanOpen(world.arrivals, from, from + 5000), level, 0.01);
  });
});

Deno.test("a joiner takes its share of a schedule back from those that stood in", async () => {
  const world = await joined({ agents: [{}, {}, {}] });
  world.admitJoiners();
  const { startAt, finish } = world.start(rate(90, 30));
  world.time.at(startAt + 2000, () => world.agents[0]!.agent.leave());
  world.time.at(startAt + 5000, () => world.addAgent());
  assert.equal((await finish()).requests.succeeded, 2700);
  assertEachOnce(world.arrivals, 2700);
  const late = Map.groupBy(
    world.arrivals.filter(({ at }) => at >= startAt + 10_000),
    ({ agent }) => agent,
  );
  assert.deepEqual([...late.keys()].sort(), ["a1", "a2", "a3"]);
  for (const sent of late.values()) near(sent.length, 600, 60);
});

Deno.test("an agent can be replaced a hundred times in one stage, and the load stays even", async () => {
  const world = await joined({ agents: [{}, {}, {}] });
  world.admitJoiners();
  const { startAt, finish } = world.start(rate(30, 420));
  for (let turn = 0; turn < 100; turn++) {
    world.time.at(startAt + 4000 * turn, () => world.addAgent());
    world.time.at(startAt + 4000 * turn + 2000, () => world.agents[turn]!.agent.leave());
  }
  assert.equal((await finish(500_000)).requests.succeeded, 12_600);
  assertEachOnce(world.arrivals, 12_600);
  for (const { at, index } of world.arrivals) near(at - startAt, index * 1000 / 30, 2);
  const last = Map.groupBy(world.arrivals.slice(-450), ({ agent }) => agent);
  for (const sent of last.values()) near(sent.length, 150, 45);
});

Deno.test("a joiner gets slots as they fall free, so a closed loop never exceeds its level", async () => {
  for (const end of [{ duration: 30 }, { num_requests: 360 }]) {
    const world = await joined({ agents: [{}, {}], answer: () => ({ ms: 500 }) });
    world.admitJoiners();
    const { startAt, finish } = world.start(closedLoop(6, end));
    world.time.at(startAt + 2000, () => world.agents[0]!.agent.leave());
    world.time.at(startAt + 5000, () => world.addAgent());
    assert.equal((await finish()).uncounted, false);
    assertEachOnce(world.arrivals);
    assert.ok(world.arrivals.every(({ open }) => open <= 6));
    const ofJoiner = world.arrivals.filter(({ agent }) => agent === "a2");
    near(meanOpen(ofJoiner, startAt + 10_000, startAt + 25_000), 3, 0.1);
  }
});

Deno.test("a joiner brings a deserted region back, and sends no burst of what was missed", async () => {
  const plan = { fleet: { regions: { us: {}, eu: {} } } };
  const world = await joined({ agents: [{ region: "us" }, { region: "eu" }], plan });
  world.admitJoiners();
  const { startAt, finish } = world.start(rate(20, 30));
  world.time.at(startAt + 2000, () => world.agents[1]!.agent.leave());
  world.time.at(startAt + 3000, () => world.addAgent({ region: "mars" }));
  world.time.at(startAt + 15_000, () => world.addAgent({ region: "eu" }));
  const { regions } = await finish();
  const sent = world.arrivals.filter(({ agent }) => agent === "a3");
  assert.ok(sent.every(({ at, index }) => at - startAt - 50 * index < 2100));
  // From 2.75 s until 2 s before the joiner was seated, at 15.6 s.
  near(regions.get("eu")!.requests.unsent, 108, 5);
  assert.equal(regions.get("us")!.requests.succeeded, 300);
  assertEachOnce(world.arrivals);
});

Deno.test("an outage stops the load at the lease's end, drops what fell due in it, and loses nothing", async () => {
  const world = await joined({ agents: [{}, {}], outageMs: 60_000, answer: () => ({ ms: 300 }) });
  const { startAt, finish } = world.start(rate(20, 60));
  cutOff(world, startAt + 5000, startAt + 30_000);
  const { requests, tally, clientLimits } = await finish();
  assert.deepEqual(
    world.arrivals.filter(({ at }) => at > startAt + 15_000 && at < startAt + 30_000),
    [],
  );
  for (const { at, index } of world.arrivals) near(at - startAt, 50 * index, 100);
  assert.equal(requests.succeeded + requests.cancelled, world.arrivals.length);
  assert.deepEqual([requests.lost, requests.unsent, clientLimits], [
    0,
    tally.counters.held_for_outage,
    [],
  ]);
  near(requests.unsent, 315, 15);
});

Deno.test("an outage that outlasts the wait ends the run, and frees the agents", async () => {
  const world = await joined({ agents: [{}, {}], outageMs: 20_000 });
  const { ledger, startAt, finish } = world.start(rate(20, 600));
  cutOff(world, startAt + 5000, startAt + 500_000);
  assert.ok((await finish()).stopped);
  near(ledger.endedAt! - startAt, 5000 + 10_000 + 20_000, 1100);
  world.time.advance(10_000);
  assert.ok(world.agents.every(({ agent }) => !agent.isBusy));
});

Deno.test("a batch sends again the rows that an outage cut, and finishes whole", async () => {
  const world = await joined({
    agents: [{}, {}],
    outageMs: 60_000,
    answer: () => ({ ms: 12_000 }),
  });
  const { startAt, finish, results } = startBatch(world, 12, 4);
  cutOff(world, startAt + 1000, startAt + 30_000);
  assert.equal((await finish()).requests.succeeded, 12);
  assert.equal(world.arrivals.filter(({ outcome }) => outcome === "cancelled").length, 4);
  assert.equal(new Set(results.map(({ index }) => index)).size, 12);
});

Deno.test("when the agent that is asked to share is cut off, another is asked", async () => {
  const replyMs = { a0: 100, a1: 2000, a2: 1000 };
  const world = await joined({
    agents: [{}, {}, {}],
    answer: ({ agent }) => ({ ms: replyMs[agent as keyof typeof replyMs] }),
  });
  const { startAt, finish } = world.start(closedLoop(3, { num_requests: 60 }));
  const { machine } = world.agents[1]!;
  for (const set of [world.mute, world.deaf]) {
    world.time.at(startAt + 1900, () => set.add(machine));
    world.time.at(startAt + 9400, () => set.delete(machine));
  }
  assert.equal((await finish()).requests.succeeded, 60);
  // a0 has sent its own 20 after 2 s.
  const next = world.arrivals.filter(({ agent }) => agent === "a0")[20]!;
  assert.ok(next.at - startAt < 2600, `its slot was empty until ${next.at - startAt} ms`);
});
