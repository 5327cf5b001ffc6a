import { Command } from "commander";
import { EXIT, InputError } from "../../shared/errors.ts";
import { exitCodeOf } from "../../shared/process/exit.ts";
import { openSessions, sessionCorpus } from "./agent_sessions.ts";
import type { Benchmark, Figure } from "./benchmark.ts";
import { datasetRead } from "./dataset_read.ts";
import { dayPage } from "./day_page.ts";
import { edgeMemory } from "./edge_memory.ts";
import { experimentRuns } from "./experiment_runs.ts";
import { images } from "./images.ts";
import { largeFleet } from "./large_fleet.ts";
import { assertTwoLinuxCores, clearMeasuredCore, describeMachine } from "./machine.ts";
import { longRun, manyRuns, openStreams, perRequestOutput, tlsLeaks } from "./memory.ts";
import { otelRead } from "./otel_read.ts";
import { parquetRead } from "./parquet_read.ts";
import { prepareRows } from "./prepare_rows.ts";
import { replayLog } from "./replay.ts";
import { runList } from "./run_list.ts";
import { HEADING, printFigures } from "./table.ts";
import {
  chat,
  completions,
  embeddings,
  longPrompts,
  messages,
  mix,
  recordCost,
  responses,
  tls,
} from "./throughput.ts";
import { lightLoad, openLoop, startUp, streams, streamsMinute, streamVariants } from "./timing.ts";
import { requireTools } from "./tools.ts";
import { traceRead } from "./trace_read.ts";
import { vllmPeer } from "./vllm_peer.ts";

const BY_DEFAULT: readonly Benchmark[] = [
  completions,
  chat,
  responses,
  messages,
  embeddings,
  mix,
  tls,
  longPrompts,
  images,
  recordCost,
  streams,
  ...streamVariants,
  lightLoad,
  openLoop,
  startUp,
  openStreams,
  openSessions,
  sessionCorpus,
  otelRead,
  longRun,
  perRequestOutput,
  tlsLeaks,
  manyRuns,
  experimentRuns,
  largeFleet,
  dayPage,
  runList,
  datasetRead,
  replayLog,
  traceRead,
  parquetRead,
  prepareRows,
];
const BENCHMARKS = [...BY_DEFAULT, streamsMinute, vllmPeer, edgeMemory];
const DEFAULT_REPEATS = 5;

function benchmarkNamed(name: string): Benchmark {
  const found = BENCHMARKS.find((benchmark) => benchmark.name === name);
  if (found) return found;
  const names = BENCHMARKS.map((benchmark) => benchmark.name).join(", ");
  throw new InputError(`There is no benchmark "${name}". Choose from: ${names}.`);
}

function toRepeats(text: string): number {
  if (/^[1-9]\d?$/.test(text)) return Number(text);
  throw new InputError("--repeat must be a whole number from 1 to 99.");
}

async function main(): Promise<number> {
  const list = BENCHMARKS.map(({ name, work }) => `  ${name.padEnd(14)}${work}`).join("\n");
  const command = new Command("deno task bench")
    .description(
      "Measures tokenfleet beside wrk, k6 and vLLM's benchmark. Exits with 3 if a target is missed.",
    )
    .argument("[names...]", "benchmarks to run (default: all but the last three)")
    .option("--repeat <n>", `runs of each (default: ${DEFAULT_REPEATS}; some 1)`, toRepeats)
    .addHelpText("after", `\nBenchmarks:\n${list}`)
    .exitOverride()
    .parse(Deno.args, { from: "user" });
  const chosen = command.args.length > 0 ? command.args.map(benchmarkNamed) : BY_DEFAULT;
  assertTwoLinuxCores();
  await requireTools(["taskset", ...chosen.flatMap(({ tools }) => tools)]);
  await clearMeasuredCore();

  console.log(`${describeMachine()}\n\n${HEADING}`);
  const misses: string[] = [];
  for (const { name, work, once, measure } of chosen) {
    console.log(`${name}: ${work}`);
    const count: number = command.opts().repeat ?? (once ? 1 : DEFAULT_REPEATS);
    const repeats: Figure[][] = [];
    while (repeats.length < count) repeats.push(await measure());
    misses.push(...printFigures(repeats).map((label) => `${name}: ${label}`));
  }
  console.log(misses.length > 0 ? `\nMissed:\n  ${misses.join("\n  ")}` : "\nNo target is missed.");
  return misses.length > 0 ? EXIT.thresholdMissed : EXIT.ok;
}

Deno.exit(await exitCodeOf(main));
