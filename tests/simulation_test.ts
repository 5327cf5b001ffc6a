import assert from "node:assert/strict";
import type { StageRecord } from "../coordinator/results/record.ts";
import type { StageBooks } from "../coordinator/fleet/ledger/stage_books.ts";
import { sum } from "../shared/collections.ts";
import { Random } from "../shared/load/random.ts";
import { isIdle, sharesOf, type StageShape } from "../shared/load/stage.ts";
import { sumRequests } from "../shared/metrics/request_counts.ts";
import { checkSessions, someSessionStage } from "./support/session_checks.ts";
import { sized } from "./support/size.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import { startBatch } from "./support/stand_ins/virtual_batch.ts";
import {
  closedLoop,
  joined,
  meanOpen,
  PROMPT,
  rate,
  VirtualFleet,
} from "./support/stand_ins/virtual_fleet.ts";
import { someGraph } from "./support/stand_ins/virtual_sessions.ts";

const FLEETS = 1500;
/** The last so many of them play sessions. */
const SESSION_FLEETS = 300;
/** How many of the fleets without sessions are run, and of those with. */
const [PLAIN_RUN, SESSIONS_RUN] = sized({
  quick: [100, 39],
  full: [FLEETS - SESSION_FLEETS, SESSION_FLEETS],
});
const SEEDS = [...Array(FLEETS).keys()]
  .filter((seed) => seed < PLAIN_RUN! || seed >= FLEETS - SESSIONS_RUN!);
const OUTAGE_MS = 8000;
const LEASE_MS = 3000;
const BATCH_ROWS = 40;
/** How far an agent's idea of a moment may be from the coordinator's, on the worst network. */
const SKEW_MS = 200;
const FAULTS = [
  "crash",
  "freeze",
  "mute",
  "deaf",
  "leave",
  "leave",
  "outage",
  "outage",
  "stop",
  "join",
  "replace",
  "replace",
] as const;

function pick<Item>(random: Random, items: readonly Item[]) {
  return items[random.below(items.length)]!;
}

function someShape(random: Random): StageShape {
  const concurrency = 1 + random.below(6);
  return pick<StageShape>(random, [
    rate(5 + random.below(20), 1 + random.below(6)),
    rate(5 + random.below(20), 1 + random.below(6), 0.5),
    { kind: "concurrent", concurrency, num_requests: 10 + random.below(60), duration: null },
    { kind: "concurrent", concurrency, num_requests: null, duration: 1 + random.below(3) },
    {
      kind: "concurrent",
      concurrency,
      num_requests: 10 + random.below(60),
      duration: 1 + random.below(3),
    },
    { kind: "trace", speed: pick(random, [0.5, 1, 2]) },
    { kind: "batch", concurrency },
    rate(0, 1 + random.below(3)),
  ]);
}

/** In a fleet with regions, half of the stages move the load. */
function someStage({ plan, corpus }: VirtualFleet, random: Random, isOnClock: boolean): StageShape {
  let shape = corpus ? someSessionStage(random, isOnClock) : someShape(random);
  const isUnfit = () =>
    "duration" in shape ? isOnClock && !shape.duration : isOnClock || plan.workloads !== undefined;
  while (isUnfit()) shape = someShape(random);
  const names = Object.keys(plan.fleet.regions ?? {});
  if (names.length === 0 || !("duration" in shape) || isIdle(shape) || random.below(2)) {
    return shape;
  }
  const shares = Object.fromEntries(names.map((name) => [name, random.below(3)]));
  shares[pick(random, names)]!++;
  return { ...shape, shares };
}

function someAgent(random: Random) {
  return {
    region: pick(random, ["us", "eu"]),
    weight: 1 + random.below(3),
    clockOffsetMs: random.uniform() * 1e6,
    clockRate: 1 + (random.uniform() - 0.5) * 1e-4,
  };
}

/** A third of the fleets run a mix. */
function someMix(seed: number) {
  const random = new Random(seed, 98);
  if (random.below(3)) return {};
  const names = ["a", "b", "c"].slice(0, 2 + random.below(2));
  return { workloads: names.map((name) => ({ name, share: 1 + random.below(9) })) };
}

