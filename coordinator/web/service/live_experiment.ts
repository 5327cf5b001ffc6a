import { basename } from "node:path";
import { HTTPException } from "hono/http-exception";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { StopCause } from "../../../shared/process/stop_cause.ts";
import type { ExperimentPlan } from "../../experiments/plan/expand.ts";
import type { Turn } from "../../experiments/plan/schedule.ts";
import { openEveryFile } from "../../experiments/run/preflight.ts";
import { ExperimentRunner } from "../../experiments/run/runner.ts";
import type { Experiment } from "../../experiments/schema.ts";
import {
  beginJournal,
  claimExperimentFolder,
  settleFolder,
} from "../../experiments/store/folder.ts";
import type { View } from "../../page/elements/chart.ts";
import { markup } from "../../page/elements/markup.ts";
import { formatNumber } from "../../report/numbers.ts";
import { NO_FLAGS } from "../../resume/origin.ts";
import { Interrupted, type RunOptions, type RunOutcome } from "../../run/run.ts";
import { LiveRun } from "../live/live_run.ts";
import { pathOfRun } from "../runs/routes.ts";
import {
  experimentStatus,
  idInExperiment,
  resultsOfExperiment,
  runsEnded,
  viewOfExperiment,
} from "../runs/shown_experiment.ts";
import { BLANK_STATUS, noticeView, type RunStatus } from "../runs/shown_run.ts";

export interface Conductor extends RunOptions {
  /** In place of `live.execute`. */
  execute(live: LiveRun, plan: Plan): Promise<RunOutcome>;
}

/** An experiment of this process. While one of its runs is going, it shows that run. */
export class LiveExperiment {
  /** The run that is going. */
  current: LiveRun | null = null;

  readonly #stopping = new AbortController();
  #runner: ExperimentRunner | null = null;
  #turn: Turn | null = null;
  /** As it stood when its latest run ended, since summing up a large one is costly. */
  #summary: { experiment: Experiment; view?: View; results?: string } | null = null;
  #isOver = false;

  constructor(readonly id: string, readonly planned: ExperimentPlan) {}

  /** Throws if it leaves no report. */
  async execute({ execute, ...options }: Conductor): Promise<void> {
    const { planned, id } = this;
    const plans = planned.cells.map(({ plan }) => plan);
    const { signal } = this.#stopping;
    await using folder = await claimExperimentFolder(plans[0]!, options.cwd);
    await openEveryFile(planned, { env: options.env, signal });
    signal.throwIfAborted();
    const runner: ExperimentRunner = this.#runner = new ExperimentRunner(planned, {
      ...options,
      folder: folder.path,
      secureFolder: folder.secure,
      beforeRun: (turn) => Promise.resolve(void (this.#turn = turn)),
      execute: (run, plan) => {
        const name = basename(plan.storage.local_storage.path);
        return execute(this.current = new LiveRun(idInExperiment(id, name), run), plan);
      },
      afterRun: () => {
        this.current = null;
        this.#summary = { experiment: runner.experiment() };
      },
    });
    this.#summary = { experiment: runner.experiment() };
    beginJournal(folder.path, this.#summary.experiment.id, plans, NO_FLAGS);
    const experiment = await runner.execute();
    if (!await settleFolder(folder.path, experiment, false)) throw signal.reason;
    [this.current, this.#summary, this.#isOver] = [null, { experiment }, true];
  }

  interrupt(cause: StopCause): void {
    this.#stopping.abort(new Interrupted(cause));
    this.#runner?.interrupt(cause);
  }

  mark(label: string): number | null {
    if (this.current?.ended.aborted === false) return this.current.mark(label);
    throw new HTTPException(409, { message: "None of its runs is going just now. Try again." });
  }

  /** "Run 3 of 12 (rate=5, repeat 2)". */
  #position(): string {
    const { cells, repeats } = this.planned;
    const { index, cell, repeat } = this.#turn!;
    const name = cells.length > 1 ? `${cells[cell]!.name}, ` : "";
    const total = formatNumber(cells.length * repeats);
    return `Run ${formatNumber(index + 1)} of ${total} (${name}repeat ${repeat + 1})`;
  }

  status(): RunStatus {
    const [{ id }, experiment] = [this, this.#summary?.experiment];
    if (this.#isOver) return experimentStatus(id, experiment!);
    const state = this.#stopping.signal.aborted ? "stopping" : "running";
    if (!experiment) return { ...BLANK_STATUS, id, state, message: "Reading its files" };
    const whole = { ...experimentStatus(id, experiment, runsEnded(experiment)), state } as const;
    if (this.current === null) return whole;
    const { message, model, recent, trouble } = this.current.status();
    return { ...whole, message: `${this.#position()}: ${message}`, model, recent, trouble };
  }

  view(): View {
    const summary = this.#summary;
    if (this.current?.ended.aborted === false) {
      const view = this.current.view();
      const where = markup`<p class="card"><b>${this.planned.label ?? "Experiment"}</b>:
<a href="${pathOfRun(this.current.id)}">${this.#position()}</a></p>`;
      const results = summary!.results ??= resultsOfExperiment(this.id, summary!.experiment);
      return { ...view, parts: { experiment: where + results, ...view.parts } };
    }
    const status = this.status();
    if (summary === null) return noticeView(status);
    return summary.view ??= viewOfExperiment(status, summary.experiment);
  }
}
