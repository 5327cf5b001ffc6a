import assert from "node:assert/strict";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "./support/fleet.ts";
import { anyEnding, ascending, closedLoop, distinct, warning } from "./support/traffic.ts";

function breakerPlan(url: string, metrics: object, trigger: object, stages: object[]) {
  return planFor(url, {
    circuit_breakers: [{ name: "guard", metrics, triggers: [trigger] }],
    load: { stages, circuit_breakers: ["guard"] },
  });
}

/** Every request is a sample, and a failed one is a hit. */
const FAILURES = { matches: ["end_time"], rules: ["error"] };
const TWO_MINUTES = Array(2).fill({ rate: 30, duration: 60 });

/** As NumPy interpolates. */
function percentile(values: number[], percent: number) {
  const sorted = ascending(values);
  const rank = (sorted.length - 1) * percent / 100;
  const below = sorted[Math.floor(rank)]!;
  return below + (sorted[Math.ceil(rank)]! - below) * (rank % 1);
}

function assertWithinATenthPercent(actual: number, exact: number, what: string) {
  assert.ok(Math.abs(actual - exact) <= exact / 1000 + 2e-9, `${what}: ${actual} for ${exact}`);
}

Deno.test("a run of failures on one agent stops the whole fleet", async () => {
  // Only the first request's connection fails, so the other agents see nothing wrong.
  await using server = await startSimulator({
    onRequest: ({ clientPort }): { fault: { kind: "status" } | null } => ({
      fault: clientPort === server.log.requests[0]!.clientPort ? { kind: "status" } : null,
    }),
  });
  const trigger = { type: "consecutive", threshold: 5 };
  const stages = Array(2).fill({ concurrency_level: 3, duration: 60 });
  const plan = breakerPlan(server.url, FAILURES, trigger, stages);
  const { report } = await runPlan(plan, { agents: 3, code: 3, args: ["--load.type=concurrent"] });

  assert.deepEqual([report.status, report.stages.length], ["aborted", 1]);
  assert.match(report.verdict, /"guard" opened/);
  assert.equal(report.agents.filter(({ requests }) => requests.failed > 0).length, 1);
  const { requests } = server.log;
  const fifth = requests.filter(({ outcome }) => outcome === "faulted")[4]!;
  assert.ok(requests.at(-1)!.arrivedAt - fifth.arrivedAt < 10_000);
  assert.equal(report.summary.requests.planned, requests.length);
});

Deno.test("a window sums the fleet's counts, where no agent has enough samples", async () => {
  await using server = await startSimulator({
    onRequest: ({ index }) => index >= 30 ? { fault: { kind: "status" } } : undefined,
  });
  // An agent sends 20 requests in a window, and the fleet 60.
  const trigger = { type: "rate_over_window", window_sec: 2, threshold: 0.6, min_samples: 45 };
  const plan = breakerPlan(server.url, FAILURES, trigger, TWO_MINUTES);
  const { report } = await runPlan(plan, { agents: 3, code: 3 });

  assert.deepEqual([report.ending, report.stages.length], ["breaker", 1]);
  assert.ok(report.events.some(({ type }) => type === "breaker_opened"));
  const { arrivals } = server.log;
  assert.ok(arrivals >= 30 + 0.6 * 45 && arrivals < 30 * 15, `${arrivals}`);
  assert.equal(report.summary.requests.succeeded, 30);
});

Deno.test("breakers stay closed below their limits, and time-outs have inference-perf's name", async () => {
  await using server = await startSimulator({ fault: { kind: "status", every: 3 } });
  const triggers = [
    { type: "consecutive", threshold: 2 },
    { type: "rate_over_window", window_sec: 5, threshold: 0.5, min_samples: 6 },
  ];
  const timeouts = { matches: ["error.error_type == 'TimeoutError'"] };
  const plan = planFor(server.url, {
    circuit_breakers: [
      { name: "errors", metrics: FAILURES, triggers },
      { name: "timeouts", metrics: timeouts, triggers },
    ],
    load: { ...closedLoop(30, 1), circuit_breakers: ["errors", "timeouts"] },
  });
  assert.equal((await runPlan(plan)).report.summary.requests.failed, 10);

  server.configure({ fault: { kind: "stall" } });
  const args = ["--load.request_timeout=0.2", "--load.circuit_breakers=[timeouts]"];
  assert.match((await runPlan(plan, { args, code: 3 })).report.verdict, /"timeouts" opened/);
});

Deno.test("goodput counts requests that met the plan's limits and the SLO headers", async () => {
  // Of every ten: one fails, one starts late, one decodes slowly.
  // The late one is too long to meet the limit on TPOT if it is read at once, so it is spread out.
  const late = { ttftMs: 3100, tokenGapMs: 400 };
  const kinds = [{ fault: { kind: "status" as const } }, late, { tokenGapMs: 1500 }];
  await using server = await startSimulator({ onRequest: ({ index }) => kinds[index % 10] });
  const { report, stdout } = await runPlan(
    planFor(server.url, {
      api: { headers: { "x-slo-tpot-ms": "1000" } },
      load: closedLoop(20, 20),
      report: { goodput: { constraints: { ttft: 3 } } },
      thresholds: ["goodput >= 70%", "error_rate <= 10%", "output_tokens.max <= 4"],
    }),
    { agents: 2 },
  );

  assert.ok(server.log.requests.every(({ headers }) => headers["x-slo-tpot-ms"] === "1000"));
  assert.deepEqual(report.goodput_limits, { ttft: 3, tpot: 1 });
  assert.deepEqual(report.summary.good, {
    requests: 14,
    tokens: 14 * (16 + 4),
    share_of_successes: 14 / 18,
    share_of_planned: 14 / 20,
    met: { ttft: 16, tpot: 16 },
  });
  assert.match(stdout, /met its thresholds/);
});

