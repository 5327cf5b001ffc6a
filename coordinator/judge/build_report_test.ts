import assert from "node:assert/strict";
import type { RequestCounts } from "../../shared/metrics/request_counts.ts";
import { type CounterName, Tally } from "../../shared/metrics/tally.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { stageRows } from "../formats/stage_rows.ts";
import { reportSchema } from "../report/schema.ts";
import type { Ending, RunRecord, StageRecord } from "../results/record.ts";
import { buildReport } from "./build_report.ts";
import type { Warning } from "../../shared/warning.ts";

const template = sampleRun({ stages: 1, duration: 1 });
const LIMITED = [{
  agent: "a1",
  cause: "event_loop_lag",
  message: "a1 lags: add agents.",
}] as const;

interface Made extends Partial<RequestCounts> {
  ttftMs?: number;
  rate?: number;
  counters?: Partial<Record<CounterName, number>>;
  with?: Partial<StageRecord>;
}

/** Ten seconds of requests of 100 tokens in and 20 out, starting each 30 s. */
function stage(index: number, made: Made): StageRecord {
  const { succeeded = 100, failed = 0, cancelled = 0, unsent = 0, lost = 0, rate = 10 } = made;
  const planned = succeeded + failed + cancelled + unsent + lost;
  const requests = { planned, succeeded, failed, cancelled, unsent, lost };
  const tally = new Tally();
  Object.assign(tally.counters, { succeeded, failed, cancelled }, made.counters);
  tally.spans.requests = { first: index * 30_000, last: index * 30_000 + 10_000 };
  if (succeeded > 0) {
    tally.histograms.ttft.record((made.ttftMs ?? 100) * 1e6, succeeded);
    tally.histograms.input_tokens.record(100, succeeded);
    tally.histograms.output_tokens.record(20, succeeded);
  }
  return {
    ...template.stages[0]!,
    index,
    shape: { kind: "rate", rate, end_rate: rate, duration: 10, burstiness: null },
    requests,
    tally,
    regions: new Map([["eu", { requests, tally }]]),
    ...made.with,
  };
}

function run(stages: Made[], changes: Partial<RunRecord> = {}): RunRecord {
  const plan = { ...template.plan, thresholds: ["ttft.p99 < 500ms"] };
  return { ...template, plan, stages: stages.map((made, at) => stage(at, made)), ...changes };
}

Deno.test("the summary leaves out warm-ups and pauses, and prices what is left", () => {
  const { summary, regions } = buildReport(run([
    { ttftMs: 9000, with: { warmup: true } },
    { succeeded: 100, counters: { good: 90 } },
    {
      succeeded: 300,
      ttftMs: 200,
      failed: 60,
      cancelled: 40,
      unsent: 100,
      counters: { good: 210 },
    },
  ], {
    goodputLimits: { ttft: 0.2 },
    plan: { ...template.plan, report: { ...template.plan.report, hourly_price: 36 } },
  }));
  assert.equal(summary.seconds, 20);
  assert.equal(summary.requests.planned, 600);
  assert.equal(summary.requests_per_sec, 20);
  assert.equal(summary.output_tokens_per_sec, 400);
  assert.equal(summary.error_rate, 0.2);
  assert.equal(summary.ttft?.mean, 0.175);
  assert.equal(summary.ttft?.max, 0.2);
  assert.equal(summary.goodput, 0.5);
  assert.equal(summary.good?.share_of_successes, 0.75);
  assert.equal(summary.cost?.per_million_output_tokens, 25);
  assert.equal(regions.eu?.input_tokens_per_sec, 2000);
});

Deno.test("what was not measured is null", () => {
  const report = buildReport(run([], { startedAt: null, ending: { kind: "running" } }));
  const { ttft, requests_per_sec, error_rate, goodput, cost, tokens } = report.summary;
  for (const value of [ttft, requests_per_sec, error_rate, goodput, cost, tokens.cached]) {
    assert.equal(value, null);
  }
  assert.equal(report.thresholds[0]?.passed, false);
  reportSchema.parse(JSON.parse(JSON.stringify(report)));
});

