import assert from "node:assert/strict";
import { smallPlan } from "../../tests/support/plans.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { collectorFor, observe } from "../../tests/support/server_metrics.ts";
import { serveLocally } from "../../tests/support/stand_ins/http_server.ts";
import { buildReport } from "../judge/build_report.ts";
import { serverLatencyRows } from "../report/server_latencies.ts";
import { excessWarnings } from "./warnings.ts";

/** A stage in which the page goes from `pageAt(0)` to `pageAt(1)`, and is sampled in between. */
async function scraped(
  dialect,
  pageAt: (done: number) => string[] | Response,
  base = "",
  server = {},
) {
  const seen: Request[] = [];
  const sampled = Promise.withResolvers<void>();
  let done = 0;
  await using host = serveLocally((request) => {
    const { url, headers } = request;
    if (seen.push(new Request(url, { headers })) === 5) sampled.resolve();
    const page = pageAt(done);
    return page instanceof Response ? page : new Response(page.join("\n"));
  });
  const url = host.url + base;
  const plan = smallPlan(url, {
    metrics: { type: "scrape", scrape: { interval: 0.02 } },
    server,
  });
  const load = () => sampled.promise.then(() => done = 1);
  const result = await observe(plan, { url, dialect }, [load]);
  const paths = [...new Set(seen.map((request) => request.url.slice(host.url.length)))];
  return { ...result, ...result.metrics?.summary, paths, headers: seen[0]!.headers };
}

/** Observations of the values given, `times` over. */
function histogram(name: string, bounds: number[], values: number[], times: number) {
  const upTo = (bound: number) => times * values.filter((value) => value <= bound).length;
  return [
    ...bounds.map((bound) => `${name}_bucket{le="${bound}"} ${upTo(bound)}`),
    `${name}_bucket{le="+Inf"} ${upTo(Infinity)}`,
    `${name}_count ${upTo(Infinity)}`,
    `${name}_sum ${times * values.reduce((sum, value) => sum + value)}`,
  ];
}

const timings = (prefix: string, names: string[], n: number) =>
  names.flatMap((name) => histogram(`${prefix}${name}_seconds`, [0.1, 1], [0.5, 0.5], n));

const LATENCIES = ["e2e_request_latency", "time_to_first_token", "inter_token_latency"];

const sglang = (levels: string[]) => (n: number) => [
  ...levels,
  `sglang:num_requests_total{priority="0"} ${n}`,
  `sglang:num_requests_total{priority=""} ${n}`,
  `sglang:prompt_tokens_total ${20 * n}`,
  `sglang:generation_tokens_total ${8 * n}`,
  "sglang:token_usage 0.25",
  ...timings("sglang:", LATENCIES, n),
];

Deno.test("SGLang's levels count once, and its counters add up over priorities", async () => {
  const { gauges, totals, warnings } = await scraped(
    "sglang",
    sglang([
      'sglang:num_running_reqs{dp_rank="0",priority="0"} 2',
      'sglang:num_running_reqs{dp_rank="0",priority=""} 5',
      'sglang:num_running_reqs{dp_rank="0",priority="None"} 3',
      'sglang:num_running_reqs{dp_rank="1",priority=""} 3',
      'sglang:num_running_reqs{dp_rank="1",priority="-1"} 3',
      'sglang:num_queue_reqs{priority="0"} 1',
      'sglang:num_queue_reqs{priority="1"} 2',
    ]),
  );
  assert.deepEqual([gauges!.running!.mean, gauges!.waiting!.mean, totals!.requests], [8, 3, 2]);
  assert.deepEqual(warnings, []);
});

Deno.test("ranks that repeat a level draw a warning", async () => {
  const report = buildReport(sampleRun({}));
  const timeline = [{ ...report.timeline[0]!, in_flight: 8 }];
  async function warningsWith(...ranks: number[]) {
    const levels = ranks.map((rank) => `sglang:num_running_reqs{tp_rank="${rank}"} 8`);
    return excessWarnings((await scraped("sglang", sglang(levels))).metrics, {
      ...report,
      timeline,
    });
  }
  assert.deepEqual(await warningsWith(0), []);
  assert.match((await warningsWith(0, 1))[0]!.message, /16 requests running where 8 were in/);
});

Deno.test("a current vLLM and TensorRT-LLM are read whole", async () => {
  for (
    const [dialect, prefix, cache, path] of [
      ["vllm", "vllm:", "kv_cache_usage_perc", "/metrics"],
      ["trtllm", "trtllm_", "kv_cache_utilization", "/prometheus/metrics"],
    ]
  ) {
    const { totals, gauges, warnings, paths } = await scraped(dialect, (n) => [
      `${prefix}request_success_total{finished_reason="length",model_name="m"} ${2 * n}`,
      `${prefix}prompt_tokens_total ${20 * n}`,
      `${prefix}generation_tokens_total ${8 * n}`,
      `${prefix}num_requests_running 2`,
      `${prefix}num_requests_waiting 1`,
      `${prefix}${cache} 0.25`,
      ...timings(prefix!, LATENCIES, n),
    ]);
    assert.deepEqual([paths, warnings], [[path], []]);
    assert.deepEqual([totals!.requests, totals!.input_tokens, totals!.output_tokens], [2, 20, 8]);
    assert.deepEqual([gauges!.running!.mean, gauges!.kv_cache_usage!.mean], [2, 0.25]);
  }
});

