import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { INDEX_NAME } from "../../coordinator/web/stored/catalog.ts";
import { testFolder } from "../support/folder.ts";
import { PROJECT_ROOT, spawnEntry } from "../support/process.ts";
import { eventually } from "../support/programs/service.ts";
import { sampleReport, storeReport } from "../support/service.ts";
import { dashboardOf } from "../support/web.ts";
import { type Benchmark, type Figure, figure, median } from "./benchmark.ts";
import { flagsOf } from "./product.ts";

const RUNS = 2000;
/** As many as the console's list shows. */
const ROWS = 50;
const MUST = { must: ["<", 1] } as const;

/** Runs of one to eight stages, and as every fourth one the report of the first release. */
async function fill(reports: string): Promise<number> {
  const texts = [
    await Deno.readTextFile(join(PROJECT_ROOT, "tests/fixtures/format-1/report.json")),
  ];
  for (const stages of [1, 3, 8]) {
    await storeReport(reports, "0", sampleReport({ stages, duration: 60, agents: 3 }));
    texts.push(await Deno.readTextFile(join(reports, "0/report.json")));
  }
  let bytes = 0;
  for (let run = 0; run < RUNS; run++) {
    const started = new Date(Date.UTC(2026, 0, 1, run)).toISOString();
    const text = texts[run % texts.length]!.replace(/(?<="started_at": ")[^"]+/, started);
    await Deno.mkdir(join(reports, `${run}`), { recursive: true });
    await Deno.writeTextFile(join(reports, `${run}/report.json`), text);
    bytes += text.length;
  }
  return bytes / 1e6;
}

async function secondsOf(work: () => Promise<void>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** Each is timed from the moment that the port is open, or that the one before it has ended. */
async function openings(reports: string) {
  await using serve = spawnEntry(
    "coordinator/main.ts",
    ["serve", "--web", "0", "--reports", reports],
    { denoFlags: flagsOf("coordinator") },
  );
  const url = await dashboardOf(serve);
  const open = (filter = "", total = RUNS) =>
    secondsOf(async () => {
      await (await fetch(url)).text();
      const reply = await fetch(`${url}/api/runs?limit=${ROWS}${filter}`);
      const runs: { id: string; figures: object | null }[] = await reply.json();
      assert.equal(Number(reply.headers.get("x-total-count")), total);
      assert.equal(runs.filter(({ figures }) => figures).length, ROWS);
      assert.equal(runs[0]!.id, `${RUNS - 1}`);
    });
  const first = await open();
  const search = await open("&model=Qwen3-8B", RUNS * 3 / 4);
  await eventually("the index", () => Promise.resolve(existsSync(join(reports, INDEX_NAME))));
  const later: number[] = [];
  while (later.length < 9) later.push(await open());
  return { first, search, later: median(later) };
}

export const runList: Benchmark = {
  name: "run-list",
  work: `the console's list, with ${RUNS} stored runs`,
  tools: [],
  once: true,
  async measure(): Promise<Figure[]> {
    await using reports = await testFolder();
    const megabytes = await fill(reports.path);
    const [bare, indexed] = [await openings(reports.path), await openings(reports.path)];
    return [
      figure("reports", megabytes, "MB"),
      figure("no index: first opening", bare.first, "s", MUST),
      figure("no index: first search", bare.search, "s"),
      figure("with the index: first opening", indexed.first, "s", MUST),
      figure("with the index: first search", indexed.search, "s", MUST),
      figure("later openings", indexed.later, "s", MUST),
    ];
  },
};