function someFleet(seed: number, random: Random) {
  const agents = Array.from({ length: 1 + random.below(5) }, () => someAgent(random));
  const regions = Object.fromEntries(
    agents.map(({ region }) => [region, { share: 1 + random.below(3) }]),
  );
  // Rounded, so that some requests are due together.
  const at = Array.from({ length: 10 + random.below(40) }, () => random.below(30) / 10)
    .sort((a, b) => a - b);
  const turn = { pauseMs: 50 + random.below(200), finish() {} };
  return new VirtualFleet({
    seed,
    agents,
    graphs: seed < FLEETS - SESSION_FLEETS
      ? undefined
      : Array.from({ length: 1 + random.below(20) }, () => someGraph(random)),
    outageMs: pick(random, [0, OUTAGE_MS]),
    trace: { at: Float64Array.from(at) },
    prompt: random.below(5) ? PROMPT : { ...PROMPT, turn },
    plan: {
      ...someMix(seed),
      fleet: { lease_seconds: LEASE_MS / 1000, ...random.below(2) ? { regions } : {} },
      load: random.below(5) ? {} : { worker_max_concurrency: 1 + random.below(4), num_workers: 1 },
    },
    network: {
      drop: pick(random, [0, 0.02, 0.15]),
      repeat: pick(random, [0, 0.1]),
      delayMs: pick(random, [1, 20, 75]),
      jitterMs: pick(random, [0, 50, 300]),
    },
    answer: () => ({ ms: 20 + 400 * random.uniform() ** 2, failed: random.below(10) === 0 }),
  });
}

function strike(
  world: VirtualFleet,
  random: Random,
  fault: typeof FAULTS[number],
  stop: () => void,
) {
  const { machine, agent, region } = pick(random, world.agents);
  const until = world.time.now() + random.uniform() * (fault === "outage" ? 4 : 2) * LEASE_MS;
  const cut = (set: typeof world.mute, who = machine) => {
    set.add(who);
    world.time.at(until, () => set.delete(who));
  };
  if (fault === "crash") machine.frozenUntil = Infinity;
  if (fault === "freeze") machine.frozenUntil = Math.max(machine.frozenUntil, until);
  if (fault === "mute" || fault === "deaf") cut(world[fault]);
  if (fault === "outage") [world.mute, world.deaf].forEach((set) => cut(set, world.coordinator));
  if (fault === "leave") machine.run(() => agent.leave());
  if (fault === "join") world.addAgent(someAgent(random));
  if (fault === "replace") {
    // The new agent comes first, or soon after.
    const soon = () => world.time.now() + random.uniform() * 2000;
    world.time.at(soon(), () => world.addAgent({ ...someAgent(random), region }));
    world.time.at(soon(), () => machine.run(() => agent.leave()));
  }
  if (fault === "stop") stop();
}

interface Played {
  stage: StageRecord;
  books: StageBooks;
  startAt: number;
  stoppedAt: number | null;
  /** Replies to the stage before it may still be open. */
  isOnClock: boolean;
  /** The indices that reached a batch's file. */
  results: { index: number }[];
}

/** When each request of an evenly spaced stage or a trace is due, from the stage's start. */
function dueTimes(world: VirtualFleet, shape: StageShape) {
  if (shape.kind === "trace") {
    return [...world.options.trace!.at].map((at) => 1000 * at / shape.speed);
  }
  if (shape.kind !== "rate" || shape.burstiness !== null) return null;
  return Array.from({ length: shape.rate * shape.duration }, (_, at) => 1000 * at / shape.rate);
}

/** The most requests that a stage may send. */
function sizeOf(world: VirtualFleet, shape: StageShape) {
  if (shape.kind === "rate") return Math.round(shape.rate * shape.duration);
  if (shape.kind === "trace") return world.options.trace!.at.length;
  return shape.kind === "batch" ? BATCH_ROWS : shape.num_requests ?? Infinity;
}

