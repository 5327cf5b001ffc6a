import assert from "node:assert/strict";
import type { Row } from "../../../shared/content/rows.ts";
import { datasetOf } from "../../../tests/support/rows.ts";
import { largeTest } from "../../../tests/support/size.ts";
import {
  joined,
  near,
  type VirtualFleet,
  type VirtualFleetOptions,
} from "../../../tests/support/stand_ins/virtual_fleet.ts";
import { PinnedDealer } from "./pinned_dealer.ts";
import { RowSupply } from "./row_supply.ts";

const SHAPE = { kind: "trace", speed: 1 } as const;

function fleetFor(count: number, gapMs: number, options: VirtualFleetOptions) {
  const at = Float64Array.from({ length: count }, (_, index) => index * gapMs / 1000);
  return joined({ ...options, trace: { at } });
}

/** Index i has the row of line i + 1, and the virtual server notes that line less 1 as its index. */
async function replay(world: VirtualFleet, rowAt = (_index: number): Partial<Row> | null => ({})) {
  const { fleet, shares, state, time } = world;
  const schedule = world.scheduleOf(SHAPE)!;
  const source = {
    read: 0,
    next() {
      const row = rowAt(this.read++);
      return Promise.resolve(row ? { line: this.read, prompt: "row", ...row } : "empty" as const);
    },
  };
  const supply = new RowSupply(datasetOf(0), state, false);
  const errors: unknown[] = [];
  const parts = { fleet, supply, source, stage: world.stagesDealt, count: schedule.count };
  const dealer = new PinnedDealer({ ...parts, onError: (error) => errors.push(error) });
  const primed = dealer.prime(shares.deal(SHAPE, schedule), new AbortController().signal);
  assert.ok(await time.until(primed.then(() => true), 600_000));
  const stage = world.start(SHAPE, undefined, undefined, undefined, true);
  dealer.follow(stage.ledger);
  return { ...stage, source, errors };
}

function assertOnTime({ arrivals }: VirtualFleet, startAt: number, gapMs: number) {
  for (const { index, at } of arrivals) near(at - startAt, index * gapMs, 5);
  assert.equal(new Set(arrivals.map(({ index }) => index)).size, arrivals.length);
}

Deno.test("a row that cannot be sent leaves its own time empty, in regions with shares", async () => {
  const world = await fleetFor(100, 50, {
    agents: [{ region: "us" }, { region: "us", weight: 2 }, { region: "eu" }],
    plan: { fleet: { regions: { us: { share: 3 }, eu: { share: 1 } } } },
  });
  const { finish, startAt } = await replay(
    world,
    (index) => index === 0 || index === 99 ? null : index === 40 ? { prompt: "" } : {},
  );
  const { requests, tally, regions } = await finish();
  assertOnTime(world, startAt, 50);
  assert.ok(world.arrivals.every(({ index }) => ![0, 40, 99].includes(index)));
  const none = { failed: 0, cancelled: 0, unsent: 0, lost: 0 };
  assert.deepEqual(requests, { planned: 97, succeeded: 97, ...none });
  assert.deepEqual([tally.counters.times_left_empty, tally.counters.rows_late], [3, 0]);
  near(regions.get("eu")!.requests.planned, 24, 2);
});

Deno.test("rows follow their indices to an heir and on to a joiner, and are counted once", async () => {
  const world = await fleetFor(600, 20, { agents: [{}, {}, {}], network: { delayMs: 20 } });
  world.admitJoiners();
  const { finish, startAt } = await replay(world);
  world.time.at(startAt + 2000, () => world.agents[0]!.agent.leave());
  world.time.at(startAt + 4000, () => world.addAgent());
  const { requests, tally } = await finish();
  assertOnTime(world, startAt, 20);
  assert.deepEqual([world.arrivals.length, requests.planned, tally.counters.rows_late], [
    600,
    600,
    0,
  ]);
  assert.ok(world.arrivals.some(({ agent }) => agent === "a3"));
  assert.equal(world.state.record().dataset!.rows.kept, 600);
});

Deno.test("a lost agent's rows go to its heir, and only those due meanwhile are lost", async () => {
  const world = await fleetFor(300, 100, {
    agents: [{}, {}],
    plan: { fleet: { lease_seconds: 3 } },
  });
  const { finish, startAt } = await replay(world);
  world.time.at(startAt + 5000, () => world.agents[0]!.machine.frozenUntil = Infinity);
  const { requests } = await finish();
  assertOnTime(world, startAt, 100);
  assert.equal(world.arrivals.filter(({ index }) => index >= 150).length, 150);
  assert.deepEqual([requests.succeeded + requests.lost, requests.unsent], [300, 0]);
});

Deno.test("each of two stages gets its own rows", async () => {
  const world = await fleetFor(10, 100, { agents: [{}, {}] });
  for (const hole of [2, 7]) {
    await (await replay(world, (index) => index === hole ? null : {})).finish();
    const sent = world.arrivals.splice(0).map(({ index }) => index);
    assert.deepEqual(sent, [...Array(10).keys()].filter((index) => index !== hole));
  }
});

largeTest("no more than 50,000 rows are held, and the rest follow in time", async () => {
  const world = await fleetFor(52_000, 1, { agents: [{}, {}] });
  const { finish, startAt, source } = await replay(world);
  assert.equal(source.read, 50_000);
  const { requests, tally } = await finish();
  assertOnTime(world, startAt, 1);
  assert.deepEqual([requests.succeeded, tally.counters.rows_late], [52_000, 0]);
});

largeTest(
  "a fault in the file ends the run only once the rows before it have had their time",
  async () => {
    const world = await fleetFor(50_100, 0.2, { agents: [{}] });
    const { ledger, startAt, errors, finish } = await replay(
      world,
      (index) => index < 50_010 ? {} : assert.fail("changed"),
    );
    let early = NaN;
    world.time.at(startAt + 9000, () => early = errors.length);
    world.time.at(startAt + 10_500, () => ledger.stop());
    await finish();
    assert.deepEqual([early, world.arrivals.length], [0, 50_010]);
    assert.match(String(errors[0]), /changed/);
  },
);
