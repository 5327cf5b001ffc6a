import assert from "node:assert/strict";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { Random } from "../shared/load/random.ts";
import type { StageShape } from "../shared/load/stage.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import {
  closedLoop,
  joined,
  near,
  rate,
  type VirtualFleet,
} from "./support/stand_ins/virtual_fleet.ts";

// What is reported of stages whose replies end in a later one, on virtual time.

interface Drill {
  shapes: StageShape[];
  thresholds?: string[];
  regions?: string[];
  /** `at` counts from the run's start. */
  replyMs(request: Arrival): number;
  meanwhile?(world: VirtualFleet, startAt: number): void;
}

/** Deals each stage a lease ahead, as a run does. */
async function play({ shapes, thresholds = [], regions = ["us"], replyMs, meanwhile }: Drill) {
  let startAt = 0;
  const world = await joined({
    agents: regions.map((region) => ({ region })),
    outageMs: 60_000,
    plan: {
      load: { drain: false, stages: [{ rate: 1, duration: 300 }, { rate: 1, duration: 300 }] },
      fleet: { regions: Object.fromEntries(regions.map((name) => [name, {}])) },
      thresholds,
    },
    answer: (request) => ({ ms: replyMs({ ...request, at: request.at - startAt }) }),
  });
  world.admitJoiners();
  let nextAt = startAt = world.time.now() + world.fleet.leadMs;
  meanwhile?.(world, startAt);
  const begun = shapes.map((shape) => {
    world.time.advance(Math.max(0, nextAt - 10_000 - world.time.now()));
    const stage = world.start(shape, 120_000, undefined, nextAt);
    nextAt += 1000 * (shape as { duration: number }).duration;
    return stage;
  });
  for (const { finish } of begun) await finish(500_000);
  world.state.ending = { kind: "completed" };
  return buildReport(world.state.record());
}

const thrice = (shape: StageShape) => [shape, shape, shape];
const timed = (users: number, duration: number) => closedLoop(users, { duration });

Deno.test("a server that keeps up shows the rate sent, however its replies differ in length", async () => {
  const random = new Random(1);
  const report = await play({
    shapes: thrice(rate(10, 30)),
    replyMs: () => 1000 + 19_000 * random.uniform(),
  });
  for (const { requests_per_sec } of [...report.stages, report.summary]) {
    near(requests_per_sec, 10, 0.01);
  }
});

Deno.test("a few quick replies show no more than the rate sent, and the regions' rates add up", async () => {
  const report = await play({
    shapes: thrice(rate(1, 2)),
    regions: ["us", "eu"],
    replyMs: () => 200,
  });
  for (const { requests_per_sec } of [...report.stages, report.summary]) {
    near(requests_per_sec, 1, 1e-9);
  }
  for (const { regions } of [...report.stages, report]) {
    near(regions.eu!.requests_per_sec, 0.5, 1e-9);
  }
});

Deno.test("a server that falls behind shows what it served, in the region where it did", async () => {
  // eu serves 5 a second, one after another.
  let freeAt = 0;
  const replyMs = ({ agent, at }: Arrival) =>
    agent === "a0" ? 200 : (freeAt = Math.max(freeAt, at) + 200) - at;
  const report = await play({ shapes: thrice(rate(20, 20)), regions: ["us", "eu"], replyMs });
  for (const { regions } of [...report.stages, report]) {
    near(regions.eu!.requests_per_sec, 5, 0.1);
    near(regions.us!.requests_per_sec, 10, 0.1);
  }
});

Deno.test("a closed loop never shows more than its users could complete", async () => {
  const report = await play({ shapes: thrice(timed(9, 10)), replyMs: () => 9000 });
  for (const { requests_per_sec } of report.stages) near(requests_per_sec, 0.95, 0.051);
  near(report.summary.requests_per_sec, 1, 0.001);
});

Deno.test("a hang that holds the slots across a boundary shows in the next stage", async () => {
  const report = await play({
    shapes: [timed(8, 10), timed(8, 60)],
    thresholds: ["request_latency.p90 < 1s within 5s"],
    replyMs: ({ at }) => at > 9000 && at < 50_000 ? 50_000 - at : 200,
  });
  const { requests_per_sec, thresholds: [{ outcome, recovered_after }] } = report.stages[1]!;
  near(requests_per_sec, 800 / 60, 0.2);
  assert.equal(outcome, "missed");
  near(recovered_after!, 40, 1);
});

Deno.test("a region whose users all hang through a stage does not pass for resting", async () => {
  const report = await play({
    shapes: [timed(8, 10), timed(8, 60)],
    regions: ["us", "eu"],
    thresholds: ["region:* request_latency.p90 < 1s"],
    replyMs: ({ agent, at }) => agent === "a1" && at > 9000 ? 100_000 : 200,
  });
  assert.equal(report.exit_code, 4);
  assert.match(report.verdict, /stage 1, region:eu .* busy with an earlier stage/);
});

Deno.test("a steady throughput shows no dip at a boundary", async () => {
  const thresholds = ["requests_per_sec > 8 within 10s"];
  const report = await play({
    shapes: [rate(10, 30), rate(10, 30)],
    thresholds,
    replyMs: () => 8000,
  });
  assert.deepEqual(report.stages.map(({ thresholds }) => thresholds[0]!.recovered_after), [8, 0]);
});

Deno.test("slow replies that end after the load are no recovery", async () => {
  const thresholds = ["request_latency.p90 < 2s within 60s"];
  for (
    const shape of [timed(32, 30), timed(32, 100), rate(0.5, 41), rate(0.2, 5), rate(1, 70, 1)]
  ) {
    const { stages, exit_code } = await play({ shapes: [shape], thresholds, replyMs: () => 7000 });
    assert.equal(stages[0]!.thresholds[0]!.recovered_after, null);
    assert.equal(exit_code, (shape as { duration: number }).duration > 60 ? 3 : 4);
  }
});

Deno.test("a stage is not spoiled by an agent that went, and was made up for, before it began", async () => {
  const restarted = await play({
    shapes: [{ ...timed(4, 20), shares: { us: 1 } }, timed(4, 20)],
    regions: ["us", "eu"],
    replyMs: () => 200,
    meanwhile(world, startAt) {
      world.time.at(startAt + 12_000, () => world.agents[1]!.agent.leave());
      world.time.at(startAt + 14_000, () => world.addAgent({ region: "eu" }));
    },
  });
  assert.deepEqual([restarted.exit_code, restarted.stages[1]!.requests.succeeded], [0, 400]);
  for (const last of [timed(4, 5), closedLoop(4, { num_requests: 100 })]) {
    const { stages } = await play({
      shapes: [timed(4, 30), last],
      regions: ["us", "us"],
      replyMs: () => 200,
      meanwhile: (world, startAt) =>
        world.time.at(startAt + 12_000, () => world.agents[1]!.machine.frozenUntil = Infinity),
    });
    assert.deepEqual(stages.map(({ conclusion }) => conclusion.word), ["incomplete", "done"]);
    near(stages[1]!.requests.succeeded, 100, 4);
  }
});

Deno.test("a timed closed loop waits for the restart of its only sending region", async () => {
  const { agents } = await play({
    shapes: [{ ...timed(4, 30), shares: { eu: 1 } }],
    regions: ["us", "eu"],
    replyMs: () => 200,
    meanwhile(world, startAt) {
      world.time.at(startAt + 5000, () => world.agents[1]!.agent.leave());
      world.time.at(startAt + 9000, () => world.addAgent({ region: "eu" }));
    },
  });
  near(agents[2]!.requests.succeeded, 20 * 20.5, 10);
});
