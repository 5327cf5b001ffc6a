import assert from "node:assert/strict";
import { answerOf } from "../coordinator/judge/answers/answer.ts";
import { paretoPoints } from "../coordinator/judge/answers/pareto.ts";
import { sizingOf } from "../coordinator/judge/answers/sizing.ts";
import type { Concluded } from "../coordinator/judge/conclusions/conclusion.ts";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { summaryCsv } from "../coordinator/formats/summary_csv.ts";
import { viewOf } from "../coordinator/page/view.ts";
import { type Report, reportSchema } from "../coordinator/report/schema.ts";
import type { Ending } from "../coordinator/results/record.ts";
import { runLoad } from "../coordinator/run/stages/load_program.ts";
import { searchLoad } from "../coordinator/run/stages/search.ts";
import { type PlannedStage, shapeOf } from "../coordinator/run/stages/shapes.ts";
import { renderSummary } from "../coordinator/terminal/summary.ts";
import { Random } from "../shared/load/random.ts";
import type { StageShape } from "../shared/load/stage.ts";
import { planSchema } from "../shared/plan/schema.ts";
import { rangeOf } from "../shared/plan/values/search.ts";
import { sampleRun } from "./support/sample_run.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import { slotServer, TOKEN_MS } from "./support/stand_ins/slot_server.ts";
import {
  closedLoop,
  joined,
  near,
  PROMPT,
  rate,
  type VirtualFleetOptions,
} from "./support/stand_ins/virtual_fleet.ts";
import { assertViewsAgree, rowsOf, textOf } from "./support/views.ts";

// Real agents on virtual time, against servers whose capacity is plain arithmetic.

type World = Awaited<ReturnType<typeof joined>>;
const ROOMY = 1000;
const LONG_MS = 400_000;
const SIZED = { gpus: 2, hourly_price: 7.5, target_rate: 190 };

function worldOf(answer: VirtualFleetOptions["answer"], plan = {}, agents = [{}, {}]) {
  return joined({ agents, plan, answer, prompt: { ...PROMPT, outputTokens: 1000 } });
}

function reportOf({ state }: World, ending: Ending = { kind: "completed" }) {
  const report = buildReport({ ...state.record(), ending });
  assertViewsAgree(report);
  return report;
}

function runLoadOn(world: World, driver: object) {
  const { signal } = new AbortController();
  return runLoad({ prepared: world, state: world.state, driver, signal } as never);
}

/** Runs the plan's own load. */
async function run(answer: VirtualFleetOptions["answer"], load: object, rest = {}) {
  const world = await worldOf(answer, { report: SIZED, ...rest, load: { stages: [], ...load } });
  const one = (shape: StageShape) => world.start(shape, 120_000).finish(LONG_MS);
  async function runAll(stages: PlannedStage[]) {
    for (const { shape } of stages) await one(shape);
  }
  await runLoadOn(world, { run: one, runAll });
  return reportOf(world);
}

const forty = () => slotServer(8, () => 200);
const rates = (...all: number[]) => all.map((rate) => ({ rate, duration: 10 }));
const levels = (...all: number[]) =>
  all.map((concurrency_level) => ({ concurrency_level, duration: 10 }));
const summaryOf = (report: Report) => renderSummary(report, { columns: 2000, color: false });

