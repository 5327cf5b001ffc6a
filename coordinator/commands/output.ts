import type { Command } from "commander";
import process from "node:process";
import type { RunRecord } from "../results/record.ts";
import type { Run, RunOutcome } from "../run/run.ts";
import type { UploadResult } from "../sinks/upload.ts";
import { createProgress } from "../terminal/progress.ts";
import { loadWebServer } from "./flags/web.ts";

const REFRESH_MS = 500;

/** At the top level, since a closure made for one run would keep that run in memory. */
function ignore(): void {}

/** Shows progress on standard error for as long as the work takes. */
export async function withProgress<Value>(
  record: () => RunRecord,
  work: Promise<Value>,
): Promise<Value> {
  // Whoever reads the progress may go away, and the work goes on without them.
  process.stderr.off("error", ignore).on("error", ignore);
  const progress = createProgress(process.stderr);
  const timer = setInterval(() => progress.update(record()), REFRESH_MS);
  try {
    return await work;
  } finally {
    clearInterval(timer);
    progress.update(record());
    progress.close();
  }
}

export function printUploads(uploads: readonly UploadResult[]): void {
  for (const { ok, message } of uploads) (ok ? console.log : console.error)(message);
}

/** Runs it with its progress on the terminal, and on a page under `--web`. */
export async function executeShown(command: Command, run: Run): Promise<RunOutcome> {
  const web = command.getOptionValue("web");
  const executing = web ? (await loadWebServer()).executeWithDashboard(run, web) : run.execute();
  return await withProgress(() => run.record(), executing);
}
