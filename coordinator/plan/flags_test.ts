import assert from "node:assert/strict";
import { join } from "node:path";
import { Command } from "commander";
import { testFolder } from "../../tests/support/folder.ts";
import { addPlanFlags, openCommandLine } from "./flags.ts";
import { ignoredKeyWarnings } from "./ignored_keys.ts";
import { PROJECT_ROOT } from "../../tests/support/process.ts";

const PLAN = `
server: {type: mock, extra_body: {top_p: 1}}
data: {type: random, input_distribution: {min: 5, max: 9}}
load:
  type: poisson
  stages: [{rate: 1, duration: 2, warmup: true}, {rate: 3, duration: 4}, {rate: 5, duration: 6}]
thresholds: ["error_rate < 1%"]
`;

/** Runs a command line, split at spaces, in a folder that holds plan.yaml. */
async function planOf(line: string, ...more: string[]) {
  await using folder = await testFolder();
  const cwd = folder.path;
  await folder.write("plan.yaml", PLAN);
  const program = new Command().exitOverride().addCommand(new Command("check"));
  const command = addPlanFlags(program.command("run").option("--nats <URL>"));
  command.parse([...line.split(" "), ...more], { from: "user" });
  const open = await openCommandLine(command, { cwd, env: () => undefined });
  return { cwd, ...await open.check(open.draft) };
}

async function stagesOf(line: string) {
  return (await planOf(line)).load.stages.map(({ warmup: _warmup, ...stage }) => stage);
}

Deno.test("short flags alone make a plan", async () => {
  const plan = await planOf(
    "--url localhost:8000/v1 --model 007 --rate 10 --duration 2m --input-tokens 2000 " +
      "--output-tokens 100 --tokenizer org/name --chat --seed 5 --agents 3 --out here",
  );
  assert.deepEqual([plan.server.base_url, plan.server.model_name], [
    "http://localhost:8000",
    "007",
  ]);
  assert.deepEqual(plan.load.stages, [{ rate: 10, duration: 120, warmup: false }]);
  const { type, input_distribution: input, output_distribution: output } = plan.data;
  assert.deepEqual([type, input?.type, input?.mean, output?.mean], ["random", "fixed", 2000, 100]);
  assert.equal(plan.tokenizer.pretrained_model_name_or_path, "org/name");
  assert.deepEqual([plan.api.type, plan.load.base_seed, plan.fleet.agents], ["chat", 5, 3]);
  assert.equal(plan.storage.local_storage.path, join(plan.cwd, "here"));
  assert.equal((await planOf("--url host")).data.type, "random");
});

Deno.test("the load flags shape the stages, with or without a file", async () => {
  const warmup = { rate: 1, duration: 2 };
  const cases = {
    "--url host": [{ rate: 1, duration: 30 }],
    "--url host --rate 4 --requests 10": [{ rate: 4, duration: 2.5 }],
    "--url host --concurrency 8": [{ concurrency_level: 8, duration: 30 }],
    "--url host --concurrency 8 --requests 99": [{ concurrency_level: 8, num_requests: 99 }],
    "--url host --rate 4 --load.type poisson --load.stages.0.burstiness 0.5": [
      { rate: 4, duration: 30, burstiness: 0.5 },
    ],
    "plan.yaml --rate 9": [warmup, { rate: 9, duration: 4 }],
    "-c plan.yaml --duration 7": [warmup, { rate: 3, duration: 7 }, { rate: 5, duration: 7 }],
    "--config_file plan.yaml --concurrency 2": [{ concurrency_level: 2, duration: 4 }],
  };
  for (const [line, stages] of Object.entries(cases)) {
    assert.deepEqual(await stagesOf(line), stages, line);
  }
});

Deno.test("short flags override a file's server, data and thresholds", async () => {
  const plan = await planOf(
    "plan.yaml --url host --dataset rows.csv --threshold ttft.p99<1s --threshold goodput>9%",
  );
  assert.equal(plan.server.type, "auto");
  assert.deepEqual([plan.data.type, plan.data.path], ["file", join(plan.cwd, "rows.csv")]);
  assert.equal(plan.data.input_distribution, undefined);
  assert.deepEqual(plan.thresholds, ["error_rate < 1%", "ttft.p99<1s", "goodput>9%"]);
});