/** Holds the report's counts against what the server saw, and against arithmetic. */
function checkCounts(world: VirtualFleet, played: Played, seen: Arrival[]) {
  const { stage } = played;
  const { planned, succeeded, failed, cancelled, unsent, lost } = stage.requests;
  const { shape } = stage;
  const reported = succeeded + failed + cancelled;
  const size = sizeOf(world, shape);
  assert.equal(reported + unsent + lost, planned);
  assert.ok(unsent >= 0 && lost >= 0 && planned <= size);
  assert.ok(reported <= seen.length, "a request was counted twice");
  if (shape.kind === "batch") return checkBatch(world, played, seen);

  assert.equal(
    new Set(seen.map(({ workload, index }) => `${workload} ${index}`)).size,
    seen.length,
    "an index was sent twice",
  );
  const isTimed = shape.kind === "concurrent" && shape.duration !== null;
  if (!isTimed && !stage.stopped) assert.equal(planned, size);
  if (!stage.uncounted) assert.ok(seen.length <= reported + lost, "a request went uncounted");
  if (lost === 0 && !stage.uncounted) {
    assert.equal(succeeded, seen.filter(({ outcome }) => outcome === "succeeded").length);
    assert.equal(failed, seen.filter(({ outcome }) => outcome === "failed").length);
    if (!isTimed && !stage.stopped) assert.equal(unsent, size - seen.length);
  }
  // Only a schedule makes a request due. Without one, time or a stop leaves nothing owed.
  if (isTimed || (shape.kind === "concurrent" && stage.stopped)) assert.equal(unsent, 0);
}

function checkTimes(world: VirtualFleet, { stage, startAt, stoppedAt }: Played, seen: Arrival[]) {
  const { shape, requests: { planned } } = stage;
  const due = dueTimes(world, shape);
  if (due === null) return;
  // In a mix an index is a workload's own, so it is the nth to arrive that has the nth time.
  const timeOf = ({ index }: Arrival, nth: number) => due[stage.workloads ? nth : index]!;
  assert.ok(seen.every((one, nth) => one.at > startAt + timeOf(one, nth) - SKEW_MS), "sent early");
  if (stoppedAt === null) return;
  const dueBy = (time: number) => due.filter((ms) => startAt + ms <= time).length;
  assert.ok(planned >= dueBy(stoppedAt - SKEW_MS), "a request due before the stop was forgotten");
  assert.ok(planned <= dueBy(stoppedAt + 2 * LEASE_MS), "a request was never due");
}

/** Each workload's counts hold by themselves, and its part of the stage follows from its share. */
function checkWorkloads(world: VirtualFleet, played: Played, seen: Arrival[]) {
  const { stage, books } = played;
  const parts = [...stage.workloads!.values()];
  assert.deepEqual(sumRequests(parts), stage.requests);
  const sizes = parts.map(({ shape }) => shape ? sizeOf(world, shape) : 0);
  assert.equal(sum(sizes), sizeOf(world, stage.shape));
  const shares = world.workloads.map(({ share }) => share);
  [...stage.workloads!].forEach(([name, { shape, ...part }], at) => {
    const own = seen.filter(({ workload }) => workload === name);
    assert.deepEqual(sumRequests([...part.regions.values()]), part.requests);
    assert.equal(part.tally.counters.succeeded, part.requests.succeeded);
    if (shape === null) return assert.deepEqual([own.length, part.requests.planned], [0, 0]);
    if (shape.kind === "rate") {
      assert.ok(Math.abs(sizes[at]! - sum(sizes) * shares[at]! / sum(shares)) < 1);
    }
    // One may have ended before the stop.
    const stopped = books.of(name)!.wasCutShort;
    checkCounts(world, { ...played, stage: { ...stage, ...part, shape, stopped } }, own);
  });
}

/** A row may be sent again, but only after it was cancelled or its agent has gone. */
function checkBatch(world: VirtualFleet, { stage, results }: Played, seen: Arrival[]) {
  const isGone = (agent: string) => world.fleet.members.find(({ id }) => id === agent)!.isGone;
  const mayGoAgain = ({ agent, outcome }: Arrival) => isGone(agent) || outcome === "cancelled";
  for (const sendings of Map.groupBy(seen, ({ index }) => index).values()) {
    assert.ok(sendings.slice(0, -1).every(mayGoAgain), "a row was sent twice");
  }
  const { succeeded, failed, unsent, lost } = stage.requests;
  assert.equal(new Set(results.map(({ index }) => index)).size, results.length);
  assert.deepEqual([succeeded + failed, unsent, lost], [results.length, 0, 0]);
  if (!stage.stopped) assert.equal(results.length, BATCH_ROWS);
}

function checkShares(world: VirtualFleet, shape: StageShape, seen: Arrival[]) {
  if (shape.kind !== "rate" || shape.shares === undefined) return;
  const whole = sum(Object.values(shape.shares));
  for (const [region, share] of Object.entries(shape.shares)) {
    const sent = seen.filter(({ agent }) => regionOf(world, agent) === region).length;
    assert.ok(Math.abs(sent - seen.length * share / whole) < 2, `${region} sent ${sent}`);
  }
}

