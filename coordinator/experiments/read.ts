import { basename, dirname, join } from "node:path";
import { statOrNull } from "../io/files.ts";
import { readText } from "../io/text_file.ts";
import { checkFormat, damaged, parseChecked, parseJson } from "../store/read.ts";
import { type Experiment, EXPERIMENT_NAME, experimentSchema } from "./schema.ts";

const MAX_MEGABYTES = 100;

/** The experiment's folder, where `path` is that or its experiment.json; otherwise null. */
export async function experimentFolderAt(path: string): Promise<string | null> {
  const folder = basename(path) === EXPERIMENT_NAME ? dirname(path) : path;
  const isFolder = (await statOrNull(folder))?.isDirectory;
  return isFolder && await statOrNull(join(folder, EXPERIMENT_NAME)) ? folder : null;
}

/** The first place where the runs and the cells do not refer to each other. */
function brokenLink({ cells, runs, repeats, rulings }: Experiment): string | undefined {
  const cellOfRun = new Map(runs.map(({ index, cell }) => [index, cell]));
  const stray = runs.findIndex(({ cell }) => cell >= cells.length);
  if (stray >= 0) return `runs.${stray}.cell`;
  const twice = runs.findIndex(({ index }, at) => at > 0 && index <= runs[at - 1]!.index);
  if (twice >= 0) return `runs.${twice}.index`;
  const extra = runs.findIndex(({ repeat }) => repeat >= repeats);
  if (extra >= 0) return `runs.${extra}.repeat`;
  const absent = rulings.findIndex(({ winner }) => (winner ?? 0) >= cells.length);
  if (absent >= 0) return `rulings.${absent}.winner`;
  const wrong = cells.findIndex((cell, at) =>
    cell.index !== at || cell.runs.some((run) => cellOfRun.get(run) !== at) ||
    [cell.capacity, ...Object.values(cell.figures)].some((it) => it && it.runs > cell.runs.length)
  );
  return wrong < 0 ? undefined : `cells.${wrong}`;
}

export async function readExperiment(folder: string): Promise<Experiment> {
  const file = join(folder, EXPERIMENT_NAME);
  const content = parseJson(file, await readText(file, MAX_MEGABYTES));
  checkFormat(file, content);
  const experiment = parseChecked(file, experimentSchema, content);
  const link = brokenLink(experiment);
  if (link === undefined) return experiment;
  throw damaged(file, [link, "its runs and cells do not agree"]);
}
