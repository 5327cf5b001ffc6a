import assert from "node:assert/strict";
import { summaryCsv } from "../coordinator/formats/summary_csv.ts";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { viewOf } from "../coordinator/page/view.ts";
import { type Report, reportSchema } from "../coordinator/report/schema.ts";
import { renderSummary } from "../coordinator/terminal/summary.ts";
import type { LiveRun } from "../coordinator/web/live/live_run.ts";
import { coordinatorMetrics } from "../coordinator/web/api/metrics.ts";
import { sumOf } from "../shared/collections.ts";
import { joined, rate, type VirtualFleetOptions } from "./support/stand_ins/virtual_fleet.ts";
import { warning } from "./support/traffic.ts";
import { assertViewsAgree, textOf } from "./support/views.ts";

// Real agents on virtual time, against a server whose times are set here.

type World = Awaited<ReturnType<typeof joined>>;

const CHAT = { name: "chat", share: 7 };
const RAG = { name: "rag", share: 3 };

function reportOf({ state }: World): Report {
  const report = buildReport({ ...state.record(), ending: { kind: "completed" } });
  assertViewsAgree(report);
  return reportSchema.parse(JSON.parse(JSON.stringify(report)));
}

async function run(options: Partial<VirtualFleetOptions>, ...rates: number[]) {
  const world = await joined({ agents: [{}], ...options });
  for (const perSecond of rates) await world.start(rate(perSecond, 10), 60_000).finish();
  return { world, report: reportOf(world) };
}

function outcomesOf({ thresholds }: Report) {
  return Object.fromEntries(thresholds.map(({ threshold, outcome }) => [threshold, outcome]));
}

function assertNear(actual: number | null | undefined, expected: number) {
  assert.ok(Math.abs(actual! / expected - 1) < 0.03, `${actual} is not near ${expected}`);
}

Deno.test("each workload has its own figures, limits and thresholds, in every view", async () => {
  const { world, report } = await run(
    {
      agents: [{ region: "eu" }, { region: "us" }],
      plan: {
        workloads: [CHAT, { ...RAG, goodput: { constraints: { request_latency: 6 } } }],
        load: { stages: [{ rate: 20, duration: 10 }] },
        report: { goodput: { constraints: { request_latency: 0.15 } } },
        thresholds: [
          "workload:* request_latency.p50 < 1s",
          "region:eu workload:chat request_latency.p50 < 1s",
          "workload:rag goodput > 90%",
          "workload:chat request_latency.p50 < 1s within 2s",
          "goodput > 90%",
        ],
      },
      answer: ({ workload, stage }) => ({ ms: workload === "rag" ? 5000 : 100 * (stage + 1) }),
    },
    20,
    40,
  );
  const { chat, rag } = report.workloads!;
  assert.deepEqual([chat!.requests.planned, rag!.requests.planned, chat!.share], [420, 180, 0.7]);
  assert.deepEqual([chat!.goodput, rag!.goodput, report.summary.goodput], [
    140 / 420,
    1,
    320 / 600,
  ]);
  assert.deepEqual([rag!.goodput_limits, report.goodput_limits], [{ request_latency: 6 }, {}]);
  assert.equal(sumOf(Object.values(rag!.regions!), (it) => it.requests.succeeded), 180);
  // The five seconds of waiting for the other workload are not chat's.
  assertNear(report.stages[1]!.workloads!.chat!.requests_per_sec, 28);
  assert.equal(sumOf(report.timeline, (point) => point.workloads?.rag?.succeeded ?? 0), 180);
  assert.deepEqual(outcomesOf(report), {
    "workload:chat request_latency.p50 < 1s": "met",
    "workload:rag request_latency.p50 < 1s": "missed",
    "region:eu workload:chat request_latency.p50 < 1s": "met",
    "workload:rag goodput > 90%": "met",
    "workload:chat request_latency.p50 < 1s within 2s": "met",
    "goodput > 90%": "missed",
  });

  const { charts, parts } = viewOf(report);
  const { lines } = charts.find(({ id }) => id === "workloads-request_latency")!;
  assert.deepEqual(lines.map(({ label }) => label), ["chat", "rag"]);
  [0.1, 0.2].forEach((seconds, at) => assertNear(lines[0]!.values[at], seconds));
  assert.ok(charts.some(({ id }) => id === "workload-latency-p99"));
  assert.match(textOf(parts.workloads!), /request_latency ≤ 6 s/);
  assert.match(
    renderSummary(report, { columns: 80, color: false }),
    /^rag +180 .* 5 s +0% +100%$/m,
  );
  assert.match(summaryCsv(report)[0]!.text, /^workload,1,rag,,complete,false,false,12,/m);
  const live = { id: "r", run: world.state, ended: AbortSignal.abort(), status: () => report };
  assert.match(
    coordinatorMetrics(live as unknown as LiveRun),
    /^tokenfleet_workload_requests_total\{run="r",workload="rag",outcome="succeeded"\} 180$/m,
  );
});

