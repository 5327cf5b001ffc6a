// Which of a folder's files belong to a report, and so are never overwritten.
import { readdir } from "node:fs/promises";
import { LOG_NAMES } from "../formats/record_log.ts";
import { DERIVED_NAME } from "../formats/registry.ts";
import { CHECKPOINT_NAME, EXPERIMENT_NAME, REPORT_NAME } from "../formats/report_file.ts";

export const BATCH_NAME = "completions.jsonl";
export const GROWING_NAMES: readonly string[] = [BATCH_NAME, ...Object.values(LOG_NAMES)];
const OWN_NAMES: readonly string[] = [
  REPORT_NAME,
  CHECKPOINT_NAME,
  EXPERIMENT_NAME,
  ...GROWING_NAMES,
];

/** Those of a folder's files that belong to a report or an experiment in it. */
export function reportFilesAmong(
  names: readonly string[],
  alsoOwn: readonly string[] = [],
): string[] {
  const prefixes = names
    .flatMap((name) => /^(.*)(?:report|checkpoint|experiment)\.json$/s.exec(name)?.[1] ?? []);
  return names.filter((name) =>
    prefixes.some((prefix) => {
      const bare = name.startsWith(prefix) ? name.slice(prefix.length) : "";
      return OWN_NAMES.includes(bare) || alsoOwn.includes(bare) || DERIVED_NAME.test(bare);
    })
  );
}

export async function holdsReportFile(folder: string, name: string): Promise<boolean> {
  return reportFilesAmong(await readdir(folder)).includes(name);
}

export async function fileInTheWay(path: string, prefix: string): Promise<string | undefined> {
  const names = (await readdir(path)).filter((name) => name.startsWith(prefix))
    .map((name) => name.slice(prefix.length));
  return OWN_NAMES.find((name) => names.includes(name)) ??
    names.find((name) => DERIVED_NAME.test(name));
}
