import { startServerMetrics } from "../../coordinator/server_metrics/collector.ts";
import { pause } from "../../shared/clock.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Dialect } from "../../shared/protocol/server_info.ts";
import { serverOf } from "./target.ts";

interface Observed {
  url: string;
  model?: string;
  dialect?: Dialect;
}

export async function collectorFor(plan: Plan, { url, model = "m", dialect = "vllm" }: Observed) {
  const info = serverOf(dialect, { model });
  return (await startServerMetrics(plan, [{ baseUrl: url, info }]))!;
}

/** Drives a collector as a run does, with each function standing for a stage's load. */
export async function observe(
  plan: Plan,
  server: Observed,
  loads: (() => unknown)[],
  { warmups = 0, pauseSeconds = 0 } = {},
) {
  const collector = await collectorFor(plan, server);
  const startedAt = Date.now();
  const stages = [];
  for (const [index, load] of loads.entries()) {
    if (index > 0) await pause(pauseSeconds * 1000);
    await collector.mark();
    const start = (Date.now() - startedAt) / 1000;
    await Promise.all([load(), pause(5)]);
    stages.push({ index, warmup: index < warmups, start, end: (Date.now() - startedAt) / 1000 });
    await collector.mark();
  }
  return await collector.finish({ startedAt, stages }, new AbortController().signal);
}