Deno.test("the goodput of a mix leaves out the workloads that have no limits", async () => {
  const { report } = await run({
    agents: [{ region: "eu" }, { region: "us" }],
    plan: {
      workloads: [CHAT, { ...RAG, goodput: { constraints: { request_latency: 1 } } }],
      load: {
        stages: [{ rate: 40, duration: 10 }],
        lora_traffic_split: [{ name: "sql", split: 1 }],
      },
      thresholds: ["goodput > 90%", "goodput > 90% within 2s", "region:eu goodput > 90%"],
    },
    // Of rag's 120 requests, the first 6 are too slow. Chat's failures are no matter of goodput.
    answer: ({ workload, index }) =>
      workload === "rag" ? { ms: index < 6 ? 1100 : 100 } : { ms: 100, failed: index % 2 === 0 },
  }, 40);
  const { summary, stages, regions, adapters, agents } = report;
  for (const { goodput, good } of [summary, stages[0]!, regions.eu!, adapters.sql!]) {
    assert.deepEqual([goodput, good!.share_of_successes], [0.95, 0.95]);
  }
  assert.deepEqual(agents.map(({ goodput }) => goodput), [null, null]);
  assert.deepEqual(Object.values(outcomesOf(report)), ["met", "met", "met"]);
  assert.equal(stages[0]!.conclusion!.word, "failing", "goodput does not allow chat's failures");
  assert.match(
    renderSummary(report, { columns: 200, color: false }),
    /95% of successes; without chat/,
  );
});

Deno.test("a stage or a workload without a hit has a rate of 0, if its server reports hits elsewhere", async () => {
  const { report } = await run(
    {
      agents: [{ region: "eu" }, { region: "us" }],
      plan: {
        workloads: [CHAT, RAG, { name: "far", share: 2 }],
        thresholds: ["region:eu workload:* cache_hit_rate > 50%", "region:us cache_hit_rate > 50%"],
      },
      // As vLLM does, it gives no count for a miss. Only chat has hits, in the first stage, in eu.
      answer: ({ workload, stage, agent }) => ({
        ms: 10,
        reply: {
          server: workload === "far" ? "other" : "vllm",
          cachedTokens: workload === "chat" && stage === 0 && agent === "a0" ? 1 : null,
        },
      }),
    },
    12,
    12,
  );
  const { rag, far } = report.workloads!;
  assert.deepEqual([rag!.cache_hit_rate, far!.cache_hit_rate], [0, null]);
  assert.deepEqual(rag!.cache_replies, { reported: 0, taken_as_misses: 60, unknown: 0 });
  assert.equal(rag!.by_input_tokens![0]!.cache_hit_rate, 0);
  assert.equal(report.stages[1]!.cache_hit_rate, 0);
  // The same address may lead another region to a server that never reports.
  assert.equal(report.regions.us!.cache_hit_rate, null);
  assert.deepEqual(Object.values(outcomesOf(report)), [
    "missed",
    "missed",
    "no_verdict",
    "no_verdict",
  ]);
});

