import assert from "node:assert/strict";
import { join } from "node:path";
import { openDataset } from "../../coordinator/data/datasets/dataset.ts";
import { MEGABYTE } from "../../coordinator/io/text_file.ts";
import { testFolder } from "../support/folder.ts";
import { smallPlan } from "../support/plans.ts";
import { runEntry } from "../support/process.ts";
import { writeShareGpt } from "../support/sharegpt.ts";
import { type Benchmark, type Figure, figure } from "./benchmark.ts";
import { peakMegabytes, startOn } from "./machine.ts";

const FILE_MEGABYTES = 700;

interface Reading {
  rows: number;
  seconds: number;
  peakMegabytes: number;
  longestPauseMs: number;
}

async function readToEnd(path: string): Promise<Reading> {
  const plan = smallPlan("http://127.0.0.1", {
    api: { type: "chat" },
    data: { type: "shareGPT", path },
  });
  const start = performance.now();
  let [rows, longestPauseMs, lastTick] = [0, 0, start];
  const ticker = setInterval(() => {
    longestPauseMs = Math.max(longestPauseMs, performance.now() - lastTick);
    lastTick = performance.now();
  }, 1);
  const dataset = await openDataset(plan, { env: () => undefined });
  for (let taken = 1; taken > 0; rows += taken) taken = (await dataset.take(1000, MEGABYTE)).length;
  clearInterval(ticker);
  const seconds = (performance.now() - start) / 1000;
  return { rows, seconds, peakMegabytes: peakMegabytes(Deno.pid), longestPauseMs };
}

async function plainReadSeconds(path: string): Promise<number> {
  const start = performance.now();
  using file = await Deno.open(path);
  const buffer = new Uint8Array(64 * 1024);
  while (await file.read(buffer) !== null);
  return (performance.now() - start) / 1000;
}

/** A process of its own, so that the peak is the reader's and not the generator's. */
async function readInChild(path: string): Promise<Reading> {
  const { code, stdout, stderr } = await runEntry("tests/bench/dataset_read.ts", [path], {
    denoFlags: ["--allow-all"],
  });
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

export const datasetRead: Benchmark = {
  name: "dataset-read",
  work: "a ShareGPT array of 700 MB, which is longer than V8's longest string",
  tools: [],
  once: true,
  async measure(): Promise<Figure[]> {
    await using folder = await testFolder();
    const path = join(folder.path, "sharegpt.json");
    const records = await writeShareGpt(path, { bytes: FILE_MEGABYTES * MEGABYTE });
    const plain = await plainReadSeconds(path);
    const reading = await startOn("measured", () => readInChild(path));
    assert.equal(reading.rows, records);
    return [
      figure("plain read", FILE_MEGABYTES / plain, "MB/s"),
      figure("read as rows", FILE_MEGABYTES / reading.seconds, "MB/s"),
      figure("peak memory", reading.peakMegabytes, "MB", { must: ["<", 400] }),
      figure("longest event-loop pause", reading.longestPauseMs, "ms"),
    ];
  },
};

if (import.meta.main) console.log(JSON.stringify(await readToEnd(Deno.args[0]!)));
