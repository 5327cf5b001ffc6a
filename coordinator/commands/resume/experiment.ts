import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import type { Command } from "commander";
import { expandExperiment, type ExperimentPlan } from "../../experiments/plan/expand.ts";
import { readExperiment } from "../../experiments/read.ts";
import { type Experiment, EXPERIMENT_NAME } from "../../experiments/schema.ts";
import { claimed } from "../../experiments/store/folder.ts";
import { writeAtomically } from "../../io/atomic_write.ts";
import { fileError } from "../../io/files.ts";
import { apiOfBatch } from "../../data/datasets/batch_routes.ts";
import { isExperiment } from "../../plan/load.ts";
import { userDirectory } from "../../plan/paths.ts";
import type { RunRecord } from "../../results/record.ts";
import { holdFolder } from "../../resume/cut_run.ts";
import { requireSameInputs } from "../../resume/inputs.ts";
import { type Head, JOURNAL_NAME, readJournal } from "../../resume/journal.ts";
import { asSavedPlan, reopenPlan, withAgents, withoutPlanFile } from "../../resume/origin.ts";
import { freeNumber, keptName } from "../../resume/take_over.ts";
import { ReportFolder } from "../../store/folder.ts";
import { readReport } from "../../store/read.ts";
import { carryOutExperiment } from "../experiment.ts";
import type { OnVerdict } from "../flags/junit.ts";

async function plannedAgain(
  { label, repeats, seed, plan: base, cells, warnings }: Experiment,
  { plans, origin }: Head,
  planFile: string | undefined,
): Promise<ExperimentPlan> {
  const options = { cwd: userDirectory(), env: Deno.env.get, apiOfData: apiOfBatch };
  const open = planFile === undefined ? null : await reopenPlan(planFile, origin, options);
  const given = open && isExperiment(open) ? await expandExperiment(open, seed) : null;
  if (open && (given?.repeats !== repeats || given.cells.length !== cells.length)) {
    throw fileError(planFile!, null, "is not the plan that was run: its cells or repeats differ.");
  }
  const planned = cells.map(({ name, variant, matrix, settings }, at) => {
    const plan = given
      ? asSavedPlan(given.cells[at]!.plan, plans[at]!, planFile!)
      : withoutPlanFile(plans[at]!, JOURNAL_NAME, options.env);
    return { name, variant, matrix, settings, plan };
  });
  return { label, repeats, seed, plan: base, warnings, cells: planned };
}

export async function resumeExperiment(
  command: Command,
  folder: string,
  planFile: string | undefined,
  onVerdict: OnVerdict,
): Promise<number> {
  await using held = await holdFolder(folder, "");
  const { release } = held;
  const earlier = await readExperiment(folder);
  const finished = earlier.runs.filter(({ outcome }) => outcome === "finished");
  const total = earlier.cells.length * earlier.repeats;
  if (finished.length === total) {
    throw fileError(
      folder,
      null,
      "holds an experiment that has finished, so there is nothing to resume.",
    );
  }
  const { head } = await readJournal(join(folder, JOURNAL_NAME), earlier.id) ?? {};
  if (head?.plans.length !== earlier.cells.length) {
    throw fileError(folder, null, `lacks the ${JOURNAL_NAME} with its cells' plans. Run it again.`);
  }
  const saved = await plannedAgain(earlier, head, planFile);
  const agents = command.getOptionValue("agents");
  const cells = saved.cells.map((cell) => ({ ...cell, plan: withAgents(cell.plan, agents) }));
  const reportOf = (name: string): ReturnType<typeof readReport> => readReport(join(folder, name));
  return await carryOutExperiment(command, { ...saved, cells }, onVerdict, {
    planFile,
    earlier,
    claim: () =>
      Promise.resolve(claimed(new ReportFolder({ path: folder, created: undefined, release }, ""))),
    async onRead(indices: readonly number[], record: RunRecord): Promise<void> {
      const name = finished.find(({ cell }) => indices.includes(cell))?.folder;
      if (name) requireSameInputs(await reportOf(name), record);
    },
    async begin(): Promise<void> {
      const kept = join(folder, keptName(EXPERIMENT_NAME, freeNumber(folder, EXPERIMENT_NAME)));
      await writeAtomically(kept, (draft) => copyFile(join(folder, EXPERIMENT_NAME), draft));
      console.error(`Resuming after ${finished.length} of ${total} runs.`);
      for (const run of finished) {
        // JUnit is for the whole experiment.
        const report = command.getOptionValue("junit") && run.folder &&
          await reportOf(run.folder).catch((): null => null);
        onVerdict(`${cells[run.cell]!.name}, repeat ${run.repeat + 1}`, report || run);
      }
    },
  });
}