Deno.test("steady throughput is within 3% of the truth for long replies in a short stage", async () => {
  const random = new Random(1);
  const long = () => 4000;
  const mixed = ({ index }: Arrival) => [500, 1500, 4000, 2000][index % 4]!;
  const spread = () => 500 + 7000 * random.uniform();
  const cases: [
    StageShape,
    slots: number,
    (it: Arrival) => number,
    meanMs: number,
    truth: number,
  ][] = [
    [rate(10, 12), ROOMY, long, 4000, 10],
    [rate(10, 12, 1), ROOMY, long, 4000, 10],
    [rate(10.5, 12), 40, long, 4000, 10],
    [rate(20, 12, 1), 40, long, 4000, 10],
    [closedLoop(8, { duration: 12 }), ROOMY, () => 4010, 4010, 8 / 4.01],
    [closedLoop(8, { num_requests: 26 }), ROOMY, long, 4000, 2],
    [closedLoop(12, { duration: 12 }), 8, long, 4000, 2],
    [rate(20, 12), ROOMY, mixed, 2000, 20],
    [rate(50, 12), 64, mixed, 2000, 32],
    [closedLoop(64, { duration: 12 }), ROOMY, mixed, 2000, 32],
    [rate(74, 20), 256, spread, 4000, 64],
  ];
  for (const [shape, slots, serviceMs, meanMs, truth] of cases) {
    const world = await worldOf(slotServer(slots, serviceMs));
    await world.start(shape, 120_000).finish(LONG_MS);
    const { steady } = reportOf(world).stages[0]!;
    near(steady!.requests_per_sec / truth, 1, 0.03);
    near(steady!.input_tokens_per_sec / truth, 1, 0.03);
    near(steady!.output_tokens_per_sec! / (truth * meanMs / TOKEN_MS), 1, 0.03);
  }
});

Deno.test("a stage that is mostly fill has no steady figures, and sizes nothing", async () => {
  const report = await run(() => ({ ms: 4000 }), { stages: [{ rate: 10, duration: 5 }] });
  assert.deepEqual([report.stages[0]!.steady, report.sizing], [null, undefined]);
  assert.match(summaryOf(report), /^Answer +Served 5.62 requests.*, drain included, at 10\/s/m);
  assert.match(summaryOf(report), /^Sizing +Not sized, as stage 0 was too short/m);
});

Deno.test("each region has its own steady rate, and a refused request is not served", async () => {
  const regions = { us: { share: 3 }, eu: { share: 1 } };
  const refusing = ({ agent }: Arrival) => ({ ms: 4000, failed: agent === "a1" });
  const agents = [{ region: "us" }, { region: "eu" }];
  const world = await worldOf(refusing, { fleet: { regions } }, agents);
  await world.start(rate(40, 12), 120_000).finish(LONG_MS);
  const report = reportOf(world);
  for (const { steady } of [report.stages[0]!, report.stages[0]!.regions.us!, report.regions.us!]) {
    near(steady!.requests_per_sec, 30, 0.5);
  }
  assert.equal(report.regions.eu!.steady, null);
});

Deno.test("on the clock, a stage's steady rate includes the backlog that it inherits", async () => {
  const load = { drain: false, stages: rates(20, 5) };
  const world = await worldOf(slotServer(40, () => 4000), { load });
  const first = world.start(rate(20, 24), 120_000);
  const second = world.start(rate(15, 12), 120_000, undefined, first.startAt + 24_000);
  await first.finish(LONG_MS);
  await second.finish(LONG_MS);
  for (const { steady } of reportOf(world).stages) near(steady!.requests_per_sec, 10, 0.3);
});

Deno.test("a list of rates shows the knee in words, and sizes a target by the saturated rate", async () => {
  const report = await run(forty(), { type: "poisson", stages: rates(10, 25, 50) });
  const { headline, sizing } = answerOf(report);
  assert.equal(
    headline,
    "Saturated: offered 50/s, served 40/s, queue growing; it kept up at 25/s.",
  );
  assert.equal(report.conclusion.capacity.title, "The knee: stage 1 (25/s)");
  near(report.knee!.requests_per_sec, 40, 0.4);
  assert.match(sizing!, /^190\/s needs 5 replicas, 10 GPUs, 37.5 an hour\. Assumes .* 40\/s/);
  near(report.stages[2]!.tokens_per_sec_per_gpu!, 40 * 10 / 2, 2);
  assert.ok(renderSummary(report, { columns: 80, color: false }).split("\n").length < 24);

  const { parts, charts } = viewOf(report);
  assert.match(textOf(parts.capacity!), /^The knee: stage 1 .*Requests\/s25Output tokens\/s250/);
  const { spots } = charts.find(({ id }) => id === "throughput-request_latency")!;
  assert.deepEqual(
    spots!.map(({ label, mark, isHollow }) => [label, mark, isHollow]),
    [["10/s", undefined, false], ["25/s", "knee", false], ["50/s", undefined, true]],
  );
  const [head, ...rows] = summaryCsv(report)[0]!.text.split("\n").map((line) => line.split(","));
  near(Number(rows[3]![head!.indexOf("steady_requests_per_sec")]), 40, 0.4);
});

