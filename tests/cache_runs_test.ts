import assert from "node:assert/strict";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { sumOf } from "../shared/collections.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "./support/fleet.ts";
import { runEntry } from "./support/process.ts";
import { textOf } from "./support/views.ts";

const CACHING = { ttftMs: 0, tokenGapMs: 0, prefixCache: true };

Deno.test("the ideal rate of a fleet counts what earlier stages sent", async () => {
  await using server = await startSimulator(CACHING);
  const shared_prefix = {
    num_groups: 2,
    num_prompts_per_group: 5,
    system_prompt_len: 64,
    question_len: 36,
    output_len: 1,
  };
  const stages = [4, 12].map((num_requests) => ({ concurrency_level: 3, num_requests }));
  const plan = planFor(server.url, {
    data: { shared_prefix },
    load: { type: "concurrent", stages },
  });
  const { report } = await runPlan(plan, { agents: 3 });
  assert.deepEqual(
    report.stages.map((stage) => stage.ideal_cache_hit_rate),
    [2 * 64 / 400, (4 * 100 + 6 * 64 + 2 * 100) / 1200],
  );
});

Deno.test("sessions are in the terminal, the page, the CSV and inference-perf's files", async () => {
  await using server = await startSimulator({
    ...CACHING,
    fault: { kind: "status", status: 500, every: 10 },
  });
  await using run = await startCoordinator(planFor(server.url, {
    data: {
      conversation_replay: {
        shared_system_prompt_len: 600,
        input_tokens_per_turn: 20,
        output_tokens_per_turn: 2,
        turns_per_conversation: 4,
      },
    },
    load: { type: "trace_session_replay", stages: [{ concurrent_sessions: 1, num_sessions: 8 }] },
    report: { session_lifecycle: { per_session: true } },
  }));
  const { stdout } = await run.finished(0);
  const served = server.log.requests.filter(({ promptTokens }) => promptTokens > 600);
  const good = served.filter(({ status }) => status === 200);
  const failed = served.length - good.length;
  const skipped = 8 * 4 - served.length;
  assert.ok(failed > 0 && skipped > 0);

  const words = `${8 - failed} of 8 succeeded, ${failed} failed; ${skipped} requests skipped`;
  assert.ok(stdout.includes(`Sessions  ${words}`), stdout);
  assert.ok(textOf(await run.read("report.html")).includes(`Sessions${words}`));
  const [row] = parse<Record<string, string>>(await run.read("summary.csv"), { columns: true });
  assert.deepEqual([row!.sessions_failed, row!.skipped_requests].map(Number), [failed, skipped]);

  const name = "summary_session_lifecycle_metrics.json";
  const text = await run.read(name);
  const summary = JSON.parse(text);
  assert.deepEqual(
    ["num_sessions", "num_sessions_failed", "total_events", "total_events_completed"]
      .map((key) => summary[key]),
    [8, failed, 32, good.length],
  );
  assert.equal(summary.total_events_cancelled, skipped);
  const [cached, input] = (["cachedTokens", "promptTokens"] as const)
    .map((key) => sumOf(good, (it) => it[key])) as [number, number];
  assert.equal(summary.kv_cache_hit_percent, 100 * (cached / input));
  assert.equal(summary.total_input_tokens.mean, input / 8);
  assert.equal(await run.read("stage_0_session_lifecycle_metrics.json"), text);
  const each: Record<string, number>[] = JSON.parse(
    await run.read("per_session_lifecycle_metrics.json"),
  );
  assert.equal(each.filter(({ success }) => success).length, 8 - failed);
  assert.equal(sumOf(each, (it) => it.total_cached_tokens!), cached);
  assert.ok(
    Math.abs(sumOf(each, (it) => it.duration_sec!) / 8 - summary.session_duration_sec.mean) < 1e-6,
  );

  await Deno.remove(join(run.folder, name));
  assert.equal((await runEntry("coordinator/main.ts", ["report", run.folder])).code, 0);
  assert.equal(await run.read(name), text);
});

Deno.test("each workload of a mix has hit rates of its own", async () => {
  await using server = await startSimulator(CACHING);
  const lengths = { type: "random", input_distribution: 320, output_distribution: 1 };
  const { report, stdout } = await runPlan(planFor(server.url, {
    data: lengths,
    workloads: [
      { name: "warm", share: 1, data: { ...lengths, prefix_hit_rate: 0.5 } },
      { name: "warmer", share: 1, data: { ...lengths, prefix_hit_rate: 0.75 } },
      { name: "cold", share: 1 },
    ],
    load: { type: "concurrent", stages: [{ concurrency_level: 3, num_requests: 60 }] },
  }));
  for (const [name, rate] of [["warm", 0.5], ["warmer", 0.75], ["cold", 0]] as const) {
    const { cache_hit_rate, ideal_cache_hit_rate } = report.workloads![name]!;
    assert.deepEqual([cache_hit_rate, ideal_cache_hit_rate], Array(2).fill(rate * 19 / 20));
  }
  assert.match(stdout.replace(/\s+/g, " "), /By workload: warm 47.5% \(ideally 47.5%\), warmer 71/);
  assert.deepEqual(report.warnings.filter(({ code }) => /cache|hit_rate/.test(code)), []);
});
