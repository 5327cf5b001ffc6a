import assert from "node:assert/strict";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import {
  ascending,
  assertArrivedWhenDue,
  distinct,
  PER_REQUEST,
  warning,
} from "./support/traffic.ts";

/** The lines of per_request.jsonl for each stage, by index, with `due` from the stage's start. */
async function runRecorded(plan: Record<string, unknown>, agents: number) {
  await using coordinator = await startCoordinator({ ...plan, report: PER_REQUEST }, { agents });
  const { report } = await coordinator.finished(0);
  const lines = await coordinator.readLines("per_request.jsonl");
  const stages = report.stages.map(({ index, start }) =>
    lines.filter(({ stage }) => stage === index).sort((a, b) => a.index - b.index)
      .map((line) => ({ ...line, due: line.due - start }))
  );
  return { report, stages, due: lines.map(({ due }) => due) };
}

function assertDue(lines: { due: number }[], expected: number[]) {
  const microseconds = (seconds: number) => Math.floor(seconds * 1e6 + 0.5);
  assert.deepEqual(lines.map(({ due }) => microseconds(due)), expected.map(microseconds));
}

Deno.test("a concurrency level holds for the whole fleet, by count and by time", async () => {
  // Each stage's first replies are slow, so that even a busy machine fills every slot.
  const isFirst = (index: number) => index < 2 || index >= 20 && index < 30 || index >= 420;
  await using server = await startSimulator({
    onRequest: ({ index }) => ({ ttftMs: isFirst(index) ? 900 : 5 }),
  });
  const stages = [
    { concurrency_level: 2, num_requests: 20 },
    { concurrency_level: 10, num_requests: 400 },
    { concurrency_level: 5, duration: 1.5 },
  ];
  const plan = planFor(server.url, { load: { type: "concurrent", stages } });
  const { report } = await runPlan(plan, { agents: 3 });

  const { requests } = server.log;
  const seen = [requests.slice(0, 20), requests.slice(20, 420), requests.slice(420)];
  assert.deepEqual(seen.map((stage) => Math.max(...stage.map((it) => it.inFlight))), [2, 10, 5]);
  assert.deepEqual(
    report.stages.map(({ requests }) => [requests.planned, requests.succeeded]),
    seen.map(({ length }) => [length, length]),
  );
  assert.ok(distinct(seen[1]!, ({ clientPort }) => clientPort) <= 12);
  // In 1.5 s, a slot has time to start two requests of 0.9 s.
  assert.ok(seen[2]!.length >= 5 && seen[2]!.length <= 10, `${seen[2]!.length}`);
  assert.equal(report.summary.schedule_delay, null);
});

Deno.test("a ramp follows its line, and a warm-up stays out of the summary", async () => {
  await using server = await startSimulator({
    onRequest: ({ index }) => index < 10 ? { fault: { kind: "status" } } : undefined,
  });
  const load = {
    stages: [
      { rate: 20, duration: 0.5, warmup: true },
      { rate: 0, end_rate: 40, duration: 2 },
    ],
  };
  const { report, stages, due } = await runRecorded(planFor(server.url, { load }), 3);

  assertDue(stages[0]!, Array.from({ length: 10 }, (_, index) => index / 20));
  // At 20t requests a second, 10t² have arrived by time t.
  assertDue(stages[1]!, Array.from({ length: 40 }, (_, index) => Math.sqrt(index / 10)));
  assertArrivedWhenDue(server.log.requests, due, report);
  assert.equal(distinct(stages[1]!, ({ agent }) => agent), 3);
  assert.equal(report.stages[0]!.requests.failed, 10);
  assert.deepEqual([report.summary.requests.planned, report.summary.error_rate], [40, 0]);
});

Deno.test("burstiness b gives gaps that vary by 1/√b of their mean", async () => {
  await using server = await startSimulator({ fastTokenize: true });
  const shapes = [1, 0.25, 16];
  const load = {
    type: "poisson",
    base_seed: 1,
    stages: shapes.map((burstiness) => ({ rate: 200, duration: 1.5, burstiness })),
  };
  const { report, stages, due } = await runRecorded(planFor(server.url, { load }), 2);

  assertArrivedWhenDue(server.log.requests, due, report);
  for (const [at, lines] of stages.entries()) {
    assert.equal(lines.length, 300);
    const gaps = lines.slice(1).map((line, index) => (line.due - lines[index].due) * 200);
    const spread = Math.sqrt(gaps.reduce((sum, gap) => sum + (gap - 1) ** 2, 0) / gaps.length);
    assert.ok(Math.abs(spread * Math.sqrt(shapes[at]!) - 1) < 0.25, `${shapes[at]}: ${spread}`);
  }
});

Deno.test("a trace is replayed with its lengths and spacing, sped up", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const times = ["00.001", "00.002", "00.009", "00.011", "01.001", "02.501", "03.001"];
  const rows = times.map((time, at) => `2024-05-10 09:00:${time},${100 + at},${at + 1}`);
  const file = await folder.write(
    "trace.csv",
    ["TIMESTAMP,ContextTokens,GeneratedTokens", ...rows].join("\n"),
  );
  const load = { type: "trace_replay", trace: { file, speed: 2 } };
  const plan = planFor(server.url, { data: { type: "random" }, load });
  const { report, stages, due } = await runRecorded(plan, 3);

  assertDue(stages[0]!, [0, 1, 8, 10, 1000, 2500, 3000].map((ms) => ms / 2000));
  assertArrivedWhenDue(server.log.requests, due, report);
  assert.deepEqual(
    server.log.requests.map((it) => [it.promptTokens, it.outputTokens]).sort(),
    times.map((_, at) => [100 + at, at + 1]),
  );
});

