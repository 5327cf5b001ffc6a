import assert from "node:assert/strict";
import { join } from "node:path";
import { InputError } from "../../../shared/errors.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { openPlan, parsePlan } from "../../plan/load.ts";
import { expandExperiment } from "./expand.ts";
import { turnsOf } from "./schedule.ts";
import { sizeText } from "./size.ts";

const BASE = `server: {base_url: "http://a:1", api_key: "\${KEY}"}
load: {stages: [{rate: 1, duration: 10}]}
`;

async function expand(text: string, flags: Record<string, string> = {}, base = BASE) {
  await using folder = await testFolder();
  await folder.write("plans/rows.jsonl", "");
  await folder.write("plans/p.yaml", base + text);
  const overrides = Object.entries(flags).map(([flag, value]) => ({ flag, value }));
  const env = (name: string) => ({ KEY: "sk-plan-1234", OWN: "sk-own-5678" })[name];
  const open = await openPlan({ file: "plans/p.yaml", overrides }, { cwd: folder.path, env });
  return { ...await expandExperiment(open), folder: folder.path };
}

function refuses(text: string, message: RegExp, flags?: Record<string, string>) {
  return assert.rejects(expand(text, flags), (error: Error) => {
    assert.ok(error instanceof InputError, error.stack);
    assert.match(error.message, message);
    return true;
  });
}

Deno.test("variants are crossed with the matrix, and each value is read as its key's", async () => {
  const { cells, repeats, seed, folder } = await expand(
    `experiment:
  matrix:
    server.model_name: [1.10, m]
    load: {"stages[0].rate": [5]}
  variants:
    plain:
    rows: {data: {path: rows.jsonl}, load.stages: [{rate: 2, duration: 7}]}
`,
    { "--repeat": "2" },
  );
  assert.equal(repeats, 2);
  assert.equal(cells[1]!.name, "rows, model_name=1.10, rate=5");
  const rows = join(folder, "plans/rows.jsonl");
  assert.deepEqual(
    cells.map((
      { plan: { server, load, data } },
    ) => [
      server.model_name,
      load.stages[0]!.rate,
      load.stages[0]!.duration,
      data.path,
      load.base_seed,
    ]),
    ["1.10", "m"].flatMap((it) => [[it, 5, 10, undefined, seed], [it, 5, 7, rows, seed]]),
  );
});

Deno.test("a fault in any cell is refused at its line", async () => {
  const faults: [string, RegExp][] = [
    ["matrix:\n    data.input_distributon: [1]", /p\.yaml:5: .*Did you mean input_distribution/],
    ["matrix:\n    nothing.here: [null]", /p\.yaml:5: nothing is not a key/],
    [
      "matrix:\n    load.stages.0.rate:\n    - 1\n    - fast",
      /^plans\/p\.yaml:7: .*must be a number.*1 of 2 cells/,
    ],
    ["matrix:\n    load.stages.4.rate: [1]", /p\.yaml:5: there is no item 4/],
    ["matrix:\n    load.interval: 3", /p\.yaml:5: .* must be a list/],
    ["matrix:\n    load.interval: []", /p\.yaml:5: .* must be a list/],
    ["matrix:\n    load.interval: [1, 1]", /p\.yaml:5: .* twice/],
    ["matrix: [1]", /p\.yaml:4: experiment\.matrix must be a map/],
    [
      "variants:\n    a: {}\n    b:\n      api:\n        typ: chat",
      /p\.yaml:8: api\.typ is not a key/,
    ],
    ["variants:\n    a: {}\n    b: {load.type: concurrent}", /p\.yaml:2: .*1 of 2 cells, of b/],
    ["variants:\n    a: 3", /p\.yaml:5: .* must be a map/],
    ["variants:\n    a: {storage.local_storage.path: x}", /p\.yaml:5: .* one folder/],
    ["variants:\n    a: {experiment.repeats: 2}", /p\.yaml:5: .* do not nest/],
    ["variants: {a: {label: x}}\n  matrix: {label: [y]}", /p\.yaml:5: label is also set .*:4/],
    ["repeats: 0", /p\.yaml:4: experiment\.repeats must be at least 1/],
    ["repeat: 3", /p\.yaml:4: .*Did you mean repeats/],
    ["before_each: ls", /p\.yaml:4: experiment\.before_each is not a key/],
  ];
  for (const [text, message] of faults) await refuses(`experiment:\n  ${text}\n`, message);
  await refuses("", /^--repeat: experiment\.repeats must be a /, { "--repeat": "many" });
  await refuses("", /^--experiment\.matrix: load\.interval must be/, {
    "--experiment.matrix": "{load.interval: [-1]}",
  });
});

