import assert from "node:assert/strict";
import { startSimulator } from "../../simulator/server.ts";
import { smallPlan } from "../../tests/support/plans.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { collectorFor, observe } from "../../tests/support/server_metrics.ts";
import { serveLocally } from "../../tests/support/stand_ins/http_server.ts";
import { prometheusFiles } from "../formats/prometheus_files.ts";
import { buildReport } from "../judge/build_report.ts";
import { serverMetricsSchema } from "../report/server_metrics_schema.ts";
import { minimumStageInterval, startServerMetrics } from "./collector.ts";
import { Ledger } from "./ledger.ts";
import { labelMatchers } from "./prometheus_api.ts";
import { parseExposition } from "./series.ts";
import { summarize } from "./summarize.ts";

/** A server whose page the test sets. */
function replica(page = "") {
  const state = { page, reply: null as (() => Response) | null, seen: [] as Headers[] };
  const server = serveLocally((request) => {
    state.seen.push(new Headers(request.headers));
    return state.reply?.() ?? new Response(state.page);
  });
  const { url } = server;
  return Object.assign(state, { url, [Symbol.asyncDispose]: () => server.shutdown() });
}

function scraping(url: string, scrape = {}, server = {}) {
  return smallPlan(url, {
    metrics: { type: "scrape", scrape: { interval: 60, ...scrape } },
    server,
  });
}

const tokens = (count: number, model = "m") =>
  `vllm:prompt_tokens_total{model_name="${model}"} ${count}\n`;

for (
  const [dialect, oldMetricNames] of [["vllm", false], ["vllm", true], ["sglang"], ["tgi"], [
    "llamacpp",
  ]] as const
) {
  Deno.test(`totals equal the log of ${dialect}${oldMetricNames ? " with old names" : ""}`, async () => {
    await using server = await startSimulator({ dialect, oldMetricNames: !!oldMetricNames });
    const ask = (max_tokens: number) => async () => {
      const body = JSON.stringify({ model: server.model, prompt: `Say ${max_tokens}`, max_tokens });
      const headers = { "content-type": "application/json" };
      await (await fetch(`${server.url}/v1/completions`, { method: "POST", headers, body })).text();
    };
    await ask(2)();
    const loads = [ask(3), ask(5), ask(7)];
    const { metrics } = await observe(scraping(server.url), server, loads, { warmups: 1 });
    const [, ...log] = server.log.requests;
    assert.deepEqual(
      metrics!.stages.map(({ totals }) => [totals.input_tokens, totals.output_tokens]),
      log.map((request) => [request.promptTokens, request.outputTokens]),
    );
    assert.equal(metrics!.summary!.totals.output_tokens, 12);
    assert.equal(metrics!.summary!.totals.requests, dialect === "llamacpp" ? null : 2);
    assert.equal(metrics!.summary!.exact, true);
    serverMetricsSchema.parse(metrics);
  });
}

Deno.test("a missing series is null, with one warning in all", async () => {
  await using server = replica(tokens(100));
  const loads = [() => server.page = tokens(130), () => server.page = tokens(135)];
  const { metrics, warnings } = await observe(scraping(server.url), server, loads);
  assert.equal(metrics!.summary!.totals.input_tokens, 35);
  assert.equal(metrics!.summary!.totals.output_tokens, null);
  assert.equal(warnings.length, 1);
  assert.match(warnings[0]!.message, /null: requests, output_tokens, /);
});

Deno.test("replicas add up through a restart, a new series and another model", async () => {
  await using a = replica(tokens(1000) + tokens(5, "other"));
  await using b = replica(tokens(500) + 'vllm:generation_tokens_total{model_name="m"} 10');
  const urls = [a, b, a].map(({ url }) => `${url}/metrics`);
  const { metrics, warnings } = await observe(scraping(a.url, { urls }), a, [
    () => {
      a.page = tokens(1010) + tokens(9999, "other") +
        'vllm:request_success_total{finished_reason="length",model_name="m"} 3.0';
    },
    // The second counter is past its old value, and has restarted all the same.
    () => b.page = tokens(7) + 'vllm:generation_tokens_total{model_name="m"} 12',
  ]);
  assert.deepEqual(
    metrics!.stages.map((
      { exact, totals: t },
    ) => [exact, t.input_tokens, t.output_tokens, t.requests]),
    [[true, 10, 0, 3], [false, 7, 12, 0]],
  );
  assert.equal(metrics!.replicas, 2);
  assert.match(warnings[0]!.message, /approximate in the summary/);
});

