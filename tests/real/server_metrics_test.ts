import assert from "node:assert/strict";
import { minimumStageInterval } from "../../coordinator/server_metrics/collector.ts";
import { smallPlan } from "../support/plans.ts";
import { startLlama } from "../support/programs/llama.ts";
import { SCRAPE_SECONDS, startPrometheus } from "../support/programs/prometheus.ts";
import { collectorFor, observe } from "../support/server_metrics.ts";

Deno.test("Prometheus and a direct scrape agree with llama.cpp's replies", async (test) => {
  await using llama = await startLlama({ tokenizer: "gpt2" });
  await using prometheus = await startPrometheus({ servers: [llama.url] });
  const settings = { url: prometheus.url, scrape_interval: SCRAPE_SECONDS };
  for (const type of ["prometheus", "scrape"]) {
    await test.step(type, async () => {
      const billed = [0, 1, 2].map(() => ({ input: 0, cached: 0, output: 0 }));
      const loads = billed.map((sum, stage) => async () => {
        for (let request = 0; request < 4; request++) {
          const prompt = `${type} ${stage}:${" the quick fox".repeat(20 + request)}`;
          const body = JSON.stringify({ prompt, max_tokens: 10 + stage, ignore_eos: true });
          const reply = await fetch(`${llama.url}/v1/completions`, { method: "POST", body });
          const { usage } = await reply.json();
          sum.input += usage.prompt_tokens;
          sum.cached += usage.prompt_tokens_details.cached_tokens;
          sum.output += usage.completion_tokens;
        }
      });
      const plan = smallPlan(llama.url, {
        metrics: { type, prometheus: settings, scrape: { interval: 0.02 } },
        report: { prometheus: { per_stage: true } },
      });
      const pauses = { warmups: 1, pauseSeconds: minimumStageInterval(plan) };
      const { metrics } = await observe(plan, { ...llama, dialect: "llamacpp" }, loads, pauses);
      assert.ok(billed.every(({ cached }) => cached > 0));
      // llama.cpp's counter leaves out the prompt tokens it found in its cache.
      assert.deepEqual(
        metrics!.stages.map((
          { exact, totals },
        ) => [exact, totals.input_tokens, totals.output_tokens]),
        billed.map(({ input, cached, output }) => [true, input - cached, output]),
      );
      assert.equal(metrics!.summary!.totals.output_tokens, 4 * 11 + 4 * 12);
      assert.ok(metrics!.timeline.some((point) => point.output_tokens_per_sec! > 0));
    });
  }
});

Deno.test("a day in a real Prometheus: replicas, a restart, a late series, other models", async () => {
  const [hour, step] = [3600, 15];
  const zero = Math.floor(Date.now() / 1000) - 30 * hour;
  const model = 'org/m.1"} or {a="\\';
  const stages = [[0, hour], [hour + 20, 12 * hour], [12 * hour + 20, 24 * hour]]
    .map(([start, end], index) => ({ index, warmup: index === 0, start: start!, end: end! }));
  // Each replica generates one token in every second of a stage.
  const busy = (t: number) =>
    stages.reduce((sum, { start, end }) => sum + Math.max(0, Math.min(t, end) - start), 0);
  const restart = 20 * hour + 1;
  const history: string[] = [];
  function add(name: string, labels: object, phase: number, value: (t: number) => number | null) {
    const set = Object.entries({ job: "llm", ...labels })
      .map(([key, text]) => `${key}=${JSON.stringify(text)}`).join(",");
    for (let t = -60 + phase; t < 24 * hour + 60; t += step) {
      if (value(t) !== null) history.push(`${name}{${set}} ${value(t)} ${zero + t}`);
    }
  }
  const ours = (instance: string) => ({ instance, model_name: model, zone: "a" });
  const generated = "sglang:generation_tokens_total";
  add(
    generated,
    ours("a"),
    1,
    (t) => t <= restart ? 5000 + busy(t) : t - restart - Math.max(0, t - 24 * hour),
  );
  add(generated, ours("b"), 9, (t) => t < 0 ? null : busy(t));
  add("up", { instance: "b" }, 9, (t) => t < 0 ? 1 : null);
  add(generated, { ...ours("c"), model_name: model.replace(".", "x") }, 3, busy);
  add(generated, { ...ours("d"), zone: "b" }, 3, busy);
  add("sglang:num_running_reqs", ours("a"), 1, () => 3);
  add("sglang:num_running_reqs", ours("b"), 9, (t) => t < 0 ? null : 4);

  await using server = await startPrometheus({ history });
  const prometheus = { url: server.url, filters: ['zone="a"'] };
  const plan = smallPlan(server.url, { metrics: { type: "prometheus", prometheus } });
  const collector = await collectorFor(plan, { url: server.url, model, dialect: "sglang" });
  const run = { startedAt: zero * 1000, stages };
  const { metrics, warnings } = await collector.finish(run, new AbortController().signal);
  assert.ok(metrics, warnings[0]?.message);
  assert.equal(metrics.replicas, 2);
  assert.deepEqual(
    metrics.stages.map(({ exact, totals }) => [exact, totals.output_tokens]),
    stages.map(({ index, start, end }) => [index < 2, 2 * (end - start)]),
  );
  assert.equal(metrics.summary!.gauges.running!.mean, 7);
  assert.ok(metrics.timeline.length <= 2000);
  assert.equal(metrics.timeline[500]!.output_tokens_per_sec, 2);
  assert.equal(warnings.length, 1);
});
