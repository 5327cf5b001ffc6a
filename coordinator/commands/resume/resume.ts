import { type Command, InvalidArgumentError } from "commander";
import type { Plan } from "../../../shared/plan/schema.ts";
import { experimentFolderAt } from "../../experiments/read.ts";
import { apiOfBatch } from "../../data/datasets/batch_routes.ts";
import { isExperiment } from "../../plan/load.ts";
import { userDirectory, userPath } from "../../plan/paths.ts";
import { fileError } from "../../io/files.ts";
import { type CutRun, openCutRun } from "../../resume/cut_run.ts";
import { resumedText } from "../../resume/notes.ts";
import { asSavedPlan, reopenPlan, withAgents, withoutPlanFile } from "../../resume/origin.ts";
import { addBeforeEachFlag } from "../flags/before_each.ts";
import { addFleetFlags } from "../flags/broker.ts";
import { addWebFlag } from "../flags/web.ts";
import { addJunitFlag, type OnVerdict, withJunit } from "../flags/junit.ts";
import { carryOut } from "../run.ts";
import type { Subcommand } from "../subcommand.ts";

async function planOf(cut: CutRun, planFile: string | undefined): Promise<Plan> {
  const options = { cwd: userDirectory(), env: Deno.env.get, apiOfData: apiOfBatch };
  if (planFile === undefined) return withoutPlanFile(cut.plan, cut.file, options.env);
  const open = await reopenPlan(planFile, cut.origin, options);
  if (isExperiment(open)) {
    throw fileError(planFile, null, "is an experiment. Give the experiment's folder to resume it.");
  }
  const { draft } = open;
  if (draft.get("load.base_seed") === undefined) {
    draft.fill(["load", "base_seed"], cut.plan.load.base_seed);
  }
  return asSavedPlan(await open.check(draft), cut.plan, planFile);
}

async function resume(command: Command, onVerdict: OnVerdict): Promise<number> {
  const [path, planFile] = command.args.map(userPath);
  const experiment = await experimentFolderAt(path!);
  if (experiment) {
    const { resumeExperiment } = await import("./experiment.ts");
    return await resumeExperiment(command, experiment, planFile, onVerdict);
  }
  await using cut = await openCutRun(path!);
  const plan = withAgents(await planOf(cut, planFile), command.getOptionValue("agents"));
  console.error(`${resumedText(cut, "Resuming")}.`);
  return await carryOut(command, plan, { cut, origin: cut.origin, planFile }, onVerdict);
}

function agentCount(text: string): number {
  if (/^[1-9]\d{0,3}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 to 9999.");
}

export const resumeCommand: Subcommand = {
  name: "resume",
  description: "finish a killed or interrupted run, batch or experiment",
  declare: (command) =>
    addWebFlag(
      addJunitFlag(addBeforeEachFlag(addFleetFlags(command))),
      "serve a live page of the run",
    )
      .option("--agents <N>", "use this many agents in place of the plan's number", agentCount)
      .argument("<DIR>", "the folder of a run or an experiment")
      .argument("[PLAN]", "the plan that was run, for its secrets"),

  act: (command) => withJunit(command, (onVerdict) => resume(command, onVerdict)),
};
