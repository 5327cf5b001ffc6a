import assert from "node:assert/strict";
import { pause } from "../../shared/clock.ts";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { smallPlan } from "../support/plans.ts";
import { startLlama } from "../support/programs/llama.ts";
import { startOllama } from "../support/programs/ollama.ts";
import { SCRAPE_SECONDS, startPrometheus } from "../support/programs/prometheus.ts";
import { startVictoriaMetrics } from "../support/programs/victoria_metrics.ts";
import { startVllm } from "../support/programs/vllm.ts";
import { observe } from "../support/server_metrics.ts";
import { startGoogleMonitoring } from "../support/stand_ins/google_monitoring.ts";
import { serveLocally } from "../support/stand_ins/http_server.ts";
import { tokenizerFolder } from "../support/tokenizers.ts";

const through = (settings: object) => ({
  type: "prometheus",
  prometheus: { scrape_interval: SCRAPE_SECONDS, ...settings },
});

Deno.test("real vLLM's metrics are whole, and its queue time is a bound", async ({ step }) => {
  await using vllm = await startVllm();
  await using prometheus = await startPrometheus({ servers: [vllm.url] });
  await using victoria = await startVictoriaMetrics([vllm.url]);
  const sources = {
    scraped: { type: "scrape" },
    "through Prometheus": through({ url: prometheus.url }),
    "through VictoriaMetrics": through({ url: victoria.url }),
  };
  for (const [name, metrics] of Object.entries(sources)) {
    await step(name, async () => {
      await using coordinator = await startCoordinator(planFor(vllm.url, {
        tokenizer: { pretrained_model_name_or_path: tokenizerFolder("qwen3") },
        data: { type: "random", input_distribution: 64, output_distribution: 8 },
        load: { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 20 }] },
        metrics,
      }));
      const { report, stdout } = await coordinator.finished(0);
      assert.deepEqual(report.warnings.filter(({ code }) => code.startsWith("server_")), []);
      const { totals, distributions } = report.server_metrics!.summary!;
      assert.deepEqual([totals.requests, totals.input_tokens, totals.output_tokens], [
        20,
        20 * 64,
        20 * 8,
      ]);
      const { p50, bounds } = distributions.request_queue_time!;
      assert.deepEqual([p50, bounds!.p50], [null, { at_most: 0.3 }]);
      assert.match(stdout, /Queue time .* ≤ 300 ms/);
      assert.match(await coordinator.read("report.html"), /≤ 300 ms/);
      const { successes } = JSON.parse(await coordinator.read("summary_prometheus_metrics.json"));
      assert.equal(successes.request_queue_time.median, null);
    });
  }
});

Deno.test("real llama.cpp draws no warning, and real Ollama a true one", async () => {
  async function warningsOf({ url }: { url: string }, tokenizer: "gpt2" | "qwen3") {
    const { report } = await runPlan(planFor(url, {
      tokenizer: { pretrained_model_name_or_path: tokenizerFolder(tokenizer) },
      data: { type: "random", input_distribution: 64, output_distribution: 4 },
      load: { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 5 }] },
      metrics: { type: "scrape" },
    }));
    return report.warnings.filter(({ code }) => code.startsWith("server_metrics"));
  }
  await using llama = await startLlama({ tokenizer: "gpt2" });
  assert.deepEqual(await warningsOf(llama, "gpt2"), []);
  await using ollama = await startOllama();
  const [warning] = await warningsOf(ollama, "qwen3");
  assert.match(warning!.message, /Ollama exposes no metrics.*HTTP 404/);
});

Deno.test("a stand-in for Google's managed Prometheus, in front of a real one", async ({ step }) => {
  await using server = await startSimulator({ dialect: "vllm" });
  await using prometheus = await startPrometheus({ servers: [server.url] });
  await using google = startGoogleMonitoring("gpu-lab", prometheus.url);
  await using folder = await testFolder();
  const key = await folder.write("key.json", google.serviceAccount);
  const env = { ...google.env, GOOGLE_APPLICATION_CREDENTIALS: key };
  for (const settings of [{ google_managed: true }, { url: `${google.url}/proxy` }]) {
    await step(Object.keys(settings)[0]!, async () => {
      const load = { stages: [{ rate: 10, duration: 1 }] };
      const plan = planFor(server.url, { load, metrics: through(settings) });
      const { report } = await runPlan(plan, { env });
      assert.deepEqual(report.warnings.filter(({ code }) => code.startsWith("server_")), []);
      const { totals, distributions } = report.server_metrics!.summary!;
      assert.deepEqual([totals.output_tokens, distributions.request_latency!.count], [40, 10]);
    });
  }
});

Deno.test("one Prometheus that watches SGLang, and Dynamo with its worker", async ({ step }) => {
  let done = 0;
  await using sglang = serveLocally(() =>
    new Response(
      [["", 8], ["0", 5], ["1", 3]]
        .map(([priority, n]) =>
          `sglang:num_running_reqs{model_name="s",priority="${priority}"} ${n}\n`
        )
        .join("") + 'sglang:generation_tokens_total{model_name="s"} 1\n',
    )
  );
  await using frontend = serveLocally(() =>
    new Response(
      `dynamo_frontend_output_tokens_total{model="org/big"} ${70 * done}\n` +
        `dynamo_frontend_output_tokens_total{model="other"} ${900 * done}\n`,
    )
  );
  await using worker = serveLocally(() =>
    new Response(`vllm:generation_tokens_total{model_name="Org/Big"} ${71 * done}\n`)
  );
  const servers = [sglang.url, frontend.url, worker.url];
  await using prometheus = await startPrometheus({ servers });
  const { url } = prometheus;
  async function summaryOf(dialect, model: string, load: () => unknown, filters: string[] = []) {
    const plan = smallPlan(url, { metrics: through({ url, filters }) });
    return (await observe(plan, { url, dialect, model }, [load])).metrics!.summary!;
  }

  await step("an empty priority, which Prometheus drops, still marks the whole", async () => {
    const { gauges } = await summaryOf("sglang", "s", () => pause(2000));
    assert.equal(gauges.running!.mean, 8);
  });
  await step("the frontend's count is not added to the worker's", async () => {
    assert.equal((await summaryOf("dynamo", "Org/Big", () => done++)).totals.output_tokens, 70);
  });
  await step("the worker's count serves where the frontend is not watched", async () => {
    const filters = [`instance="${new URL(worker.url).host}"`];
    const { totals } = await summaryOf("dynamo", "Org/Big", () => done++, filters);
    assert.equal(totals.output_tokens, 71);
  });
});