Deno.test("a matrix is refused by its size, before any cell is made", async () => {
  const values = JSON.stringify([...Array(50).keys()]);
  const keys = [...Array(12).keys()].map((at) => `    server.extra_body.k${at}: ${values}`);
  await refuses(`experiment:\n  matrix:\n${keys.join("\n")}`, /:3: .*the limit is 2,000/);
  await refuses(`experiment:\n  repeats: 41\n  matrix:\n${keys[0]}`, /has 2,050 runs/);
});

Deno.test("credentials stay with their origin, and out of what is shown", async () => {
  const { cells, warnings } = await expand(`api: {headers: {x-token: hdr-9876-abcd}}
experiment:
  variants:
    same: {server.base_url: "http://a:1/other"}
    port: {server.base_url: "http://a:2"}
    own: {server: {base_url: "http://b:1/v1/completions?key=q-55443322", api_key: "\${OWN}"}}
    number: {server.api_key: 24681357}
`);
  assert.deepEqual(
    cells.map(({ plan }) => [plan.server.api_key, plan.api.headers?.["x-token"]]),
    [
      ["sk-plan-1234", "hdr-9876-abcd"],
      [undefined, undefined],
      ["sk-own-5678", undefined],
      ["24681357", "hdr-9876-abcd"],
    ],
  );
  assert.deepEqual(warnings.map(({ code }) => code), ["credentials_withheld"]);
  const homeless = BASE.replace('base_url: "http://a:1", ', "");
  const keysFor = async (urls: string) =>
    (await expand(`experiment: {matrix: {server.base_url: [${urls}]}}`, {}, homeless)).cells
      .map(({ plan }) => plan.server.api_key);
  assert.deepEqual(await keysFor("http://a/x, http://a/y"), ["sk-plan-1234", "sk-plan-1234"]);
  assert.deepEqual(await keysFor("http://a, http://b"), [undefined, undefined]);
  const mix = await expand(`workloads: [{name: w, server: {api_key: sk-of-w}}]
experiment: {variants: {a: {}, b: {server.base_url: "http://b"}}}`);
  assert.deepEqual(mix.cells.map(({ plan }) => plan.workloads![0]!.server?.api_key), [
    "sk-of-w",
    undefined,
  ]);
  const keys = await expand("experiment: {matrix: {server.api_key: [abc, sk-other-2]}}");
  assert.equal(new Set(keys.cells.map(({ name }) => name)).size, 2);
  const shown = [...cells, ...keys.cells].map(({ plan: _plan, ...rest }) => rest);
  assert.doesNotMatch(JSON.stringify(shown), /sk-|abc|55443322|24681357/);
});

Deno.test("a flag that no run would follow draws a warning", async () => {
  const matrix = "experiment: {matrix: {load.stages.0.rate: [2, 3]}}";
  assert.match((await expand(matrix, { "--rate": "9" })).warnings[0]!.message, /--rate gave/);
  assert.deepEqual((await expand(matrix, { "--duration": "9" })).warnings, []);
});

Deno.test("serve and the library refuse an experiment, and say what to do", () => {
  const text = `${BASE.replace("${KEY}", "k")}experiment: {variants: {a: {data.path: x}}}`;
  assert.throws(() => parsePlan(text, { name: "plan", env: null }), /plan:3: experiment runs only/);
});

Deno.test("a steady drift falls on all cells alike", () => {
  const turns = Map.groupBy(turnsOf(3, 4), ({ cell }) => cell);
  const sums = [...turns.values()].map((own) => own.reduce((sum, { index }) => sum + index, 0));
  assert.deepEqual(sums, [22, 22, 22]);
});

Deno.test("the time is a sum, a range or unknown, as the load allows", async () => {
  const timeOf = async (load: string) =>
    sizeText(
      await expand(
        `load: ${load}\n`,
        { "--repeat": "2" },
        "server: {type: mock}\nthresholds: [ttft.p99 < 1s]\n",
      ),
    );
  assert.match(
    await timeOf("{stages: [{rate: 1, duration: 9}, {rate: 2, duration: 5}]}"),
    /30s of load/,
  );
  // At most 1, 2, 4 and 8, and then one halving.
  const search = "{interval: 0, search: {min: 1, max: 8, tolerance: 0.5, stage_duration: 5}}";
  assert.match(await timeOf(search), /10s to 50s of load/);
  const counted = "{type: concurrent, stages: [{concurrency_level: 1, num_requests: 5}]}";
  assert.match(await timeOf(counted), /unknown length/);
});

Deno.test("no name of a variant makes it vanish", async () => {
  const { cells } = await expand("experiment: {variants: {__proto__: {}, constructor: {}}}");
  assert.deepEqual(cells.map(({ name }) => name), ["__proto__", "constructor"]);
});