Deno.test("a region or workload that saturates first limits the rate that is sized by", async () => {
  const servers = [slotServer(ROOMY, () => 200), slotServer(2, () => 200)];
  const plan = { fleet: { regions: { us: {}, eu: {} } }, report: SIZED };
  const answer = (arrival: Arrival) => servers[Number(arrival.agent === "a1")]!(arrival);
  const world = await worldOf(answer, plan, [{ region: "us" }, { region: "eu" }]);
  await world.start(rate(40, 10), 120_000).finish(LONG_MS);
  const report = reportOf(world);
  const { stages, sizing } = report;
  near(stages[0]!.steady!.requests_per_sec, 30, 0.3);
  assert.equal(sizing!.rate_per_replica, 20);
  const asMix = stages.map((stage) => ({ ...stage, regions: {}, workloads: stage.regions }));
  assert.equal(sizingOf({ ...report, stages: asMix } as Concluded).sizing!.rate_per_replica, 20);
});

Deno.test("with thresholds, only a load that met them sizes the target", async () => {
  const sized = (limit: string) =>
    run(forty(), { stages: rates(10, 25, 50) }, { thresholds: [`request_latency.p99 < ${limit}`] });
  const [met, missed] = [await sized("300ms"), await sized("100ms")];
  assert.deepEqual([met.sizing!.replicas, met.sizing!.at_most], [8, false]);
  assert.match(answerOf(met).headline, /^Within the thresholds, served a steady 25 requests/);
  assert.equal(missed.sizing, undefined);
  assert.equal(answerOf(met).capacity!.ceiling, 50);
  // A miss at 30/s that is the plan's doing does not bound the server.
  const { conclusion, ...over } = met.stages[2]!;
  const capped = {
    ...over,
    index: 3,
    planned_rate: 30,
    conclusion: { ...conclusion!, limited_by: "plan" },
  };
  const stages = [...met.stages.slice(0, 2), capped, met.stages[2]];
  assert.equal(answerOf({ ...met, stages } as Concluded).capacity!.ceiling, 50);
  assert.equal(missed.no_sizing_reason, "no stage was shown to meet the thresholds");
});

Deno.test("a list of levels shows where throughput stops rising", async () => {
  const report = await run(forty(), { type: "concurrent", stages: levels(2, 4, 8, 16, 32) });
  assert.match(
    answerOf(report).headline,
    /^Saturated: 8 at once served 40\/s; 16 at once served 40\/s, at (2|1\.9\d) times the latency/,
  );
  assert.equal(report.sizing!.replicas, 5);
});

Deno.test("no knee is claimed where the server never saturated, or the plan held the load back", async () => {
  const roomy = await run(forty(), { type: "concurrent", stages: levels(1, 2, 4) });
  assert.equal(roomy.knee, null);
  assert.match(answerOf(roomy).sizing!, /needs at most 10 replicas/);
  assert.match(answerOf(roomy).headline, /No limit was found/);
  const capped = await run(forty(), { stages: rates(5, 30), worker_max_concurrency: 1 });
  assert.equal(capped.knee, null);
  assert.doesNotMatch(summaryOf(capped), /Saturated|No limit was found/);
  assert.match(answerOf(capped).headline, /At 30\/s, the plan was the limit/);
});

