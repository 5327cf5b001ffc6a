import assert from "node:assert/strict";
import * as fc from "fast-check";
import { planSchema } from "./schema.ts";

const server = { base_url: "http://localhost:8000" };
const load = { stages: [{ rate: 2, duration: 0.5 }] };
const trace = { file: "trace.csv" };
const closed = (level: number) => ({
  type: "concurrent",
  stages: [{ concurrency_level: level, num_requests: 9 }],
});
const parse = (changes: object) => planSchema.parse({ server, load, ...changes });

Deno.test("defaults are filled in, and a null is a default", () => {
  const plan = parse({ api: { streaming: null, headers: null }, metrics: null, tokenizer: null });
  assert.deepEqual(plan.api, { type: "completion", streaming: true, slo_unit: "ms" });
  assert.equal(plan.load.request_timeout, 300);
  assert.equal(plan.load.stage_teardown_grace_seconds, 120);
  assert.equal(plan.load.worker_max_concurrency, undefined);
  assert.deepEqual(plan.fleet, { wait_seconds: 15, lease_seconds: 10, outage_seconds: 60 });
  assert.notEqual(plan.load.base_seed, parse({}).load.base_seed);
});

Deno.test("aliases and older keys are folded in", () => {
  const { data } = parse({
    data: {
      shared_prefix: {
        num_unique_system_prompts: 2,
        num_users_per_system_prompt: 3,
        question_len: 50,
        question_distribution: { min: 1, max: 9, variance: 4 },
      },
    },
  });
  assert.equal(data.type, "shared_prefix");
  assert.deepEqual(data.shared_prefix, {
    num_groups: 2,
    num_prompts_per_group: 3,
    system_prompt_len: { type: "fixed", min: 100, max: 100, mean: 100, std_dev: 0, skew: 0 },
    question_len: { type: "normal", min: 1, max: 9, mean: 5, std_dev: 2, skew: 0 },
    output_len: { type: "fixed", min: 50, max: 50, mean: 50, std_dev: 0, skew: 0 },
    enable_multi_turn_chat: false,
  });
});

Deno.test("a base URL loses its endpoint but keeps its prefix", () => {
  for (const tail of ["", "/", "/v1", "/v1/", "/v1/completions", "/v1/chat/completions"]) {
    for (const base of ["http://host:8000", "https://host/v1/team"]) {
      assert.equal(parse({ server: { base_url: base + tail } }).server.base_url, base);
    }
  }
});

Deno.test("either trace key is enough, and placeholders are dropped", () => {
  const replay = { ...load, type: "trace_replay" };
  for (const changes of [{ load: { ...replay, trace } }, { load: replay, data: { trace } }]) {
    const plan = parse(changes);
    assert.deepEqual(plan.load.stages, []);
    assert.deepEqual([plan.load.trace, plan.data.trace], Array(2).fill({ ...trace, speed: 1 }));
  }
  const saved = { num_requests: 9, concurrency_level: 2, rate: 9, duration: 1 };
  assert.deepEqual(parse({ load: { type: "concurrent", stages: [saved] } }).load.stages, [
    { num_requests: 9, concurrency_level: 2, warmup: false },
  ]);
});

Deno.test("a plan parses to itself, also through JSON", async () => {
  const amount = fc.double({ min: 0, max: 2000, noNaN: true }).map(Math.abs);
  const lengths = fc.oneof(
    fc.integer({ min: 1, max: 5000 }),
    fc.record({
      type: fc.constantFrom("normal", "lognormal", "uniform", "poisson", "fixed", "skew_normal"),
      min: amount,
      max: amount,
      mean: amount,
      variance: amount,
    }, { requiredKeys: [] }),
  );
  const written = fc.record({
    server: fc.constantFrom(server, { type: "mock", extra_body: { stop: null } }),
    thresholds: fc.constant(["ttft.p99 < 1s"]),
    fleet: fc.constantFrom(null, { regions: { us: null, eu: { base_url: "https://eu/v1" } } }),
    load: fc.constantFrom<object>(
      { ...load, num_workers: 0, lora_traffic_split: [] },
      closed(2),
      { search: {} },
      { type: "trace_replay", trace },
    ),
    data: fc.record({
      type: fc.constantFrom("random", "shareGPT", "shared_prefix", "conversation_replay"),
      input_distribution: lengths,
      shared_prefix: fc.record({ output_distribution: lengths }),
    }, { requiredKeys: [] }),
  });
  await fc.assert(
    fc.property(written, (input) => {
      const { data: plan } = planSchema.safeParse(input);
      fc.pre(plan !== undefined);
      assert.deepEqual(planSchema.parse(plan), plan);
      assert.deepEqual(planSchema.parse(JSON.parse(JSON.stringify(plan))), plan);
    }),
    { seed: 1, numRuns: 300 },
  );
});