function regionOf({ agents }: VirtualFleet, agent: string) {
  return agents.find(({ id }) => id === agent)!.region;
}

/** Without faults or a cap, everything asked for is sent, and no slot stands empty. */
function checkUntroubled(
  world: VirtualFleet,
  { stage, startAt, isOnClock }: Played,
  seen: Arrival[],
) {
  const { shape, requests: { planned, succeeded, failed } } = stage;
  assert.equal(succeeded + failed, planned);
  checkShares(world, shape, seen);
  if (shape.kind !== "concurrent" || shape.duration === null || isOnClock) return;
  const endAt = startAt + 1000 * shape.duration;
  assert.ok(seen.every(({ at }) => at < endAt + SKEW_MS), "sent after the end");
  // A lossy network can delay the order to start, and a count can run out.
  if (world.options.network!.drop! > 0 || shape.num_requests !== null) return;
  // A user who pauses after a reply keeps the slot.
  const pauseMs = world.options.prompt!.turn?.pauseMs ?? 0;
  const turns = seen.map((arrival) => ({
    ...arrival,
    endedAt: arrival.endedAt! + (arrival.outcome === "succeeded" ? pauseMs : 0),
  }));
  const level = meanOpen(
    turns,
    startAt + SKEW_MS + world.options.network!.jitterMs!,
    endAt - SKEW_MS,
  );
  assert.ok(Math.abs(level - shape.concurrency) < 0.01, `a level of ${level} was held`);
}

function checkStage(world: VirtualFleet, played: Played, untroubled: boolean) {
  const { index, shape } = played.stage;
  const seen = world.arrivals.filter((arrival) => arrival.stage === index);
  const { graphs } = world.options;
  if (graphs) {
    return checkSessions(graphs, played.stage, seen, (agent) => regionOf(world, agent), untroubled);
  }
  (played.stage.workloads ? checkWorkloads : checkCounts)(world, played, seen);
  checkTimes(world, played, seen);
  const resting = Object.entries(sharesOf(shape) ?? {}).filter(([, share]) => share === 0);
  for (const [region] of resting) {
    assert.ok(
      seen.every(({ agent }) => regionOf(world, agent) !== region),
      `${region} had no share`,
    );
  }
  if ("concurrency" in shape && !played.isOnClock) {
    assert.ok(seen.every(({ open }) => open <= shape.concurrency), "the level was exceeded");
  }
  if (untroubled && !world.plan.load.worker_max_concurrency) checkUntroubled(world, played, seen);
}

/** Two stages that drain, or three that follow on the clock. `onStart` is given a way to stop each. */
async function play(world: VirtualFleet, random: Random, onStart: (stop: () => void) => void) {
  const isOnClock = random.below(3) === 0;
  const started = [];
  const played: Played[] = [];
  let nextAt: number | undefined;
  while (played.length < 2 && !played.at(-1)?.stage.stopped) {
    const shape = someStage(world, random, isOnClock);
    if (world.corpus && nextAt === undefined) await world.prime(shape);
    const begun = shape.kind === "batch"
      ? startBatch(world, BATCH_ROWS, shape.concurrency)
      : { ...world.start(shape, 2000, undefined, nextAt), results: [] };
    onStart(() => begun.books.stop());
    started.push(begun);
    if (isOnClock) nextAt = begun.startAt + begun.books.durationMs;
    if (isOnClock && started.length < 3) continue;
    for (const { books, startAt, finish, results } of started.splice(0)) {
      const stage = await finish();
      played.push({ stage, books, startAt, stoppedAt: books.stoppedAt, results, isOnClock });
    }
  }
  return played;
}

