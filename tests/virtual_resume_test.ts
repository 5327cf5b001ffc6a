import assert from "node:assert/strict";
import { join } from "node:path";
import type { Report } from "../coordinator/report/schema.ts";
import { testFolder } from "./support/folder.ts";
import { runVirtual } from "./support/scripts/run_virtual.ts";
import type { Observed } from "./support/scripts/resume_runs.ts";

const varied = { type: "uniform", min: 20, max: 40 };
const data = { type: "random", input_distribution: varied, output_distribution: 2 };
const stages = [4, 5, 6, 3].map((rate) => ({ rate, duration: 3 }));
const sessions = { concurrent_sessions: 2, num_sessions: 3 };

const PLANS = {
  search: {
    data,
    load: { search: { min: 2, max: 40, stage_duration: 5, tolerance: 0.2 } },
    thresholds: ["request_latency.p50 < 700ms"],
  },
  sweep: {
    data,
    load: { sweep: { type: "linear", num_requests: 60, num_stages: 3, stage_duration: 4 } },
  },
  mix: {
    workloads: [{ name: "made", share: 1, data }, {
      name: "read",
      share: 1,
      data: { path: "rows.jsonl", cache_bust: true },
    }],
    load: { type: "poisson", stages },
    thresholds: ["workload:* error_rate < 5% within 1s"],
  },
  overlap: { data, load: { drain: false, interval: 0, stages } },
  rows: {
    data: { path: "rows.jsonl" },
    load: { stages: stages.with(0, { ...stages[0]!, ...{ warmup: true } }) },
  },
  sessions: {
    data: {
      conversation_replay: {
        shared_system_prompt_len: 20,
        turns_per_conversation: 2,
        input_tokens_per_turn: varied,
        output_tokens_per_turn: 2,
      },
    },
    load: { type: "trace_session_replay", stages: [sessions, sessions, sessions] },
    report: { session_lifecycle: { per_session: true } },
  },
};

function countsOf({ stages, summary, search, sweep, verdict }: Report) {
  return [stages.map((it) => [it.shape, it.requests]), summary.requests, search, sweep, verdict];
}

Deno.test("a resumed run sends and reports what a whole one does", async (test) => {
  await using folder = await testFolder();
  const row = (at: number) => JSON.stringify({ prompt: "the ".repeat(10 + at), max_tokens: 2 });
  await folder.write("rows.jsonl", Array.from({ length: 60 }, (_, at) => row(at)).join("\n"));
  const plans = Object.entries(PLANS).map(([name, plan]) => [name, {
    server: { base_url: "http://127.0.0.1:8003" },
    tokenizer: { pretrained_model_name_or_path: "./tokenizer" },
    ...plan,
    load: { ...plan.load, base_seed: 7 },
  }]);
  await folder.write("plans.json", JSON.stringify(Object.fromEntries(plans)));
  await runVirtual("resume_runs.ts", folder.path);
  const read = async (...path: string[]) =>
    JSON.parse(await Deno.readTextFile(join(folder.path, ...path)));
  const observed: Observed = await read("observed.json");

  for (const [name, { whole, cut, resumed }] of Object.entries(observed)) {
    await test.step(name, () => {
      const { report } = resumed;
      assert.deepEqual([cut.report.ending, report.resumes![0]!.stage], ["interrupted", 2]);
      assert.deepEqual(countsOf(report), countsOf(whole.report));
      const figures = ({ stages }: Report) =>
        stages.slice(0, 2).map(({ judged: _, ...stage }) => stage);
      assert.deepEqual(figures(report), figures(cut.report));
      const byAgents = report.agents.reduce((sum, it) => sum + it.request_latency!.count, 0);
      assert.equal(byAgents, report.summary.requests.succeeded);
      assert.ok(report.stages[2]!.start > report.stages[1]!.end! + 100, "the time that it lay");

      const rest = ({ sent }: typeof whole) => sent.filter(({ stage }) => stage >= 2);
      const warmUp = name === "rows" ? 12 : 0;
      assert.equal(resumed.sent.length, warmUp + rest(whole).length);
      const lengths = (it: typeof whole) => rest(it).map(({ prompt }) => prompt.split(" ").length);
      assert.deepEqual(lengths(resumed).sort(), lengths(whole).sort());

      const opening = ({ prompt }: { prompt: string }) => prompt.split(" ", 8).join(" ");
      const isCached = resumed.sent.some((it) => cut.sent.map(opening).includes(opening(it)));
      const isTold = report.warnings.some(({ code }) => code === "resumed_prompts_repeated");
      assert.deepEqual([isCached, isTold], [name === "rows", name === "rows"]);
    });
  }
  const played = await read("sessions", "per_session_lifecycle_metrics.json");
  assert.deepEqual(played.map((it: { stage_id: number }) => it.stage_id), [
    0,
    0,
    0,
    1,
    1,
    1,
    2,
    2,
    2,
  ]);
});
