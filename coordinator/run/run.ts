import { join } from "node:path";
import { messageOf, UserError } from "../../shared/errors.ts";
import { missingSalt } from "../data/salt.ts";
import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { runsSessions } from "../../shared/plan/load_section.ts";
import { type StopCause, stopOf } from "../../shared/process/stop_cause.ts";
import type { Connect } from "../fleet/connection.ts";
import { RequestLog } from "../formats/request_log.ts";
import { SessionLog } from "../formats/session_files.ts";
import { buildReport } from "../judge/build_report.ts";
import { amended } from "../plan/ignored_keys.ts";
import type { Report } from "../report/schema.ts";
import type { Ending, RunRecord } from "../results/record.ts";
import { canResume, type CutRun } from "../resume/cut_run.ts";
import { Journal, JOURNAL_NAME } from "../resume/journal.ts";
import { NO_FLAGS, type Origin } from "../resume/origin.ts";
import { Progress } from "../resume/progress.ts";
import { Resuming } from "../resume/resuming.ts";
import { RunState } from "../results/run_state.ts";
import { claimReportFolder, type ReportFolder } from "../store/folder.ts";
import { admitJoiners } from "./prepare/joiners.ts";
import { prepareRun } from "./prepare/prepare_run.ts";
import { changesSinceSaved } from "./prepare/saved_changes.ts";
import { MetricsWatch } from "./servers/metrics_watch.ts";
import { runLoad } from "./stages/load_program.ts";
import { StageDriver } from "./stages/stage_driver.ts";

export interface RunOptions {
  readonly connect: Connect;
  /** What a relative report folder is relative to. */
  readonly cwd: string;
  /** For the Hugging Face settings, and Google's credentials. */
  env(name: string): string | undefined;
  /** What the command line did to the plan file, which `resume` must do again. */
  readonly origin?: Origin;
  /** The run of this plan that is to be finished, in its own folder. */
  readonly cut?: CutRun;
}

export interface RunOutcome {
  readonly report: Report;
  readonly folder: string;
  readonly files: readonly string[];
}

/** A stop that came before any load was sent, so there is no report. */
export class Interrupted extends UserError {
  readonly exitCode: number;

  constructor(cause: StopCause) {
    const { how, exitCode } = stopOf(cause);
    super(`Stopped ${how} before any load was sent.`);
    this.exitCode = exitCode;
  }
}

const CHECKPOINT_MS = 3000;
const CHECKPOINT_POLL_MS = 250;

/** One run of one plan, from claiming its folder to the report on disk. */
export class Run {
  readonly #plan: Plan;
  readonly #options: RunOptions;
  readonly #state: RunState;
  /** Ends the load, for any reason. */
  readonly #ending = new AbortController();
  /** Also ends any waiting that follows the load. */
  readonly #interruption = new AbortController();
  readonly #metrics: MetricsWatch;
  #checkpointDueAt = 0;
  readonly #resuming: Resuming | null;
  #journal: Journal | null = null;

  constructor(plan: Plan, options: RunOptions) {
    const salt = missingSalt(plan);
    this.#resuming = options.cut ? new Resuming(options.cut, plan) : null;
    this.#plan = this.#resuming?.plan ??
      (salt === undefined ? plan : amended(plan, { load: { ...plan.load, salt } }));
    this.#options = options;
    this.#state = new RunState(this.#plan, Date.now, this.#resuming?.earlier);
    this.#metrics = new MetricsWatch(this.#state);
  }

  get id(): string {
    return this.#state.id;
  }

  get interrupted(): AbortSignal {
    return this.#interruption.signal;
  }

  get hasResults(): boolean {
    return this.#state.stagesBegun > 0 && (this.#resuming?.hasBegun ?? true);
  }

  record(): RunRecord {
    return this.#state.record();
  }

  interrupt(cause: StopCause): void {
    this.#interruption.abort();
    this.#end({ kind: "interrupted", cause }, new Interrupted(cause));
  }

  /** Puts a label on the timeline, and returns its time there; null before the load has begun. */
  mark(label: string): number | null {
    return this.#state.mark(label);
  }

