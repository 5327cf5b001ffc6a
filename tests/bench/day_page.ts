import assert from "node:assert/strict";
import { reportPage } from "../../coordinator/formats/report_page.ts";
import { buildReport } from "../../coordinator/judge/build_report.ts";
import type { Report } from "../../coordinator/report/schema.ts";
import { joined, rate } from "../support/stand_ins/virtual_fleet.ts";
import { type Benchmark, type Figure, figure } from "./benchmark.ts";
import { madeUpSecond } from "./canned_recorder.ts";

const [HOURS, REGIONS, RATE, VARIANTS] = [24, 10, 20, 64];
const HOUR = 3600;

/** The coordinator's own bookkeeping, given a made-up delta of each region for each second. */
async function simulatedDay(): Promise<Report> {
  const names = Array.from({ length: REGIONS }, (_, at) => `region-${at}`);
  const world = await joined({
    agents: names.map((region) => ({ region })),
    plan: { fleet: { regions: Object.fromEntries(names.map((name) => [name, {}])) } },
  });
  const { state, fleet: { members }, plan } = world;
  const cans = Array.from({ length: VARIANTS }, () => madeUpSecond(plan, RATE));
  for (let stage = 0; stage < HOURS; stage++) {
    const { ledger, books, startAt } = world.start(
      rate(REGIONS * RATE, HOUR),
      0,
      undefined,
      stage * HOUR * 1000,
    );
    for (let second = stage * HOUR; second < (stage + 1) * HOUR; second++) {
      const span = { first: 1000 * second, last: 1000 * (second + 1) };
      for (const member of members) {
        const can = cans[Math.floor(Math.random() * VARIANTS)]!;
        const failed = Math.floor(3 * Math.random() ** 4);
        const counters = { ...can.counters, started: RATE, succeeded: RATE - failed, failed };
        const spans = { starts: span, requests: span, successes: span };
        ledger.onNotice(member, {
          type: "delta",
          stage,
          second,
          inFlight: Math.floor(100 * Math.random()),
          tallies: [{ group: {}, tally: { ...can, counters, spans } }],
          moments: [{ second, unanswered: failed, histograms: { ttft: can.histograms.ttft } }],
          breakers: [],
          records: [],
          results: [],
        });
      }
      state.timeline.closeBefore(second);
    }
    ledger.endedAt = startAt + HOUR * 1000;
    state.endStage(books);
  }
  state.ending = { kind: "completed" };
  return buildReport(state.record());
}

export const dayPage: Benchmark = {
  name: "day-page",
  work: `the report of a simulated run of ${HOURS} hours in ${REGIONS} regions`,
  tools: [],
  once: true,
  async measure(): Promise<Figure[]> {
    const report = await simulatedDay();
    assert.equal(report.summary.requests.planned, HOURS * HOUR * REGIONS * RATE);
    const start = performance.now();
    const [page] = await reportPage(report);
    const seconds = (performance.now() - start) / 1000;
    const megabytes = (text: string): number => new TextEncoder().encode(text).length / 1e6;
    return [
      figure("report.html", megabytes(page!.text), "MB", { must: ["<", 10] }),
      figure("report.json", megabytes(JSON.stringify(report)), "MB"),
      figure("time to make the page", seconds, "s"),
    ];
  },
};