Deno.test("counters seen through a load balancer are refused", async () => {
  await using server = replica();
  server.reply = () => new Response(tokens(server.seen.length % 2 ? 1e6 : 10));
  const { metrics, warnings } = await observe(
    scraping(server.url),
    server,
    Array(4).fill(() => {}),
  );
  assert.equal(metrics, null);
  assert.match(warnings[0]!.message, /load balancer/);
});

Deno.test("a stage with no reading is null, not zero", async () => {
  await using server = replica(tokens(1));
  const fail = () => server.reply = () => new Response("down", { status: 503 });
  const { metrics, warnings } = await observe(scraping(server.url), server, [fail]);
  assert.equal(metrics!.summary!.totals.input_tokens, null);
  assert.match(warnings[0]!.message, /HTTP 503: down/);
});

Deno.test("the API key goes to the server's origin only, and into no warning", async () => {
  await using own = replica();
  await using other = replica(tokens(1));
  await using elsewhere = replica();
  own.reply = () => new Response("bad key sk-secret \x1b[2J", { status: 401 });
  other.reply = () => Response.redirect(elsewhere.url);
  const plan = scraping(own.url, { urls: [own.url, other.url] }, { api_key: "sk-secret" });
  const { metrics, warnings } = await observe(plan, own, [() => {}]);
  assert.equal(own.seen[0]!.get("authorization"), "Bearer sk-secret");
  assert.equal(other.seen[0]!.get("authorization"), null);
  assert.equal(elsewhere.seen.length, 0);
  assert.equal(metrics, null);
  assert.doesNotMatch(warnings[0]!.message, /sk-secret|\p{Cc}/u);
});

Deno.test("an endless page is cut off", async () => {
  await using server = replica();
  const pull = (stream: ReadableStreamDefaultController) => stream.enqueue(new Uint8Array(1e6));
  server.reply = () => new Response(new ReadableStream({ pull }));
  const { warnings } = await observe(scraping(server.url), server, [() => {}]);
  assert.match(warnings[0]!.message, /over 16 MB|no answer in time/);
});

Deno.test("a Prometheus that refuses costs no wait, and its password stays hidden", async () => {
  await using server = replica();
  server.reply = () => new Response(`no ${server.seen[0]!.get("authorization")}`, { status: 401 });
  const prometheus = { url: server.url.replace("//", "//me:p%40ssword@"), scrape_interval: 3600 };
  const plan = smallPlan(server.url, { metrics: { type: "prometheus", prometheus } });
  const { metrics, warnings } = await observe(plan, server, [() => {}]);
  assert.equal(server.seen[0]!.get("authorization"), `Basic ${btoa("me:p@ssword")}`);
  assert.equal(metrics, null);
  assert.deepEqual(warnings, [{
    code: "server_metrics_unavailable",
    message:
      `Server metrics: Querying Prometheus at ${server.url} failed (HTTP 401: no Basic [redacted]).`,
  }]);
});

Deno.test("a signal ends the wait for the next scrape", async () => {
  await using server = replica();
  const stop = new AbortController();
  server.reply = () => {
    if (server.seen.length === 2) stop.abort();
    const result = server.seen.length <= 2 ? [Date.now() / 1000, "0"] : [];
    return Response.json({ data: { result } });
  };
  const prometheus = { url: server.url, scrape_interval: 3600 };
  const plan = smallPlan(server.url, { metrics: { type: "prometheus", prometheus } });
  const run = { startedAt: Date.now(), stages: [{ index: 0, warmup: false, start: 0, end: 1 }] };
  const { warnings } = await (await collectorFor(plan, server)).finish(run, stop.signal);
  assert.match(warnings[0]!.message, /has no series|interrupted/);
});

Deno.test("a filter that is not a label matcher is refused", () => {
  assert.deepEqual(labelMatchers(["tgi"], [], ["a='}', b!~`\"`"]), [
    "a='}'",
    'b!~`"`',
    'model_name=~""',
  ]);
  assert.deepEqual(labelMatchers(["tgi"], ["m"], ['model_name="x"']), ['model_name="x"']);
  for (const filter of ['a="b"} or {c="d"', "a=b", "prod"]) {
    assert.throws(() => labelMatchers([], [], [filter]), /not a label matcher/);
  }
});

Deno.test("pauses are lengthened only where Prometheus must tell stages apart", async () => {
  const url = "http://127.0.0.1:1";
  const metrics = { type: "prometheus", prometheus: { url } };
  const report = { prometheus: { per_stage: true } };
  assert.equal(minimumStageInterval(smallPlan(url, { metrics })), 0);
  assert.equal(minimumStageInterval(smallPlan(url, { metrics, report })), 17);
  assert.equal(minimumStageInterval(smallPlan(url, { metrics: { type: "scrape" }, report })), 0);
  assert.equal(
    await startServerMetrics(smallPlan(url, { metrics: { type: "default" } }), []),
    null,
  );
});