Deno.test("a threshold must hold in every stage but warm-ups, and fails without samples", async () => {
  // All of the warm-up fails, and 2 requests of the last stage: 5% of the summary.
  // A reply of one token has no TPOT.
  await using server = await startSimulator({
    onRequest: ({ index }) => index < 10 || index >= 48 ? { fault: { kind: "status" } } : undefined,
  });
  const stage = (num_requests: number) => ({ num_requests, concurrency_level: 2 });
  await using coordinator = await startCoordinator(planFor(server.url, {
    data: { type: "random", input_distribution: 16, output_distribution: 1 },
    load: { type: "concurrent", stages: [{ ...stage(10), warmup: true }, stage(30), stage(10)] },
    thresholds: ["error_rate < 10%", "error_rate < 50%", "tpot.p99 < 60s"],
  }));
  const { report, code } = await anyEnding(coordinator);

  assert.deepEqual(
    report.thresholds.map(({ observed, passed }) => [observed, passed]),
    [[0.2, false], [0.2, true], [null, false]],
  );
  assert.equal(report.thresholds[0]!.stage, 2);
  // An agent that lagged on a busy machine cannot explain the server's errors.
  assert.deepEqual([code, report.status], [3, "complete"]);
});

Deno.test("a cap that holds requests back allows no verdict, and is named", async () => {
  await using server = await startSimulator({ ttftMs: 400 });
  const load = { stages: [{ rate: 40, duration: 1 }], num_workers: 1, worker_max_concurrency: 3 };
  const { report } = await runPlan(planFor(server.url, { load }), { agents: 2, code: 4 });

  assert.ok(server.log.peakInFlight <= 3);
  assert.equal(report.summary.requests.unsent, 40 - server.log.arrivals);
  assert.match(warning(report, "requests_unsent")!, /load\.worker_max_concurrency/);
});

Deno.test("per-request files give the report's percentiles, under the plan's prefix", async () => {
  await using server = await startSimulator({
    fastTokenize: true,
    onRequest: ({ index }) => ({ ttftMs: 1 + index * 37 % 90, tokenGapMs: 1 + index % 7 }),
  });
  const lengths = { type: "uniform", min: 2, max: 12 };
  await using coordinator = await startCoordinator(
    planFor(server.url, {
      data: { type: "random", input_distribution: 16, output_distribution: lengths },
      load: { type: "poisson", stages: Array(2).fill({ rate: 150, duration: 1 }) },
      report: { request_lifecycle: { per_request: true, percentiles: [50, 97.5] } },
      storage: { local_storage: { report_file_prefix: "a_" } },
    }),
    { agents: 3 },
  );
  const { code, stderr } = await coordinator.process.exited;
  assert.equal(code, 0, stderr);
  const read = async (name: string) => JSON.parse(await coordinator.read(`a_${name}.json`));
  const files = await Array.fromAsync(Deno.readDir(coordinator.folder), ({ name }) => name);
  assert.deepEqual(files.filter((name) => !name.startsWith("a_")), []);

  const lines = await coordinator.readLines("a_per_request.jsonl");
  assert.equal(distinct(lines, ({ stage, index }) => `${stage} ${index}`), 300);
  assert.equal(distinct(lines, ({ agent, region }) => `${agent} ${region}`), 3);
  const { summary } = await read("report");
  const times = ["ttft", "tpot", "ntpot", "request_latency", "schedule_delay", "ttft_from_due"];
  for (const metric of [...times, "chunk_gap", "output_tokens"]) {
    const values = lines.flatMap((line) =>
      line[metric === "chunk_gap" ? "chunk_gaps" : metric] ?? []
    );
    // A short reply that is read at once has no TPOT, and the report must own up to each.
    const { at_once, read_late } = summary.streams.no_tpot;
    if (metric !== "chunk_gap") {
      assert.equal(values.length, metric === "tpot" ? 300 - at_once - read_late : 300, metric);
    }
    assert.equal(summary[metric].count, values.length);
    for (const percent of [50, 90, 99, 99.9]) {
      const exact = percentile(values, percent);
      assertWithinATenthPercent(summary[metric][`p${percent}`], exact, `${metric} p${percent}`);
    }
  }

  const { request_latency } = (await read("stage_1_lifecycle_metrics")).successes.latency;
  assert.deepEqual(Object.keys(request_latency).sort(), ["max", "mean", "median", "min", "p97.5"]);
  const latencies = lines.filter(({ stage }) => stage === 1).map((line) => line.request_latency);
  assertWithinATenthPercent(request_latency["p97.5"], percentile(latencies, 97.5), "p97.5");

  const entries: { request: string }[] = await read("per_request_lifecycle_metrics");
  assert.deepEqual(
    entries.map(({ request }) => JSON.parse(request).prompt).sort(),
    server.log.requests.map(({ prompt }) => prompt).sort(),
  );
});
