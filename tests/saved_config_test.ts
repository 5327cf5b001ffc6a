import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { differencesBetween } from "../coordinator/compare/differences.ts";
import { readExperiment } from "../coordinator/experiments/read.ts";
import { readReport } from "../coordinator/store/read.ts";
import { startSimulator } from "../simulator/server.ts";
import { type TestFolder, testFolder } from "./support/folder.ts";
import { runEntry } from "./support/process.ts";
import { startHub } from "./support/stand_ins/hub.ts";

const BRIEF = ["--rate=10", "--duration=0.5", "--agents=1"];

function rows(word: string): string {
  const row = (at: number) => JSON.stringify({ prompt: `${at} ${`${word} `.repeat(60)}` });
  return Array.from({ length: 20 }, (_, at) => `${row(at)}\n`).join("");
}

function coordinator(folder: TestFolder, args: string[], env: Record<string, string> = {}) {
  return runEntry("coordinator/main.ts", args, { cwd: folder.path, env });
}

Deno.test("a saved mix runs elsewhere, without hits, and names all that changed", async () => {
  await using here = await testFolder();
  await using there = await testFolder();
  await using simulator = await startSimulator({ prefixCache: true, model: "first" });
  const main = { "rows.jsonl": rows("one") };
  await using hub = startHub({ "datasets/org/rows": { revisions: { main } } });
  const envIn = ({ path }: TestFolder) => (
    { HF_ENDPOINT: hub.url, HF_HUB_CACHE: join(path, "hub"), HF_HUB_OFFLINE: "0" }
  );
  const data = { cache_bust: true, output_distribution: 2 };
  await here.write("own.jsonl", rows("two"));
  await here.write(
    "plan.json",
    JSON.stringify({
      server: { base_url: simulator.url, api_key: "sk-4f9a7c1e55" },
      workloads: [
        { name: "own", share: 1, data: { ...data, path: "own.jsonl" } },
        { name: "hub", share: 1, data: { ...data, path: "hf://datasets/org/rows/rows.jsonl" } },
      ],
    }),
  );
  const first = await coordinator(here, ["plan.json", ...BRIEF, "--out=out"], envIn(here));
  assert.equal(first.code, 0, first.stderr);
  const saved = await readReport(join(here.path, "out"));
  const digest = createHash("sha256").update(rows("two")).digest("hex");
  assert.equal(saved.workloads!.own!.dataset!.sha256, digest);

  for (const name of ["out/config.yaml", "own.jsonl"]) {
    await rename(join(here.path, name), join(there.path, name.replace("out/", "")));
  }
  const unfilled = await coordinator(there, ["config.yaml"]);
  assert.equal(unfilled.code, 2);
  assert.match(unfilled.stderr, /server\.api_key was saved as \[redacted\]/);

  const commit = hub.commitOf("datasets/org/rows", "main");
  main["rows.jsonl"] = rows("six");
  simulator.configure({ model: "second" });
  const before = simulator.log.requests.length;
  const args = ["config.yaml", "--server.api_key=sk-4f9a7c1e55", "--agents=1", "--out=again"];
  const second = await coordinator(there, args, envIn(there));
  assert.equal(second.code, 0, second.stderr);
  assert.deepEqual(simulator.log.requests.slice(before).filter((it) => it.cachedTokens), []);
  const repeated = await readReport(join(there.path, "again"));
  const told = repeated.warnings.map(({ code, message }) => `${code} ${message}`).join("\n");
  assert.match(told, /^input_moved .*own\.jsonl is read/m);
  assert.match(told, /^changed_since_saved .*The model is second, and the saved run had first/m);
  assert.match(told, new RegExp(`Workload hub: The dataset file is .* write @${commit}`));
  assert.doesNotMatch(told, /Workload own: The dataset file/);
  const differences = differencesBetween(saved, repeated)
    .filter(({ code }) => code === "datasets_differ");
  assert.deepEqual(differences.map(({ message }) => message.split(":")[0]), ["Workload hub"]);
});

Deno.test("an experiment whose folder is taken goes on beside it, and spares a summary", async () => {
  await using folder = await testFolder();
  await using simulator = await startSimulator({});
  const takeOver = '[ "$TOKENFLEET_RUN" = 1 ] || { rm -r out; mkdir out out-2; ' +
    "echo theirs > out/experiment.json; echo notes > out-2/summary.md; }";
  const args = [
    `--server.base_url=${simulator.url}`,
    "--data.output_distribution=2",
    "--repeat=2",
    "--out=out",
    ...BRIEF,
  ];
  const ended = await coordinator(folder, [...args, "--before-each", takeOver]);
  assert.equal(ended.code, 0, ended.stderr);
  const textOf = (name: string) => readFile(join(folder.path, name), "utf8");
  assert.equal(await textOf("out/experiment.json"), "theirs\n");
  assert.equal(await textOf("out-2/summary.md"), "notes\n");
  await rm(join(folder.path, "out"), { recursive: true });
  const { runs, warnings } = await readExperiment(join(folder.path, "out-2"));
  assert.deepEqual(runs.map((it) => [it.outcome, it.folder]), [
    ["finished", null],
    ["finished", "run-2-r2"],
  ]);
  assert.ok(warnings.some(({ code }) => code === "report_folder_removed"));
  assert.equal((await readReport(join(folder.path, "out-2", "run-2-r2"))).status, "complete");
});
