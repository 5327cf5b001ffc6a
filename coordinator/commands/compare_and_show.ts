import process from "node:process";
import { InputError } from "../../shared/errors.ts";
import { compareStored } from "../compare/compare_stored.ts";
import { comparisonJunit } from "../compare/views/junit.ts";
import { comparisonMarkdown } from "../compare/views/markdown.ts";
import { comparisonView, gatherCurves } from "../compare/views/page.ts";
import { MAX_SUBJECTS, parseLimits } from "../compare/limits.ts";
import type { Chart } from "../page/elements/chart.ts";
import { viewPage } from "../page/page.ts";
import { userPath } from "../plan/paths.ts";
import { namedFile } from "../store/named_file.ts";
import { renderComparisons } from "../compare/views/terminal.ts";
import { screenOf } from "../terminal/progress.ts";

const FILE_FLAGS = ["html", "markdown", "junit"] as const;

type Flags = Partial<Record<typeof FILE_FLAGS[number], string>> & {
  readonly maxRegression?: readonly string[];
  readonly strict?: boolean;
  readonly json?: boolean;
};

/** Returns the exit code. */
export async function compareAndShow(paths: readonly string[], flags: Flags): Promise<number> {
  if (paths.length > MAX_SUBJECTS) {
    throw new InputError(`compare takes at most ${MAX_SUBJECTS} runs or experiments.`);
  }

  const limits = parseLimits(flags.maxRegression ?? []);
  const asked = FILE_FLAGS.filter((flag) => flags[flag] !== undefined);
  const targets = asked.map((flag) => userPath(flags[flag]!));
  if (new Set(targets).size < asked.length) {
    throw new InputError("Give each of --html, --markdown and --junit a file of its own.");
  }
  const writers = await Promise.all(asked.map((flag, at) => namedFile(`--${flag}`, targets[at]!)));
  const curves: Chart[][] = [];
  const { all, json } = await compareStored(paths.map(userPath), {
    limits,
    strict: flags.strict,
    ...flags.html && { onCompared: gatherCurves(curves) },
  });
  console.log(
    flags.json ? JSON.stringify(json, null, 2) : renderComparisons(all, screenOf(process.stdout)),
  );
  const texts = {
    html: (): string => viewPage(comparisonView(all, curves)).html,
    markdown: (): string => comparisonMarkdown(all),
    junit: (): string => comparisonJunit(all),
  };
  for (const [at, flag] of asked.entries()) await writers[at]!(texts[flag]());
  return all.exit_code;
}