Deno.test("dotted flags take YAML, merge maps, index lists and leave text alone", async () => {
  const plan = await planOf(
    "--load.stages.1.rate=30 --nats ws://host plan.yaml --load.stages[2].duration 60 " +
      "--data.cache_bust --api.streaming false --server.api_key=[1e3#=x --api.headers.X-Id 1.0 " +
      "--load.type null --server.extra_body",
    '{"stop": null, seed: 1}',
  );
  assert.deepEqual([plan.load.stages[1]?.rate, plan.load.stages[2]?.duration], [30, 60]);
  assert.deepEqual([plan.data.cache_bust, plan.api.streaming, plan.load.type], [
    true,
    false,
    "constant",
  ]);
  assert.deepEqual([plan.server.api_key, plan.api.headers], ["[1e3#=x", { "X-Id": "1.0" }]);
  assert.deepEqual(plan.server.extra_body, { top_p: 1, stop: null, seed: 1 });
});

Deno.test("errors name the flag", async () => {
  const cases = {
    "--rate 1": /^command line: server.base_url is required.*--url/,
    "--url host --rate fast --duration 5": /^--rate: load.stages\[0\].rate must be a number/,
    "--url host --rate 1 --duration 0": /^--duration: .* must be above 0/,
    "--url host --input-tokens 0": /^--input-tokens: .* at least 1/,
    "--url host --rate 1 --concurrency 2": /^--concurrency: cannot go with --rate/,
    "--url host --duration 1 --requests 2": /^--requests: .*either this or --duration/,
    "--url host --dataset a --input-tokens 5": /^--input-tokens: a dataset has its own/,
    "plan.yaml --threshold ttft.p99<5": /^--threshold: .*needs the unit/,
    "--url h --replay log.jsonl --rate 5 --speed 3": /^--speed: only a load on recorded timestamps/,
    "--url h --replay log.jsonl --duration 5": /^--duration: a batch or a trace runs to the end/,
    "--url h --replay log.jsonl --output-tokens 5": /^--output-tokens: recorded bodies have/,
    "plan.yaml --durations 5": /^--durations: is not a flag; the nearest is --duration/,
    "plan.yaml --api-key=hunter2": /^--api-key: is not a flag; the nearest is --server.api_key.$/,
    "plan.yaml --load.intervall 5": /^--load.intervall: .*Did you mean interval/,
    "plan.yaml --load.interval": /^--load.interval: needs a value/,
    "plan.yaml --load.stages.9.rate 1": /^--load.stages.9.rate: there is no item 9/,
    "plan.yaml --load.stages [{": /^--load.stages.*not valid YAML/,
    "plan.yaml --load.stages.first.rate 1":
      /^--load.stages.first.rate: a list's items are named by number/,
    "plan.yaml other.yaml": /takes one plan. Put quotes/,
    "chek plan.yaml": /takes one plan. Did you mean the command check/,
    "plan.yaml --num-prompts 5": /^--num-prompts: is not a flag; use --requests.$/,
    "plan.yaml --random_input_len=5": /^--random_input_len: is not a flag; use --input-tokens.$/,
    "plan.yaml --allow-target http://host": /^--allow-target: .* give it to `.* agent`/,
  };
  for (const [line, message] of Object.entries(cases)) {
    await assert.rejects(planOf(line), { message }, line);
  }
});

Deno.test("a list of rates or levels gives a stage each, unless it may be one number", async () => {
  assert.deepEqual(await stagesOf("--url h --rate 5,10 --requests 20"), [
    { rate: 5, duration: 4 },
    { rate: 10, duration: 2 },
  ]);
  for (
    const [list, levels] of [["1,2,4", [1, 2, 4]], ["64,128", [64, 128]], ["1,100,", [1, 100]]]
  ) {
    const stages = await stagesOf(`--url h --concurrency ${list}`);
    assert.deepEqual(stages.map((stage) => stage.concurrency_level), levels);
  }
  for (const written of ["1,000", "2,500", "10,000", "1,024", "1,000,000", "5,1,000"]) {
    await assert.rejects(planOf(`--url h --rate ${written}`), /--rate: .* is ambiguous/);
  }
  for (const written of ["0,5", "1,,2", ",2"]) {
    await assert.rejects(planOf(`--url h --rate ${written}`), /--rate: takes a number/);
  }
});

Deno.test("--url drops the settings of the plan's simulator, unless a flag gave some", async () => {
  const ignored = async (...more: string[]) => {
    const plan = await planOf(
      "--url http://localhost:1",
      join(PROJECT_ROOT, "examples/demo.yaml"),
      ...more,
    );
    return ignoredKeyWarnings(plan, { isLocal: true, takesAll: false }).map(({ message }) =>
      message.split(" ")[0]
    );
  };
  assert.deepEqual(await ignored(), []);
  assert.deepEqual(await ignored("--server.mock.ttft=1"), ["server.mock"]);
});