async function simulate(seed: number) {
  const random = new Random(seed, 99);
  const world = someFleet(seed, random);
  assert.ok(await world.join());
  world.admitJoiners(random.below(1000));
  const changes: { agent: string; at: number; isMember: boolean }[] = [];
  const note = (isMember: boolean) => ({ info }: { info: { id: string } }) =>
    void changes.push({ agent: info.id, at: world.time.now(), isMember });
  world.fleet.observers.add({ onGone: note(false), onJoined: note(true) });
  const founders = world.agents.map(({ id }) => id);
  const faults = Array.from({ length: random.below(5) }, () => pick(random, FAULTS));
  const stops = [() => world.fleet.outage.stopWaiting()];
  for (const fault of faults) {
    world.time.at(
      world.time.now() + random.uniform() * 6000,
      () => strike(world, random, fault, () => stops.forEach((stop) => stop())),
    );
  }
  const played = await play(world, random, (stop) => stops.push(stop));
  await world.time.until(world.fleet.close(), 5000);
  world.time.advance(3 * LEASE_MS + 6000);

  for (const one of played) checkStage(world, one, faults.length === 0 && changes.length === 0);
  for (const { agent, at } of world.arrivals) {
    const latest = changes.findLast((change) => change.agent === agent && change.at < at);
    assert.ok(latest?.isMember ?? founders.includes(agent), `${agent} sent without a place`);
  }
  for (const { agent, machine } of world.agents) {
    assert.ok(machine.frozenUntil === Infinity || !agent.isBusy, "an agent was never freed");
  }
  const states = world.fleet.members.map(({ state }) => state);
  return {
    lost: states.includes("lost"),
    left: states.includes("left"),
    clean: states.every((state) => state === "active"),
    stopped: played.some(({ stage }) => stage.stopped),
    joinerSent: world.arrivals.some(({ agent }) => !founders.includes(agent)),
    mixedAndLost: played.some(({ stage }) => stage.workloads && stage.requests.lost > 0),
    overlapped: played[0]!.isOnClock,
    moved: played.some(({ stage }) => sharesOf(stage.shape)),
    sessionsLost: played.some(({ stage }) => stage.requests.sessions?.lost),
    sessionsMixed: played.some(({ stage }) => stage.workloads && stage.requests.sessions),
    sessionsLeft: played.some(({ stage }) => stage.tally.counters.sessions_cut_by_leaving > 0),
    sessionsFailed: played.some(({ stage }) => stage.tally.counters.calls_skipped > 0),
    rodeOut: played.some(({ stage }) => stage.tally.counters.held_for_outage > 0),
  };
}

Deno.test(`${SEEDS.length} seeded fleets with faults: counts add up, no index goes twice, each run ends`, async () => {
  const seen = new Map<string, number>();
  for (const seed of SEEDS) {
    const kinds = await simulate(seed).catch((cause) => {
      throw new Error(`fleet with seed ${seed}`, { cause });
    });
    for (const [kind, met] of Object.entries(kinds)) seen.set(kind, (seen.get(kind) ?? 0) + +!!met);
  }
  // The seeds must really reach each kind of trouble.
  for (const [kind, count] of seen) {
    const fleets = kind.startsWith("sessions") ? SESSIONS_RUN! : SEEDS.length;
    assert.ok(count > fleets / 40, `${kind}: ${count}`);
  }
});

Deno.test("seeded closed loops hold their level until the count or the time runs out", async () => {
  for (let seed = 0; seed < sized({ quick: 15, full: 100 }); seed++) {
    const random = new Random(seed, 7);
    const replyMs = Array.from({ length: 1 + random.below(4) }, () => 500 + random.below(3000));
    const world = await joined({
      seed,
      agents: replyMs.map(() => ({ weight: 1 + random.below(3) })),
      answer: ({ agent }) => ({ ms: replyMs[Number(agent.slice(1))]! * (0.5 + random.uniform()) }),
    });
    const [concurrency, num_requests] = [1 + random.below(8), 40 + random.below(60)];
    const duration = pick(random, [null, 5, 15, 1000]);
    const shape = { ...closedLoop(concurrency, { num_requests }), duration };
    const { startAt, finish } = world.start(shape, 10_000);
    await finish(2e6);
    const { arrivals } = world;
    const endAt = startAt + 1000 * (duration ?? Infinity);
    const lastAt = arrivals.at(-1)!.at;
    assert.ok(arrivals.length <= num_requests && lastAt < endAt + 1, `seed ${seed}: sent too much`);
    const level = meanOpen(arrivals, startAt, arrivals.length === num_requests ? lastAt : endAt);
    // A slot is empty only while the message that passes it a waiting request is on its way.
    assert.ok(level > 0.99 * concurrency, `seed ${seed}: ${level} of ${concurrency} were open`);
  }
});