  /** Throws a UserError if no stage began. After that, whatever happens ends in a report. */
  async execute(): Promise<RunOutcome> {
    const folder = this.#resuming?.folder ?? await claimReportFolder(this.#plan, this.#options);
    try {
      await this.#sendLoad(folder).catch((error) => this.#fail(error));
      if (!this.hasResults) {
        if (this.#resuming === null) this.#journal?.remove();
        throw this.#ending.signal.reason;
      }
      const report = await this.#metrics.addTo(
        buildReport(this.record()),
        folder,
        this.interrupted,
      );
      const written = await folder.finish(report);
      const files = [...new Set([...written, ...this.#resuming?.continuedFiles ?? []])];
      if (!canResume(report)) this.#journal?.remove();
      return { report, folder: folder.path, files };
    } finally {
      this.#metrics.close();
      this.#journal?.close();
      await folder.abandon();
    }
  }

  #end(ending: Ending, reason?: unknown): void {
    const state = this.#state;
    // A stop outranks whatever else is already ending the load.
    const outranks = ending.kind === "interrupted" && !this.#loadIsOver;
    if (state.ending.kind !== "running" && !outranks) return;
    state.ending = ending;
    if (ending.kind === "breaker") {
      state.event("breaker_opened", `The circuit breaker "${ending.name}" opened.`);
    }
    if (ending.kind === "interrupted") {
      state.event("interrupted", `Stopped ${stopOf(ending.cause).how}.`);
    }
    this.#ending.abort(reason);
  }

  get #loadIsOver(): boolean {
    const { kind } = this.#state.ending;
    return kind === "completed" || kind === "interrupted";
  }

  #fail(error: unknown): void {
    const reason = this.#state.withoutSecrets(messageOf(error));
    if (error instanceof UserError) error.message = reason;
    this.#end({ kind: "failed", reason }, error);
  }

  async #sendLoad(folder: ReportFolder): Promise<void> {
    await using resources = new AsyncDisposableStack();
    const state = this.#state;
    const { signal } = this.#ending;
    const onError = (error: unknown): void => this.#fail(error);
    const options = { ...this.#options, state, signal, resources, onError };
    const prepared = await prepareRun(this.#plan, options);
    const serverMetrics = await this.#metrics.start(
      prepared,
      (name) => this.#options.env(name),
      signal,
    );
    await this.#secure(folder);
    await this.#resuming?.begin(state);
    const cut = this.#resuming?.cut ?? null;
    const progress = new Progress(this.#openJournal(folder), state);
    const logs = { pathOf: (name: string): string => folder.pathOf(name), isResumed: cut !== null };
    const requestLog = this.#plan.report.request_lifecycle.per_request
      ? new RequestLog(logs)
      : null;
    const { report, load } = this.#plan;
    const sessionLog = report.session_lifecycle?.per_session && runsSessions(load)
      ? new SessionLog(logs)
      : null;
    for (const log of [requestLog, sessionLog]) {
      resources.defer(() => state.warn(...[log?.close() ?? []].flat()));
    }
    // Runs before the logs close: closing repairs a log by its path, so the folder must still be ours.
    resources.defer(() => this.#secure(folder));
    const checkpoints = setInterval(() => this.#checkpoint(folder), CHECKPOINT_POLL_MS);
    resources.defer(() => clearInterval(checkpoints));
    const end = (ending: Ending, reason?: Error): void => this.#end(ending, reason);
    if (!prepared.isLocal) admitJoiners(prepared, state);
    const driver = new StageDriver({
      prepared,
      state,
      signal,
      requestLog,
      sessionLog,
      serverMetrics,
      onFinished: (places) => progress.noteStages(places),
      end,
    });
    await runLoad({ prepared, driver, state, folder, progress, cut, signal, onError });
    await driver.lookBack();
    end({ kind: "completed" });
    for (const { inputs } of prepared.workloads) await inputs.digests.catchUp();
    // By now more of a dataset has been read. Once a file is known to differ, that is enough.
    const told = this.record().warnings.some(({ code }) => code === "changed_since_saved");
    if (!told) state.warn(...changesSinceSaved(this.#plan, () => this.record()));
  }

  #openJournal(folder: ReportFolder): Journal {
    const { origin = NO_FLAGS, cut } = this.#options;
    const prefix = cut?.prefix ?? this.#plan.storage.local_storage.report_file_prefix ?? "";
    const journal = this.#journal = new Journal(
      () => join(folder.path, prefix + JOURNAL_NAME),
      { id: this.id, plans: [cut?.plan ?? redactPlan(this.#plan)], origin },
      (message) => this.#state.warn({ code: "checkpoint_failed", message }),
    );
    // A resumed run keeps its journal until it has finished another stage.
    if (this.#state.keptStages.length === 0) journal.replace();
    return journal;
  }

  async #secure(folder: ReportFolder): Promise<void> {
    // If no folder can be had, writing the report says so.
    await folder.secure().catch((): void => {});
    this.#state.warn(...folder.warnings);
  }

  #checkpoint(folder: ReportFolder): void {
    const { startAt } = this.#state;
    const now = performance.now();
    if (startAt === null || now < Math.max(startAt, this.#checkpointDueAt)) return;
    this.#checkpointDueAt = now + CHECKPOINT_MS;
    folder.checkpoint(buildReport(this.record()))
      .catch((error) => this.#state.warn({ code: "checkpoint_failed", message: messageOf(error) }));
  }
}
