import assert from "node:assert/strict";
import { sampleRun } from "../../tests/support/sample_run.ts";
import { reportPage } from "../formats/report_page.ts";
import { buildReport } from "../judge/build_report.ts";
import { chartCsv } from "./browser/csv.ts";
import { viewOf } from "./view.ts";

// The sample's median TTFT is 64, 98 and 242 ms in its three stages of 10, 20 and 30 requests/s.
function capacityUnder(...thresholds: string[]) {
  const { parts } = viewOf(buildReport(sampleRun({ plan: { thresholds } })));
  return parts.verdict! + parts.capacity;
}

Deno.test("the page names the heaviest stage that met the thresholds, and what lies beyond", () => {
  assert.match(capacityUnder("ttft.p50 < 150ms"), /At 30\/s, it missed .*thresholds: stage 1 /s);
  assert.match(capacityUnder("ttft.p50 < 1s"), /No limit was found.*thresholds: stage 2 /s);
  assert.match(capacityUnder("ttft.p50 < 1ms"), /No load met every threshold.*Over all stages/s);
  assert.match(capacityUnder(), /Highest throughput: stage 2 /);
});

Deno.test("a stage that lost requests is not offered as the capacity", () => {
  const { parts } = viewOf(buildReport(sampleRun({ events: true })));
  assert.match(parts.capacity!, /Highest throughput: stage 1 /);
  assert.match(parts.checks!, /30 lost/);
});

Deno.test("what was not measured is absent, in tables and in charts", () => {
  const failing = viewOf(buildReport(sampleRun({ errors: 1 })));
  assert.match(failing.parts.capacity!, /<dt>Latency p99<\/dt><dd>-<\/dd>/);
  assert.deepEqual(failing.charts.filter(({ axis }) => axis !== "time"), []);

  const { charts } = viewOf(buildReport(sampleRun()));
  const gaps = charts.find(({ id }) => id === "requests")!.lines[0]!.values
    .filter((value) => value === null);
  assert.equal(gaps.length, 2, "one in each pause between stages");
  // Stage 0 has 300 samples: enough for p99.5, and too few for p99.7.
  const curve = charts.find(({ id }) => id === "percentiles-ttft")!;
  assert.equal(curve.names![curve.lines[0]!.values.indexOf(null)], "p99.7");
});

Deno.test("the Pareto curve divides by the GPUs, and joins only the loads that held", () => {
  const plan = { report: { gpus: 4 }, thresholds: ["ttft.p50 < 150ms"] };
  const report = buildReport(sampleRun({ plan }));
  const { x, lines, spots, frontiers } = viewOf(report).charts.find(({ id }) => id === "pareto")!;
  assert.deepEqual(spots!.map(({ label }) => label), ["30/s", "20/s", "10/s"]);
  assert.deepEqual(frontiers, [[1, 2]]);
  const { tpot, tokens, seconds } = report.stages[0]!;
  assert.ok(Math.abs(x[2]! * tpot!.p50 - 1) < 0.01);
  assert.ok(Math.abs(lines[0]!.values[2]! - tokens.output! / seconds! / 4) < 0.01);
});

Deno.test("of many stages, the best one and the first miss keep their curves", () => {
  const record = sampleRun({ stages: 40, rate: 1, duration: 5 });
  const stored = buildReport(record);
  for (const best of [17, 18, 19]) {
    const stages = stored.stages.map((stage) => {
      const verdict = stage.index > best ? { word: "missed", held: false } : { held: true };
      return { ...stage, queue_growth: null, conclusion: { ...stage.conclusion!, ...verdict } };
    });
    const { lines } = viewOf({ ...stored, stages }).charts
      .find(({ id }) => id === "percentiles-ttft")!;
    const at = lines.findIndex(({ isBold }) => isBold);
    const kept = lines.slice(at, at + 2).map(({ label }) => parseInt(label));
    assert.deepEqual([lines.length, kept], [12, [best, best + 1]]);
  }
});

Deno.test("the page of a 24-hour run on 100 agents is under 2 MB", async () => {
  const report = buildReport(sampleRun({ stages: 1, duration: 86_400, agents: 100 }));
  assert.equal(report.timeline.length, 14_400);
  const [file] = await reportPage(report);
  const { size } = new Blob([file!.text]);
  assert.ok(size < 2e6, `${size} bytes`);
});

Deno.test("the day that a resumed run lay is not in its length, nor on its charts' axis", () => {
  const whole = buildReport(sampleRun());
  const later = (time: number, stage: number) => stage >= 2 ? time + 86_400 : time;
  const timeline = whole.timeline.map((one) => ({ ...one, time: later(one.time, one.stage) }));
  const { parts, charts, time } = viewOf({
    ...whole,
    timeline,
    stages: whole.stages.map((one) => (
      { ...one, start: later(one.start, one.index), end: later(one.end!, one.index) }
    )),
    resumes: [{ at: whole.started_at!, stage: 2, salt: 1, earlier_report: "earlier.json" }],
  });
  assert.match(Object.values(parts).join(), /3 stages in 1m \d+s/);
  assert.ok(Math.abs(time.end - viewOf(whole).time.end) < 10, `${time.end}`);
  assert.match(time.labels[0]!.text, /^resumed after 24h/);
  const chart = charts.find(({ id }) => id === "requests")!;
  assert.ok(chart.x.every((x, at) => x <= time.end && x > (chart.x[at - 1] ?? 0)));
  const saved = chartCsv(chart, time).trim().split("\r\n").slice(1).map((row) => row.split(","));
  assert.deepEqual(
    saved.filter((cells) => cells[2] !== "").map(([elapsed]) => Number(elapsed)),
    timeline.map(({ time }) => time + 0.5),
  );
});