Deno.test("a mix's summary fits a screen, and its report shows no data that was not sent", async () => {
  const { report } = await run(
    {
      plan: {
        workloads: [CHAT, RAG],
        report: { goodput: { constraints: { request_latency: 1 } } },
        thresholds: ["workload:chat request_latency.p50 < 1s", "workload:* error_rate < 5%"],
      },
    },
    15,
    30,
  );
  assert.ok(renderSummary(report, { columns: 80, color: false }).split("\n").length < 24);
  assert.deepEqual(report.plan.data, {});
});

Deno.test("a lost agent's requests are counted in each workload", async () => {
  const world = await joined({
    agents: [{}, {}, {}],
    plan: { workloads: [CHAT, RAG] },
    answer: () => ({ ms: 500 }),
  });
  const liveTable = () => {
    const progress = { word: "running", tone: "plain", sentence: "" } as const;
    return textOf(viewOf(buildReport(world.state.record()), progress).parts.workloads!);
  };
  assert.equal(liveTable(), "");
  const { startAt, finish } = world.start(rate(60, 10));
  assert.match(liveTable(), /chat.*rag/s);
  world.time.at(startAt + 3000, () => world.agents[1]!.machine.frozenUntil = Infinity);
  await finish();
  const { workloads, summary } = reportOf(world);
  const all = Object.values(workloads!).map(({ requests }) => requests);
  assert.deepEqual(all.map(({ planned }) => planned), [420, 180]);
  for (const { planned, succeeded, unsent, lost } of all) {
    assert.ok(lost > 0);
    assert.equal(succeeded + unsent + lost, planned);
  }
  assert.equal(sumOf(all, ({ lost }) => lost), summary.requests.lost);
});

Deno.test("a small workload that fails, or gets no request, is not lost in the blend", async () => {
  const { report } = await run({
    plan: {
      workloads: [{ name: "chat", share: 9950 }, { name: "rare", share: 50 }, {
        name: "never",
        share: 0.01,
      }],
      thresholds: ["error_rate < 1%", "workload:* error_rate < 1%"],
    },
    answer: ({ workload }) => ({ ms: 10, failed: workload === "rare" }),
  }, 40);
  assert.deepEqual(Object.values(outcomesOf(report)), ["met", "met", "missed", "no_verdict"]);
  assert.match(warning(report, "workload_failing")!, /^Workload rare: 2 of 2 requests failed/);
});

Deno.test("every miss is shown with its stage and its value", async () => {
  const { report } = await run(
    {
      plan: { thresholds: ["request_latency.p50 < 50ms", "request_latency.max < 60ms"] },
      answer: ({ stage }) => ({ ms: 100 * (stage + 1), failed: stage >= 2 }),
    },
    5,
    5,
    5,
  );
  assert.ok(
    renderSummary(report, { columns: 300, color: false }).includes(
      "p50 < 50ms (200 ms at worst, in stage 1; also in stage 0 (100 ms) and stage 2 (no request succeeded))",
    ),
  );
  const first = textOf(viewOf(report).parts.stages!.split("<tr>")[2]!);
  assert.match(first, /p50 < 50ms \(100 ms\).*max < 60ms \(100 ms\)/);
});

Deno.test("the page shows each adapter's failures, and one that got no request", async () => {
  const lora_traffic_split = [{ name: "sql", split: 1 }, { name: "unused", split: 0 }];
  const { report } = await run({
    plan: { load: { lora_traffic_split } },
    answer: ({ index }) => ({ ms: 10, failed: index < 3 }),
  }, 2);
  const rows = viewOf(report).parts.adapters!.split("<tr>").slice(1)
    .map((row) => row.split(/<\/t[hd]>/).slice(0, 4).map(textOf));
  assert.deepEqual(rows, [
    ["Adapter", "Planned", "Failed", "Succeeded"],
    ["sql", "20", "3", "17"],
    ["unused", "0", "–", "0"],
  ]);
});
