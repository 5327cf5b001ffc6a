import assert from "node:assert/strict";
import { YAMLError } from "yaml";
import { Buffer } from "node:buffer";
import { join } from "node:path";
import * as fc from "fast-check";
import { stringify } from "yaml";
import { InputError } from "../../shared/errors.ts";
import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import { testFolder } from "../../tests/support/folder.ts";
import { loadPlan } from "../../tests/support/plans.ts";
import { sized } from "../../tests/support/size.ts";
import { parsePlan } from "./load.ts";
import { inputPathsOf } from "./paths.ts";

const LOAD = "load:\n  base_seed: 1\n  stages:\n    - rate: 2\n      duration: 3\n";
const BASE = `${LOAD}server:\n  base_url: http://localhost:8000\n`;
const VARIABLES = new Map([["KEY", "0123"], ["RATE", "7"], ["ODD", "a: [${KEY}"]]);
const env = (name: string) => VARIABLES.get(name);
const parse = (source: unknown) => parsePlan(source, { name: "plan.yaml", env });

function problems(source: unknown): string[] {
  try {
    parse(source);
  } catch (error) {
    assert.ok(error instanceof InputError, String(error));
    return error.message.split("\n");
  }
  return [];
}

async function withFolder(use: (folder: string) => Promise<void>) {
  await using folder = await testFolder();
  await use(folder.path);
}

Deno.test("all problems come at once, with line, key and remedy", () => {
  const text = BASE.replace("duration", "duraton") +
    "api: {type: chatt}\nmodel_name: m\nfleet:\n  lease_seconds: 0.5\n";
  assert.deepEqual(problems(text), [
    "plan.yaml:5: load.stages[0].duraton is not a key. Did you mean duration?",
    "plan.yaml:8: api.type must be one of completion, chat, responses, anthropic_messages, embeddings, rerank. Did you mean chat?",
    "plan.yaml:9: model_name is not a key. Did you mean server.model_name? Check the indentation.",
    "plan.yaml:11: fleet.lease_seconds must be at least 1.",
  ]);
  assert.deepEqual(problems(BASE.replace("      duration: 3\n", "")), [
    "plan.yaml:4: load.stages[0].duration is required.",
  ]);
  assert.deepEqual(problems(`${BASE}load: {}`), [
    "plan.yaml:8: load is already set on line 1: keep one.",
  ]);
});

Deno.test("what is not built is refused by name, unless it asks for nothing", () => {
  const refused = [
    "data: {type: synthetic_agentic}",
    "report: {request_lifecycle: {per_request_fields: {response: false}}}",
  ].map((line) => BASE + line);
  refused.push(
    BASE.replace("base_seed: 1", "request_retries: 2"),
    BASE.replace("duration: 3", "stop_condition: t > 3"),
    BASE.replace("rate: 2", "rate: 2 * t"),
  );
  for (const text of refused) {
    assert.match(problems(text).join("\n"), /^plan.yaml:\d: .* not supported: .*$/);
  }
  const harmless = BASE.replace("base_seed: 1", "base_seed: 1\n  request_retries: 0") +
    "data: {multimodal: null}\nreport: {request_lifecycle: {per_request_fields: {response: true}}}";
  assert.deepEqual(parse(harmless), parse(BASE));
});

Deno.test("no error quotes a secret", () => {
  const lines = [
    '  api_key: "hunter2\\nx"',
    "  apikey: hunter2",
    "  api_key: *hunter2",
    "  api_key: !hunter2",
    "  api_key: [hunter2]",
    '  api_key: "a" hunter2',
    "  ignore_eos: hunter2",
    "tokenizer: {token:hunter2}",
    'api: {headers: {"Authorization: hunter2": x}}',
    "fleet: {regions: {a: {base_url: 'http://me:hunter2@host'}}}",
  ];
  for (const line of lines) {
    const message = problems(BASE + line).join("\n");
    assert.match(message, /^plan.yaml:8: /, line);
    assert.doesNotMatch(message, /hunter2/);
  }
});

