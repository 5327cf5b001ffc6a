// What `run`, `check`, `report` and `upload` do with an experiment. It is loaded only for one.
import { join } from "node:path";
import process from "node:process";
import type { Command } from "commander";
import { EXIT, messageOf, UserError } from "../../shared/errors.ts";
import { targetsOf } from "../../shared/plan/safety/allowed_targets.ts";
import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { StopSignal } from "../../shared/process/signals.ts";
import { counted, printable } from "../../shared/text.ts";
import { expandExperiment, type ExperimentPlan } from "../experiments/plan/expand.ts";
import { sizeText, type Turn } from "../experiments/plan/schedule.ts";
import { readExperiment } from "../experiments/read.ts";
import { openEveryFile, warningsBefore } from "../experiments/run/preflight.ts";
import { ExperimentRunner } from "../experiments/run/runner.ts";
import { SharedFleet } from "../experiments/run/shared_fleet.ts";
import { type Experiment, EXPERIMENT_NAME } from "../experiments/schema.ts";
import {
  type ClaimedFolder,
  claimExperimentFolder,
  rebuildExperiment,
  writeViews,
} from "../experiments/store/folder.ts";
import { uploadExperiment, uploadOwnFiles } from "../experiments/store/upload.ts";
import { renderExperiment } from "../experiments/views/terminal.ts";
import { removeQuietly } from "../io/atomic_write.ts";
import { planFileOf } from "../plan/flags.ts";
import type { OpenPlan } from "../plan/load.ts";
import { userDirectory } from "../plan/paths.ts";
import type { Report } from "../report/schema.ts";
import { RunState } from "../results/run_state.ts";
import { Journal, JOURNAL_NAME } from "../resume/journal.ts";
import { resumeHint } from "../resume/notes.ts";
import { originOf } from "../resume/origin.ts";
import { checkPlan } from "../run/check.ts";
import { Interrupted } from "../run/run.ts";
import { type UploadOptions, uploadReport } from "../sinks/upload.ts";
import { renderCheck, renderExchange, unconfirmed } from "../terminal/check.ts";
import { screenOf } from "../terminal/progress.ts";
import { type Line, render } from "../terminal/summary_lines.ts";
import { connectOf, ignoredKeysOf } from "./broker_flag.ts";
import { onStopSignal, printUploads, withProgress } from "./console.ts";
import type { OnVerdict } from "./junit_flag.ts";
import { executeShown, runBeforeEach } from "./one_run.ts";

function print(lines: readonly Line[], output: NodeJS.WriteStream = process.stdout): void {
  if (lines.length === 0) return;
  (output === process.stdout ? console.log : console.error)(
    render(screenOf(output), lines).join("\n"),
  );
}

function opening(planned: ExperimentPlan): Line[] {
  const warnings = warningsBefore(planned)
    .map(({ message }): Line => ["Warning", message, "doubtful"]);
  return [["Planned", sizeText(planned)], ...warnings];
}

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
    begin(folder, id): void {
      const head = { id, plans: plans.map((it) => redactPlan(it)), origin: originOf(open, plans) };
      const journal = new Journal(() => join(folder, JOURNAL_NAME), head, console.error);
      journal.replace();
      journal.close();
    },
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
  if (!earlier) print(opening(planned), process.stderr);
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
  const isFinished = experiment.ending === "completed" &&
    experiment.runs.every(({ outcome }) => outcome === "finished");
  const isVoid = experiment.runs.length === 0 && !earlier;
  if (isFinished || isVoid) await removeQuietly(join(folder.path, JOURNAL_NAME));
  if (isVoid) {
    await Deno.remove(join(folder.path, EXPERIMENT_NAME));
    return experiment.exit_code;
  }
  await writeViews(folder.path, experiment);
  console.log(`Report: ${printable(folder.path)}`);
  if (experiment.ending !== "completed") {
    console.log(resumeHint(folder.path, cells.map(({ plan }) => plan), planFile));
  }
  printUploads(await uploadOwnFiles(folder.path, experiment, cells[0]!.plan, uploading()));
  return experiment.exit_code;
}

/** Prepares every cell as its run would. The first that is ready is shown in full. */
async function checkCells(command: Command, planned: ExperimentPlan): Promise<number> {
  const { cells } = planned;
  const stopping = new AbortController();
  const options = { env: Deno.env.get, signal: stopping.signal };
  onStopSignal((signal) => stopping.abort(new Interrupted(signal)));
  await openEveryFile(planned, options);
  const origins = new Set(cells.flatMap(({ plan }) => targetsOf(plan)));
  await using fleet = new SharedFleet(await connectOf(command), [...origins]);
  const lines: Line[] = [];
  let isShown = false;
  for (const { name, plan } of cells) {
    const state = new RunState(plan);
    const exchanges: string[] = [];
    const onExchange = (text: string): void => void exchanges.push(text);
    try {
      const checking = checkPlan(plan, { ...options, state, connect: fleet.connect, onExchange });
      const checked = await withProgress(() => state.record(), checking);
      const [doubt] = unconfirmed(state.record());
      lines.push(doubt ? ["Not ready", `${name}: ${doubt}`, "bad"] : ["Ready", name, "good"]);
      if (doubt || isShown) continue;
      isShown = true;
      console.log(printable(`The cell ${name}:`));
      console.log(`${renderCheck(state.record(), checked, screenOf(process.stdout), false)}\n`);
    } catch (error) {
      stopping.signal.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      lines.push(["Not ready", `${name}: ${state.withoutSecrets(messageOf(error))}`, "bad"]);
    } finally {
      if (command.getOptionValue("showRequest")) {
        exchanges.map(renderExchange).forEach((it) => console.log(it));
      }
    }
  }
  const unready = lines.filter(([, , tone]) => tone === "bad").length;
  print([...lines, ...opening(planned)]);
  console.log(
    unready === 0
      ? "The experiment is ready to run. No load was sent."
      : `The plan is valid, but ${unready} of ${counted(cells.length, "cell")} cannot run now.`,
  );
  return unready === 0 ? EXIT.ok : EXIT.couldNotRun;
}

export async function checkExperiment(command: Command, open: OpenPlan): Promise<number> {
  const planned = await expandExperiment(open);
  if (!command.getOptionValue("offline")) return await checkCells(command, planned);
  const ignored = planned.cells.flatMap(({ plan }) => ignoredKeysOf(command, plan));
  for (const text of new Set(ignored.map(({ message }) => message))) {
    console.error(`Warning: ${text}`);
  }
  print([...planned.cells.map(({ name }): Line => ["Cell", name]), ...opening(planned)]);
  console.log("The plan is valid. Its data files and servers were not checked.");
  return EXIT.ok;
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
