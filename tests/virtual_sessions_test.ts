import assert from "node:assert/strict";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { withSessionCounts } from "../coordinator/run/prepare/session_sources.ts";
import { scheduleOf } from "../shared/load/schedule.ts";
import { planSchema } from "../shared/plan/schema.ts";
import { slotServer } from "./support/stand_ins/slot_server.ts";
import {
  joined,
  near,
  PROMPT,
  type VirtualFleetOptions,
} from "./support/stand_ins/virtual_fleet.ts";
import {
  bySession,
  chain,
  type Graph,
  judgeSession,
  sessionStage,
} from "./support/stand_ins/virtual_sessions.ts";
import { assertViewsAgree } from "./support/views.ts";

// Stages of sessions, played by real agents on virtual time. Unless a test says so, a reply takes 100 ms.

type World = Awaited<ReturnType<typeof joined>>;
type Options = Partial<VirtualFleetOptions> & { load?: object };

const FORK: Graph = [
  { parents: [], pauseMs: 0 },
  { parents: [0], pauseMs: 50 },
  { parents: [0], pauseMs: 80 },
  { parents: [1, 2], pauseMs: 200 },
];

function worldOf(graphs: readonly Graph[], { load, plan, ...options }: Options = {}) {
  return joined({
    agents: [{}],
    graphs,
    answer: () => ({ ms: 100 }),
    ...options,
    plan: {
      ...plan,
      load: {
        type: "trace_session_replay",
        stages: [{ concurrent_sessions: 1, num_sessions: 1 }],
        ...load,
      },
    },
  });
}

async function begin(world: World, stage: object, graceMs = 5000) {
  await world.prime(sessionStage(stage));
  return world.start(sessionStage(stage), graceMs);
}

async function play(world: World, stage: object, graceMs?: number) {
  return (await begin(world, stage, graceMs)).finish(1e6);
}

function reportOf({ state }: World, thresholds: string[] = []) {
  const record = state.record();
  const plan = { ...record.plan, thresholds };
  const report = buildReport({ ...record, plan, ending: { kind: "completed" } });
  assertViewsAgree(report);
  return { ...report, codes: report.warnings.map(({ code }) => code) };
}

function fates(changes: object) {
  return {
    succeeded: 0,
    failed: 0,
    cancelled: 0,
    unsent: 0,
    lost: 0,
    skipped_requests: 0,
    ...changes,
  };
}

function ordinalsIn({ arrivals }: World, stage: number) {
  return bySession(arrivals.filter((one) => one.stage === stage)).map(([first]) => first!.ordinal!)
    .sort((a, b) => a - b);
}

Deno.test("a session's calls overlap, join and pause as its graph says", async () => {
  const world = await worldOf([FORK]);
  const { startAt, finish } = await begin(world, { concurrent_sessions: 1, num_sessions: 2 });
  await finish();
  const times = world.arrivals.map(({ at }) => Math.round(at - startAt));
  assert.deepEqual(times, [0, 150, 180, 480, 580, 730, 760, 1060]);
  const { summary, stages, exit_code, codes } = reportOf(world, ["session_duration.max < 0.6s"]);
  assert.deepEqual(summary.sessions, fates({ planned: 2, succeeded: 2 }));
  assert.deepEqual(summary.requests, {
    planned: 8,
    succeeded: 8,
    failed: 0,
    cancelled: 0,
    unsent: 0,
    lost: 0,
  });
  near(summary.session_duration!.mean, 0.58, 0.002);
  near(summary.schedule_delay!.max, 0, 0.001);
  assert.deepEqual([exit_code, stages[0]!.planned_rate, codes], [0, null, ["sessions_reused"]]);
  assert.equal(reportOf(world, ["session_duration.max < 0.5s"]).exit_code, 3);
});

