import assert from "node:assert/strict";
import { stripVTControlCharacters } from "node:util";
import stringWidth from "string-width";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { alone, compareReports } from "../../tests/support/compared_runs.ts";
import { buildReport } from "../judge/build_report.ts";
import type { RunRecord } from "../results/record.ts";
import { renderComparisons } from "../compare/views/terminal.ts";
import { createProgress } from "./progress.ts";
import { renderSummary } from "./summary.ts";

const ODD = `\x1b]0;title\x07\r${"模型".repeat(60)}`;
const plain = { columns: 80, color: false };
const finished = sampleRun({ stages: 2, errors: 0.1 });
const running: RunRecord = {
  ...finished,
  ending: { kind: "running" },
  stages: [{ ...finished.stages[0]!, end: null }],
};

function assertFits(text: string, columns: number) {
  for (const line of text.split("\n")) {
    assert.ok(stringWidth(line) <= columns, line);
    assert.doesNotMatch(line, /\p{Cc}/u);
  }
}

function watch(terminal: { isTTY?: boolean; columns?: number }) {
  const writes: string[] = [];
  const clock = { seconds: 10.5 };
  const progress = createProgress(
    { ...terminal, write: (text) => writes.push(text) },
    { now: () => finished.startedAt! + clock.seconds * 1000, term: "xterm" },
  );
  return { writes, clock, progress };
}

Deno.test("an ordinary run's summary fits one screen but for its stages by region, verdict first", () => {
  const plan = { thresholds: ["ttft.p50 < 1ms", "error_rate < 50%"] };
  const report = buildReport(sampleRun({ errors: 0.02, regions: ["us", "eu"], plan }));
  const text = renderSummary(report, plain);
  assertFits(text, 80);
  const byRegion =
    /^\nReq\/s, TTFT p99 +eu +us\n(stage \d( +[\d.]+\/s .* err){2}\n){3}\* rests .*\n/m;
  assert.match(text, byRegion);
  assert.ok(text.replace(byRegion, "").split("\n").length < 24, text);
  assert.match(text, /^FAILED +Missed 1 of 2 thresholds\. \(exit 3\)/);
  for (const part of [/1,800 planned/, /^2: 30\/s .*missed$/m, /^in eu/m, /× 503 - Service/]) {
    assert.match(text, part);
  }
  assert.equal(stripVTControlCharacters(renderSummary(report, { ...plain, color: true })), text);
});

Deno.test("a percentile with too few samples is marked, and the mark explained", () => {
  const marks = [9, 99, 100].map((rate) => {
    const text = renderSummary(buildReport(sampleRun({ stages: 1, duration: 1, rate })), plain);
    return [/^TTFT .*/m, /^0: .*/m, /^\* rests on few samples/m]
      .map((line) => text.match(line)?.[0].match(/\*/g)?.length ?? 0);
  });
  assert.deepEqual(marks, [[2, 1, 1], [1, 1, 1], [0, 0, 0]]);
});

Deno.test("outside text cannot steer or overflow the terminal", () => {
  const odd = { model: ODD, errorMessage: ODD, regions: [ODD, "eu"], events: true, duration: 3 };
  const reports = [0.2, 1].map((errors) =>
    buildReport({ ...sampleRun({ ...odd, errors }), ending: { kind: "failed", reason: ODD } })
  );
  for (const columns of [40, 80]) {
    const screen = { columns, color: false };
    for (const report of reports) assertFits(renderSummary(report, screen), columns);
    const text = renderComparisons(alone(compareReports(reports[0]!, reports[1]!)), screen);
    assertFits(text, columns);
    assert.match(text, /^error_rate/m);
  }
});

Deno.test("a comparison names the run in which a figure was not measured", () => {
  const [a, b] = [0, 1].map((errors) => buildReport(sampleRun({ stages: 1, errors })));
  assert.match(
    renderComparisons(alone(compareReports(a!, b!)), plain),
    /^ttft.p50 .* not measured in B$/m,
  );
});

Deno.test("a pipe gets a plain line on a change and every few seconds, and news once", () => {
  const { writes, clock, progress } = watch({});
  progress.update({ ...running, activity: "Waiting for agents: 1 of 3" });
  progress.update({ ...running, activity: "Waiting for agents: 2 of 3" });
  const warned = {
    ...running,
    warnings: [{ code: "odd", message: "odd\x1b[2J" }],
    events: [{ time: 1, type: "agent_left", agent: "a", message: "Agent a left." }],
  };
  for (; clock.seconds < 16; clock.seconds += 0.5) progress.update(warned);
  progress.close();
  const lines = writes.join("").trimEnd().split("\n");
  assert.deepEqual(lines.slice(0, 3), [
    "Waiting for agents: 1 of 3",
    "Warning: odd\\u001b[2J",
    "Agent a left.",
  ]);
  assert.match(
    lines[3]!,
    /^Stage 0 \(1 of 2\): 10\/s, 20s left, \d agents?, \d+ succeeded, \d+ errors/,
  );
  assert.match(lines[4]!, /15s left/);
  assert.equal(lines.length, 5);
});

Deno.test("a terminal's block fits, is redrawn under warnings, and is gone at the end", () => {
  const { writes, progress } = watch({ isTTY: true, columns: 50 });
  progress.update(running);
  progress.update({ ...running, warnings: [{ code: "greeting", message: "hello" }] });
  progress.close();
  progress.update(running);
  const erase = "\r\x1b[2A\x1b[J";
  assertFits(stripVTControlCharacters(writes[0]!), 49);
  assert.equal(writes[0]!.match(/\n/g)?.length, 2);
  assert.deepEqual(writes.slice(1), [`${erase}Warning: hello\n${writes[0]}`, erase]);
});
