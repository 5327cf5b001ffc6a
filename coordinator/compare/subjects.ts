// Reads the runs and experiments that are named, and says which of their setups to compare.
import { basename, join } from "node:path";
import { InputError } from "../../shared/errors.ts";
import { printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { experimentFolderAt, readExperiment } from "../experiments/read.ts";
import { failedUnderLoad } from "../experiments/schema.ts";
import { formatNames } from "../report/numbers.ts";
import { locateReport } from "../store/locate.ts";
import { readReport } from "../store/read.ts";
import type { Setup } from "./compare.ts";

/** A setup whose reports are read only in its turn, since an experiment may have hundreds. */
export interface StoredSetup {
  /** Null for a run by itself. */
  readonly cell: { readonly name: string; readonly matrix: string } | null;
  readonly name: string;
  readonly paths: readonly string[];
}

export interface Subject {
  readonly name: string;
  readonly setups: readonly StoredSetup[];
  readonly warnings: readonly Warning[];
}

function cellsWarning(message: string): Warning {
  return { code: "cells_unmatched", message };
}

async function experimentAt(folder: string, name: string): Promise<Subject> {
  const { cells, runs, repeats } = await readExperiment(folder);
  // To leave out a run in which every request failed would hide the worst regression of all.
  const measured = Map.groupBy(
    runs.filter((run) => run.outcome === "finished" || failedUnderLoad(run)),
    ({ cell }) => cell,
  );
  const setups = cells.map((cell): StoredSetup => ({
    cell: { name: cell.name, matrix: JSON.stringify(Object.entries(cell.matrix).sort()) },
    name: cells.length > 1 ? `${name} (${cell.name})` : name,
    paths: (measured.get(cell.index) ?? []).flatMap((run) =>
      run.folder ? join(folder, run.folder) : []
    ),
  }));
  const finished = setups.filter(({ paths }) => paths.length > 0);
  if (finished.length === 0) {
    throw new InputError(printable(`The experiment in ${folder} has no finished run to compare.`));
  }
  const short = setups.filter(({ paths }) => paths.length < repeats).map(({ cell }) => cell!.name);
  const message = `In ${name}, not every repeat finished for ${formatNames(short)}.`;
  return {
    name,
    setups: finished,
    warnings: short.length > 0 ? [{ code: "experiment_incomplete", message }] : [],
  };
}

async function labelAt(path: string): Promise<string | null | undefined> {
  const folder = await experimentFolderAt(path);
  return folder ? (await readExperiment(folder)).label : (await readReport(path)).plan.label;
}

/** Labels if they tell all apart, or else the folders' names, or else the paths. */
async function namesOf(paths: readonly string[]): Promise<readonly string[]> {
  const [labels, folders]: [string[], string[]] = [[], []];
  for (const path of paths) {
    folders.push(basename(await experimentFolderAt(path) ?? (await locateReport(path)).folder));
    labels.push(await labelAt(path) ?? folders.at(-1)!);
  }
  return [labels, folders].find((names) => new Set(names).size === paths.length) ?? paths;
}

export async function readSubjects(paths: readonly string[]): Promise<Subject[]> {
  const names = await namesOf(paths);
  const subjects: Subject[] = [];
  for (const [at, path] of paths.entries()) {
    const [folder, name] = [await experimentFolderAt(path), names[at]!];
    subjects.push(
      folder === null
        ? { name, setups: [{ cell: null, name, paths: [path] }], warnings: [] }
        : await experimentAt(folder, name),
    );
  }
  return subjects;
}

export async function readSetup({ name, paths }: StoredSetup): Promise<Setup> {
  const [first, ...rest] = await Promise.all(paths.map(readReport));
  return { name, runs: [first!, ...rest] };
}

/** The cell of the same name; failing that, the only one on each side with its matrix values. */
function twinOf({ cell }: StoredSetup, own: Subject, other: Subject): StoredSetup | undefined {
  const alike = ({ setups }: Subject): StoredSetup[] =>
    setups.filter((setup) => setup.cell!.matrix === cell!.matrix);
  return other.setups.find((setup) => setup.cell!.name === cell!.name) ??
    (alike(own).length === 1 && alike(other).length === 1 ? alike(other)[0] : undefined);
}

/**
 * A single run is compared with every setup of the other side, and two experiments cell by cell.
 */
export function pairSetups(
  a: Subject,
  b: Subject,
): { pairs: [StoredSetup, StoredSetup][]; warnings: Warning[] } {
  const isLone = ({ setups }: Subject): boolean =>
    setups.length === 1 && (setups[0]!.cell?.matrix ?? "[]") === "[]";
  const meetsAll = [a, b].some(({ setups }) => setups[0]!.cell === null) ||
    (isLone(a) && isLone(b));
  const pairs = a.setups.flatMap((first) =>
    (meetsAll ? b.setups : [twinOf(first, a, b) ?? []].flat())
      .map((second): [StoredSetup, StoredSetup] => [first, second])
  );
  if (pairs.length === 0) {
    throw new InputError(printable(
      `${a.name} and ${b.name} have no cell in common. Compare single runs from their folders.`,
    ));
  }
  const paired = new Set(pairs.flat());
  const warnings = [[a, b], [b, a]].flatMap(([own, other]) => {
    const alone = own!.setups.filter((setup) => !paired.has(setup)).map(({ cell }) => cell!.name);
    return alone.length === 0 ? [] : cellsWarning(
      `Left out ${formatNames(alone)} of ${own!.name}: ${other!.name} has no match.`,
    );
  });
  return { pairs, warnings };
}