Deno.test("a search over rates finds the capacity, and its steady figures agree", async () => {
  const search = { min: 3, max: 100, stage_duration: 20 };
  const thresholds = ["request_latency.p50 < 4.2s"];
  const report = await run(slotServer(40, () => 4000), { search }, { thresholds });
  const { over, value, rate, failed_value, failed_reason } = report.search!;
  assert.deepEqual([over, rate], ["rate", value]);
  assert.ok(9.5 <= value! && value! <= 10.5 && failed_value! > 10, `${value}`);
  assert.match(failed_reason!, /missed request_latency.p50 < 4.2s \([\d.]+ s\)|still growing/);
  assert.ok(summaryOf(report).includes(failed_reason!));
  near(report.sizing!.rate_per_replica / value!, 1, 0.02);
  assert.equal(report.sizing!.replicas, 19);

  const { parts, charts } = viewOf(report);
  const [head, ...rows] = rowsOf(parts.stages!);
  const loads = rows.map(([name]) => parseFloat(name!.split(": ")[1]!));
  assert.deepEqual(loads, loads.toSorted((a, b) => a - b));
  const [found, ...others] = rows.filter(([, result]) => result!.includes("result"));
  const tile = textOf(parts.capacity!).match(/Requests\/s([\d.]+)/)![1];
  assert.deepEqual([found![head!.indexOf("Req/s")], others], [tile, []]);
  near(Number(tile) / value!, 1, 0.02);
  assert.equal(textOf(parts.verdict! + parts.capacity).split(failed_reason!).length, 2, "once");
  const { x, spots } = charts.find(({ id }) => id === "throughput-request_latency")!;
  assert.deepEqual(spots!.map(({ order }) => order), [...x.keys()]);
  near(x[spots!.findIndex(({ mark }) => mark === "result")]!, value!, 0.001);
});

Deno.test("a search over the concurrency needs no load.type, and gives no rate", async () => {
  const search = { over: "concurrency_level", max: 64, stage_duration: 10 };
  const report = await run(slotServer(11, () => 250), { search }, {
    thresholds: ["request_latency.p99 < 260ms"],
  });
  const { value, failed_value, rate } = report.search!;
  assert.deepEqual([value, failed_value, rate], [11, 12, null]);
  assert.equal(report.verdict, "The thresholds hold up to 11 requests at once.");
  assert.match(answerOf(report).headline, /^Held at 11 at once, missed at 12 at once: it missed/);
  assert.deepEqual([report.sizing!.rate_per_replica, report.sizing!.replicas], [44, 5]);
});

Deno.test("a search that ends on unsent requests says so, and gives its result once", async () => {
  const load = {
    search: { min: 4, stage_duration: 5, tolerance: 0.5 },
    worker_max_concurrency: 1,
    stage_teardown_grace_seconds: 1,
  };
  const world = await worldOf(forty(), {
    load: { stages: [], ...load },
    thresholds: ["request_latency.p50 < 1s"],
  });
  const driver = { run: (shape: StageShape) => world.start(shape, 1000).finish() };
  await runLoadOn(world, driver);
  const report = reportOf(world);
  assert.equal(report.search!.failed_value, null);
  assert.match(answerOf(report).headline, /^Held at least \d+\/s\. At \d+\/s, the plan .* unsent/);
  assert.equal(summaryOf(report).match(/Held at/g)!.length, 1);
});

Deno.test("a search over sessions implies their load, and words its result in them", async () => {
  for (const [over, unit] of [["session_rate", "/s"], ["concurrent_sessions", " at once"]]) {
    const { load } = planSchema.parse({
      server: { type: "mock" },
      data: { type: "conversation_replay", conversation_replay: {} },
      load: { search: { over } },
      thresholds: ["ttft.p50 < 1s"],
    });
    const shape = shapeOf(load, { [over!]: 6, duration: 5, warmup: false });
    const record = sampleRun({ stages: 1, duration: 5 });
    const search = await searchLoad(
      { ...rangeOf(load.search!), min: 6, max: 6, tolerance: 0.05 },
      () => Promise.resolve({ held: true, clientLimited: false }),
      () => {},
    );
    const report = buildReport({ ...record, stages: [{ ...record.stages[0]!, shape }], search });
    assert.equal(report.verdict, `The thresholds hold up to at least 6 sessions${unit}.`);
    assert.deepEqual([answerOf(report).stage, report.search!.rate], [0, null]);
  }
});

