import assert from "node:assert/strict";
import { join } from "node:path";
import { stringify } from "yaml";
import { ignoredKeyWarnings } from "../coordinator/plan/ignored_keys.ts";
import { parsePlan } from "../coordinator/plan/load.ts";
import { flatten, PLAN_SHAPE, shapeAt } from "../coordinator/plan/shape.ts";
import { goodputLimits } from "../shared/plan/traits.ts";
import { confinedPlan } from "./support/confined.ts";
import { targetsOf } from "../shared/plan/safety/allowed_targets.ts";
import { planForAgents, redactPlan, secretsOf } from "../shared/plan/safety/secrets.ts";
import type { Plan } from "../shared/plan/schema.ts";
import { workloadsOf } from "../shared/plan/workloads.ts";
import { testFolder } from "./support/folder.ts";
import { loadPlan } from "./support/plans.ts";
import { assertRefused } from "./support/refusal.ts";

// Plans are only checked here, never run, so no address in them is contacted.

const [HOME, OTHER] = ["http://127.0.0.1:8001", "http://127.0.0.1:8002"];
const BASE = {
  server: { base_url: HOME },
  load: { base_seed: 1, stages: [{ rate: 10, duration: 1 }] },
};

function parse(source: object | string) {
  const written = typeof source === "string" ? source : { ...BASE, ...source };
  return parsePlan(written, { name: "mix.yaml", env: () => undefined, cwd: "/data" });
}

function plansOf(mix: Plan): Record<string, Plan> {
  return Object.fromEntries(workloadsOf(mix).map(({ name, plan }) => [name, plan]));
}

function refusalOf(source: object | string): string {
  try {
    parse(source);
  } catch (error) {
    return (error as Error).message;
  }
  assert.fail("the plan was accepted");
}

function warningsOf(plan: Plan): string {
  return ignoredKeyWarnings(plan, { isLocal: true, takesAll: false }).map((it) => it.message).join(
    "\n",
  );
}

function sent({ server, api, tokenizer, data }: Plan) {
  return JSON.parse(JSON.stringify({ server, api, tokenizer, data }));
}

const SECTIONS = [
  { api: { type: "chat", streaming: false, headers: { "x-a": "1" } }, server: { model_name: "m" } },
  { api: { type: "embeddings" }, data: { input_distribution: 30, batch_size: 4 } },
  { data: { type: "requests", path: "log.jsonl" } },
  {
    data: { path: "rows.csv", columns: { prompt: "q" }, truncation: "drop" },
    tokenizer: { align: "off" },
  },
  { data: { shared_prefix: {} } },
  { data: { conversation_replay: { num_conversations: 3 } } },
  { server: { base_url: `${HOME}/d/chat/completions?api-version=1`, ignore_eos: false } },
];

Deno.test("keys mean the same in a workload, as its defaults, and in a plain plan", () => {
  for (const sections of SECTIONS) {
    const top = { ...sections, server: { base_url: HOME, ...sections.server } };
    const mixes = [{ ...top, workloads: [{ name: "a" }] }, {
      workloads: [{ name: "a", ...sections }],
    }];
    for (const mix of mixes.map(parse)) {
      assert.deepEqual(sent(plansOf(mix).a!), sent(parse(top)));
      const saved = parse(stringify(mix));
      assert.deepEqual(saved, mix);
      assert.equal(warningsOf(saved), "");
    }
  }
  for (const name of ["server", "api", "tokenizer", "data"]) {
    const keysOf = (shape: typeof PLAN_SHAPE) => Object.keys(flatten(shape).properties!);
    assert.deepEqual(
      keysOf(shapeAt(["workloads", 0, name])!),
      keysOf(PLAN_SHAPE.properties![name]!),
    );
  }
});

