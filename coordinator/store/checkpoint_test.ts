import assert from "node:assert/strict";
import { appendFile, mkdir, readdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { testFolder } from "../../tests/support/folder.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { sized } from "../../tests/support/size.ts";
import { buildReport } from "../judge/build_report.ts";
import { type Report, reportSchema } from "../report/schema.ts";
import { CheckpointWriter } from "./checkpoint.ts";
import { readReport } from "./read.ts";
import { rebuildReport } from "./rebuild.ts";

const STAGES = sized({ quick: 40, full: 120 });
const whole = buildReport({
  ...sampleRun({ stages: STAGES, duration: 2 }),
  ending: { kind: "running" },
});

/** The report while stage `count − 1` is running. */
function during(count: number): Report {
  const stages = whole.stages.slice(0, count);
  stages.push({ ...stages.pop()!, end: null });
  const timeline = whole.timeline.filter(({ stage }) => stage < count);
  return { ...whole, verdict: `Stage ${count} – 秘密`, stages, timeline };
}

function stored(report: Report) {
  return reportSchema.parse(JSON.parse(JSON.stringify(report)));
}

Deno.test("checkpoints of twice the stages write twice the bytes, not four times", async () => {
  await using folder = await testFolder();
  const writer = new CheckpointWriter();
  const totals = [0];
  for (let count = 1; count <= STAGES; count++) {
    const bytes = await writer.write(join(folder.path, "checkpoint.json"), during(count));
    totals.push(totals.at(-1)! + bytes);
    if (count % 17 === 0) assert.deepEqual(await readReport(folder.path), stored(during(count)));
  }
  assert.ok(
    totals[STAGES]! < 2.5 * totals[STAGES / 2]!,
    `${totals[STAGES / 2]} and then ${totals[STAGES]}`,
  );
  assert.ok(totals[STAGES]! < 10 * JSON.stringify(whole).length);
});

Deno.test("a checkpoint opens at its last whole state, wherever a crash or a fault cut it", async () => {
  await using folder = await testFolder();
  const path = join(folder.path, "checkpoint.json");
  const changes = join(folder.path, "checkpoint.changes.jsonl");
  const writer = new CheckpointWriter();
  const isAt = async (count: number) =>
    assert.deepEqual(await readReport(folder.path), stored(during(count)));
  for (const count of [30, 31, 32]) await writer.write(path, during(count));
  const lines = await readFile(changes, "utf8");
  await writeFile(changes, lines.slice(0, -100));
  await isAt(31);

  await Deno.remove(changes);
  await mkdir(changes);
  await assert.rejects(writer.write(path, during(33)), /Could not write/);
  await rmdir(changes);
  await writer.write(path, during(34));
  await isAt(34);

  await writer.write(path, during(35));
  await appendFile(changes, lines);
  await isAt(35);
  const { report } = await rebuildReport(folder.path);
  assert.deepEqual(report, stored(during(35)));
  assert.deepEqual((await readdir(folder.path)).filter((name) => /checkpoint/.test(name)), []);
});