Deno.test("a later report sees what came since, even in an earlier stage", () => {
  const record = run([{}, {}, {}]);
  assert.equal(buildReport(record).summary.ttft?.count, 300);
  record.stages[0]!.tally.histograms.ttft.record(3e9);
  record.stages[2]!.tally.histograms.ttft.record(1e6);
  const { summary } = buildReport({ ...record, stages: [...record.stages, stage(3, {})] });
  assert.deepEqual([summary.ttft?.count, summary.ttft?.min, summary.ttft?.max], [402, 0.001, 3]);
  assert.equal(buildReport(record).summary.ttft?.count, 302);
});

Deno.test("the first rule that applies sets the status and the exit code", () => {
  const slow = { ttftMs: 600 };
  const limited = { with: { clientLimits: LIMITED } };
  const dead = { succeeded: 0, failed: 5, lost: 1 };
  const cases: [Made[], string, number, Ending?][] = [
    [[{}, {}], "complete", 0],
    [[{ ...slow, with: { warmup: true } }, {}], "complete", 0],
    [[{}, slow], "complete", 3],
    [[{}, { succeeded: 0, failed: 9 }], "complete", 3],
    [[{ succeeded: 99, unsent: 1 }], "complete", 0],
    [[{ succeeded: 98, unsent: 1, cancelled: 1 }], "degraded", 4],
    [[{ ...slow, lost: 1 }], "degraded", 4],
    [[{ with: { uncounted: true } }], "degraded", 4],
    [[limited], "complete", 0],
    [[limited, slow], "complete", 3],
    [[{ ...limited, ...slow }], "degraded", 4],
    [[dead], "degraded", 1],
    [[dead], "aborted", 3, { kind: "breaker", name: "errors" }],
    [[{}], "aborted", 1, { kind: "failed", reason: "The broker is gone." }],
    [[{}], "aborted", 4, { kind: "running" }],
    [[dead], "interrupted", 130, { kind: "interrupted", cause: "SIGINT" }],
    [[slow], "interrupted", 143, { kind: "interrupted", cause: "SIGTERM" }],
  ];
  for (const [at, [stages, status, code, ending]] of cases.entries()) {
    const report = buildReport(run(stages, ending && { ending }));
    assert.deepEqual([report.status, report.exit_code], [status, code], `case ${at}`);
  }
});

Deno.test("a search is judged on the rates up to the one it found", () => {
  const overloaded = { rate: 40, ttftMs: 900, cancelled: 50, with: { clientLimits: LIMITED } };
  const found = buildReport(run([{ rate: 10 }, overloaded, { rate: 20, ttftMs: 300 }], {
    search: { rate: 20, failed_rate: 40, ended_by: "tolerance" },
  }));
  assert.deepEqual([found.status, found.exit_code], ["complete", 0]);
  assert.deepEqual(found.stages.map((one) => one.judged), [true, false, true]);
  assert.deepEqual([found.thresholds[0]?.observed, found.thresholds[0]?.stage], [0.3, 2]);
  const search = { rate: null, failed_rate: 40, ended_by: "min_rate" } as const;
  assert.equal(buildReport(run([{ ...overloaded, with: {} }], { search })).exit_code, 3);
  assert.equal(buildReport(run([overloaded], { search })).exit_code, 4);
});

Deno.test("thresholds compare in the report's units, and fail without samples", () => {
  const expected = {
    "ttft.mean <= 100ms": [0.1, true],
    "ttft.mean < 100ms": [0.1, false],
    "ttft.p12.5 > 1s": [0.1, false],
    "ttft.count >= 100": [100, true],
    "error_rate < 25%": [0.2, true],
    "output_tokens_per_sec > 199": [200, true],
    "region:eu input_tokens.max <= 100": [100, true],
    "region:us error_rate < 1%": [null, false],
    "tpot.p99 < 1s": [null, false],
    "goodput > 0%": [null, false],
  };
  const plan = { ...template.plan, thresholds: Object.keys(expected) };
  const results =
    buildReport(run([{ failed: 25 }], { plan, goodputLimits: {} })).stages[0]!.thresholds;
  const actual = results.map(({ threshold, observed, passed }) => [threshold, [observed, passed]]);
  assert.deepEqual(Object.fromEntries(actual), expected);
});