Deno.test("skipped requests count against goodput, and a failed session's slot backs off", async () => {
  const world = await worldOf([FORK, FORK], {
    answer: ({ index, call }) => ({ ms: 100, failed: index === 0 && call === 1 }),
    load: { on_error: { pause: 1 } },
    plan: { report: { goodput: { constraints: { request_latency: 1 } } } },
  });
  const { startAt, finish } = await begin(world, { concurrent_sessions: 1, num_sessions: 2 });
  await finish();
  const { summary, codes } = reportOf(world);
  assert.deepEqual(
    summary.sessions,
    fates({ planned: 2, succeeded: 1, failed: 1, skipped_requests: 1 }),
  );
  assert.deepEqual([summary.requests.planned, summary.goodput, summary.error_rate], [
    7,
    6 / 8,
    1 / 7,
  ]);
  near(world.arrivals[3]!.at - startAt, 280 + 1000, 1);
  assert.deepEqual([summary.session_duration!.count, codes], [1, ["requests_skipped"]]);
});

Deno.test("each stage takes the corpus's next sessions, and those a timed loop left unplayed", async () => {
  const world = await worldOf(Array(40).fill(chain(2)), { agents: [{}, {}] });
  await play(world, { concurrent_sessions: 2, num_sessions: 3 });
  await play(world, { concurrent_sessions: 2, duration: 0.5 });
  await play(world, { session_rate: 100, num_sessions: 31 });
  assert.ok(!reportOf(world).codes.includes("sessions_reused"));
  await play(world, { concurrent_sessions: 0, num_sessions: 2 });
  const from = (first: number, length: number) => Array.from({ length }, (_, at) => first + at);
  assert.deepEqual(
    [0, 1, 2, 3].map((stage) => ordinalsIn(world, stage)),
    [from(0, 3), from(3, 6), from(9, 31), from(0, 2)],
  );
  assert.equal(reportOf(world).summary.session_details!.reused, 2);
});

Deno.test("a stage without a count or a duration takes the rest of the corpus", () => {
  const counts = (...stages: object[]) => {
    const plan = planSchema.parse({
      server: { type: "mock" },
      load: { type: "trace_session_replay", stages },
    });
    return withSessionCounts(plan, { count: 10 }).load.stages.map((stage) => stage.num_sessions);
  };
  const rest = { concurrent_sessions: 2 };
  assert.deepEqual(counts({ ...rest, num_sessions: 3 }, rest, rest), [3, 7, 10]);
  assert.deepEqual(counts({ session_rate: 2, duration: 2 }, { session_rate: 1 }), [undefined, 6]);
  assert.deepEqual(counts({ concurrent_sessions: 0, duration: 5 }), [10]);
});

Deno.test("a count ends a ramp where the ramp has begun that many", () => {
  const ramp = { session_rate: 0, end_session_rate: 10, duration: 10 };
  const scheduled = (stage: object) =>
    scheduleOf(sessionStage(stage), { seed: 1, stage: 0, trace: null })!;
  const [whole, part] = [scheduled(ramp), scheduled({ ...ramp, num_sessions: 8 })];
  assert.deepEqual([whole.count, part.count, part.durationMs], [50, 8, 4000]);
  near(part.dueAt(7), whole.dueAt(7), 1e-6);
});

Deno.test("sessions that a closed loop's time cuts are no shortfall, but may hide a long one", async () => {
  const world = await worldOf([chain(2), chain(2), chain(2), chain(2, 60_000)]);
  const { startAt, finish } = await begin(world, { concurrent_sessions: 2, duration: 0.75 });
  const stage = await finish();
  assert.ok(
    world.arrivals.every(({ at, outcome }) => at < startAt + 750 && outcome === "succeeded"),
  );
  assert.ok(stage.end! < 1.5);
  const report = reportOf(world, [
    "request_latency.p50 < 1s",
    "error_rate < 1%",
    "session_duration.p50 < 1s",
  ]);
  assert.deepEqual(report.summary.sessions, fates({ planned: 6, succeeded: 5, cancelled: 1 }));
  assert.deepEqual([report.exit_code, report.status], [0, "complete"]);
  const { exit_code, thresholds } = reportOf(world, ["session_duration.max < 1s"]);
  assert.deepEqual([exit_code, thresholds[0]!.limited_by], [4, "plan"]);
});

