import assert from "node:assert/strict";
import { join } from "node:path";
import { PROJECT_ROOT } from "../../../tests/support/process.ts";
import { expandExperiment } from "../../experiments/plan/expand.ts";
import { isExperiment, openGiven, openPlan } from "../../plan/load.ts";
import { redactPlan } from "../../../shared/plan/safety/secrets.ts";
import { reusableExperiment, reusablePlan } from "./reusable_plan.ts";

// Nothing is sent: these plans are only read.

const LOAD = "load: {stages: [{rate: 1, duration: 1}]}\n";
const MOCK = `server: {type: mock}\n${LOAD}`;
const KEYED = `server: {base_url: "http://localhost:1", api_key: sk-first}\n${LOAD}`;

async function read(text: string, key?: string) {
  const open = openGiven(text, { name: "plan", env: null });
  if (key) open.draft.set("server.api_key", key, "header");
  if (!isExperiment(open)) {
    const plan = await open.check(open.draft);
    return { plans: [plan], again: reusablePlan(redactPlan(plan)) };
  }
  const planned = await expandExperiment(open, 1);
  return { plans: planned.cells.map(({ plan }) => plan), again: reusableExperiment(planned) };
}

Deno.test("a past experiment has the same cells when it is run again", async () => {
  const tenants = "workloads: [{name: a, share: 1}, {name: b, share: 1}]\n";
  const experiments = [
    `${MOCK}${tenants}data: {type: random}\nexperiment: {matrix: {data.input_distribution: [10, 900]}}`,
    `${MOCK}data: {type: random}\nexperiment: {matrix: {api.type: [embeddings, chat]}}`,
    `${MOCK}experiment: {variants: {a: {data.type: shared_prefix}, b: {data.type: random}}}`,
    `${MOCK}label: "$\${X}"\nexperiment: {matrix: {load.stages.0.rate: [2, 3]}}`,
    `${KEYED}experiment: {matrix: {server.base_url: ["http://localhost:2", "http://localhost:1"]}}`,
  ];
  for (const text of experiments) {
    const { plans, again } = await read(text);
    const key = again.secrets.includes("server.api_key") ? "sk-first" : undefined;
    assert.deepEqual((await read(again.plan, key)).plans, plans, text);
  }
});

Deno.test("no server or tenant of a past plan falls back on the key that is typed", async () => {
  const other = 'base_url: "http://localhost:2", api_key: sk-second';
  const cases = {
    "fleet.regions.us.api_key": `fleet: {regions: {eu: {share: 1}, us: {share: 1, ${other}}}}`,
    "workloads[1].server.api_key":
      "workloads: [{name: a, share: 1}, {name: b, share: 1, server: {api_key: sk-second}}]",
    "experiment.variants.b.server.api_key":
      "experiment: {variants: {a: {}, b: {server.api_key: sk-second}}}",
    "api.headers.x-tenant": "api: {headers: {x-tenant: sk-second}}",
  };
  for (const [key, text] of Object.entries(cases)) {
    const { again } = await read(KEYED + text);
    assert.deepEqual(again.secrets.sort(), [key, "server.api_key"].sort());
    assert.doesNotMatch(again.plan, /sk-|ignore_eos/);
    await assert.rejects(read(again.plan, "sk-first"), /plan:\d+: .*: fill it in\./);
  }
});

Deno.test("a secret that every cell replaces is not kept either", async () => {
  const { again } = await read(
    `server: {base_url: "http://localhost:1/?key=sk-in-the-url", api_key: sk-first}\n${LOAD}` +
      'experiment: {matrix: {server.base_url: ["http://localhost:2"], server.api_key: [sk-second]}}',
  );
  assert.doesNotMatch(again.plan, /sk-/);
});

Deno.test("a command line's experiment keeps its implied load, and its files' paths", async () => {
  const flags = { "--url": "localhost:1", "--repeat": "2", "--data.corpus_file_path": "README.md" };
  const overrides = Object.entries(flags).map(([flag, value]) => ({ flag, value }));
  const open = await openPlan({ overrides }, { cwd: PROJECT_ROOT, env: () => undefined });
  const planned = await expandExperiment(open, 1);
  const [plan] = (await read(reusableExperiment(planned).plan)).plans;
  assert.deepEqual(plan!.load, planned.cells[0]!.plan.load);
  assert.equal(plan!.data.corpus_file_path, join(PROJECT_ROOT, "README.md"));
});
