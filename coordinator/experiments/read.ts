import { basename, dirname, join } from "node:path";
import { fileError, readText, statOrNull } from "../io/text_file.ts";
import { checkFormat, parseJson } from "../store/read.ts";
import { type Experiment, EXPERIMENT_NAME, experimentSchema } from "./schema.ts";

const MAX_MEGABYTES = 100;
/** To list every problem of a damaged file would take far more memory than the file. */
const TO_FIRST_PROBLEM = { abortEarly: true, reportInput: false };

/** The experiment's folder, where `path` is that or its experiment.json; otherwise null. */
export async function experimentFolderAt(path: string): Promise<string | null> {
  const folder = basename(path) === EXPERIMENT_NAME ? dirname(path) : path;
  const isFolder = (await statOrNull(folder))?.isDirectory;
  return isFolder && await statOrNull(join(folder, EXPERIMENT_NAME)) ? folder : null;
}

/** The first place where the runs and the cells do not refer to each other. */
function brokenLink({ cells, runs }: Experiment): string | undefined {
  const cellOfRun = new Map(runs.map(({ index, cell }) => [index, cell]));
  const stray = runs.findIndex(({ cell }) => cell >= cells.length);
  if (stray >= 0) return `runs.${stray}.cell`;
  const wrong = cells.findIndex((cell, at) =>
    cell.index !== at || cell.runs.some((run) => cellOfRun.get(run) !== at)
  );
  return wrong < 0 ? undefined : `cells.${wrong}`;
}

export async function readExperiment(folder: string): Promise<Experiment> {
  const file = join(folder, EXPERIMENT_NAME);
  const content = parseJson(file, await readText(file, MAX_MEGABYTES));
  checkFormat(file, content);
  const parsed = experimentSchema.safeParse(content, TO_FIRST_PROBLEM);
  if (!parsed.success) {
    const { path, message } = parsed.error.issues[0]!;
    throw fileError(file, null, `is damaged at ${path.join(".")}: ${message}.`);
  }
  const link = brokenLink(parsed.data);
  if (link === undefined) return parsed.data;
  throw fileError(file, null, `is damaged at ${link}: its runs and cells do not agree.`);
}
