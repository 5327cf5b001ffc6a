import process from "node:process";
import type { Command } from "commander";
import type { Plan } from "../../shared/plan/schema.ts";
import { printable } from "../../shared/text.ts";
import { buildReport } from "../judge/build_report.ts";
import { addPlanFlags, openCommandLine, planFileOf } from "../plan/flags.ts";
import { isExperiment } from "../plan/load.ts";
import { userDirectory } from "../plan/paths.ts";
import type { Report } from "../report/schema.ts";
import { canResume } from "../resume/cut_run.ts";
import { resumeHint } from "../resume/notes.ts";
import { originOf } from "../resume/origin.ts";
import { Run, type RunOptions } from "../run/run.ts";
import { uploadReport } from "../sinks/upload.ts";
import { screenOf } from "../terminal/progress.ts";
import { renderSummary } from "../terminal/summary.ts";
import { addBeforeEachFlag, runBeforeEach } from "./flags/before_each.ts";
import { addFleetFlags, connectOf } from "./flags/broker.ts";
import { executeShown, printUploads } from "./output.ts";
import { addWebFlag } from "./flags/web.ts";
import { addJunitFlag, type OnVerdict, withJunit } from "./flags/junit.ts";
import { loadExperiments } from "./load_experiments.ts";
import { onStopSignal } from "./stop_signals.ts";
import type { Subcommand } from "./subcommand.ts";

function printSummary(report: Report): void {
  console.log(renderSummary(report, screenOf(process.stdout)));
}

async function runPlan(command: Command, onVerdict: OnVerdict): Promise<number> {
  const open = await openCommandLine(command);
  if (isExperiment(open)) {
    return await (await loadExperiments()).runExperiment(command, open, onVerdict);
  }
  const plan = await open.check(open.draft);
  const source = { origin: originOf(open, [plan]), planFile: planFileOf(command) };
  return await carryOut(command, plan, source, onVerdict);
}

/** Runs a plan, or the rest of one, and shows and uploads its report. */
export async function carryOut(
  command: Command,
  plan: Plan,
  { planFile, ...source }: Pick<RunOptions, "origin" | "cut"> & { planFile: string | undefined },
  onVerdict: OnVerdict,
): Promise<number> {
  const connect = await connectOf(command);
  const run = new Run(plan, { connect, cwd: userDirectory(), env: Deno.env.get, ...source });
  onStopSignal((signal) => run.interrupt(signal));
  await runBeforeEach(command, {}, run.interrupted).catch((error: unknown) => {
    // The run itself reports a signal.
    if (!run.interrupted.aborted) throw error;
  });
  const outcome = await executeShown(command, run).catch((error) => {
    // The report could not be written, so the terminal is the only place left for the results.
    if (run.hasResults) printSummary(buildReport(run.record()));
    throw error;
  });
  onVerdict(plan.label ?? "run", outcome.report);
  printSummary(outcome.report);
  console.log(`Report: ${printable(outcome.folder)}`);
  if (canResume(outcome.report)) console.log(resumeHint(outcome.folder, [plan], planFile));
  const uploads = await uploadReport({
    ...outcome,
    storage: plan.storage,
    env: Deno.env.toObject(),
    signal: run.interrupted,
    planFile,
  });
  printUploads(uploads);
  return outcome.report.exit_code;
}

export const runCommand: Subcommand = {
  name: "run",
  description: "send a plan's load and write a report (the default command)",
  declare: (command) =>
    addWebFlag(
      addJunitFlag(addBeforeEachFlag(addFleetFlags(addPlanFlags(command)))),
      "serve a live page of the run",
    ),

  act: (command) => withJunit(command, (onVerdict) => runPlan(command, onVerdict)),
};