Deno.test("a workload takes only the data keys that fit its type", () => {
  const mix = parse({
    data: {
      type: "random",
      input_distribution: { type: "uniform", min: 10, max: 20 },
      output_distribution: 7,
      use_chat_template: true,
      cache_bust: true,
      shared_prefix: { num_groups: 2, output_len: 9 },
    },
    workloads: [
      { name: "same", share: 5, data: { input_distribution: 300 } },
      { name: "text", data: { type: "synthetic" } },
      { name: "file", data: { path: "rows.jsonl" } },
      { name: "prefix", data: { shared_prefix: { output_len: 4 } } },
    ],
  });
  const { same, text, file, prefix } = plansOf(mix);
  assert.deepEqual(workloadsOf(mix).map(({ share }) => share), [0.625, 0.125, 0.125, 0.125]);
  assert.deepEqual([same!.data.input_distribution!.type, same!.data.output_distribution!.mean], [
    "fixed",
    7,
  ]);
  assert.deepEqual([text!.data.input_distribution!.max, text!.data.use_chat_template], [20, false]);
  assert.deepEqual(file!.data, parse({ data: { path: "rows.jsonl", cache_bust: true } }).data);
  const { num_groups, output_len } = prefix!.data.shared_prefix!;
  assert.deepEqual([num_groups, output_len.mean, prefix!.data.input_distribution], [
    2,
    4,
    undefined,
  ]);
  assert.equal(new Set(workloadsOf(mix).map(({ plan }) => plan.load.base_seed)).size, 4);
  assert.deepEqual(parse(stringify(mix)), mix);
});

Deno.test("credentials stay with their origin, and out of what is saved", () => {
  const mix = parse({
    server: {
      base_url: HOME,
      api_key: "top-key-1",
      extra_body: { user_token: "top-body-2", top_k: 5 },
    },
    api: { headers: { Cookie: "sid=top-cookie-3", "x-who": "Bearer top-4", "X-Team": "red" } },
    workloads: [
      { name: "near", server: { base_url: `${HOME}/b` }, api: { headers: { "x-team": "blue" } } },
      { name: "far", server: { base_url: OTHER } },
      {
        name: "own",
        server: { base_url: OTHER, api_key: "own-key-5" },
        tokenizer: { token: "own-hub-6" },
      },
    ],
  });
  const { near, far, own } = plansOf(mix);
  assert.equal(near!.server.api_key, "top-key-1");
  assert.deepEqual(Object.keys(near!.api.headers!), ["Cookie", "x-who", "x-team"]);
  assert.deepEqual([far!.api.headers, far!.server.extra_body], [{ "X-Team": "red" }, { top_k: 5 }]);
  assert.doesNotMatch(JSON.stringify(planForAgents(far!)), /top-|own-/);
  assert.deepEqual(JSON.stringify(planForAgents(own!)).match(/(top|own)-[\w-]+/g), ["own-key-5"]);
  assert.doesNotMatch(JSON.stringify(redactPlan(mix)), /top-|own-/);
  assert.ok(["own-key-5", "own-hub-6"].every((secret) => secretsOf(mix).includes(secret)));
  assert.deepEqual([...new Set(targetsOf(mix))], [HOME, OTHER]);
  assert.match(
    warningsOf(mix),
    /Workload far is on another origin, so it is not sent server\.api_key or/,
  );
  assert.match(refusalOf(stringify(redactPlan(mix))), /pass --workloads\.2\.server\.api_key/);

  const keysAt = (...urls: string[]) =>
    workloadsOf(parse({
      server: { api_key: "k" },
      workloads: urls.map((base_url, at) => ({ name: `w${at}`, server: { base_url } })),
    })).map(({ plan }) => plan.server.api_key);
  assert.deepEqual([keysAt(HOME, HOME), keysAt(HOME, OTHER)], [["k", "k"], [undefined, undefined]]);
});

