import { EXIT, messageOf, UserError } from "../../../shared/errors.ts";
import { sumRequests } from "../../../shared/metrics/request_counts.ts";
import type { View } from "../../page/elements/chart.ts";
import { modelOf } from "../../page/view.ts";
import type { Report } from "../../report/schema.ts";
import type { Run, RunOutcome } from "../../run/run.ts";
import { statusOf } from "../../terminal/status.ts";
import {
  BLANK_STATUS,
  failedRun,
  finishedRun,
  type RunStatus,
  type ShownRun,
} from "../runs/shown_run.ts";
import { LiveView, sentenceOf } from "./live_view.ts";

/** A run of this process, from its start to its verdict. */
export class LiveRun implements ShownRun {
  report: Report | null = null;

  readonly #ended = new AbortController();
  #result: ShownRun | null = null;
  #view = new LiveView();

  constructor(readonly id: string, readonly run: Run) {}

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** Runs it, as `Run.execute` does. */
  async execute(): Promise<RunOutcome> {
    try {
      const outcome = await this.run.execute();
      this.report = outcome.report;
      this.#result = finishedRun(this.id, outcome.report, outcome.folder);
      return outcome;
    } catch (error) {
      const code = error instanceof UserError ? error.exitCode : EXIT.couldNotRun;
      this.#result = failedRun(this.id, messageOf(error), code);
      throw error;
    } finally {
      this.#view = new LiveView();
      this.#ended.abort();
    }
  }

  stop(): void {
    if (this.#result !== null) return;
    this.run.interrupt("web");
    this.#view = new LiveView();
  }

  mark(label: string): number | null {
    this.#view = new LiveView();
    return this.run.mark(label);
  }

  get #state(): "running" | "stopping" {
    return this.run.interrupted.aborted ? "stopping" : "running";
  }

  status(): RunStatus {
    if (this.#result !== null) return this.#result.status();
    const record = this.run.record();
    const status = statusOf(record, Date.now());
    const { succeeded, failed } = sumRequests(record.stages.filter(({ warmup }) => !warmup));
    return {
      ...BLANK_STATUS,
      id: this.id,
      label: record.plan.label ?? null,
      state: this.#state,
      started_at: record.startedAt === null ? null : new Date(record.startedAt).toISOString(),
      model: modelOf(
        (record.workloads ?? [record]).flatMap(({ servers }) => servers[0]?.info.model ?? []),
        record.plan,
      ),
      message: sentenceOf(record, status),
      succeeded,
      failed,
      can_stop: true,
      recent: record.recent ?? null,
      trouble: status?.troubles ?? [],
      seconds_left: status?.secondsLeft ?? null,
    };
  }

  view(): View {
    return this.#result?.view() ?? this.#view.get(() => this.run.record(), this.#state);
  }
}
