import { existsSync } from "node:fs";
import { rename } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { randomId } from "../../../shared/bus/bus.ts";
import { EXIT, messageOf, UserError } from "../../../shared/errors.ts";
import { freshSeed } from "../../../shared/plan/load_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { collectGarbage } from "../../../shared/process/garbage.ts";
import { type StopCause, stopOf } from "../../../shared/process/stop_cause.ts";
import { counted } from "../../../shared/text.ts";
import { VERSION } from "../../../shared/version.ts";
import { ownCacheSalts, sendsCacheSalt } from "../../data/salt.ts";
import { amended } from "../../plan/ignored_keys.ts";
import { Run, type RunOptions, type RunOutcome } from "../../run/run.ts";
import { readReport } from "../../store/read.ts";
import type { ExperimentPlan } from "../plan/expand.ts";
import { workloadKeysOf } from "../plan/naming.ts";
import { type Turn, turnsOf } from "../plan/schedule.ts";
import { type CellSetup, summedUp } from "../results/cells.ts";
import { failure, type Findings, findingsOf } from "../results/figures.ts";
import { rulingsOf } from "../results/winners.ts";
import {
  CONFIDENCE,
  type Experiment,
  EXPERIMENT_FORMAT,
  type ExperimentCell,
  type ExperimentRun,
} from "../schema.ts";
import { writeExperiment } from "../store/folder.ts";
import { storageAt } from "../store/upload.ts";
import { PROMPTS_REPEAT, warningsBefore } from "./preflight.ts";
import { SharedFleet } from "./shared_fleet.ts";

/** The experiment exits with the first of these that any run gave. */
const GRAVEST_FIRST = [EXIT.couldNotRun, EXIT.noVerdict, EXIT.thresholdMissed];
const MAX_SLUG_LENGTH = 60;

export interface RunnerOptions extends RunOptions {
  /** Claimed by the caller. */
  readonly folder: string;
  /** Returns where the folder is, having claimed it again if it was removed. */
  secureFolder?(): Promise<string>;
  /** What an earlier try left there. Its finished runs are kept, and all others are run. */
  readonly earlier?: Experiment;
  /** If it throws, the run fails. */
  beforeRun?(turn: Turn, plan: Plan, signal: AbortSignal): Promise<void>;
  /** In place of `run.execute`, to show the run or upload its report. */
  execute?(run: Run, plan: Plan): Promise<RunOutcome>;
  afterRun?(run: ExperimentRun): void;
}

function setupsOf({ cells }: ExperimentPlan): CellSetup[] {
  const workloads = cells.map(({ matrix }) => JSON.stringify(workloadKeysOf(matrix)));
  const contests = [...new Set(workloads)];
  return cells.map(({ plan: { report, load }, ...shown }, index) => ({
    index,
    ...shown,
    contest: contests.indexOf(workloads[index]!),
    seeks_load: Boolean(load.search ?? load.sweep),
    gpus: report.gpus ?? null,
    hourly_price: report.hourly_price ?? null,
    target_rate: report.target_rate ?? null,
  }));
}

/** Runs every cell, again and again, on one fleet, and keeps experiment.json up to date. */
export class ExperimentRunner {
  readonly #planned: ExperimentPlan;
  readonly #options: RunnerOptions;
  readonly #identity: Pick<Experiment, "id" | "started_at">;
  readonly #turns: readonly Turn[];
  readonly #runs: ExperimentRun[];
  readonly #cells: ExperimentCell[];
  readonly #warnings: Experiment["warnings"];
  readonly #stopping = new AbortController();
  #folder: string;
  #stoppedBy: StopCause | null = null;
  #current: Run | null = null;