Deno.test("a workload's own key displaces an inherited header that would carry another", () => {
  const plans = plansOf(parse({
    api: { headers: { Authorization: "Bearer top-1", "x-api-key": "top-2" } },
    workloads: [
      { name: "same" },
      { name: "own", server: { api_key: "own-3" } },
      { name: "none", server: { api_key: "" } },
      { name: "named", server: { api_key: "own-4", api_key_header: "X-Api-Key" } },
    ],
  }));
  assert.deepEqual(
    Object.values(plans).map(({ api }) => Object.keys(api.headers!).join()),
    ["Authorization,x-api-key", "x-api-key", "x-api-key", "Authorization"],
  );
});

Deno.test("a problem is named once, at the line where its value was written", () => {
  const refusal = (lines: string) =>
    refusalOf(`server: {base_url: "${HOME}"}\nload: {stages: [{rate: 1, duration: 1}]}\n${lines}`);
  const two = "workloads:\n- name: a\n- name: b\n";
  const cases: [string, RegExp][] = [
    [
      `${two}  data:\n    type: file`,
      /^mix.yaml:6: workloads\[1\].data.path is required for type file.$/,
    ],
    [
      `${two}  server: {modle_name: x}`,
      /^mix.yaml:6: workloads\[1\].server.modle_name .*model_name/,
    ],
    [`${two}  share: 0`, /^mix.yaml:6: workloads\[1\].share must be above 0.$/],
    [`${two}- name: a`, /^mix.yaml:6: workloads\[2\].name is used twice/],
    [`${two}- name: long context`, /^mix.yaml:6: workloads\[2\].name must be a word/],
    [`${two}- share: 1`, /^mix.yaml:6: workloads\[2\].name is required.$/],
    [`data: {truncation: up}\n${two}`, /^mix.yaml:3: data.truncation must be [^\n]*$/],
    [
      `data: {type: random, input_distribution: 0}\n${two}  data: {input_distribution: 5}`,
      /^mix.yaml:3: data.input_distribution must be at least 1 \(in the workload a\).$/,
    ],
    [
      `${two}  api: {type: embeddings}\n  goodput: {constraints: {ttft: 1}}`,
      /^mix.yaml:7: workloads\[1\].goodput.constraints.ttft needs/,
    ],
    [
      `${two}  api: {type: embeddings}\nthresholds: ["workload:b ttft.p50 < 1s"]`,
      /^mix.yaml:7: thresholds\[0\] needs ttft/,
    ],
    [
      `${two}thresholds: ["workload:c ttft.p50 < 1s"]`,
      /"c", which the plan lacks: use a, b or \*.$/,
    ],
    [`thresholds: ["workload:* ttft.p50 < 1s"]`, /it has no workloads/],
    [
      `${two}  server: {model_name: m}\nfleet: {regions: {eu: {model_name: m}}}`,
      /^mix.yaml:6: workloads\[1\].server.model_name cannot go with fleet.regions.eu.model_name/,
    ],
    [
      `${two}  server: {base_url: "${OTHER}"}\nfleet: {regions: {eu: {api_key: k}}}`,
      /base_url cannot go with fleet.regions.eu.api_key/,
    ],
    ["workloads: []", /^mix.yaml:3: workloads must not be empty/],
    ["workloads: {a: {share: 1}}", /^mix.yaml:3: workloads must be a list/],
    ["workloads: [a, null]", /^mix.yaml:3: workloads\[0\] must be a map/],
  ];
  for (const [lines, expected] of cases) assert.match(refusal(lines), expected);
  const many = Array.from({ length: 101 }, (_, at) => ({ name: `w${at}` }));
  assert.match(refusalOf({ workloads: many }), /workloads .*at most 100/);
});