Deno.test("a stage's row says that thresholds were met or missed only where there is a verdict", () => {
  const stages = [{}, { ttftMs: 900 }, { unsent: 50 }, { lost: 1 }, {
    ttftMs: 900,
    with: { clientLimits: LIMITED },
  }];
  const rows = stageRows(buildReport(run(stages)));
  assert.deepEqual(rows.map((row) => row.thresholds_met), [true, false, null, null, null]);
});

Deno.test("each finding in the numbers gets its warning, and nothing else does", () => {
  const cases: [Made, string, RegExp][] = [
    [{ with: { clientLimits: LIMITED } }, "client_limited", /stage 0\. a1 lags: add agents/],
    [{ lost: 3 }, "requests_lost", /3 of 103 requests/],
    [{ unsent: 4 }, "requests_unsent", /4 of 104/],
    [{ cancelled: 5 }, "requests_cancelled", /5 of 105/],
    [
      { counters: { prompts_compared: 100, prompts_differing: 10, prompt_tokens_under: 2000 } },
      "prompt_length_mismatch",
      /10,000 tokens in all, where 12,000 were intended.*truncating/,
    ],
    [{ counters: { cache_reports: 100, cached_tokens: 6000 } }, "unexpected_cache_hits", /60%/],
    [{ counters: { output_counted_by_agent: 7 } }, "output_counted_by_agent", /7 of 100/],
    [{ counters: { output_short: 8 } }, "outputs_short", /8 of 100/],
    [{ counters: { rows_reused: 15 } }, "rows_reused", /15 requests.*cache_bust/],
    [{ counters: { prompts_truncated: 1 } }, "prompts_truncated", /1 prompt /],
    [{ counters: { retried: 2 } }, "requests_retried", /2 requests/],
  ];
  for (const [made, code, message] of cases) {
    const { warnings } = buildReport(run([made]));
    assert.deepEqual(warnings.map((warning) => warning.code), [code]);
    assert.match(warnings[0]!.message, message);
  }
  const cached = (cached_tokens: number) => [{ counters: { cache_reports: 100, cached_tokens } }];
  assert.deepEqual(buildReport(run(cached(100))).warnings, []);
  const plan = {
    ...template.plan,
    data: { ...template.plan.data, type: "shared_prefix" as const },
  };
  assert.deepEqual(buildReport(run(cached(6000), { plan })).warnings, []);
});

Deno.test("a stage that was stopped early has the rate at which it sent, or none", () => {
  const sentRate = (started: number) => {
    const stopped = stage(0, {
      succeeded: started,
      counters: { started },
      with: { stopped: true },
    });
    stopped.tally.spans.starts = { first: 0.2, last: 0.2 + (started - 1) * 100 };
    return buildReport({ ...template, stages: [stopped] }).stages[0]!.sent_rate;
  };
  assert.equal(sentRate(1), null);
  assert.ok(Math.abs(sentRate(3)! - 10) < 0.02);
});

Deno.test("tails are called inflated where agents both read many chunks and lag", () => {
  const warningsAt = (chunksPerAgentSecond: number, lagMs: number, timestamps = "user") => {
    const record = run([{}]);
    const agents = record.agents.map((agent) => ({
      ...agent,
      readiness: { ...agent.readiness, timestamps },
    }));
    const { histograms } = record.stages[0]!.tally;
    histograms.chunk_gap.record(20e6, chunksPerAgentSecond * 10 * record.agents.length);
    histograms.event_loop_lag.record(lagMs * 1e6, 1000);
    return buildReport({ ...record, agents }).warnings;
  };
  assert.deepEqual([warningsAt(9000, 15), warningsAt(50_000, 2)], [[], []]);
  // With the kernel's times, only a lag past the tokens' gap of 20 ms is an error.
  assert.deepEqual(warningsAt(50_000, 15, "kernel"), []);
  assert.equal(warningsAt(50_000, 25, "kernel")[0]!.code, "tails_inflated");
  const [warning] = warningsAt(11_000, 4);
  assert.equal(warning!.code, "tails_inflated");
  assert.match(warning!.message, /stage 0 and lagged by 4(\.0+)? ms/);
});

