import { sumOf } from "../../shared/collections.ts";
import type { Warning } from "../../shared/warning.ts";
import {
  type CompareOptions,
  compareSetups,
  type Comparison,
  exitCodeOf,
  type Setup,
} from "./compare.ts";
import { pairSetups, readSetup, readSubjects } from "./subjects.ts";

/** What `compare --json` prints for more than two reports, or for experiments. */
export interface Comparisons {
  readonly exit_code: number;
  readonly regressions: number;
  readonly conclusive: boolean;
  /** Of the experiments as wholes. */
  readonly warnings: Warning[];
  readonly comparisons: Comparison[];
}

export interface StoredOptions extends Omit<CompareOptions, "among"> {
  /** Sees each comparison while its reports are still held. */
  onCompared?(comparison: Comparison, a: Setup, b: Setup): void;
}

/** Compares each run or experiment with the first. `json` is what `compare --json` prints. */
export async function compareStored(
  paths: readonly string[],
  { onCompared, ...options }: StoredOptions,
): Promise<{ all: Comparisons; json: Comparison | Comparisons }> {
  const subjects = await readSubjects(paths);
  const meetings = subjects.slice(1).map((subject) => pairSetups(subjects[0]!, subject));
  const pairs = meetings.flatMap(({ pairs }) => pairs);
  const comparisons: Comparison[] = [];
  for (const [first, second] of pairs) {
    const [a, b] = [await readSetup(first), await readSetup(second)];
    const comparison = compareSetups(a, b, { ...options, among: pairs.length });
    onCompared?.(comparison, a, b);
    comparisons.push(comparison);
  }
  const warnings = [...subjects, ...meetings].flatMap(({ warnings }) => warnings);
  const regressions = sumOf(comparisons, (one) => one.regressions);
  const conclusive = regressions > 0 ||
    (warnings.length === 0 && comparisons.every((one) => one.conclusive));
  const exit_code = exitCodeOf(regressions, conclusive, options.strict);
  const all = { exit_code, regressions, conclusive, warnings, comparisons };
  const isTwoReports = pairs.length === 1 && pairs[0]!.every(({ cell }) => cell === null);
  return { all, json: isTwoReports ? comparisons[0]! : all };
}
