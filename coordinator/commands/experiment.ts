// What `run`, `check`, `report` and `upload` do with an experiment. It is loaded only for one.
import process from "node:process";
import type { Command } from "commander";
import { EXIT } from "../../shared/errors.ts";
import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { StopSignal } from "../../shared/process/signals.ts";
import { counted, printable } from "../../shared/text.ts";
import { checkCells, renderOutline, renderValidExperiment } from "../check/experiment.ts";
import { expandExperiment, type ExperimentPlan } from "../experiments/plan/expand.ts";
import type { Turn } from "../experiments/plan/schedule.ts";
import { readExperiment } from "../experiments/read.ts";
import { openEveryFile } from "../experiments/run/preflight.ts";
import { ExperimentRunner } from "../experiments/run/runner.ts";
import type { Experiment } from "../experiments/schema.ts";
import {
  beginJournal,
  type ClaimedFolder,
  claimExperimentFolder,
  rebuildExperiment,
  settleFolder,
} from "../experiments/store/folder.ts";
import { uploadExperiment, uploadOwnFiles } from "../experiments/store/upload.ts";
import { renderExperiment } from "../experiments/views/terminal.ts";
import { planFileOf } from "../plan/flags.ts";
import type { OpenPlan } from "../plan/load.ts";
import { userDirectory } from "../plan/paths.ts";
import type { Report } from "../report/schema.ts";
import { resumeHint } from "../resume/notes.ts";
import { originOf } from "../resume/origin.ts";
import { Interrupted } from "../run/run.ts";
import { type UploadOptions, uploadReport } from "../sinks/upload.ts";
import { screenOf } from "../terminal/progress.ts";
import { runBeforeEach } from "./flags/before_each.ts";
import { connectOf } from "./flags/broker.ts";
import { executeShown, printUploads } from "./output.ts";
import type { OnVerdict } from "./flags/junit.ts";
import { onStopSignal } from "./stop_signals.ts";

export { checkCells, expandExperiment, renderValidExperiment };

/** What the command of `--before-each` is told. */
function variablesFor({ cells }: ExperimentPlan, turn: Turn, plan: Plan): Record<string, string> {
  const { name, variant, matrix } = cells[turn.cell]!;
  return {
    TOKENFLEET_RUN: String(turn.index + 1),
    TOKENFLEET_REPEAT: String(turn.repeat + 1),
    TOKENFLEET_CELL: printable(name),
    TOKENFLEET_VARIANT: printable(variant ?? ""),
    TOKENFLEET_MATRIX: JSON.stringify(matrix),
    TOKENFLEET_BASE_URL: redactPlan(plan).server.base_url ?? "",
  };
}

export async function runExperiment(
  command: Command,
  open: OpenPlan,
  onVerdict: OnVerdict,
): Promise<number> {
  const planned = await expandExperiment(open);
  const plans = planned.cells.map(({ plan }) => plan);
  return await carryOutExperiment(command, planned, onVerdict, {
    planFile: planFileOf(command),
    claim: () => claimExperimentFolder(plans[0]!, userDirectory()),
    begin: (folder, id) => beginJournal(folder, id, plans, originOf(open, plans)),
  });
}

/** What sets a new experiment apart from one that is resumed. */
interface Start extends Pick<Parameters<typeof openEveryFile>[1], "onRead"> {
  readonly planFile: string | undefined;
  readonly earlier?: Experiment;
  claim(): Promise<ClaimedFolder>;
  /** Nothing stands in the way of the first run. */
  begin(folder: string, id: string): void | Promise<void>;
}

export async function carryOutExperiment(
  command: Command,
  planned: ExperimentPlan,
  onVerdict: OnVerdict,
  { planFile, earlier, claim, onRead, begin }: Start,
): Promise<number> {
  const { cells, repeats } = planned;
  const [cwd, env, connect] = [userDirectory(), Deno.env.get, await connectOf(command)];
  const opened = new AbortController();
  let stop = (signal: StopSignal): void => opened.abort(new Interrupted(signal));
  onStopSignal((signal) => stop(signal));
  await using folder = await claim();
  if (!earlier) console.error(renderOutline(planned, screenOf(process.stderr)));
  await openEveryFile(planned, { env, signal: opened.signal, onRead });
  opened.signal.throwIfAborted();

  const uploading = (): UploadOptions => (
    { env: Deno.env.toObject(), signal: runner.interrupted, planFile }
  );
  let latest: Report | null = null;
  const runner: ExperimentRunner = new ExperimentRunner(planned, {
    folder: folder.path,
    secureFolder: folder.secure,
    earlier,
    connect,
    cwd,
    env,
    async beforeRun(turn, plan, signal): Promise<void> {
      const what = `${cells.length > 1 ? `${cells[turn.cell]!.name}, ` : ""}repeat ${
        turn.repeat + 1
      }`;
      console.error(`\nRun ${turn.index + 1} of ${cells.length * repeats}: ${printable(what)}`);
      await runBeforeEach(command, variablesFor(planned, turn, plan), signal);
    },
    async execute(run, { storage }) {
      const outcome = await executeShown(command, run);
      latest = outcome.report;
      printUploads(await uploadReport({ ...outcome, storage, ...uploading() }));
      return outcome;
    },
    afterRun(run): void {
      console.error(run.verdict.split("\n").map(printable).join("\n"));
      onVerdict(`${cells[run.cell]!.name}, repeat ${run.repeat + 1}`, latest ?? run);
      latest = null;
    },
  });
  stop = (signal) => runner.interrupt(signal);
  await begin(folder.path, runner.experiment().id);
  // Even if nothing more can be written, the terminal gets the results.
  const experiment = await runner.execute().finally(() => {
    console.error("");
    console.log(renderExperiment(runner.experiment(), screenOf(process.stdout)));
  });
  if (!await settleFolder(folder.path, experiment, earlier !== undefined)) {
    return experiment.exit_code;
  }
  console.log(`Report: ${printable(folder.path)}`);
  if (experiment.ending !== "completed") {
    console.log(resumeHint(folder.path, cells.map(({ plan }) => plan), planFile));
  }
  printUploads(await uploadOwnFiles(folder.path, experiment, cells[0]!.plan, uploading()));
  return experiment.exit_code;
}

export async function showExperiment(folder: string): Promise<number> {
  const { experiment, files } = await rebuildExperiment(folder);
  console.log(renderExperiment(experiment, screenOf(process.stdout)));
  console.log(
    files === null
      ? "The experiment is still going, so its folder was left alone."
      : `Wrote ${counted(files, "file")} in ${printable(folder)}`,
  );
  return EXIT.ok;
}

export async function sendExperiment(
  folder: string,
  plan: Plan | null,
  options: UploadOptions,
): Promise<number> {
  let isWhole = true;
  for await (
    const uploads of uploadExperiment(folder, await readExperiment(folder), plan, options)
  ) {
    printUploads(uploads);
    isWhole &&= uploads.every(({ ok }) => ok);
  }
  return isWhole ? EXIT.ok : EXIT.couldNotRun;
}

/** All cells have the same `storage`, which is what `upload` wants of a plan. */
export async function firstPlanOf(open: OpenPlan): Promise<Plan> {
  return (await expandExperiment(open)).cells[0]!.plan;
}