/** One stage over these pages, read a second apart. */
function stageOver(count: number, pageAt: (second: number) => string) {
  const ledger = new Ledger();
  ledger.record("a", 0, parseExposition(pageAt(0)));
  ledger.endRound(0);
  const before = ledger.boundary(true);
  for (let second = 1; second <= count; second++) {
    ledger.record("a", second * 1000, parseExposition(pageAt(second)));
    ledger.endRound(second * 1000);
  }
  const span = { index: 0, warmup: false, start: 0, end: count * 1000, before };
  const spans = [{ ...span, after: ledger.boundary(true) }];
  return { ledger, metrics: summarize("scrape", { ledger, spans, problems: [] }, 0)! };
}

Deno.test("inference-perf's file holds lengths, rates and percentiles worked out by hand", () => {
  const { metrics } = stageOver(2, (t) =>
    [
      `vllm:request_success_total{note="a \\"}, b"} ${50 * t} 1700000000`,
      `vllm:prompt_tokens_total ${5e4 * t}\r`,
      `vllm:gpu_prefix_cache_hits_total ${10 * t}`,
      `vllm:gpu_prefix_cache_queries_total ${40 * t}`,
      `vllm:kv_cache_usage_perc{engine="0"} 0.25`,
      `vllm:kv_cache_usage_perc{engine="1"} 0.75`,
      `vllm:gpu_cache_usage_perc{engine="0"} 0.9`,
      `vllm:num_requests_waiting{engine="0"} ${t}`,
      `vllm:num_requests_waiting{engine="1"} 4`,
      "vllm:num_requests_running NaN",
      `vllm:e2e_request_latency_seconds_bucket{le="1.0"} ${20 * t}`,
      `vllm:e2e_request_latency_seconds_bucket{le="2.0"} ${45 * t}`,
      `vllm:e2e_request_latency_seconds_bucket{le="+Inf"} ${50 * t}`,
      `vllm:e2e_request_latency_seconds_sum ${65 * t}`,
      `vllm:e2e_request_latency_seconds_count ${50 * t}`,
    ].join("\n"));
  const report = buildReport(sampleRun({ plan: { report: { prometheus: { per_stage: true } } } }));
  const files = prometheusFiles({ ...report, server_metrics: metrics });
  assert.deepEqual(files.map(({ name }) => name), [
    "summary_prometheus_metrics.json",
    "stage_0_prometheus_metrics.json",
  ]);
  const { successes } = JSON.parse(files[0]!.text);
  assert.deepEqual([successes.count, successes.rate], [100, 50]);
  assert.deepEqual(successes.prompt_len, { mean: 1000, rate: 50_000 });
  assert.deepEqual(successes.output_len, { mean: null, rate: null });
  assert.deepEqual(successes.request_latency, { mean: 1.3, median: 1.2, p90: 2, p99: null });
  assert.equal(successes.prefix_cache_hit_percent.mean, 25);
  assert.equal(successes.kv_cache_usage_percentage.mean, 0.5);
  assert.equal(successes.queue_len.mean, 5);
  assert.equal(successes.num_requests_running.mean, null);
});

Deno.test("llama.cpp's totals stop being exact where it starts to round them", () => {
  const exact = (name: string, first: number) =>
    stageOver(1, (t) => `${name}:prompt_tokens_total ${first + 10 * t}`).metrics.summary!.exact;
  assert.equal(exact("llamacpp", 999_000), true);
  assert.equal(exact("llamacpp", 2e6), false);
  assert.equal(exact("vllm", 2e6), true);
});

Deno.test("thirty hours of readings keep exact totals and a short timeline", () => {
  const seconds = 30 * 3600;
  const { ledger, metrics } = stageOver(seconds, (t) => `llamacpp:prompt_tokens_total ${7 * t}`);
  assert.equal(metrics.summary!.totals.input_tokens, 7 * seconds);
  assert.ok(ledger.rounds.length < seconds / 1.9);
  assert.ok(metrics.timeline.length > 1000 && metrics.timeline.length <= 2000);
  assert.ok(metrics.timeline.every((point) => point.input_tokens_per_sec === 7));
  assert.equal(metrics.timeline.reduce((sum, point) => sum + point.seconds, 0), seconds);
});
