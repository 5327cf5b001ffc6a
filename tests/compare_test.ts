import assert from "node:assert/strict";
import { join } from "node:path";
import { SaxesParser } from "saxes";
import { readSubjects } from "../coordinator/compare/subjects.ts";
import { summedUp } from "../coordinator/experiments/results/cells.ts";
import { startSimulator } from "../simulator/server.ts";
import { type TestFolder, testFolder } from "./support/folder.ts";
import { freePort, PROJECT_ROOT, runEntry } from "./support/process.ts";

const FORMAT_1 = join(PROJECT_ROOT, "tests/fixtures/format-1");
const HOSTILE = `<img src=x>&"|[a](b) @all`;
const BRIEF = [
  "--rate=40",
  "--duration=0.5",
  "--agents=1",
  "--input-tokens=8",
  "--output-tokens=2",
];

function coordinator(folder: TestFolder, ...args: string[]) {
  return runEntry("coordinator/main.ts", args, { cwd: folder.path });
}

/** Each case's outcome by its name, as a strict parser reads them. */
async function casesIn(folder: TestFolder, name: string) {
  const cases: Record<string, string> = {};
  let latest = "";
  const parser = new SaxesParser();
  parser.on("opentag", ({ name, attributes }) => {
    if (name === "testcase") {
      cases[latest = `${attributes.classname}/${attributes.name}`] = "passed";
    }
    if (["failure", "error", "skipped"].includes(name)) cases[latest] = name;
  });
  parser.write(await Deno.readTextFile(join(folder.path, name))).close();
  return cases;
}

Deno.test("runs and experiments are compared as a page, Markdown, JUnit and JSON", async () => {
  await using folder = await testFolder();
  await using server = await startSimulator({ ttftMs: 5 });
  const read = (name: string) => Deno.readTextFile(join(folder.path, name));
  const run = (...args: string[]) => coordinator(folder, `--url=${server.url}`, ...BRIEF, ...args);
  await Deno.mkdir(join(folder.path, "before"));
  await folder.write("before/summary.md", "My notes");
  assert.equal((await run("--out=before")).code, 0);
  assert.equal(await read("before/summary.md"), "My notes");
  server.configure({ ttftMs: 2000 });
  await folder.write(
    "gate.json",
    JSON.stringify({ label: HOSTILE, thresholds: ["ttft.p50 < 100ms", "error_rate < 50%"] }),
  );
  const missed = await run("gate.json", "--out=after", "--junit=ci/run.xml");
  assert.equal(missed.code, 3, missed.stdout + missed.stderr);
  assert.deepEqual(Object.values(await casesIn(folder, "ci/run.xml")), [
    "failure",
    "failure",
    "passed",
  ]);
  assert.match(await read("after/summary.md"), /^- Missed: ttft\.p50 \\< 100ms \(2[.\d]* s/m);
  // Two repeats a few milliseconds apart would leave one degree of freedom, and show nothing.
  await run("--out=thrice", "--repeat=3", "--junit=thrice.xml");
  assert.equal(Object.keys(await casesIn(folder, "thrice.xml")).length, 3);

  const files = ["--html=c.html", "--markdown=c.md", "--junit=c.xml"];
  const limit = "--max-regression=ttft.p50=100";
  const three = await coordinator(folder, "compare", "before", "after", "thrice", limit, ...files);
  assert.equal(three.code, 3, three.stdout + three.stderr);
  assert.match(three.stdout, /^A is before, and B is thrice \(3 runs\)\.$/m);
  assert.match(three.stdout, /^FAILED +2 regressions over 100%/m);
  assert.deepEqual(Object.values(await casesIn(folder, "c.xml")), [
    "failure",
    "failure",
    "failure",
  ]);
  assert.match(await read("c.md"), /^\| ttft\.p50 \|.*\| REGRESSION \|$/m);
  for (const name of ["c.html", "c.md", "after/summary.md"]) {
    assert.doesNotMatch(await read(name), /(?<!\\)<img/, name);
    assert.match(await read(name), /img src=x/, name);
  }

  const json = async (...args: string[]) =>
    JSON.parse((await coordinator(folder, "compare", ...args, "--json")).stdout);
  const short = await json("after", "after", "--max-regression=50", "--strict");
  assert.deepEqual([short.exit_code, short.max_regression, short.stages.length], [4, 50, 1]);
  const cells = await json("thrice", "thrice/experiment.json");
  assert.deepEqual(cells.comparisons.map((one: { repeats: unknown }) => one.repeats), [{
    a: 3,
    b: 3,
  }]);
  // A repeat in which every request failed is recorded so, and must not be left out.
  const experiment = JSON.parse(await read("thrice/experiment.json"));
  experiment.runs[1].outcome = "failed";
  experiment.cells[0] = summedUp(experiment.cells[0], experiment.runs);
  await folder.write("thrice/experiment.json", JSON.stringify(experiment));
  const [subject] = await readSubjects([join(folder.path, "thrice")]);
  assert.equal(subject!.setups[0]!.paths.length, 3);
  const old = await json(FORMAT_1, "after");
  assert.ok(old.stages[0].metrics.some((one: { metric: string }) => one.metric === "ttft.p50"));
  assert.doesNotMatch(JSON.stringify(old.warnings), /load\.(drain|timestamps)/);

  const stored = await read("after/report.html");
  const refused = await coordinator(
    folder,
    "compare",
    "before",
    "after",
    "--html=after/report.html",
  );
  assert.deepEqual([refused.code, await read("after/report.html")], [2, stored]);
});

Deno.test("a run that cannot start replaces an earlier JUnit file with its error", async () => {
  await using folder = await testFolder();
  await folder.write("run.xml", "<testsuites/>");
  const down = `--url=http://127.0.0.1:${freePort()}`;
  assert.equal((await coordinator(folder, down, ...BRIEF, "--junit=run.xml")).code, 1);
  assert.deepEqual(await casesIn(folder, "run.xml"), { "command/verdict": "error" });
});