Deno.test("Dynamo's errors, other models and queue are not counted as work", async () => {
  const prefix = "dynamo_frontend_";
  const { totals, gauges, warnings } = await scraped("dynamo", (n) => [
    `${prefix}requests_total{model="m",status="success"} ${2 * n}`,
    `${prefix}requests_total{model="m",status="error"} ${5 * n}`,
    `${prefix}requests_total{model="other",status="success"} ${9 * n}`,
    `${prefix}output_tokens_total{model="m"} ${8 * n}`,
    `${prefix}inflight_requests{model="m"} 12`,
    `${prefix}active_requests{model="m"} 12`,
    `${prefix}queued_requests{model="m"} 3`,
    ...histogram(`${prefix}input_sequence_tokens`, [0, 50], [10, 10], n),
    ...timings(prefix, ["request_duration", "time_to_first_token"], n),
  ]);
  assert.deepEqual([totals!.requests, totals!.input_tokens, totals!.output_tokens], [2, 20, 8]);
  assert.deepEqual([gauges!.running!.mean, gauges!.waiting!.mean, warnings], [9, 3, []]);
});

Deno.test("a percentile at either end of a histogram is a bound", async () => {
  const { metrics, distributions } = await scraped("vllm", (n) => [
    ...histogram("vllm:request_queue_time_seconds", [0.3, 0.5], [1e-4, 1e-4, 1e-4, 9], n),
    // A bucket for zero gives the next one no lower end.
    ...histogram("vllm:time_to_first_token_seconds", [0, 0.1, 0.2], [0, 0, 0, 0.004], n),
    ...histogram("vllm:e2e_request_latency_seconds", [1, 2], [1.5, 1.5], n),
  ]);
  const { count: _, mean: __, ...percentiles } = distributions!.request_queue_time!;
  const bounds = { p50: { at_most: 0.3 }, p90: { above: 0.5 }, p99: { above: 0.5 } };
  assert.deepEqual(percentiles, { p50: null, p90: null, p99: null, bounds });
  assert.deepEqual(serverLatencyRows(metrics).map((cells) => cells.slice(2, 4)), [
    ["≤ 300 ms", "> 500 ms"],
    ["~0 ms", "≤ 100 ms"],
    ["~1.5 s", "~1.9 s"],
  ]);
});

Deno.test("a missing page gets the remedy of its server", async () => {
  for (
    const [dialect, status, remedy] of [
      ["ollama", 404, /Ollama exposes no metrics/],
      ["llamacpp", 501, /needs --metrics/],
      ["sglang", 404, /needs --enable-metrics/],
      ["openai", 200, /has no series .* metrics.scrape.urls/],
    ] as const
  ) {
    const { warnings } = await scraped(dialect, () => new Response("no", { status }));
    assert.deepEqual(warnings.map(({ code }) => code), ["server_metrics_unavailable"]);
    assert.match(warnings[0]!.message, remedy);
  }
});

Deno.test("the page is at the root of an address with an endpoint, with its query and key", async () => {
  const server = { api_key: "sk-secret", api_key_header: "X-Key" };
  for (
    const [dialect, base, path] of [
      ["vllm", "/llm/v1/completions?tenant=blue", "/llm/metrics?tenant=blue"],
      ["trtllm", "/llm/completions", "/llm/prometheus/metrics"],
    ]
  ) {
    const { paths, headers } = await scraped(dialect, () => [], base, server);
    assert.deepEqual([paths, headers.get("x-key")], [[path], "sk-secret"]);
  }
});

Deno.test("a store with a slow clock, whole-second stamps and late samples is exact", async () => {
  const [behind, late] = [7300, 1500];
  const history: [number, number][] = [];
  let tokens = 100;
  await using store = serveLocally(async (request) => {
    const form = new URLSearchParams(await request.text());
    const now = Date.now() - behind;
    const [, width] = form.get("query")!.match(/generation_tokens.*\[(\d+)ms\]$/) ?? [];
    const to = Math.min(Number(form.get("time")) * 1000, now - late);
    const values = history.filter(([time]) => time <= to).map(([time, n]) => [time / 1000, `${n}`]);
    const result = form.get("query") === "time()"
      ? [{ metric: {}, value: [Math.floor(now / 1000), `${(now - 30_000) / 1000}`] }]
      : width
      ? [{ metric: { __name__: "vllm:generation_tokens_total" }, values }]
      : [];
    return Response.json({ data: { result } });
  });
  const prometheus = { url: store.url, scrape_interval: 1 };
  const plan = smallPlan(store.url, { metrics: { type: "prometheus", prometheus } });
  history.push([Date.now() - behind - 2000, tokens]);
  const { metrics } = await observe(plan, store, [() => {
    tokens += 40;
    history.push([Date.now() - behind + 1000, tokens]);
  }]);
  assert.deepEqual([metrics!.summary!.totals.output_tokens, metrics!.summary!.exact], [40, true]);
});

Deno.test("the wait before the load ends once every target of the job is scraped", async () => {
  // Replica b has no series yet, and is scraped from the third round of questions on.
  let rounds = 0;
  await using store = serveLocally(async (request) => {
    const form = new URLSearchParams(await request.text());
    const query = form.get("query")!;
    if (query === "time()") return Response.json({ data: { result: [Date.now() / 1000, "0"] } });
    const series = (job, instance, age) => ({
      metric: { job, instance },
      values: [[Number(form.get("time")) - age, "1"]],
    });
    const others = query.includes('"up"')
      ? [series("llm", "b", ++rounds < 3 ? 30 : 0), series("disks", "c", 30)]
      : [];
    return Response.json({ data: { result: [series("llm", "a", 0), ...others] } });
  });
  const prometheus = { url: store.url, scrape_interval: 60 };
  const plan = smallPlan(store.url, { metrics: { type: "prometheus", prometheus } });
  const collector = await collectorFor(plan, store);
  const said: string[] = [];
  await collector.settle(new AbortController().signal, (activity) => said.push(activity));
  assert.equal(rounds, 3);
  assert.match(said.join(), /up to 62 s .* trial requests/);
});
