import process from "node:process";
import type { Command } from "commander";
import { EXIT } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { counted, printable } from "../../shared/text.ts";
import { experimentFolderAt } from "../experiments/read.ts";
import { isExperiment, openPlan } from "../plan/load.ts";
import { userDirectory, userPath } from "../plan/paths.ts";
import { settleKilledBatch } from "../resume/cut_run.ts";
import { uploadStoredReport } from "../sinks/stored_report.ts";
import { rebuildReport } from "../store/rebuild.ts";
import { screenOf } from "../terminal/progress.ts";
import { renderSummary } from "../terminal/summary.ts";
import { printUploads } from "./output.ts";
import { loadExperiments } from "./load_experiments.ts";
import type { Subcommand } from "./subcommand.ts";

// The commands that work on reports already on disk.

async function planIn(file: string): Promise<Plan> {
  const open = await openPlan({ file, overrides: [] }, { cwd: userDirectory(), env: Deno.env.get });
  return isExperiment(open) ? (await loadExperiments()).firstPlanOf(open) : open.check(open.draft);
}

export const reportCommand: Subcommand = {
  name: "report",
  description: "show a stored report and rebuild its files, also from a killed run's checkpoint",
  declare: (command) => command.argument("<DIR>", "the folder of a run or an experiment"),

  async act(command: Command): Promise<number> {
    const [folder] = command.args.map(userPath);
    const experiment = await experimentFolderAt(folder!);
    if (experiment) return await (await loadExperiments()).showExperiment(experiment);
    await settleKilledBatch(folder!);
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

export const uploadCommand: Subcommand = {
  name: "upload",
  description: "send a stored report to the storage that its plan names",
  declare: (command) =>
    command
      .argument("<DIR>", "the folder of a run or an experiment")
      .argument("[PLAN]", "a plan whose `storage` to use in place of the stored one"),

  async act(command: Command): Promise<number> {
    const [folder, planFile] = command.args.map(userPath);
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
