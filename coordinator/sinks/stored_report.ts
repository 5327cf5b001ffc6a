import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { InputError } from "../../shared/errors.ts";
import { withoutNulls } from "../../shared/plan/values/fields.ts";
import { storageSection } from "../../shared/plan/result_sections.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { DERIVED_NAME } from "../formats/registry.ts";
import { LOG_NAMES } from "../formats/record_log.ts";
import { changesOf, SUMMARY_NAME } from "../formats/report_file.ts";
import { fileError } from "../io/files.ts";
import type { Report } from "../report/schema.ts";
import { locateReport, type ReportLocation } from "../store/locate.ts";
import { readReport } from "../store/read.ts";
import { isUsersSummary } from "../store/write.ts";
import { type UploadOptions, uploadReport, type UploadResult } from "./upload.ts";

/** The folder may hold anything else too, such as a plan with its secrets. */
async function filesOf(
  { file, folder, prefix }: ReportLocation,
  report: Report,
): Promise<string[]> {
  const logs: string[] = Object.values(LOG_NAMES);
  const named = [file, changesOf(file), report.batch?.file ?? file].map((path) => basename(path));
  const summary = prefix + SUMMARY_NAME;
  if (!await isUsersSummary(join(folder, summary))) named.push(summary);
  return (await readdir(folder)).sort().filter((name) => {
    const bare = name.slice(prefix.length);
    return named.includes(name) ||
      (name.startsWith(prefix) && (DERIVED_NAME.test(bare) || logs.includes(bare)));
  });
}

/** Uploads a report again, or for the first time. A sink in `plan` replaces the saved one. */
export async function uploadStoredReport(
  path: string,
  plan: Plan | null,
  options: UploadOptions,
): Promise<UploadResult[]> {
  const location = await locateReport(path);
  const report = await readReport(path);
  const given = withoutNulls(plan?.storage ?? {}) as Partial<Plan["storage"]>;
  const { data: storage } = storageSection.safeParse({ ...report.plan.storage, ...given });
  if (storage === undefined) throw fileError(location.file, null, "is damaged at plan.storage.");
  const { folder } = location;
  const files = await filesOf(location, report);
  const results = await uploadReport({
    ...options,
    folder,
    files,
    report,
    storage,
    isRepeat: true,
  });
  if (results.length > 0) return results;
  throw new InputError(
    "There is nowhere to upload to. Name a plan whose storage has simple_storage_service, " +
      "google_cloud_storage or influxdb.",
  );
}