Deno.test("errors are told by cause, stage and time, the warm-up's too", async () => {
  const world = await worldOf(({ stage, index }) => (
    { ms: 10, failed: stage === 0 || (stage === 2 && index >= 20 && index < 40) }
  ));
  const starts: number[] = [];
  for (let stage = 0; stage < 3; stage++) {
    starts.push((await world.start(rate(10, 5)).finish()).start);
  }
  const record = world.state.record();
  const stages = record.stages.map((stage) => ({ ...stage, warmup: stage.index === 0 }));
  const report = buildReport({ ...record, stages, ending: { kind: "completed" } });
  const span = { first: Math.floor(starts[2]! + 2.01), last: Math.ceil(starts[2]! + 3.91) };
  assert.deepEqual(report.stages[2]!.errors[0]!.span, span);
  assert.equal(report.timeline[1]!.errors!.Timeout, 10);
  const told = `70 × Timeout in the warm-up and stage 2, from 0s to ${span.last}s: late`;
  assert.ok(summaryOf(report).includes(told), summaryOf(report));

  const { parts, charts } = viewOf({ ...report, started_at: "2026-01-15T11:30:00+02:00" });
  const clock = (seconds: number) => `09:30:${String(seconds).padStart(2, "0")}`;
  assert.match(textOf(parts.errors!), /Timeout 70 requests in the warm-up and stage 2/);
  const [, warmUp, later] = rowsOf(parts.errors!);
  assert.deepEqual(warmUp!.slice(0, 4), ["0: 10/s warm-up", "Timeout", "50", "100%"]);
  assert.deepEqual(later!.slice(5), [clock(span.first), clock(span.last), "20 × late"]);
  assert.equal(charts.find(({ id }) => id === "causes")!.lines[0]!.values[1], 10);
});

Deno.test("a run that was stopped names the stages that did not run", async () => {
  const world = await worldOf(forty(), { load: { stages: rates(5, 10, 20, 30) } });
  for (const load of [5, 10]) await world.start(rate(load, 2)).finish();
  const stopped = reportOf(world, { kind: "interrupted", cause: "SIGINT" });
  assert.match(summaryOf(stopped), /^Not run +Of 4 stages, stages 2, 3 \(20\/s, 30\/s\) did not/m);
});

Deno.test("a sweep whose probe met no limit does not say that it saturated", () => {
  const sweep = { saturation_rate: 20 };
  const warnings = [{ code: "sweep_unsaturated", message: "It lies higher." }];
  const record = { ...sampleRun({ duration: 2 }), sweep };
  assert.match(answerOf(buildReport(record)).sweep!, /saturated the server at about 20/);
  assert.match(
    answerOf(buildReport({ ...record, warnings })).sweep!,
    /no limit.*at least about 20/,
  );
});

Deno.test("the speed of a user is 1 / TPOT, in the report and in thresholds", () => {
  const thresholds = [30, 40].map((limit) => `tokens_per_sec_per_user.p10 > ${limit}`);
  const report = buildReport(sampleRun({ stages: 1, plan: { thresholds } }));
  const { tpot, tokens_per_sec_per_user: speed } = report.summary;
  near(speed!.p50 * tpot!.p50, 1, 0.002);
  near(speed!.min * tpot!.max, 1, 1e-6);
  near(report.thresholds[0]!.observed! * tpot!.p90, 1, 0.002);
  // The sample's TPOT is 24 ms, spread by 12%: a tenth of the users get under 36 a second.
  assert.deepEqual(report.thresholds.map(({ outcome }) => outcome), ["met", "missed"]);
});

Deno.test("the Pareto frontier leaves out what another run beats in both ways", () => {
  const sample = (slowdown: number, gpus?: number) =>
    buildReport(sampleRun({ stages: 2, slowdown, plan: { report: { gpus } } }));
  const frontier = (...reports: Report[]) =>
    paretoPoints(reports).filter((it) => it.isOnFrontier).map(({ run, stage }) =>
      `${run}.${stage}`
    );
  assert.deepEqual(frontier(sample(1, 2), sample(2, 2)), ["0.1", "0.0"]);
  assert.deepEqual(frontier(sample(1, 8), sample(2, 1)), ["1.1", "1.0", "0.1", "0.0"]);
  assert.ok(paretoPoints([sample(1, 8), sample(2)]).every(({ gpus }) => gpus === null));
});

Deno.test("a report from before steady figures has an answer that owns up to the drain", () => {
  const url = new URL("fixtures/format-1/report.json", import.meta.url);
  const stored = reportSchema.parse(JSON.parse(Deno.readTextFileSync(url)));
  assert.match(answerOf(stored).headline, /requests\/s.*drain included/);
});
