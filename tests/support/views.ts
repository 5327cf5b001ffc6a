import assert from "node:assert/strict";
import { answerOf } from "../../coordinator/judge/answers/answer.ts";
import { viewOf } from "../../coordinator/page/view.ts";
import { type Report, reportSchema } from "../../coordinator/report/schema.ts";
import { renderSummary } from "../../coordinator/terminal/summary.ts";
import { finishedRun } from "../../coordinator/web/runs/shown_run.ts";

const OUTCOMES = {
  met: ["Met", "good"],
  missed: ["Missed", "bad"],
  too_few_samples: ["Unproven", "doubtful"],
  no_verdict: ["No verdict", "plain"],
};
const GREEN = "\x1b[32m";

export function textOf(html: string) {
  return html.replace(/<[^>]*>/g, "").replace(/&lt;/g, "<").replace(/&gt;/g, ">")
    .replace(/&#39;/g, "'").replace(/&quot;/g, '"');
}

/** The cells of a part's tables, by row, with the headings. */
export function rowsOf(html: string, read = (cell: string) => textOf(cell).trim()) {
  return html.split("<tr>").slice(1).map((row) => row.split(/<\/t[hd]>/).slice(0, -1).map(read));
}

/** The terminal, the page, the list of runs and the exit code all say what report.json says. */
export function assertViewsAgree(written: Report) {
  const report = reportSchema.parse(JSON.parse(JSON.stringify(written)));
  const { word, tone } = report.conclusion!;
  const lines = renderSummary(report, { columns: 2000, color: false }).split("\n");
  const { parts } = viewOf(report);
  const listed = finishedRun("a", report).status();

  assert.equal(lines[0]!.split(" ")[0], word.toUpperCase());
  assert.ok(lines[0]!.includes(report.verdict), lines[0]);
  assert.ok(parts.verdict!.includes(`<span class="badge ${tone}">${word}</span>`));
  assert.ok(textOf(parts.verdict!).includes(report.verdict));
  assert.deepEqual([listed.headline, listed.message], [{ word, tone }, report.verdict]);
  const isGreen = renderSummary(report, { columns: 2000, color: true }).startsWith(GREEN);
  assert.equal(isGreen, tone === "good");

  const { headline, sizing, notRun } = answerOf(report);
  for (const words of report.stages.length > 0 ? [headline, sizing, notRun] : []) {
    assert.ok(textOf(parts.verdict!).includes(words ?? ""), words!);
  }

  const rows = rowsOf(parts.stages!, (html) => html);
  for (const { index, conclusion, thresholds } of report.stages) {
    const { word, tone } = conclusion!;
    const line = lines.find((line) => line.startsWith(`${index}: `))!;
    assert.equal(line.match(/ {2}([a-z][a-z -]+)$/)?.[1] ?? "done", word);
    assert.equal(
      rows.find(([name]) => textOf(name!).startsWith(`${index}: `))![1]!.match(
        /class="badge (\w+)">([^<]*)/,
      )!.slice(1).join(),
      `${tone},${word}`,
    );
    if (tone === "good") assert.ok(thresholds.every(({ outcome }) => outcome === "met"));
  }

  const items = parts.checks!.split("<li>");
  for (const { threshold, outcome } of report.thresholds) {
    const [label, sign] = OUTCOMES[outcome!];
    assert.ok(lines.find((line) => line.includes(` ${threshold} (`) && line.startsWith(label!)));
    const item = items.find((html) => textOf(html).includes(`${threshold} ${label}: `));
    assert.ok(item?.includes(`class="sign ${sign}"`), threshold);
  }

  const outcomes = report.thresholds.map(({ outcome }) => outcome);
  if (tone === "good") assert.ok(report.exit_code === 0 && outcomes.every((one) => one === "met"));
  if (report.exit_code === 0) {
    assert.ok(!outcomes.includes("missed") && !outcomes.includes("no_verdict"));
  }
}
