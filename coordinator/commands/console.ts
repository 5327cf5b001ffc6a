import process from "node:process";
import { EXIT } from "../../shared/errors.ts";
import { escalating, type StopSignal } from "../../shared/process/signals.ts";
import type { RunRecord } from "../results/record.ts";
import type { UploadResult } from "../sinks/upload.ts";
import { createProgress } from "../terminal/progress.ts";
import { HEEDS_HANG_UP } from "./hang_up.ts";

const REFRESH_MS = 500;

/** The first signal calls `stop`; a later one exits at once. */
export function onStopSignal(stop: (signal: StopSignal) => void): void {
  const handle = escalating(stop, (signal) => Deno.exit(EXIT[signal]));
  // Once Deno listens for any signal, it dies of a SIGHUP that has no listener, even under `nohup`.
  Deno.addSignalListener("SIGHUP", () => HEEDS_HANG_UP && handle("SIGHUP"));
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    Deno.addSignalListener(signal, () => handle(signal));
  }
}

/** It stands apart, since a listener made for one run would keep that run in memory. */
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