Deno.test("a rate's last sessions get the grace to finish in", async () => {
  const world = await worldOf([chain(3, 900)], { agents: [{}, {}] });
  await play(world, { session_rate: 2, duration: 2 }, 1200);
  // They begin every 500 ms, and need 2 s for their last call to leave.
  const { summary, timeline, exit_code } = reportOf(world);
  assert.deepEqual(summary.sessions, fates({ planned: 4, succeeded: 3, cancelled: 1 }));
  assert.deepEqual([summary.requests.planned, summary.requests.succeeded, exit_code], [11, 11, 0]);
  assert.ok(timeline.every(({ planned }) => planned === null));
});

/** Stages of sessions of four turns, each rate for 20 s. */
async function atRates(
  rates: number[],
  answer: NonNullable<Options["answer"]>,
  options: Options = {},
) {
  const prompt = { ...PROMPT, outputTokens: 1000 };
  const plan = { report: { target_rate: 100 } };
  const world = await worldOf(options.graphs ?? [chain(4, 100)], {
    answer,
    prompt,
    plan,
    ...options,
  });
  for (const session_rate of rates) await play(world, { session_rate, duration: 20 }, 200_000);
  return world;
}

Deno.test("a rate of sessions over the server's capacity is overloaded, and not sized from", async () => {
  // A session takes 0.8 s of 8 slots, so 10 can begin each second. First turns are the quickest.
  const server = () => slotServer(8, ({ call }) => call === 0 ? 80 : 240);
  const world = await atRates([5, 30], server());
  const report = reportOf(world);
  const [light, heavy] = report.stages;
  assert.deepEqual([light!.conclusion.word, heavy!.conclusion.word], ["done", "overloaded"]);
  assert.deepEqual([report.knee!.evidence, report.knee!.stage], ["queue_growing", 0]);
  assert.deepEqual([report.sizing!.stage, report.sizing!.replicas], [0, 5]);
  const { steady } = heavy!;
  const stageAt = world.arrivals.find(({ stage }) => stage === 1)!.at;
  const ends = world.arrivals.map(({ endedAt }) => (endedAt! - stageAt) / 1000);
  const served = ends.filter((end) => end > 20 - steady!.seconds && end <= 20).length;
  near(steady!.requests_per_sec, served / steady!.seconds, 2);
  const alone = reportOf(await atRates([30], server()));
  assert.equal(alone.no_sizing_reason, "no rate of sessions was kept up");
});

Deno.test("sessions that outlast their stage show neither a queue nor a rate that holds", async () => {
  // It batches without limit, and slows down as the load builds up.
  const ends: number[] = [];
  function answer({ at }: { at: number }) {
    const ms = 1000 + 30 * ends.filter((end) => end > at).length;
    ends.push(at + ms);
    return { ms, tokens: 50 };
  }
  const world = await atRates([2], answer, { graphs: [chain(12, 500)] });
  const { conclusion, queue_growth, steady } = reportOf(world).stages[0]!;
  assert.deepEqual([conclusion.word, queue_growth, steady], ["filling", null, null]);
  const record = world.state.record();
  const load = { ...record.plan.load, search: { over: "session_rate" } as never };
  const plan = { ...record.plan, load, thresholds: ["request_latency.p50 < 60s"] };
  const [step] = buildReport({ ...record, plan, ending: { kind: "completed" } }).stages;
  assert.equal(step!.conclusion.held, null);
  assert.match(step!.conclusion.reason!, /still building up/);
});