Deno.test("tails are called inflated where over 1% of first tokens were read with later ones", () => {
  const codesWith = (share: number) => {
    const record = run([{}]);
    const stage = record.stages[0]!;
    Object.assign(stage.requests, { planned: 5000, succeeded: 5000 });
    stage.tally.counters.first_tokens_read_late = share * 5000;
    return buildReport(record).warnings.some(({ code }) => code === "tails_inflated");
  };
  assert.deepEqual([codesWith(0.008), codesWith(0.012)], [false, true]);
});

Deno.test("a plan that asks for several choices is told what is left out", () => {
  const codesWith = (n: number) => {
    const plan = { ...template.plan, server: { ...template.plan.server, extra_body: { n } } };
    return buildReport(run([{}], { plan })).warnings.map(({ code }) => code);
  };
  assert.deepEqual([codesWith(1), codesWith(4)], [[], ["several_choices"]]);
});

Deno.test("bunched replies are warned of only where they are too many for chance", () => {
  const warned = (
    counters: Made["counters"],
    latencyMs = 500,
    lagMs = 1,
    thresholds = [] as string[],
    tpotMs = 0,
  ) => {
    const record = run([{ counters }], { plan: { ...template.plan, thresholds } });
    const { histograms } = record.stages[0]!.tally;
    histograms.request_latency.record(latencyMs * 1e6, 100);
    histograms.ntpot.record(latencyMs / 20 * 1e6, 100);
    if (tpotMs > 0) {
      histograms.tpot.record(tpotMs * 1e6, 60);
      histograms.output_tokens.clear();
      histograms.output_tokens.record(4, 100);
    }
    histograms.event_loop_lag.record(1e6, 1000);
    histograms.event_loop_lag.record(lagMs * 1e6);
    return buildReport({ ...record, goodputLimits: {} }).warnings.some(({ code }) =>
      code === "stream_buffered"
    );
  };
  assert.deepEqual([2, 5].map((streams_buffered) => warned({ streams_buffered })), [false, true]);
  const afterPause = [5, 30].map((streams_buffered) => warned({ streams_buffered }, 500, 200));
  assert.deepEqual(afterPause, [false, true]);
  assert.deepEqual([10, 40].map((no_tpot_at_once) => warned({ no_tpot_at_once })), [false, true]);
  const ofFourTokens = [5, 100].map((ms) => warned({ no_tpot_at_once: 40 }, 500, 1, [], ms));
  assert.deepEqual(ofFourTokens, [false, true]);
  const instant = { no_tpot_at_once: 100 };
  assert.deepEqual([warned(instant, 3), warned(instant, 3, 1, ["tpot.p99 < 1s"])], [false, true]);
  assert.equal(warned(instant, 3, 1, ["tokens_per_sec_per_user.p10 > 30"]), true);
});

Deno.test("short outputs get the advice that fits the plan, or none if it allows them", () => {
  const advice = (
    changes: object,
    noIgnoreEos: Warning | null = null,
  ) => {
    const plan = { ...template.plan, server: { ...template.plan.server, ...changes } };
    const servers = template.servers.map((it) => ({ ...it, info: { ...it.info, noIgnoreEos } }));
    const { warnings } = buildReport(run([{ counters: { output_short: 8 } }], { plan, servers }));
    return warnings.find(({ code }) => code === "outputs_short")?.message ?? "";
  };
  assert.equal(advice({ ignore_eos: false }) + advice({ extra_body: { ignore_eos: false } }), "");
  assert.match(advice({ ignore_eos: false, extra_body: { ignore_eos: true } }), /was sent/);
  assert.match(advice({ extra_body: { stop: ["."] } }), /extra_body\.stop ends a reply/);
  assert.match(
    advice({}, { code: "ignore_eos_unsupported", message: "It has none." }),
    /It has none/,
  );
});