Deno.test("values take their key's type, and free-form JSON stays as written", () => {
  const plan = parse(
    `${BASE}  model_name: 1.10\n  ignore_eos: no\n  extra_body: {stop: null, n: 1, s: "1"}\n` +
      "data: {type: sharegpt}\napi: {headers: {x-id: 007}}\nthresholds: error_rate < 1%",
  );
  assert.equal(plan.server.model_name, "1.10");
  assert.equal(plan.server.ignore_eos, false);
  assert.deepEqual(plan.server.extra_body, { stop: null, n: 1, s: "1" });
  assert.equal(plan.data.type, "shareGPT");
  assert.deepEqual(plan.api.headers, { "x-id": "007" });
  assert.deepEqual(plan.thresholds, ["error_rate < 1%"]);
});

Deno.test("variables fill in values once, and only where the environment may be read", () => {
  const text = BASE.replace("rate: 2", "rate: ${RATE}") +
    "  api_key: ${KEY}\n  model_name: ${ODD} $${KEY}";
  const { server, load } = parse(text);
  assert.deepEqual([load.stages[0]?.rate, server.api_key], [7, "0123"]);
  assert.equal(server.model_name, "a: [${KEY} ${KEY}");
  assert.match(
    problems(`${BASE}  api_key: \${GONE}`).join(),
    /:8: server.api_key uses \$\{GONE\}, which is not set/,
  );
  assert.throws(() => parsePlan(text, { name: "body", env: null }), /cannot read the environment/);
});

Deno.test("a saved plan runs again, once its secrets are filled in", () => {
  const plan = parse(`${BASE}  extra_body: {template: "$\${KEY}"}`);
  assert.deepEqual(parse(stringify(redactPlan(plan))), plan);
  const saved = stringify(redactPlan(parse(`${BASE}  api_key: abcdef`)));
  assert.match(
    problems(saved).join(),
    /server.api_key was saved as \[redacted\].*--server.api_key/,
  );
});

Deno.test("anchors and merges work; bombs, cycles and huge plans are refused", () => {
  const merged = parse(
    "server: {type: mock}\nload: {stages: [&a {rate: 1, duration: 2}, {rate: 5, <<: *a}, *a]}",
  );
  assert.deepEqual(merged.load.stages.map(({ rate, duration }) => [rate, duration]), [[1, 2], [
    5,
    2,
  ], [1, 2]]);
  for (const twice of ["[*P, *P]", "{<<: [*P, *P]}"]) {
    const levels = Array.from(
      { length: 30 },
      (_, at) => `a${at + 1}: &a${at + 1} ${twice.replaceAll("P", `a${at}`)}`,
    );
    assert.match(problems(`a0: &a0 {x: 1}\n${levels.join("\n")}`).join(), /over 200,000 values/);
  }
  const echoed = `a: &a ${"x".repeat(100_000)}\nb: [${"*a, ".repeat(1000)}]`;
  assert.match(problems(echoed).join(), /expands to over 16 MB/);
  assert.match(problems("a: &a [*a]").join(), /nested more than 64 deep/);
  assert.match(problems("#".repeat(2 ** 20 + 1)).join(), /limit of 1 MB/);
  assert.match(problems("# nothing\n").join(), /is empty/);
});

Deno.test("of very many faults, the first is told and the others cost no Error each", () => {
  let made = 0;
  // Every error of the parser gets its position as it is made.
  Object.defineProperty(YAMLError.prototype, "pos", {
    configurable: true,
    set(value) {
      made++;
      Object.defineProperty(this, "pos", { value });
    },
  });
  using _restore = {
    [Symbol.dispose]: () => void Reflect.deleteProperty(YAMLError.prototype, "pos"),
  };
  assert.match(problems(`a: 1\nb: "${"\\q".repeat(5000)}"`).join(), /:2: .*single quotes/);
  assert.match(problems(`a: 1\n${"] ".repeat(5000)}`).join(), /:2: is not valid/);
  assert.ok(made >= 2 && made <= 4, String(made));
});

