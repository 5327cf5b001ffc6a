import { EXIT, messageOf, UserError } from "../../../shared/errors.ts";
import { sumRequests } from "../../../shared/metrics/request_counts.ts";
import { buildReport } from "../../judge/build_report.ts";
import type { View } from "../../page/elements/chart.ts";
import { markup } from "../../page/elements/markup.ts";
import { type Headline, modelOf, viewOf } from "../../page/view.ts";
import type { Report } from "../../report/schema.ts";
import type { RunRecord } from "../../results/record.ts";
import type { Run, RunOutcome } from "../../run/run.ts";
import { statusOf } from "../../terminal/status.ts";
import {
  BLANK_STATUS,
  failedRun,
  finishedRun,
  type RunStatus,
  type ShownRun,
} from "../runs/shown_run.ts";

const FRESH_MS = 900;
/** A view is kept this many times as long as it took to make, so watching never slows the run. */
const REST_FACTOR = 20;
/** And longer as the timeline grows, which bounds a watcher's traffic. */
const REST_MS_PER_POINT = 0.5;

function progressOf(record: RunRecord, word: string): Headline {
  const status = statusOf(record, Date.now());
  const title = status?.title ??
    (record.ending.kind === "running" ? "Between stages" : "Finishing");
  const done = status?.done ?? null;
  return {
    word,
    tone: "plain",
    sentence: [title, status?.remaining].filter(Boolean).join(", "),
    extra: markup`<progress aria-label="This stage" ${
      done !== null && markup`value="${done}"`
    }></progress><p>${status?.load.join(" · ") || "\u00a0"}</p>`,
  };
}

/** A run of this process, from its start to its verdict. */
export class LiveRun implements ShownRun {
  readonly #ended = new AbortController();
  #result: ShownRun | null = null;
  #cached: { view: View; until: number } | null = null;

  constructor(readonly id: string, readonly run: Run) {}

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  get report(): Report | null {
    return this.#result?.report ?? null;
  }

  /** Runs it, as `Run.execute` does. */
  async execute(): Promise<RunOutcome> {
    try {
      const outcome = await this.run.execute();
      this.#result = finishedRun(this.id, outcome.report);
      return outcome;
    } catch (error) {
      const code = error instanceof UserError ? error.exitCode : EXIT.couldNotRun;
      this.#result = failedRun(this.id, messageOf(error), code);
      throw error;
    } finally {
      this.#cached = null;
      this.#ended.abort();
    }
  }

  stop(): void {
    if (this.#result !== null) return;
    this.run.interrupt("SIGINT");
    this.#cached = null;
  }

  mark(label: string): number | null {
    this.#cached = null;
    return this.run.mark(label);
  }

  get #state(): "running" | "stopping" {
    return this.run.interrupted.aborted ? "stopping" : "running";
  }

  status(): RunStatus {
    if (this.#result !== null) return this.#result.status();
    const record = this.run.record();
    const { succeeded, failed } = sumRequests(record.stages.filter(({ warmup }) => !warmup));
    return {
      ...BLANK_STATUS,
      id: this.id,
      state: this.#state,
      started_at: record.startedAt === null ? null : new Date(record.startedAt).toISOString(),
      model: modelOf(
        (record.workloads ?? [record]).flatMap(({ servers }) => servers[0]?.info.model ?? []),
        record.plan,
      ),
      message: progressOf(record, this.#state).sentence,
      succeeded,
      failed,
      can_stop: true,
    };
  }

  /** The same object for as long as it is fresh, however many watch. */
  view(): View {
    const began = performance.now();
    if (this.#cached !== null && began < this.#cached.until) return this.#cached.view;
    const record = this.run.record();
    const view = this.#result?.view() ??
      viewOf(buildReport(record), progressOf(record, this.#state));
    const cost = (performance.now() - began) * REST_FACTOR;
    const until = began + Math.max(FRESH_MS, cost, record.timeline.length * REST_MS_PER_POINT);
    this.#cached = { view, until };
    return view;
  }
}
