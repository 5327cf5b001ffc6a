import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { redactPlan } from "../../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { SUMMARY_NAME } from "../../formats/report_file.ts";
import { removeQuietly, writeAtomically } from "../../io/atomic_write.ts";
import { Journal, JOURNAL_NAME } from "../../resume/journal.ts";
import type { Origin } from "../../resume/origin.ts";
import { claimReportFolder, type ReportFolder } from "../../store/folder.ts";
import { tryLockStored } from "../../store/lock.ts";
import { isUsersSummary, jsonWithLists, writeError } from "../../store/write.ts";
import { readExperiment } from "../read.ts";
import { type Experiment, EXPERIMENT_NAME } from "../schema.ts";
import { experimentCsv } from "../views/csv.ts";
import { experimentMarkdown } from "../views/markdown.ts";
import { experimentPage } from "../views/page.ts";

/** Everything that is made from experiment.json alone. */
const VIEWS: Readonly<Record<string, (experiment: Experiment) => string>> = {
  "summary.csv": experimentCsv,
  "summary.md": experimentMarkdown,
  "report.html": experimentPage,
};

/** experiment.json is last, so whoever sees it in a bucket can rely on the rest. */
export const EXPERIMENT_FILES: readonly string[] = [...Object.keys(VIEWS), EXPERIMENT_NAME];

export interface ClaimedFolder extends AsyncDisposable {
  readonly path: string;
  /** Claims it again if it was removed, and returns where it now is. */
  secure(): Promise<string>;
}

/** Reserves the plan's report folder. A prefix is for the files of the runs. */
export async function claimExperimentFolder(plan: Plan, cwd: string): Promise<ClaimedFolder> {
  const local_storage = { path: plan.storage.local_storage.path };
  return claimed(await claimReportFolder({ ...plan, storage: { local_storage } }, { cwd }));
}

export function claimed(folder: ReportFolder): ClaimedFolder {
  return {
    get path(): string {
      return folder.path;
    },
    secure: () => folder.secure().then(() => folder.path),
    [Symbol.asyncDispose]: () => folder.abandon(),
  };
}

async function write(folder: string, name: string, text: string): Promise<void> {
  try {
    await mkdir(folder, { recursive: true });
    await writeAtomically(join(folder, name), text);
  } catch (error) {
    throw writeError(join(folder, name), error);
  }
}

export function writeExperiment(
  folder: string,
  { cells, runs, ...rest }: Experiment,
): Promise<void> {
  return write(folder, EXPERIMENT_NAME, jsonWithLists(rest, { cells, runs }));
}

/** Leaves out a summary.md that is the user's. */
export async function ownFiles(folder: string, names: readonly string[]): Promise<string[]> {
  const isUsers = await isUsersSummary(join(folder, SUMMARY_NAME));
  return names.filter((name) => !isUsers || name !== SUMMARY_NAME);
}

/** Returns how many files it wrote. */
async function writeViews(folder: string, experiment: Experiment): Promise<number> {
  const names = await ownFiles(folder, Object.keys(VIEWS));
  for (const name of names) await write(folder, name, VIEWS[name]!(experiment));
  return names.length;
}

/** Keeps each cell's plan, from which a cut experiment is resumed. */
export function beginJournal(
  folder: string,
  id: string,
  plans: readonly Plan[],
  origin: Origin,
): void {
  const head = { id, plans: plans.map((plan) => redactPlan(plan)), origin };
  const journal = new Journal(() => join(folder, JOURNAL_NAME), head, console.error);
  journal.replace();
  journal.close();
}

/** Leaves the folder as an experiment that has ended needs it. False if nothing ran, so it is empty. */
export async function settleFolder(
  folder: string,
  experiment: Experiment,
  isResumed: boolean,
): Promise<boolean> {
  const isFinished = experiment.ending === "completed" &&
    experiment.runs.every(({ outcome }) => outcome === "finished");
  const isVoid = experiment.runs.length === 0 && !isResumed;
  if (isFinished || isVoid) await removeQuietly(join(folder, JOURNAL_NAME));
  if (isVoid) await Deno.remove(join(folder, EXPERIMENT_NAME));
  else await writeViews(folder, experiment);
  return !isVoid;
}

/** Writes the views again. `files` is null if the experiment is still going, and was left alone. */
export async function rebuildExperiment(
  folder: string,
): Promise<{ experiment: Experiment; files: number | null }> {
  const release = await tryLockStored(folder);
  try {
    const experiment = await readExperiment(folder);
    return { experiment, files: release && await writeViews(folder, experiment) };
  } finally {
    await release?.();
  }
}