Deno.test("a pasted plan's faults are named", () => {
  assert.match(problems("```yaml\n" + BASE + "```").join(), /:1: .*Markdown fence/);
  assert.match(problems(`// mine\n{"load":{}}`).join(), /:1: .*comments with #/);
  assert.match(problems(BASE.replace("seed: ", "seed:\u00a0")).join(), /:2: .*non-breaking/);
  for (
    const pasted of [
      "data~: {type: random}",
      "data: {type:~random}",
      "data:\n  type:~random",
      "data:\n~~type: random",
      "thresholds:\n  -~error_rate < 1%",
    ]
  ) {
    const last = (BASE + pasted).split("\n").length;
    const found = problems(BASE + pasted.replaceAll("~", "\u00a0")).join();
    assert.match(found, new RegExp(`:${last}: .*non-breaking`), pasted);
  }
  const french = parse(`${BASE}  extra_body:\n    user: Nom\u00a0:\u00a0Zoé`);
  assert.equal(french.server.extra_body.user, "Nom\u00a0:\u00a0Zoé");
});

Deno.test("any damage to a plan gives a plan or an input error", async () => {
  const junk = fc.string({ unit: fc.constantFrom(..."{}[]:,-?&*!|>'\"#%$<\n\t a1"), maxLength: 8 });
  await fc.assert(
    fc.property(fc.nat(BASE.length), fc.nat(12), junk, (at, cut, inserted) => {
      for (const line of problems(BASE.slice(0, at) + inserted + BASE.slice(at + cut))) {
        assert.match(line, /^plan\.yaml(:\d+)?: /);
      }
    }),
    { seed: 1, numRuns: sized({ quick: 200, full: 1500 }) },
  );
});

Deno.test("a plan reads the same however it was saved", () =>
  withFolder(async (cwd) => {
    const load = async (bytes: Uint8Array) => {
      await Deno.writeFile(join(cwd, "plan"), bytes);
      return await loadPlan({ file: "plan", overrides: [] }, { cwd, env });
    };
    const clean = await load(Buffer.from(BASE));
    const windows = `\ufeff${BASE.replaceAll("\n", "\r\n")}`;
    const json = JSON.stringify({ $schema: "plan.schema.json", ...clean }, null, "\t");
    for (
      const bytes of [Buffer.from(windows), Buffer.from(windows, "utf16le"), Buffer.from(json)]
    ) {
      assert.deepEqual(await load(bytes), clean);
    }
    await assert.rejects(loadPlan({ file: "gone", overrides: [] }, { cwd, env }), /no such file/);
  }));

Deno.test("input paths are tried where the user stands, then beside the plan", () =>
  withFolder(async (cwd) => {
    await Deno.mkdir(join(cwd, "plans/org/local"), { recursive: true });
    for (const file of ["both.txt", "plans/both.txt", "plans/beside.txt"]) {
      await Deno.writeTextFile(join(cwd, file), "");
    }
    await Deno.writeTextFile(
      join(cwd, "plans/plan.yaml"),
      `${BASE}data: {path: both.txt, corpus_file_path: beside.txt, trace: {file: gone.csv}}\n` +
        "tokenizer: {pretrained_model_name_or_path: org/local}",
    );
    const pathsWith = async (...overrides: { flag: string; value: string }[]) =>
      inputPathsOf(await loadPlan({ file: "plans/plan.yaml", overrides }, { cwd, env }))
        .map(({ text }) => text.slice(cwd.length + 1));
    assert.deepEqual(await pathsWith(), [
      "plans/org/local",
      "both.txt",
      "plans/beside.txt",
      "gone.csv",
    ]);
    assert.deepEqual(
      await pathsWith({ flag: "--dataset", value: "beside.txt" }, {
        flag: "--tokenizer",
        value: "org/hub",
      }),
      ["beside.txt", "plans/beside.txt", "gone.csv"],
    );
    const remote =
      `${BASE}data: {path: "hf://datasets/a/b/c.json"}\ntokenizer: {pretrained_model_name_or_path: ../up}`;
    assert.deepEqual(inputPathsOf(parsePlan(remote, { name: "body", env: null, cwd })), [
      {
        path: ["tokenizer", "pretrained_model_name_or_path"],
        text: join(cwd, "../up"),
        mark: "tokenizer_path",
        below: [],
      },
    ]);
  }));