  constructor(planned: ExperimentPlan, options: RunnerOptions) {
    const { id = randomId(10), started_at = new Date().toISOString(), runs = [], warnings } =
      options.earlier ?? {};
    this.#planned = planned;
    this.#options = options;
    this.#folder = options.folder;
    this.#identity = { id, started_at };
    this.#turns = turnsOf(planned.cells.length, planned.repeats);
    this.#runs = runs.filter(({ outcome }) => outcome === "finished");
    this.#cells = setupsOf(planned).map((cell) => summedUp(cell, this.#runs));
    this.#warnings = [...warnings ?? warningsBefore(planned)];
  }

  get interrupted(): AbortSignal {
    return this.#stopping.signal;
  }

  interrupt(cause: StopCause): void {
    this.#stoppedBy = cause;
    this.#stopping.abort();
    this.#current?.interrupt(cause);
  }

  /** As it stands. */
  experiment(): Experiment {
    const { label, repeats, seed, plan } = this.#planned;
    const runs = this.#runs.toSorted((a, b) => a.index - b.index);
    const isWhole = runs.filter(({ outcome }) => outcome !== "interrupted").length ===
      this.#turns.length;
    const codes = [...runs.map(({ exit_code }) => exit_code), isWhole ? EXIT.ok : EXIT.noVerdict];
    const cause = isWhole ? null : this.#stoppedBy;
    const experiment: Experiment = {
      format: EXPERIMENT_FORMAT,
      version: VERSION,
      ...this.#identity,
      label,
      ending: isWhole ? "completed" : cause ? "interrupted" : "running",
      exit_code: cause
        ? stopOf(cause).exitCode
        : GRAVEST_FIRST.find((it) => codes.includes(it)) ?? EXIT.ok,
      repeats,
      confidence: CONFIDENCE,
      seed,
      plan,
      warnings: [...this.#warnings],
      file_prefix: this.#planned.cells[0]!.plan.storage.local_storage.report_file_prefix,
      rulings: [],
      cells: [...this.#cells],
      runs,
    };
    return { ...experiment, rulings: rulingsOf(experiment) };
  }

  /** Throws only if experiment.json cannot be written. */
  async execute(): Promise<Experiment> {
    const { connect, afterRun } = this.#options;

    await using fleet = new SharedFleet(connect, this.#planned.cells);
    const done = new Set(this.#runs.map(({ index }) => index));
    for (const turn of this.#turns.filter(({ index }) => !done.has(index))) {
      await this.#save();
      const run = this.#stoppedBy
        ? null
        : await this.#unlisted(turn) ?? await this.#take(turn, fleet);
      if (run === null) break;
      this.#runs.push(run);
      this.#cells[turn.cell] = summedUp(this.#cells[turn.cell]!, this.#runs);
      afterRun?.(run);
      // The tasks' V8 flags delay major collections, so each run's garbage would pile up.
      collectGarbage("major");
    }
    return await this.#save();
  }

  async #secure(): Promise<void> {
    this.#folder = await this.#options.secureFolder?.() ?? this.#folder;
  }

  async #save(): Promise<Experiment> {
    await this.#secure();
    const gone = this.#runs.filter(({ folder }) =>
      folder && !existsSync(join(this.#folder, folder))
    );
    for (const run of gone) run.folder = null;
    if (gone.length > 0) {
      const message = `The reports of ${counted(gone.length, "run")} were removed while the ` +
        "experiment ran. Their figures are kept, but compare and upload lack them.";
      this.#warnings.push({ code: "report_folder_removed", message });
    }
    const experiment = this.experiment();
    await writeExperiment(this.#folder, experiment);
    return experiment;
  }

  /** The name of a run's folder in the experiment's, to which it is moved if that has moved. */
  async #gathered(path: string): Promise<string> {
    await this.#secure();
    if (dirname(path) !== resolve(this.#folder)) {
      await rename(path, join(this.#folder, basename(path)));
    }
    return basename(path);
  }

  /** The folder names that earlier tries of this run took, followed by the first free one. */
  #folderNames({ index, cell, repeat }: Turn): string[] {
    const { cells } = this.#planned;
    const number = String(index + 1).padStart(String(this.#turns.length).length, "0");
    const words = cells.length > 1 ? cells[cell]!.name.slice(0, MAX_SLUG_LENGTH) : "";
    const name = ["run", number, ...words.match(/\w+(\.\w+)*/g) ?? [], `r${repeat + 1}`].join("-");
    const names = [name];
    while (existsSync(join(this.#folder, names.at(-1)!))) {
      names.push(`${name}-${names.length + 1}`);
    }
    return names;
  }

  /** A run whose report was written just before the experiment was killed. */
  async #unlisted(turn: Turn): Promise<ExperimentRun | null> {
    const folder = this.#folderNames(turn).at(-2);
    if (folder === undefined) return null;
    const report = await readReport(join(this.#folder, folder)).catch((): null => null);
    const findings = report && findingsOf(report);
    if (findings?.outcome !== "finished") return null;
    const { plan: { load: { base_seed: seed, salt = 0 } }, stages } = report!;
    return { ...turn, seed, salt, folder, seconds: stages.at(-1)!.end!, ...findings };
  }

  #planFor({ cell, repeat }: Turn, name: string, salt: number): Plan {
    const { label, cells } = this.#planned;
    const { plan, name: cellName } = cells[cell]!;
    const storage = storageAt(plan.storage, this.#identity.started_at, name);
    const local_storage = { ...storage.local_storage, path: join(this.#folder, name) };
    const hasOwnLabel = cells.length === 1 || (plan.label ?? null) !== label;
    return amended(plan, {
      ...ownCacheSalts(plan, salt),
      label: hasOwnLabel ? plan.label : [label, cellName].filter(Boolean).join(": ").slice(0, 200),
      load: { ...plan.load, base_seed: plan.load.base_seed + repeat, salt },
      storage: { ...storage, local_storage },
    });
  }

  /** Null if a stop came before any load was sent. */
  async #take(turn: Turn, fleet: SharedFleet): Promise<ExperimentRun | null> {
    const { cwd, env, beforeRun, execute = (run) => run.execute() } = this.#options;
    const [name, salt, startedAt] = [
      this.#folderNames(turn).at(-1)!,
      freshSeed(),
      performance.now(),
    ];
    const plan = this.#planFor(turn, name, salt);
    const run = this.#current = new Run(plan, { connect: fleet.connect, cwd, env });
    // The stop button of `--web` reaches only the run, and must end the load of the others too.
    run.interrupted.addEventListener("abort", () => this.#stoppedBy ?? this.interrupt("web"));
    let findings: Findings;
    let folder: string | null = null;
    try {
      await beforeRun?.(turn, plan, this.interrupted);
      const { report, folder: path } = await execute(run, plan);
      folder = await this.#gathered(path);
      findings = findingsOf(report);
      if (report.agents.some(({ state }) => state === "lost")) fleet.spoil();
      // A trace may turn out to hold its prompts.
      const repeats = workloadsOf(plan).some(({ name, plan }) =>
        (name === null ? report : report.workloads![name]!).dataset && !plan.data.cache_bust &&
        !sendsCacheSalt(plan)
      );
      if (repeats) this.#noteRepeatedPrompts();
    } catch (error) {
      if (this.#stoppedBy) return null;
      if (!(error instanceof UserError)) console.error(error);
      findings = failure(messageOf(error));
    } finally {
      this.#current = null;
    }
    folder ??= existsSync(plan.storage.local_storage.path) ? name : null;
    const seconds = (performance.now() - startedAt) / 1000;
    return { ...turn, seed: plan.load.base_seed, salt, folder, seconds, ...findings };
  }

  #noteRepeatedPrompts(): void {
    const isTold = this.#warnings.some(({ code }) => code === PROMPTS_REPEAT.code);
    if (!isTold && this.#turns.length > 1) this.#warnings.push(PROMPTS_REPEAT);
  }
}
