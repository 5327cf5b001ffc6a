import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readExperiment } from "../coordinator/experiments/read.ts";
import { readReport } from "../coordinator/store/read.ts";
import { startSimulator } from "../simulator/server.ts";
import { type TestFolder, testFolder } from "./support/folder.ts";
import { freePort, PROJECT_ROOT, runEntry, spawnEntry } from "./support/process.ts";
import { startGoogleStorage } from "./support/stand_ins/google_storage.ts";

const KEY = "sk-first-4f9a7c1e";
const OTHER_KEY = "sk-second-77b2d0c3";
const BRIEF = ["--rate=10", "--duration=0.5", "--agents=1"];

function coordinator(folder: TestFolder, ...args: string[]) {
  return runEntry("coordinator/main.ts", args, { cwd: folder.path });
}

async function* textsBelow(path: string): AsyncGenerator<string> {
  for await (const { name, isDirectory } of Deno.readDir(path)) {
    if (isDirectory) yield* textsBelow(join(path, name));
    else yield name + await Deno.readTextFile(join(path, name));
  }
}

Deno.test("an experiment goes on past a failed run, and keeps keys and caches apart", async () => {
  await using folder = await testFolder();
  await using home = await startSimulator({ prefixCache: true, apiKey: KEY });
  await using other = await startSimulator({ prefixCache: true });
  await using store = startGoogleStorage("results");
  const hostile = "=<b>$(touch ran)";
  const plan = {
    label: "nightly",
    server: { base_url: home.url, api_key: KEY },
    data: { input_distribution: 100, output_distribution: 4 },
    experiment: {
      variants: {
        down: { server: { base_url: `http://127.0.0.1:${freePort()}`, api_key: OTHER_KEY } },
        home: { "data.path": "rows.jsonl", "server.extra_body.cache_salt": "ours" },
        [hostile]: { "server.base_url": other.url },
      },
    },
  };
  await folder.write("plan.json", JSON.stringify(plan));
  await folder.write("rows.jsonl", JSON.stringify({ prompt: "many words ".repeat(60) }));
  const note = 'echo "$TOKENFLEET_RUN $TOKENFLEET_VARIANT" >> turns';
  const ended = await coordinator(
    folder,
    "plan.json",
    ...BRIEF,
    "--repeat=2",
    "--out=out",
    "--before-each",
    note,
  );
  assert.equal(ended.code, 1, ended.stdout + ended.stderr);
  assert.match(ended.stdout, /^FAILED +nightly: 6 runs \(3 cells × 2 repeats\); 2 failed/);
  assert.match(ended.stdout, /server\.api_key will not be sent in 1 cell/);
  assert.ok(ended.stdout.split("\n").length <= 30, ended.stdout);
  assert.equal(
    await Deno.readTextFile(join(folder.path, "turns")),
    `1 down\n2 home\n3 ${hostile}\n4 ${hostile}\n5 home\n6 down\n`,
  );
  assert.ok(!existsSync(join(folder.path, "ran")));

  const out = join(folder.path, "out");
  const { runs, cells } = await readExperiment(out);
  assert.deepEqual(cells.map((cell) => cell.runs), [[], [1, 4], [2, 3]]);
  for (const { folder: name, salt } of runs.slice(1, 5)) {
    const { plan, summary } = await readReport(join(out, name!));
    assert.deepEqual([plan.load.salt, summary.requests.succeeded], [salt, 5]);
  }
  // The file's one row is hit again within a run, and never by the next run.
  const hits = ({ log }: typeof home) => log.requests.map((it) => +(it.cachedTokens > 0)).join("");
  assert.deepEqual([hits(home), hits(other)], ["0111101111", "0000000000"]);
  assert.doesNotMatch(ended.stdout, /same prompts from a file/);
  assert.ok(!JSON.stringify([other.log.requests, other.log.calls]).includes(KEY));
  for (const text of [...await Array.fromAsync(textsBelow(out)), ended.stdout, ended.stderr]) {
    assert.ok(!text.includes(KEY) && !text.includes(OTHER_KEY));
  }
  assert.match(await Deno.readTextFile(join(out, "summary.csv")), /^cell,2,'=<b>/m);

  const page = await Deno.readTextFile(join(out, "report.html"));
  assert.ok(!page.includes(hostile));
  const links = [...page.matchAll(/href="(\.\/[^"]+)"/g)].map(([, link]) => link!);
  assert.deepEqual(links.map((link) => existsSync(join(out, link))), Array(4).fill(true));
  await Deno.remove(join(out, "report.html"));
  assert.equal((await coordinator(folder, "report", "out")).code, 0);
  assert.equal(await Deno.readTextFile(join(out, "report.html")), page);

  const again = await coordinator(folder, "plan.json", "--out=out", ...BRIEF);
  assert.deepEqual([again.code, /already holds experiment\.json/.test(again.stderr)], [2, true]);

  const bucket = { bucket_name: "results", path: "all", endpoint_url: store.url };
  const load = { stages: [{ rate: 1, duration: 1 }] };
  await folder.write(
    "plan.json",
    JSON.stringify({ ...plan, load, storage: { google_cloud_storage: bucket } }),
  );
  const env = {
    GOOGLE_APPLICATION_CREDENTIALS: await folder.write(
      "google.json",
      JSON.stringify(store.serviceAccount),
    ),
  };
  const args = ["upload", "out", "plan.json"];
  const sent = await runEntry("coordinator/main.ts", args, { cwd: folder.path, env });
  assert.equal(sent.code, 0, sent.stderr);
  const keys = [...store.objects.keys()];
  assert.ok(links.every((link) => keys.includes(`all/${link.slice(2)}`)), keys.join());
  assert.equal(keys.at(-1), "all/experiment.json");
});

Deno.test("Ctrl-C leaves a whole partial experiment, whose saved cache_bust plan gets no hits", async () => {
  await using folder = await testFolder();
  await using simulator = await startSimulator({ prefixCache: true });
  await folder.write("rows.jsonl", `${JSON.stringify({ prompt: "many words ".repeat(50) })}\n`);
  const flags = [
    "--url",
    simulator.url,
    "--dataset=rows.jsonl",
    "--data.cache_bust",
    "--output-tokens=4",
  ];
  const matrix = "--experiment.matrix={load.stages.0.duration: [0.5, 600, 601]}";
  await using child = spawnEntry(
    "coordinator/main.ts",
    [...flags, matrix, "--rate=10", "--agents=1", "--out=out"],
    { cwd: folder.path },
  );
  await Promise.race([simulator.log.finished(7), child.exited]);
  child.signal("SIGINT");
  const { code, stdout, stderr } = await child.exited;
  assert.equal(code, 130, stderr);
  assert.match(stdout, /^INTERRUPTED 1 of 3 runs/);
  const { runs, cells } = await readExperiment(join(folder.path, "out"));
  assert.deepEqual(runs.map(({ outcome }) => outcome), ["finished", "interrupted"]);
  assert.deepEqual(cells.map((cell) => cell.runs), [[0], [], []]);
  for (
    const name of ["report.html", "summary.csv", "summary.md", `${runs[1]!.folder}/report.json`]
  ) {
    assert.ok(existsSync(join(folder.path, "out", name)), name);
  }

  const before = simulator.log.requests.length;
  const rerun = await coordinator(folder, `out/${runs[0]!.folder}/config.yaml`, "--out=again");
  assert.equal(rerun.code, 0, rerun.stderr);
  assert.deepEqual(simulator.log.requests.slice(before).map((it) => it.cachedTokens), [
    0,
    0,
    0,
    0,
    0,
  ]);
  assert.equal(typeof (await readReport(join(folder.path, "again"))).plan.load.salt, "number");
});

Deno.test("a bad file in the last cell stops an experiment before its first run", async () => {
  await using folder = await testFolder();
  await folder.write("rows.jsonl", '{"prompt": "one"}\n');
  const { code, stderr } = await coordinator(
    folder,
    "--server.type=mock",
    "--experiment.matrix.data.path=[rows.jsonl, absent.jsonl]",
    "--before-each=touch ran",
    "--out=out",
  );
  assert.equal(code, 2, stderr);
  assert.match(stderr, /absent\.jsonl.*In the cell path=absent\.jsonl/);
  assert.match(stderr, /same prompts from a file/);
  assert.deepEqual([...Deno.readDirSync(folder.path)].map(({ name }) => name), ["rows.jsonl"]);
});

Deno.test("check prepares every cell of the example, and gives the runs and the time", async () => {
  await using folder = await testFolder();
  const example = join(PROJECT_ROOT, "examples/experiment.yaml");
  const { code, stdout, stderr } = await coordinator(
    folder,
    "check",
    example,
    "--agents=1",
    "--experiment.matrix={data.output_distribution: [16]}",
  );
  assert.equal(code, 0, stdout + stderr);
  assert.equal(stdout.match(/^Ready /gm)!.length, 2);
  assert.match(stdout, /6 runs \(2 cells × 3 repeats\), with 54s of load/);
});
