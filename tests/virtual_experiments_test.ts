import assert from "node:assert/strict";
import { join } from "node:path";
import { readExperiment } from "../coordinator/experiments/read.ts";
import { readReport } from "../coordinator/store/read.ts";
import { testFolder } from "./support/folder.ts";
import { runVirtual } from "./support/scripts/run_virtual.ts";
import type { Observed } from "./support/scripts/run_experiment.ts";

async function observe(folder: Awaited<ReturnType<typeof testFolder>>, plan: object, stopIn = -1) {
  const tokenizer = { pretrained_model_name_or_path: "./tokenizer" };
  await folder.write("plan.json", JSON.stringify({ tokenizer, ...plan }));
  await runVirtual("run_experiment.ts", folder.path, String(stopIn));
  return JSON.parse(await Deno.readTextFile(join(folder.path, "observed.json"))) as Observed;
}

/** A prefix cache of blocks of 8 words would hit on any opening that two tries have in common. */
function assertNoSharedOpenings({ arrivals }: Observed) {
  const senders = Map.groupBy(arrivals, ({ prompt }) => prompt.split(" ", 8).join(" "));
  const shared = [...senders].filter(([, alike]) => alike.some((it) => it.try !== alike[0]!.try));
  assert.deepEqual(shared.map(([opening]) => opening), []);
}

Deno.test("2 variants × 2 lengths × 3 repeats, stopped halfway, find each capacity", async () => {
  await using folder = await testFolder();
  const observed = await observe(folder, {
    data: { output_distribution: 2 },
    load: { search: { min: 6, max: 18.4, stage_duration: 3, tolerance: 0.04 } },
    thresholds: ["ttft.p90 < 525ms"],
    report: { target_rate: 24, hourly_price: 3 },
    experiment: {
      repeats: 3,
      matrix: { "data.input_distribution": [30, 45] },
      variants: {
        three: { "server.base_url": "http://127.0.0.1:8003", "report.gpus": 1 },
        five: { "server.base_url": "http://127.0.0.1:8005", "report.gpus": 2 },
      },
    },
  }, 6);
  const { stopped, finished } = observed;

  assert.deepEqual([stopped.ending, stopped.exit_code], ["interrupted", 130]);
  assert.deepEqual(stopped.cells.map(({ runs }) => runs), [[0], [1], [2, 5], [3, 4]]);
  assert.deepEqual(finished.runs.slice(0, 6), stopped.runs.slice(0, 6));
  assert.notEqual(finished.runs[6]!.folder, stopped.runs[6]!.folder);
  assert.equal(
    (await readReport(join(folder.path, "out", stopped.runs[6]!.folder!))).exit_code,
    130,
  );
  assert.equal(observed.fleetsStarted, 2, "one for each of the two commands");

  assert.deepEqual(await readExperiment(join(folder.path, "out")), finished);
  assert.deepEqual([finished.ending, finished.exit_code], ["completed", 0]);
  assert.deepEqual(finished.runs.map(({ cell }) => cell), [0, 1, 2, 3, 3, 2, 1, 0, 0, 1, 2, 3]);
  // Slots over seconds in a slot, and 24 over that, rounded up.
  const truths = [[3 / 0.3, 3], [5 / 0.3, 2], [3 / 0.45, 4], [5 / 0.45, 3]] as const;
  for (const [at, [rate, replicas]] of truths.entries()) {
    const { name, capacity, sizing, gpus } = finished.cells[at]!;
    assert.ok(Math.abs(capacity!.mean / rate - 1) < 0.05, `${name}: ${capacity!.mean} for ${rate}`);
    assert.deepEqual(
      [capacity!.runs, sizing!.replicas, sizing!.gpus, sizing!.hourly_cost],
      [3, replicas, replicas * gpus!, replicas * 3],
    );
  }
  assert.deepEqual(finished.rulings.map(({ winner }) => winner), [0, 2], "3 on 1 GPU, 5 on 2");
  assertNoSharedOpenings(observed);
});

Deno.test("the runs of a repeat share times and lengths, and no kind of text", async () => {
  await using folder = await testFolder();
  const row = (at: number) =>
    JSON.stringify({ prompt: "the of and ".repeat(9 + at), max_tokens: 2 });
  await folder.write("rows.jsonl", [0, 1, 2].map(row).join("\n"));
  await folder.write("corpus.txt", "the of and to in is you that it he was for on are ".repeat(99));
  const varied = { type: "uniform", min: 20, max: 40 };
  const lengths = {
    input_distribution: varied,
    output_distribution: { ...varied, min: 2, max: 9 },
  };
  const kinds = [
    { type: "random", ...lengths },
    { type: "synthetic", corpus_file_path: "corpus.txt", ...lengths },
    { shared_prefix: { seed: 1, system_prompt_len: 20, question_len: varied, output_len: 2 } },
    {
      conversation_replay: {
        shared_system_prompt_len: 20,
        input_tokens_per_turn: varied,
        output_tokens_per_turn: 2,
      },
    },
    { path: "rows.jsonl", cache_bust: true },
  ];
  const observed = await observe(folder, {
    server: { base_url: "http://127.0.0.1:8099" },
    load: { type: "poisson", stages: [{ rate: 4, duration: 3 }] },
    experiment: { repeats: 2, matrix: { data: kinds }, variants: { a: {}, b: {} } },
  });
  const { runs, cells } = observed.finished;
  assert.deepEqual(new Set(runs.map(({ verdict }) => verdict)), new Set(["The run completed."]));
  const traffic = runs.map(({ index }) =>
    observed.arrivals.filter(({ run }) => run === index).map((it, _, [first]) => (
      { at: it.at - first!.at, size: [it.prompt.split(" ").length, it.outputTokens] }
    ))
  );
  const areAlike = (a: typeof traffic[0], b: typeof traffic[0]) =>
    a.length === 12 && b.length === 12 &&
    a.every(({ at, size }, nth) =>
      Math.abs(at - b[nth]!.at) <= 2 && `${size}` === `${b[nth]!.size}`
    );
  for (const [a, b] of Map.groupBy(cells, ({ contest }) => contest).values()) {
    for (const repeat of [0, 1]) {
      assert.ok(areAlike(traffic[a!.runs[repeat]!]!, traffic[b!.runs[repeat]!]!), a!.name);
    }
    assert.ok(!areAlike(traffic[a!.runs[0]!]!, traffic[a!.runs[1]!]!), a!.name);
  }
  assertNoSharedOpenings(observed);
  assert.deepEqual(observed.finished.rulings.map(({ winner }) => winner), kinds.map(() => null));
});
