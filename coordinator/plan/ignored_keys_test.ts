import assert from "node:assert/strict";
import { join } from "node:path";
import { stringify } from "yaml";
import { PROJECT_ROOT } from "../../tests/support/process.ts";
import { confinedPlan } from "../../tests/support/confined.ts";
import { ignoredKeyWarnings, SCOPES } from "./ignored_keys.ts";
import { pathOf } from "./shape.ts";
import { expandExperiment } from "../experiments/plan/expand.ts";
import { openPlan, parsePlan } from "./load.ts";
import { shapeAt } from "./shape.ts";

const LOCAL = { isLocal: true, takesAll: false };
const SERVER = "server: {base_url: 'http://localhost:8000'}\n";
const BASE = `${SERVER}load: {stages: [{rate: 1, duration: 1}]}\n`;
const parse = (text: string) => parsePlan(text, { name: "plan.yaml", env: () => undefined });
const words = (text: string) =>
  ignoredKeyWarnings(parse(text), LOCAL).map(({ message }) => message);

/** As inference-perf 0.7 saves a closed loop, with all that its user left unsaid. */
const SAVED = `
api: {type: completion, streaming: true, headers: null, slo_unit: null, response_format: null}
data:
  type: random
  input_distribution: {type: fixed, min: 10, max: 1024, mean: 64.0, std_dev: 200.0, total_count: 21, variance: null, skew: 0.0}
  output_distribution: {type: uniform, min: 8, max: 1024, mean: 512.0, std_dev: 200.0, total_count: 21, variance: null, skew: 0.0}
  synthetic_agentic: null
  use_chat_template: false
load:
  type: concurrent
  interval: 1.0
  stages: [{rate: 20, duration: 1, num_requests: 20, concurrency_level: 2}]
  num_workers: 64
  worker_max_concurrency: 100
  worker_max_tcp_connections: 2500
  stage_teardown_grace_seconds: 120.0
report:
  request_lifecycle: {per_adapter: true, per_adapter_stage: false, use_server_output_tokens: false}
  prometheus: {summary: true, per_stage: false}
  session_lifecycle: {summary: true, per_stage: true, per_session: false}
server: {type: vllm, base_url: "http://localhost:8000", ignore_eos: true, api_key: null}
tokenizer: {trust_remote_code: null, token: null}
circuit_breakers: null
`;

Deno.test("a config that inference-perf saved runs without a word, but for what its user set", () => {
  assert.deepEqual(ignoredKeyWarnings(parse(SAVED), { isLocal: false, takesAll: true }), []);
  assert.deepEqual(words(SAVED.replace("2500", "50")), [
    "load.worker_max_tcp_connections has no effect: each request in flight has its own connection.",
  ]);
});

Deno.test("an empty key or section asks for nothing, known or not", () => {
  const plain = stringify({ ...parse(BASE), load: null });
  for (
    const empty of [
      "data: {synthetic_agentic: null}",
      "data:\n  synthetic_agentic:\n  later: {deeper: {}, items: []}",
      "data: {multimodal: {image: null}, trace: {}, visionarena: {}}",
      "api: {later: ''}",
      "metrics: {}",
      "api: {response_format: {}, headers: []}",
      "fleet: {regions: {}}",
      "storage: {google_cloud_storage: {}, simple_storage_service: {bucket_name: null}}",
      "circuit_breakers: {}",
    ]
  ) assert.equal(stringify({ ...parse(BASE + empty), load: null }), plain, empty);
});

Deno.test("an empty key is refused if it is misspelt, or an unknown section that a person wrote", () => {
  const slips = {
    "treshold:": /treshold is not a key. Did you mean thresholds/,
    "report: {goodput: {constrants: {}}}": /Did you mean constraints/,
    "api: {Streaming: null}": /Did you mean streaming/,
    "stages: []": /Did you mean load.stages/,
    "future: {}": /future is not a key/,
  };
  for (const [slip, message] of Object.entries(slips)) {
    assert.throws(() => parse(BASE + slip), message);
  }
  assert.deepEqual(words(`${SAVED}future: null`), []);
  assert.throws(() => parse(`${SAVED}treshold: null`), /Did you mean thresholds/);
});