Deno.test("each broken rule names its key, and only that", () => {
  const splits = (...shares: number[]) => ({
    load: { ...load, lora_traffic_split: shares.map((split, at) => ({ name: `a${at}`, split })) },
  });
  const stage = (changes: object) => ({ load: { stages: [{ ...load.stages[0], ...changes }] } });
  const triggers = [{ type: "consecutive", threshold: 1 }];
  const cases: [string, object][] = [
    ["server.base_url", { server: {}, fleet: { regions: { us: server, eu: {} } } }],
    ["server.base_url", { server: { base_url: "http://me:pw@host" } }],
    ["server.base_url", { server: { base_url: "ftp://host" } }],
    ["server.api_key", { server: { ...server, api_key: "a\r\nb" } }],
    ["server.key_path", { server: { ...server, key_path: "key.pem" } }],
    ["server.extra_body.stream", { server: { ...server, extra_body: { stream: false } } }],
    ["api.headers.a b", { api: { headers: { "a b": "c" } } }],
    ["api.headers.Content-Length", { api: { headers: { "Content-Length": "1" } } }],
    ["api.response_format.json_schema", { api: { response_format: {} } }],
    ["metrics.prometheus.url", { metrics: { type: "prometheus" } }],
    ["load.stages", { load: {} }],
    ["load.stages", stage({ warmup: true })],
    ["load.stages.0.rate", stage({ rate: 0 })],
    ["load.stages.0", stage({ rate: 1.9 })],
    ["load.stages.0.burstiness", stage({ burstiness: 2 })],
    ["load.stages.0.concurrency_level", stage({ concurrency_level: 2 })],
    ["load.stages.0", { load: { type: "concurrent", stages: [{ concurrency_level: 1 }] } }],
    ["load.search", { load: { search: {} } }],
    ["load.search.min_rate", {
      load: { search: { min_rate: 0.01 } },
      thresholds: ["error_rate < 1%"],
    }],
    ["load.sweep", { load: { ...load, sweep: { type: "linear" } } }],
    ["load.trace", { load: { type: "trace_replay" } }],
    ["load.concurrency_level", { load: { type: "batch" }, data: { path: "rows.txt" } }],
    ["data.type", { load: { type: "batch", concurrency_level: 4 } }],
    ["data.path", { data: { type: "file" } }],
    ["data.path", { data: { type: "random", path: "rows.txt" } }],
    ["data.path", { data: { path: "hf://org/name" } }],
    ["data.input_distribution.mean", { data: { input_distribution: { mean: 4000 } } }],
    ["data.input_distribution.min", { data: { input_distribution: { min: 9, max: 8 } } }],
    ["data.output_distribution", { data: { output_distribution: 0 } }],
    ["load.lora_traffic_split", splits(0.5, 0.499)],
    ["load.lora_traffic_split.0.name", {
      load: { ...load, lora_traffic_split: [{ name: "a".repeat(1001), split: 1 }] },
    }],
    ["load.circuit_breakers.0", { load: { ...load, circuit_breakers: ["none"] } }],
    ["circuit_breakers.0.metrics.matches.0", {
      circuit_breakers: [{ name: "a", metrics: { matches: ["error =="] }, triggers }],
    }],
    ["load.stages.0.concurrency_level", {
      load: closed(6),
      data: { conversation_replay: { num_conversations: 5 } },
    }],
    ["thresholds.0", { thresholds: ["region:eu error_rate < 1%"], fleet: { regions: { us: {} } } }],
    ["thresholds.0", { thresholds: ["ttft.p99 < 1s"], api: { streaming: false } }],
    ["thresholds.0", { thresholds: ["ttft.p99 < 1"] }],
  ];
  for (const [key, changes] of cases) {
    const { error } = planSchema.safeParse({ server, load, ...changes });
    assert.deepEqual(error?.issues.map(({ path }) => path.join(".")), [key]);
  }
  assert.equal(parse(splits(0.3333333, 0.3333333, 0.3333333)).load.lora_traffic_split?.length, 3);
  assert.equal(
    parse({ server: {}, fleet: { regions: { us: server } } }).server.base_url,
    undefined,
  );
});
