import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import { CHECKPOINT_NAME, REPORT_NAME } from "../formats/report_file.ts";
import { fileError, statOrNull } from "../io/files.ts";

export interface ReportLocation {
  readonly file: string;
  readonly folder: string;
  /** What the names of the report's other files start with. */
  readonly prefix: string;
  readonly isCheckpoint: boolean;
}

/** Null for a name that is neither a report's nor a checkpoint's. */
function prefixOf(name: string): string | null {
  const ending = [REPORT_NAME, CHECKPOINT_NAME].find((one) => name.endsWith(one));
  return ending === undefined ? null : name.slice(0, -ending.length);
}

async function locate(folder: string, prefix: string): Promise<ReportLocation> {
  const isCheckpoint = await statOrNull(join(folder, prefix + REPORT_NAME)) === null;
  const file = join(folder, prefix + (isCheckpoint ? CHECKPOINT_NAME : REPORT_NAME));
  return { file, folder, prefix, isCheckpoint };
}

async function locateIn(folder: string): Promise<ReportLocation> {
  const names = await readdir(folder).catch((error: unknown): never => {
    throw fileError(folder, null, `cannot be read: ${messageOf(error)}`);
  });
  const prefixes = [...new Set(names.flatMap((name) => prefixOf(name) ?? []))].sort();
  const found = await Promise.all(prefixes.map((prefix) => locate(folder, prefix)));
  if (found.length === 1) return found[0]!;
  if (found.length > 1) {
    const files = found.map(({ file }) => basename(file)).join(", ");
    throw fileError(folder, null, `holds several reports (${files}); give the path of one.`);
  }
  const foreign = names.some((name) => name.endsWith("_lifecycle_metrics.json"))
    ? " Its lifecycle files, such as inference-perf writes, lack the histograms that are needed."
    : "";
  throw fileError(folder, null, `holds no ${REPORT_NAME} and no ${CHECKPOINT_NAME}.${foreign}`);
}

/** `path` is a report folder, or the report's own file. */
export async function locateReport(path: string): Promise<ReportLocation> {
  const info = await statOrNull(path);
  if (info === null) throw fileError(path, null, "no such report folder or file.");
  if (info.isDirectory) return await locateIn(path);
  const [folder, name] = [dirname(path), basename(path)];
  const prefix = prefixOf(name);
  if (prefix !== null) return await locate(folder, prefix);
  return { file: path, folder, prefix: `${name.split(".")[0]}_`, isCheckpoint: false };
}
