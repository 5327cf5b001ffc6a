// Opens the folder of a run that did not end, and reads what it had finished.
import { appendFileSync, existsSync, truncateSync } from "node:fs";
import { join } from "node:path";
import type { Plan } from "../../shared/plan/schema.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { CHECKPOINT_NAME } from "../formats/report_file.ts";
import { fileError } from "../io/files.ts";
import { buildReport } from "../judge/build_report.ts";
import type { Report } from "../report/schema.ts";
import type { Finished } from "../results/earlier.ts";
import { CheckpointWriter } from "../store/checkpoint.ts";
import { locateReport } from "../store/locate.ts";
import { type Lock, LOCK_NAME, tryLock, tryLockStored } from "../store/lock.ts";
import { BATCH_NAME } from "../store/own_files.ts";
import { readReport } from "../store/read.ts";
import { cutBatch, type EndedRows, endedRows, rowCount } from "./cut_batch.ts";
import { JOURNAL_NAME, lastSavepoint, type Place, readJournal } from "./journal.ts";
import { NO_FLAGS, type Origin } from "./origin.ts";

/** A folder whose lock this process has taken. */
interface HeldFolder extends AsyncDisposable {
  readonly release: Lock;
}

export interface CutRun extends HeldFolder {
  readonly folder: string;
  readonly prefix: string;
  /** As it stands, and the file that it was read from. */
  readonly report: Report;
  readonly file: string;
  /** Redacted. */
  readonly plan: Plan;
  readonly origin: Origin;
  readonly finished: Finished;
  readonly places: readonly Place[];
  /** Of a batch. */
  readonly rows: EndedRows | null;
}

const NOTHING: Finished = {
  startedAt: null,
  stages: [],
  agents: [],
  timeline: [],
  events: [],
  warnings: [],
  sweep: null,
};

/** A breaker's opening is a verdict, so that run has finished too. */
export function canResume({ ending }: Pick<Report, "ending">): boolean {
  return ending !== "completed" && ending !== "breaker";
}

export async function holdFolder(folder: string, prefix: string): Promise<HeldFolder> {
  const release = await tryLockStored(folder, prefix);
  if (release !== null) return { release, [Symbol.asyncDispose]: release };
  throw fileError(folder, null, "is in use by a run that is still going. Wait for it, or stop it.");
}

type Found = Omit<CutRun, keyof HeldFolder>;

async function readCutRun(path: string): Promise<Found> {
  const { folder, prefix, file, isCheckpoint } = await locateReport(path);
  const report = await readReport(file);
  if (!canResume(report) && isCheckpoint) {
    const problem = `holds a run whose load has ended. "${
      commandFor("coordinator")
    } report DIR" writes its report.`;
    throw fileError(folder, null, problem);
  }
  if (!canResume(report)) {
    const problem =
      `holds a run that has finished, so there is nothing to resume: ${report.verdict}`;
    throw fileError(folder, null, problem);
  }
  const journal = await readJournal(join(folder, prefix + JOURNAL_NAME), report.id);
  const entries = journal?.entries ?? [];
  const rows = report.batch && await endedRows(join(folder, prefix + BATCH_NAME), entries);
  const hasResults = rows
    ? rowCount(rows) > 0
    : report.stages.some(({ end, stopped, warmup }) => end !== null && !stopped && !warmup);
  if (journal === null && hasResults) {
    const problem = `lacks ${prefix}${JOURNAL_NAME}, without which its finished work cannot be ` +
      "carried into a new report. Releases that had no resume did not write it. Run the plan again.";
    throw fileError(folder, null, problem);
  }
  const { plans: [plan] = [report.plan], origin = NO_FLAGS } = journal?.head ?? {};
  const common = { folder, prefix, file, plan: plan!, origin, rows };
  const batch = rows && cutBatch(entries, rows);
  if (batch === null) {
    const point = lastSavepoint(entries);
    return { ...common, report, finished: point ?? NOTHING, places: point?.places ?? [] };
  }
  const places = [{ rows: { taken: 0, counts: batch.dataset!.rows } }];
  // A checkpoint is some seconds behind the file.
  const stages = batch.stages.with(-1, { ...batch.stages.at(-1)!, end: null });
  const current = isCheckpoint
    ? { ...buildReport({ ...batch, stages, ending: { kind: "running" } }), resumes: report.resumes }
    : report;
  return { ...common, report: current, finished: batch, places };
}

/** Changes nothing in the folder. Throws an InputError that says why, if it cannot be resumed. */
export async function openCutRun(path: string): Promise<CutRun> {
  const { folder, prefix } = await locateReport(path);
  const held = await holdFolder(folder, prefix);
  try {
    return { ...await readCutRun(path), ...held };
  } catch (error) {
    await held.release();
    throw error;
  }
}

/** Brings a killed batch's checkpoint and its file up to the last row that ended. */
export async function settleKilledBatch(path: string): Promise<void> {
  const { folder, prefix, isCheckpoint } = await locateReport(path);
  const pathOf = (name: string): string => join(folder, prefix + name);
  if (!isCheckpoint || !existsSync(pathOf(BATCH_NAME))) return;
  const release = await tryLock(pathOf(LOCK_NAME)).catch((): null => null);
  if (release === null) return;
  try {
    // The report is shown even where the batch cannot be resumed.
    const cut = await readCutRun(path).catch((): null => null);
    const report = cut?.report ?? await readReport(path);
    const rows = cut?.rows ?? await endedRows(pathOf(BATCH_NAME), []).catch((): null => null);
    if (rows === null || report.batch === null) return;
    const lines = [...rows.waiting].sort(([a], [b]) => a - b).map(([, line]) => `${line}\n`);
    truncateSync(pathOf(BATCH_NAME), rows.bytes);
    appendFileSync(pathOf(BATCH_NAME), lines.join(""));
    const batch = { ...report.batch, rows: rowCount(rows) };
    await new CheckpointWriter().write(pathOf(CHECKPOINT_NAME), { ...report, batch });
  } finally {
    await release();
  }
}
