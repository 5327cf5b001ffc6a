import { join } from "node:path";
import { CHECKPOINT_NAME, REPORT_NAME } from "../formats/report_file.ts";
import { repairLogs } from "../formats/record_log.ts";
import type { Report } from "../report/schema.ts";
import { removeCheckpoint } from "./checkpoint.ts";
import { locateReport } from "./locate.ts";
import { tryLockStored } from "./lock.ts";
import { readReport } from "./read.ts";
import { writeDerivedFiles, writeReport } from "./write.ts";

interface Rebuilt {
  readonly report: Report;
  /** The paths written. */
  readonly files: string[];
  /** The run is still going, so its checkpoint was read and nothing was written. */
  readonly live: boolean;
}

/** Writes a report's derived files again. The checkpoint of a dead run becomes its report.json. */
export async function rebuildReport(path: string): Promise<Rebuilt> {
  const { folder, prefix } = await locateReport(path);
  const pathOf = (name: string): string => join(folder, prefix + name);
  const release = await tryLockStored(folder, prefix);
  if (release === null) return { report: await readReport(path), files: [], live: true };
  try {
    // Looked up again under the lock, in case the run has just finished.
    const { file, isCheckpoint } = await locateReport(path);
    const report = await readReport(file);
    const files: string[] = [];
    if (isCheckpoint) {
      files.push(pathOf(REPORT_NAME), ...repairLogs(pathOf));
      await writeReport(pathOf(REPORT_NAME), report);
      await removeCheckpoint(pathOf(CHECKPOINT_NAME));
    }
    return { report, files: [...files, ...await writeDerivedFiles(report, pathOf)], live: false };
  } finally {
    await release();
  }
}