Deno.test("a slip does not pass for an empty key, and an empty value that says something is kept", () => {
  assert.throws(() => parse(`${BASE}api: {type:chat}`), /needs a space after the colon/);
  assert.throws(() => parse(`${BASE}data: {input_distribution: 1,000}`), /data\.000 is not a key/);
  assert.throws(() => parse(`${BASE}data: {later: {enabled: false}}`), /data\.later is not a key/);
  assert.throws(() => parse(`${BASE}data: {path: ''}`), /must not be empty/);
  const plan = parse(
    `${BASE}data: {shared_prefix: {}}\nfleet: {regions: {eu: null}}\n` +
      "api: {response_format: {json_schema: {}}}\nreport: {request_lifecycle: {percentiles: []}}",
  );
  assert.equal(plan.data.type, "shared_prefix");
  assert.deepEqual(plan.fleet.regions, { eu: { share: 1 } });
  assert.deepEqual(plan.api.response_format!.json_schema, {});
  assert.deepEqual(plan.report.request_lifecycle.percentiles, []);
});

Deno.test("values that are dropped or overruled are named", () => {
  const closed =
    "load: {type: concurrent, stages: [{rate: 5, duration: 9, num_requests: 4, concurrency_level: 1}]}";
  const prometheus = "metrics: {type: prometheus, prometheus: {url: 'http://localhost:9090'}}\n" +
    "load: {interval: 5, stages: [{rate: 1, duration: 1, warmup: true}, {rate: 1, duration: 1}]}";
  for (
    const [text, subject] of [
      [SERVER + closed, "load.stages[0].rate and load.stages[0].duration"],
      [SERVER + prometheus, "load.interval"],
      [`${BASE}api: {headers: {Connection: close, X-Team: blue}}`, "api.headers.Connection"],
      [
        `${BASE}circuit_breakers: [{name: a, metrics: {matches: [error]}, triggers: [{type: consecutive, threshold: 1}]}]`,
        "circuit_breakers[0]",
      ],
      [
        `${BASE.replace("}", ", api_key: abcd}")}api: {headers: {Authorization: efgh}}`,
        "server.api_key",
      ],
      [
        BASE.replace("}", ", ignore_eos: false, extra_body: {ignore_eos: true}}"),
        "server.ignore_eos",
      ],
      [BASE.replace("}", ", extra_body: {max_tokens: 5}}"), "server.extra_body.max_tokens"],
      [
        `${BASE}data: {shared_prefix: {question_len: 9, question_distribution: 7}}`,
        "data.shared_prefix.question_len",
      ],
    ]
  ) {
    assert.deepEqual(words(text!).map((message) => message.split(/ ha(s|ve) no effect/)[0]), [
      subject,
    ]);
  }
});

Deno.test("a submitted plan is told that its folder is not used", async () => {
  const text =
    "server: {type: mock}\nload: {stages: [{rate: 1, duration: 1}]}\nstorage: {local_storage: {path: mine}}";
  const plan = await confinedPlan(
    text,
    "/reports/1",
    { reports: "/reports", data: [], origins: [], maxLocalAgents: 1 },
  );
  assert.match(
    ignoredKeyWarnings(plan, LOCAL)[0]!.message,
    /^storage\.local_storage has no effect/,
  );
});

Deno.test("no example draws a word, as written or as a run saves it", async () => {
  const cwd = join(PROJECT_ROOT, "examples");
  const files = [...Deno.readDirSync(cwd)].map(({ name }) => name).filter((name) =>
    name.endsWith(".yaml")
  );
  assert.ok(files.length > 10);
  for (const file of files) {
    const env = (name: string) => `https://${name.toLowerCase().replace("_", ".")}`;
    // A plan without `experiment` expands to one cell.
    const { cells } = await expandExperiment(await openPlan({ file, overrides: [] }, { cwd, env }));
    for (const { plan } of cells) {
      assert.deepEqual([...ignoredKeyWarnings(plan, LOCAL), ...words(stringify(plan))], [], file);
    }
  }
});

Deno.test("every scope names keys of the plan", () => {
  const unknown = SCOPES.flatMap(({ keys }) => keys).filter((key) =>
    !shapeAt(pathOf(key.replace("DISTRIBUTION", "data.input_distribution").replace("*", "0")))
  );
  assert.deepEqual(unknown, []);
});

Deno.test("the Hub's token applies to agent traces from the Hub, and not to those on disk", () => {
  const wordsFor = (source: string) =>
    words(`${SERVER}tokenizer: {pretrained_model_name_or_path: /models/m, token: hf_abc}
data: {type: weka_trace_replay, weka_trace_replay: {${source}}}
load: {type: trace_session_replay, stages: [{concurrent_sessions: 1}]}`);
  assert.deepEqual(wordsFor("hf_dataset_path: org/traces"), []);
  assert.deepEqual(wordsFor("trace_files: ['hf://datasets/org/traces/a.json']"), []);
  assert.match(wordsFor("trace_directory: /traces").join(), /^tokenizer\.token has no effect/);
});