Deno.test("what one workload lacks is no fault of the mix", () => {
  const mix = parse({
    load: {
      type: "concurrent",
      stages: [{ concurrency_level: 20, duration: 1 }],
      abandon: { share: 0.1, after_tokens: 2 },
    },
    report: { goodput: { constraints: { ttft: 1, request_latency: 9 } } },
    thresholds: ["ttft.p99 < 1s", "workload:* inputs_per_sec > 1"],
    workloads: [
      {
        name: "talk",
        data: { conversation_replay: { num_conversations: 5 } },
        goodput: { constraints: { ttft: 2 } },
      },
      { name: "embed", share: 3, api: { type: "embeddings" } },
    ],
  });
  const { talk, embed } = plansOf(mix);
  assert.deepEqual([talk!, embed!].map(goodputLimits), [{ ttft: 2, request_latency: 9 }, {
    request_latency: 9,
  }]);
  assert.deepEqual([talk!, embed!].map(({ load }) => load.abandon?.share), [0.1, undefined]);
  const crowded = {
    ...mix,
    load: { ...mix.load, stages: [{ concurrency_level: 24, duration: 1 }] },
  };
  assert.match(refusalOf(crowded), /above the number of conversations \(5\).*in the workload talk/);
});

Deno.test("flags set the defaults or one workload, and idle keys are named", async () => {
  await using folder = await testFolder();
  await folder.write("plans/rows.txt", "a");
  const file = await folder.write(
    "plans/mix.yaml",
    stringify({
      ...BASE,
      data: { batch_size: 4, input_distribution: 9 },
      workloads: [
        { name: "chat", data: { input_distribution: 5, query_tokens: 3 } },
        {
          name: "v1.2",
          server: { model_name: "big" },
          api: { type: "embeddings" },
          data: { path: "rows.txt" },
        },
      ],
    }),
  );
  const load = (flags: Record<string, string>) =>
    loadPlan(
      { file, overrides: Object.entries(flags).map(([flag, value]) => ({ flag, value })) },
      { cwd: folder.path, env: null },
    );
  const mix = await load({
    "--model": "small",
    "--workloads.v1.2.share": "3",
    "--workloads.0.data.cache_bust": "true",
  });
  assert.deepEqual(
    workloadsOf(mix).map((
      { share, plan: { server, data } },
    ) => [share, server.model_name, data.cache_bust, data.path]),
    [[0.25, "small", true, undefined], [0.75, "big", false, join(folder.path, "plans/rows.txt")]],
  );
  const warnings = warningsOf(mix);
  assert.match(
    warnings,
    /--model sets only the default, and does not reach v1.2: use --workloads.v1.2.server.model_name/,
  );
  assert.match(warnings, /workloads\[0\].data.query_tokens has no effect/);
  assert.match(warnings, / data.input_distribution has no effect: every workload has its own/);
  assert.doesNotMatch(warnings, /batch_size/);
  await assertRefused(load({ "--dataset": "x" }), /does not say which workload/);
  await assertRefused(load({ "--workloads.rag.share": "1" }), /names no workload/);
});

Deno.test("a submitted mix is confined in every workload", async () => {
  await using folder = await testFolder();
  const root = await Deno.realPath(folder.path);
  await folder.write("data/rows.txt", "a");
  await folder.write("private.txt", "a");
  const limits = { reports: root, data: [join(root, "data")], origins: [], maxLocalAgents: 1 };
  const submit = (own: object, top = {}) =>
    confinedPlan(
      JSON.stringify({ ...BASE, ...top, workloads: [{ name: "a" }, { name: "b", ...own }] }),
      root,
      limits,
    );
  assert.equal(
    (await submit({ data: { path: "rows.txt" } })).workloads![1]!.data.path,
    join(root, "data/rows.txt"),
  );
  await assertRefused(
    submit({ data: { path: "../private.txt" } }),
    /^plan:1: workloads.1.data.path must name/,
  );
  await assertRefused(
    submit({ server: { ca_path: "../private.txt" } }),
    /^plan:1: workloads.1.server.ca_path/,
  );
  await assertRefused(submit({ data: { type: "shareGPT" } }), /cannot read from the Hub/);
  const base_url = "https://llm.example";
  await assertRefused(
    submit({ server: { base_url } }),
    /^plan:1: workloads.1.server.base_url would contact/,
  );
  await assertRefused(
    submit({ server: { type: "vllm" } }, { server: { type: "mock", base_url } }),
    /^plan:1: server.base_url would contact/,
  );
});