Deno.test("a Mooncake block is the same tokens on every agent", async () => {
  await using server = await startSimulator({ prefixCache: true });
  await using folder = await testFolder();
  const rows = [[1, 2], [1, 3], [4, 5]].map((hash_ids, at) =>
    JSON.stringify({ timestamp: 200 * at, input_length: 1000 + at, output_length: 2, hash_ids })
  );
  const load = {
    type: "trace_replay",
    trace: { file: await folder.write("t.jsonl", rows.join("\n")) },
  };
  const plan = planFor(server.url, { data: { type: "random" }, load });
  const { report, stages } = await runRecorded(plan, 2);

  assert.notEqual(stages[0]![0].agent, stages[0]![1].agent);
  const [first, second, third] = [1000, 1001, 1002].map((length) =>
    server.log.requests.find(({ promptTokens }) => promptTokens === length)!.promptIds
  );
  assert.deepEqual(first!.slice(0, 512), second!.slice(0, 512));
  assert.notDeepEqual(first!.slice(512, 528), second!.slice(512, 528));
  assert.notDeepEqual(first!.slice(0, 16), third!.slice(0, 16));
  assert.equal(report.summary.tokens.cached, 512);
  assert.equal(warning(report, "unexpected_cache_hits"), undefined);
});

Deno.test("a sweep finds saturation, steps up to it, and leaves its probe out", async () => {
  // Four at a time, for 0.2 s each: 20 requests a second.
  await using server = await startSimulator({ capacity: 4, ttftMs: 200, tokenGapMs: 0 });
  const sweep = {
    type: "linear",
    num_requests: 200,
    timeout: 4,
    saturation_percentile: 50,
    num_stages: 3,
    stage_duration: 1,
  };
  const { report } = await runPlan(planFor(server.url, { load: { sweep } }), { agents: 2 });

  const saturation = report.sweep!.saturation_rate;
  assert.ok(saturation >= 12 && saturation <= 26, `${saturation}`);
  const rates = [1, (1 + saturation) / 2, saturation];
  assert.deepEqual(report.stages.map(({ planned_rate }) => planned_rate), rates);
  const staged = rates.reduce((sum, rate) => sum + Math.floor(rate), 0);
  assert.equal(report.summary.requests.planned, staged);
  // The probe's last requests may be cancelled before they arrive.
  const probed = server.log.arrivals - staged;
  assert.ok(probed > 150 && probed <= 200, `${probed}`);
});

Deno.test("a search brackets the highest rate that holds, and its misses are no failure", async () => {
  // The steps that a capacity of 21 leads to. Refusing by count keeps timing out of the result.
  const rates = [8, 16, 32, 24, 20];
  const rateOfRequest = rates.flatMap((rate) => Array(rate / 2).fill(rate));
  await using server = await startSimulator({
    onRequest: ({ index }) => rateOfRequest[index] > 21 ? { fault: { kind: "status" } } : undefined,
  });
  const search = { min_rate: 8, stage_duration: 0.5, tolerance: 0.2 };
  const plan = planFor(server.url, { load: { search }, thresholds: ["error_rate < 1%"] });
  const { report, stdout } = await runPlan(plan, { agents: 2 });

  // On a busy machine any step can be client-limited, which ends the search unless it surely missed.
  const limited = report.stages.findIndex(({ conclusion }) => conclusion!.limited_by === "client");
  const tried = limited === -1 ? rates : rates.slice(0, limited + 1);
  assert.deepEqual(report.stages.map(({ planned_rate }) => planned_rate), tried);
  const misses = (limited === -1 ? tried : tried.slice(0, -1)).filter((rate) => rate > 21);
  const rate = Math.max(...tried.filter((rate) => rate <= 21));
  const { failed_reason, ...found } = report.search!;
  const failed_rate = ascending(misses)[0] ?? null;
  assert.equal(/missed error_rate/.test(failed_reason ?? ""), failed_rate !== null);
  assert.deepEqual(found, {
    over: "rate",
    value: rate,
    failed_value: failed_rate,
    rate,
    failed_rate,
    ended_by: limited === -1 ? "tolerance" : "client_limited",
  });
  assert.deepEqual(report.stages.map(({ judged }) => judged), tried.map((rate) => rate <= 21));
  assert.match(stdout, new RegExp(`hold up to ${misses.length ? "" : "at least "}${rate} req`));
});

Deno.test("a search whose thresholds overlook refused requests says so", async () => {
  await using server = await startSimulator({ fault: { kind: "status", every: 2 } });
  const search = { min_rate: 8, max_rate: 16, stage_duration: 0.5 };
  const plan = planFor(server.url, { load: { search }, thresholds: ["ttft.p99 < 60s"] });
  const { report } = await runPlan(plan);
  assert.match(warning(report, "search_ignores_errors")!, /^50% of the requests failed/);
});