Deno.test("on the clock, a rate's throughput is over the time in which its sessions sent", async () => {
  const stage = { session_rate: 2, duration: 1 };
  const world = await worldOf(Array(4).fill(chain(10, 900)), {
    load: { drain: false, stages: [stage, stage] },
  });
  const first = await begin(world, stage, 60_000);
  const second = world.start(sessionStage(stage), 60_000, undefined, first.startAt + 1000);
  await first.finish();
  await second.finish();
  // A session takes 9.1 s, and each stage's second one begins after 0.5 s.
  const { stages, summary } = reportOf(world);
  near(stages[0]!.requests_per_sec, 20 / 9.6, 0.01);
  near(summary.requests_per_sec, 40 / 10.6, 0.01);
});

Deno.test("a rate under a cap begins every session of a count, late, and says so", async () => {
  const world = await worldOf(Array(6).fill(chain(5)));
  await play(world, { session_rate: 10, concurrent_sessions: 2, num_sessions: 6 });
  const { summary, codes, stages } = reportOf(world);
  assert.deepEqual(summary.sessions, fates({ planned: 6, succeeded: 6 }));
  assert.equal(Math.max(...world.arrivals.map(({ open }) => open)), 2);
  near(summary.schedule_delay!.max, 0.6, 0.002);
  assert.deepEqual([codes, stages[0]!.client_limited], [["sessions_held"], false]);
});

Deno.test("sessions that a cap or a time-out keeps from beginning leave the plan as the limit", async () => {
  const stages: [object, RegExp, number][] = [
    [
      { session_rate: 10, concurrent_sessions: 1, duration: 1.2 },
      /its concurrent_sessions left 75%/,
      9,
    ],
    [{ concurrent_sessions: 1, num_sessions: 12, timeout: 1.2 }, /its timeout left 75%/, 9],
    [{ session_rate: 2, num_sessions: 12, timeout: 1.2 }, /its timeout left 75%/, 9],
  ];
  for (const [written, reason, unsent] of stages) {
    const world = await worldOf(Array(12).fill(chain(5)));
    assert.ok((await play(world, written)).end! < 2);
    const { summary, verdict, exit_code, conclusion } = reportOf(world);
    assert.match(verdict, reason);
    assert.deepEqual([summary.sessions!.unsent, exit_code, conclusion.limited_by], [
      unsent,
      4,
      "plan",
    ]);
  }
});

Deno.test("worker_max_concurrency caps requests, and their wait is no lag of the agent's", async () => {
  const world = await worldOf([Array(6).fill({ parents: [], pauseMs: 0 })], {
    load: { worker_max_concurrency: 2 },
  });
  await play(world, { concurrent_sessions: 1, num_sessions: 1 });
  const { summary, stages } = reportOf(world);
  assert.equal(Math.max(...world.arrivals.map(({ open }) => open)), 2);
  near(summary.schedule_delay!.max, 0.2, 0.002);
  assert.deepEqual([summary.held!.for_slot, stages[0]!.client_limited], [4, false]);
});

Deno.test("think time shapes the pauses, and a session keeps one adapter", async () => {
  const lora_traffic_split = [{ name: "a", split: 0.7 }, { name: "b", split: 0.3 }];
  const world = await worldOf([chain(3, 4000)], {
    agents: [{}, {}, {}],
    load: { think_time: { scale: 0.5, max: 1 }, lora_traffic_split },
  });
  await play(world, { concurrent_sessions: 0, num_sessions: 100 });
  const adapters = bySession(world.arrivals).map((calls) =>
    calls.map(({ adapter }) => adapter).join("")
  );
  assert.deepEqual(new Set(adapters), new Set(["aaa", "bbb"]));
  const report = reportOf(world);
  near(report.adapters.a!.sessions!.succeeded, 70, 2);
  near(report.summary.session_duration!.mean, 2.3, 0.005);
});

