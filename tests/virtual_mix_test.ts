import assert from "node:assert/strict";
import { earlyEndWarnings, partWarnings } from "../coordinator/run/stages/part_warnings.ts";
import { dealParts } from "../coordinator/fleet/stage_parts.ts";
import type { StageShape } from "../shared/load/stage.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import {
  closedLoop,
  joined,
  meanOpen,
  near,
  rate,
  type VirtualFleet,
} from "./support/stand_ins/virtual_fleet.ts";

const workloads = [{ name: "chat", share: 7 }, { name: "rag", share: 3 }];

function of({ arrivals }: VirtualFleet, name: string): Arrival[] {
  return arrivals.filter(({ workload }) => workload === name);
}

Deno.test("a workload that hangs at the cap leaves the other's schedule whole", async () => {
  const world = await joined({
    agents: [{}, {}],
    plan: { workloads, load: { worker_max_concurrency: 5 } },
    answer: ({ workload }) => ({ ms: workload === "rag" ? 1e6 : 50 }),
  });
  const { startAt, finish } = world.start(rate(10, 20));
  const stage = await finish();

  const counts = (name: string) => Object.values(stage.workloads!.get(name)!.requests);
  // planned, succeeded, failed, cancelled, unsent, lost
  assert.deepEqual(counts("chat"), [140, 140, 0, 0, 0, 0]);
  assert.deepEqual(counts("rag"), [60, 0, 0, 3, 57, 0]);
  const turns = [0, 2, 3, 4, 6, 7, 9];
  for (const { index, at } of of(world, "chat")) {
    near(at - startAt, 1000 * Math.floor(index / 7) + 100 * turns[index % 7]!, 2);
  }
  assert.equal(stage.workloads!.get("chat")!.tally.counters.held_for_slot, 0);
});

Deno.test("in a closed loop, a workload that hangs keeps to its own slots", async () => {
  const world = await joined({
    agents: [{}, {}, {}],
    plan: { workloads },
    answer: ({ workload }) => ({ ms: workload === "rag" ? 1e6 : 50 }),
  });
  const { startAt, finish } = world.start(closedLoop(10, { duration: 5 }));
  await finish();
  near(meanOpen(of(world, "chat"), startAt + 10, startAt + 4990), 7, 0.01);
  assert.equal(of(world, "rag").length, 3);
});

Deno.test("the few slots or requests of several workloads are spread over regions and agents", async () => {
  const world = await joined({
    agents: [{ region: "us" }, { region: "us" }, { region: "eu" }, { region: "eu" }],
    plan: {
      workloads: ["a", "b", "c", "d"].map((name) => ({ name, share: 1 })),
      fleet: { regions: { us: {}, eu: {} } },
    },
  });
  await world.start(closedLoop(4, { num_requests: 40 })).finish();
  const byAgent = Map.groupBy(world.arrivals, ({ agent }) => agent);
  assert.deepEqual([...byAgent.values()].map(({ length }) => length), [10, 10, 10, 10]);
  world.arrivals.length = 0;
  await world.start(rate(4, 1)).finish();
  assert.deepEqual(world.arrivals.map(({ agent }) => agent).sort(), ["a0", "a1", "a2", "a3"]);
});

Deno.test("a closed loop that one workload leaves early says so", async () => {
  let ragMs = 100;
  const world = await joined({
    agents: [{}],
    plan: { workloads },
    answer: ({ workload }) => ({ ms: workload === "rag" ? ragMs : 100 }),
  });
  const said = async () =>
    earlyEndWarnings(await world.start(closedLoop(10, { num_requests: 110 })).finish());
  assert.deepEqual(await said(), []);
  // Chat's 11 rounds end after 1.1 s, and the last of rag's begins after 4.4 s.
  ragMs = 440;
  assert.match((await said())[0]!.message, /without chat for the last 75%.*duration/);
});

Deno.test("a stage that is too small for the shares says how it is dealt", async () => {
  const world = await joined({ agents: [{}], plan: { workloads } });
  const said = (shape: StageShape) =>
    partWarnings(0, shape, world.workloads, dealParts(world.workloads, shape, 0))
      .map(({ message }) => message).join();
  assert.match(said(closedLoop(1, { duration: 1 })), /has 1 slot.* chat 1, rag none.*concurrency/);
  assert.match(said(closedLoop(2, { duration: 1 })), /has 2 slots.* chat 1, rag 1\./);
  assert.match(said(closedLoop(10, { num_requests: 1 })), /1 request.* rag none.*num_requests/);
  assert.match(said(rate(1, 1)), /has 1 request.* chat 1, rag none.*rate or duration/);
  for (const shape of [closedLoop(16, { duration: 1 }), rate(5, 5), rate(0, 5)]) {
    assert.equal(said(shape), "");
  }
  const stage = await world.start(closedLoop(1, { num_requests: 5 })).finish();
  assert.deepEqual([...stage.workloads!.values()].map((it) => it.requests.planned), [5, 0]);
});

Deno.test("a leaver's requests of every workload go to the others and to a joiner", async () => {
  const world = await joined({ agents: [{}, {}], plan: { workloads } });
  world.admitJoiners();
  const { startAt, finish } = world.start(rate(20, 30));
  const { machine, agent } = world.agents[0]!;
  world.time.at(startAt + 5000, () => machine.run(() => agent.leave()));
  world.time.at(startAt + 8000, () => world.addAgent());
  const stage = await finish();

  for (const [name, size] of [["chat", 420], ["rag", 180]] as const) {
    const seen = of(world, name);
    assert.deepEqual([seen.length, new Set(seen.map(({ index }) => index)).size], [size, size]);
    assert.equal(stage.workloads!.get(name)!.requests.succeeded, size);
    const late = seen.filter(({ at }) => at > startAt + 15_000);
    near(late.filter(({ agent }) => agent === "a2").length / late.length, 0.5, 0.1);
  }
  const { timeline } = world.state.record();
  assert.deepEqual(timeline.slice(0, 30).map(({ planned }) => planned), Array(30).fill(20));
});

Deno.test("every workload has the adapters' split", async () => {
  const lora_traffic_split = [{ name: "x", split: 0.5 }, { name: "y", split: 0.5 }];
  const world = await joined({
    agents: [{}, {}],
    plan: { workloads, load: { lora_traffic_split } },
  });
  await world.start(rate(100, 10)).finish();
  for (const [name, half] of [["chat", 350], ["rag", 150]] as const) {
    near(of(world, name).filter(({ adapter }) => adapter === "x").length, half, 3);
  }
});
