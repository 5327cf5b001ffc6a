// In a bucket, an experiment is laid out as it is on disk.
import { existsSync } from "node:fs";
import { join, posix } from "node:path";
import type { Plan } from "../../../shared/plan/schema.ts";
import { fileError } from "../../io/files.ts";
import { compactTime } from "../../report/numbers.ts";
import { uploadStoredReport } from "../../sinks/stored_report.ts";
import { type UploadOptions, uploadReport, type UploadResult } from "../../sinks/upload.ts";
import { readReport } from "../../store/read.ts";
import type { Experiment } from "../schema.ts";
import { EXPERIMENT_FILES, ownFiles } from "./folder.ts";

type Storage = Plan["storage"];

const BUCKETS = ["simple_storage_service", "google_cloud_storage"] as const;

/**
 * The plan's storage, with `name` added to each bucket's path, and the experiment's start as its
 * timestamp.
 */
export function storageAt(storage: Storage, startedAt: string, name: string): Storage {
  const moved = { ...storage };
  for (const sink of BUCKETS) {
    const bucket = storage[sink];
    if (bucket === undefined) continue;
    const path = posix.join(bucket.path.replaceAll("{timestamp}", compactTime(startedAt)), name);
    moved[sink] = { ...bucket, path };
  }
  return moved;
}

function runFolders({ runs }: Experiment): string[] {
  return runs.flatMap(({ folder }) => folder ?? []);
}

/** Sends the experiment's own files. A bucket in `plan` replaces the one that its runs went to. */
export async function uploadOwnFiles(
  folder: string,
  experiment: Experiment,
  plan: Plan | null,
  options: UploadOptions,
): Promise<UploadResult[]> {
  const [first] = runFolders(experiment);
  if (first === undefined || (plan && BUCKETS.every((sink) => !plan.storage[sink]))) return [];
  const report = await readReport(join(folder, first));
  const { started_at } = experiment;
  const local_storage = { path: folder };
  const saved = { ...storageAt(report.plan.storage, started_at, ".."), local_storage };
  const given = plan && storageAt(plan.storage, started_at, ".");
  const storage: Storage = { local_storage };
  for (const sink of BUCKETS) {
    const bucket = given?.[sink] ?? saved[sink];
    if (bucket) storage[sink] = { ...bucket, report_file_prefix: undefined };
  }
  return await uploadReport({
    ...options,
    folder,
    files: (await ownFiles(folder, EXPERIMENT_FILES)).filter((name) =>
      existsSync(join(folder, name))
    ),
    report: { ...report, plan: { ...report.plan, storage: saved } },
    storage,
    isRepeat: true,
  });
}

/** Sends every run, and then the experiment's own files. */
export async function* uploadExperiment(
  folder: string,
  experiment: Experiment,
  plan: Plan | null,
  options: UploadOptions,
): AsyncGenerator<UploadResult[]> {
  const names = runFolders(experiment);
  if (names.length === 0) throw fileError(folder, null, "holds no run's report to upload.");
  for (const name of names) {
    const own = plan && { ...plan, storage: storageAt(plan.storage, experiment.started_at, name) };
    yield await uploadStoredReport(join(folder, name), own, options);
  }
  const hasBucket = BUCKETS.some((sink) => plan?.storage[sink]);
  yield await uploadOwnFiles(folder, experiment, hasBucket ? plan : null, options);
}