Deno.test("only a little more than the open sessions is read, and the level holds", async () => {
  const graphs = Array(5000).fill(chain(4, 400));
  const world = await worldOf(graphs, { agents: [{}, {}], network: { delayMs: 40 } });
  const { startAt, finish } = await begin(world, {
    concurrent_sessions: 40,
    num_sessions: 5000,
    duration: 16.1,
  });
  assert.ok(world.corpus!.reads <= 100, `${world.corpus!.reads} were read first`);
  await finish();
  const sessions = bySession(world.arrivals);
  sessions.forEach((seen) => judgeSession(graphs, seen));
  // A session takes 1.6 s, so each slot begins its eleventh at 16 s.
  assert.equal(sessions.length, 40 * 11);
  near(world.arrivals.at(-1)!.at - startAt, 16_000, 5);
  assert.ok(world.corpus!.reads <= sessions.length + 110, `${world.corpus!.reads} were read`);
});

Deno.test("a leaver's unbegun sessions go to its heir, and its open ones are cancelled", async () => {
  const world = await worldOf(Array(8).fill(chain(2, 10_000)), { agents: [{}, {}] });
  const { startAt, finish } = await begin(world, { concurrent_sessions: 2, num_sessions: 8 });
  world.time.at(startAt + 500, () => world.agents[0]!.agent.leave());
  await finish();
  assert.deepEqual(ordinalsIn(world, 0), [0, 1, 2, 3, 4, 5, 6, 7]);
  const { summary, verdict, codes } = reportOf(world);
  assert.deepEqual(summary.sessions, fates({ planned: 8, succeeded: 7, cancelled: 1 }));
  assert.match(verdict, /12.5% of the sessions were cancelled by an agent that left/);
  assert.ok(codes.includes("sessions_cancelled"));
});

Deno.test("an agent that is lost between two turns leaves no verdict", async () => {
  const world = await worldOf(Array(2).fill(chain(2, 5000)), { agents: [{}, {}] });
  const { startAt, finish } = await begin(world, { concurrent_sessions: 2, num_sessions: 2 });
  world.time.at(startAt + 2500, () => world.agents[0]!.machine.frozenUntil = Infinity);
  await finish();
  const { summary, exit_code } = reportOf(world);
  assert.deepEqual(summary.sessions, fates({ planned: 2, succeeded: 1, lost: 1 }));
  assert.deepEqual([summary.requests.lost, exit_code], [0, 4]);
});

Deno.test("a stop ends pausing sessions at once, and lets no further call fall due", async () => {
  const world = await worldOf([chain(2, 60_000), chain(50)]);
  const { startAt, books, finish } = await begin(world, {
    concurrent_sessions: 2,
    num_sessions: 9,
  });
  world.time.at(startAt + 250, () => books.stop());
  const { requests, end } = await finish();
  assert.deepEqual([requests.planned, requests.succeeded, requests.sessions!.cancelled], [4, 4, 2]);
  assert.ok(end! < 1);
});

Deno.test("a stage whose keys contradict each other is refused at the key, with a remedy", () => {
  const refusals: [load: object, problem: RegExp][] = [
    [{ stages: [{ rate: 3, duration: 2 }] }, /^rate counts requests: .* session_rate$/],
    [
      { type: "constant", stages: [{ concurrent_sessions: 3 }] },
      /^concurrent_sessions needs load.type/,
    ],
    [{ stages: [{ num_sessions: 3 }] }, /needs concurrent_sessions or session_rate/],
    [{ stages: [{ session_rate: 1, end_session_rate: 4 }] }, /^duration is required for a ramp/],
    [{ stages: [{ session_rate: 0.1, duration: 2 }] }, /would begin no session/],
    [{ stages: [{ concurrent_sessions: 1, burstiness: 1 }] }, /^burstiness needs session_rate/],
    [{ drain: false, stages: [{ session_rate: 1 }, { session_rate: 1 }] }, /needs a duration/],
  ];
  for (const [load, problem] of refusals) {
    const plan = { server: { type: "mock" }, load: { type: "trace_session_replay", ...load } };
    const issues = planSchema.safeParse(plan).error!.issues;
    assert.equal(issues.length, 1);
    assert.match(`${String(issues[0]!.path.at(-1))} ${issues[0]!.message}`, problem);
  }
});
