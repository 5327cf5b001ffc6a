import process from "node:process";
import { type Command, InvalidArgumentError } from "commander";
import { EXIT } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { counted, printable } from "../../shared/text.ts";
import { experimentFolderAt } from "../experiments/read.ts";
import { isExperiment, openPlan } from "../plan/load.ts";
import { absolutePath, userDirectory } from "../plan/paths.ts";
import { uploadStoredReport } from "../sinks/stored_report.ts";
import { readReport } from "../store/read.ts";
import { rebuildReport } from "../store/rebuild.ts";
import { renderComparison } from "../terminal/comparison.ts";
import { screenOf } from "../terminal/progress.ts";
import { renderSummary } from "../terminal/summary.ts";
import { printUploads } from "./console.ts";
import { loadExperiments } from "./load_experiments.ts";
import type { Subcommand } from "./subcommand.ts";

// The commands that work on reports already on disk.

function pathsOf({ args }: Command): string[] {
  return args.map((path) => absolutePath(path, userDirectory()));
}

function parsePercent(text: string): number {
  if (/^\d*\.?\d+%?$/.test(text)) return parseFloat(text);
  throw new InvalidArgumentError("Give a percentage, such as 5.");
}

async function planIn(file: string): Promise<Plan> {
  const open = await openPlan({ file, overrides: [] }, { cwd: userDirectory(), env: Deno.env.get });
  return isExperiment(open) ? (await loadExperiments()).firstPlanOf(open) : open.check(open.draft);
}

export const reportCommand: Subcommand = {
  name: "report",
  description: "show a stored report and rebuild its files, also from a killed run's checkpoint",
  declare: (command) => command.argument("<DIR>", "the folder of a run or an experiment"),

  async act(command: Command): Promise<number> {
    const [folder] = pathsOf(command);
    const experiment = await experimentFolderAt(folder!);
    if (experiment) return await (await loadExperiments()).showExperiment(experiment);
    const { report, files, live } = await rebuildReport(folder!);
    console.log(renderSummary(report, screenOf(process.stdout)));
    console.log(
      live
        ? "The run is still going, so its folder was left alone."
        : `Wrote ${counted(files.length, "file")} in ${printable(folder!)}`,
    );
    return EXIT.ok;
  },
};

export const compareCommand: Subcommand = {
  name: "compare",
  description: "show how run B differs from run A, and whether that is beyond sampling noise",
  declare: (command) =>
    command
      .argument("<DIR_A>", "the baseline")
      .argument("<DIR_B>", "the run to judge")
      .option("--max-regression <PERCENT>", "exit 3 if a metric got worse by more", parsePercent)
      .option("--json", "print JSON"),

  async act(command: Command): Promise<number> {
    const [a, b] = await Promise.all(pathsOf(command).map(readReport));
    const { maxRegression, json } = command.opts<{ maxRegression?: number; json?: boolean }>();
    // Deno would read the statistics library at every start if the path were a literal.
    const { compareReports }: typeof import("../compare/compare.ts") = await import(
      import.meta.resolve("../compare/compare.ts")
    );
    const comparison = compareReports(a!, b!, { maxRegression });
    console.log(
      json
        ? JSON.stringify(comparison, null, 2)
        : renderComparison(comparison, screenOf(process.stdout)),
    );
    return comparison.exit_code;
  },
};

export const uploadCommand: Subcommand = {
  name: "upload",
  description: "send a stored report to the storage that its plan names",
  declare: (command) =>
    command
      .argument("<DIR>", "the folder of a run or an experiment")
      .argument("[PLAN]", "a plan whose `storage` to use in place of the stored one"),

  async act(command: Command): Promise<number> {
    const [folder, planFile] = pathsOf(command);
    const plan = planFile ? await planIn(planFile) : null;
    const options = { env: Deno.env.toObject(), planFile };
    const experiment = await experimentFolderAt(folder!);
    if (experiment) {
      return await (await loadExperiments()).sendExperiment(experiment, plan, options);
    }
    const uploads = await uploadStoredReport(folder!, plan, options);
    printUploads(uploads);
    return uploads.every(({ ok }) => ok) ? EXIT.ok : EXIT.couldNotRun;
  },
};
