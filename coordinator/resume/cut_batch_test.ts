import assert from "node:assert/strict";
import { testFolder } from "../../tests/support/folder.ts";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { buildReport } from "../judge/build_report.ts";
import { countsOfEnded, endedRows } from "./cut_batch.ts";
import type { CutRun } from "./cut_run.ts";
import { resumeWarnings } from "./notes.ts";

Deno.test("rows that were dealt and had not ended are left out of a cut batch's counts", async () => {
  await using folder = await testFolder();
  const lines = [
    { index: 0, truncated: true, error: null },
    { index: 1, truncated: false, error: "Unusable Row: too long" },
    { index: 2, truncated: false, error: "503 - Service Unavailable" },
    { index: 5, truncated: true, error: null },
  ].map((line) => `${JSON.stringify(line)}\n`);
  const rows = await endedRows(await folder.write("completions.jsonl", lines.join("")), []);
  const same = { filtered: 0, mismatched: 1, missed: 0 };
  assert.deepEqual(
    countsOfEnded({
      ...same,
      kept: 20,
      truncated: 15,
      dropped: 4,
      verified: 20,
      tokenize_calls: 20,
    }, rows),
    { ...same, kept: 3, truncated: 2, dropped: 1, verified: 3, tokenize_calls: 20 },
  );
});

Deno.test("a batch whose file and journal hold different numbers of rows says so", () => {
  const finished = sampleRun({ stages: 1, rate: 10, duration: 2 });
  const report = buildReport(finished);
  const told = [19, 20, 21].map((written) => {
    const cut = { finished, report, rows: { written, waiting: new Map() } } as unknown as CutRun;
    return resumeWarnings(cut, finished.plan, report).map(({ code }) => code).join();
  });
  assert.deepEqual(told, ["resumed_rows_differ", "", "resumed_rows_differ"]);
});
