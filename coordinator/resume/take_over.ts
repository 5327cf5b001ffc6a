// Readies an interrupted run's folder for the rest of the run. A crash at any step leaves it resumable.
import { createWriteStream, existsSync } from "node:fs";
import { copyFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { LOG_NAMES, logLine, logOpening, recordIn } from "../formats/record_log.ts";
import { DERIVED_NAME } from "../formats/registry.ts";
import { CHECKPOINT_NAME, REPORT_NAME } from "../formats/report_file.ts";
import { removeQuietly, writeAtomically } from "../io/atomic_write.ts";
import type { ReportFolder } from "../store/folder.ts";
import { writeReport } from "../store/write.ts";
import type { CutRun } from "./cut_run.ts";
import { wholeLines } from "./lines.ts";

/** The name under which a file is kept as it was before the run was resumed for the nth time. */
export function keptName(name: string, count: number): string {
  return name.replace(/\.\w+$/, `-before-resume-${count}$&`);
}

/** The first number that no kept copy of this file has. */
export function freeNumber(folder: string, name: string): number {
  let count = 1;
  while (existsSync(join(folder, keptName(name, count)))) count++;
  return count;
}

/** Leaves in the per-request and per-session files only what belongs to the stages that are kept. */
async function trimLogs({ folder, prefix, finished, rows }: CutRun, count: number): Promise<void> {
  const pathOf = (name: string): string => join(folder, prefix + name);
  const keptPath = (name: string): string => pathOf(keptName(name, count));
  const names = Object.values(LOG_NAMES).filter((name) => existsSync(pathOf(name)));
  for (const name of names) {
    await writeAtomically(keptPath(name), (draft) => copyFile(pathOf(name), draft));
  }
  const { stages } = finished;
  // inference-perf's records name no stage, so each is kept if the same line of per_request.jsonl is.
  const isKept: boolean[] = [];
  function keeps(name: string, text: string, at: number): boolean {
    if (name === LOG_NAMES.array) return isKept[at] ?? false;
    const { stage, stage_id = stage, outcome } = JSON.parse(text);
    return isKept[at] = stage_id < stages.length && !(rows && outcome === "cancelled");
  }
  for (const name of names) {
    const lines = async function* (): AsyncGenerator<string> {
      let [read, written] = [0, 0];
      yield logOpening(name);
      for await (const { text } of wholeLines(keptPath(name))) {
        const record = recordIn(name, text);
        if (record !== "" && keeps(name, record, read++)) {
          yield logLine(name, record, written++ === 0);
        }
      }
    };
    const write = (draft: string): Promise<void> => pipeline(lines, createWriteStream(draft));
    await writeAtomically(pathOf(name), write);
  }
}

/** Keeps the earlier report under its number, and makes it the checkpoint of the run that goes on. */
export async function takeOver(cut: CutRun, target: ReportFolder, count: number): Promise<void> {
  const { folder, prefix, report, file } = cut;
  const kept = join(folder, keptName(prefix + REPORT_NAME, count));
  if (file.endsWith(CHECKPOINT_NAME)) await writeReport(kept, report);
  else await writeAtomically(kept, (draft) => copyFile(file, draft));
  await target.checkpoint(report);
  await removeQuietly(join(folder, prefix + REPORT_NAME));
  for (const name of await readdir(folder)) {
    const bare = name.startsWith(prefix) ? name.slice(prefix.length) : "";
    // A user may have put the secrets into config.yaml, to resume with.
    if (DERIVED_NAME.test(bare) && bare !== "config.yaml") await removeQuietly(join(folder, name));
  }
  await trimLogs(cut, count);
}
