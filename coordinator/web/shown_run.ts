import { concluded } from "../judge/conclusions/conclusion.ts";
import { NO_TIME, type View } from "../page/elements/chart.ts";
import { banner, modelOf, viewOf } from "../page/view.ts";
import { modelsOf } from "../report/roster.ts";
import type { Conclusion, Report } from "../report/schema.ts";

/** A run as the API tells of it. The counts leave out warm-ups. */
export interface RunStatus {
  readonly id: string;
  /** A run that `failed` ended without a report. */
  readonly state: "running" | "stopping" | "finished" | "failed";
  readonly started_at: string | null;
  readonly model: string | null;
  /** What it is doing, or how it ended. */
  readonly message: string;
  readonly succeeded: number | null;
  readonly failed: number | null;
  /** Null until it has ended. */
  readonly exit_code: number | null;
  readonly status: Report["status"] | null;
  /** The word and tone that lead its report. */
  readonly headline: Pick<Conclusion, "word" | "tone"> | null;
}

/** A run behind a page, whether going or over. */
export interface ShownRun {
  readonly report: Report | null;
  /** Aborted once nothing more will change. */
  readonly ended: AbortSignal;
  status(): RunStatus;
  view(): View;
  stop(): void;
  /** Puts a label on the timeline of a run that has not ended, and returns its time there. */
  mark(label: string): number | null;
}

const OVER = { ended: AbortSignal.abort(), stop(): void {}, mark: (): null => null };

export function finishedRun(id: string, report: Report): ShownRun {
  const { started_at, verdict: message, exit_code, status, conclusion } = concluded(report);
  const { succeeded, failed } = report.summary.requests;
  const headline = { word: conclusion.word, tone: conclusion.tone };
  const model = modelOf(modelsOf(report), report.plan);
  const facts = { started_at, model, message, succeeded, failed };
  return {
    ...OVER,
    report,
    status: () => ({ id, state: "finished", ...facts, exit_code, status, headline }),
    view: () => viewOf(report),
  };
}

export function failedRun(id: string, message: string, exit_code: number): ShownRun {
  const unknown = {
    started_at: null,
    model: null,
    succeeded: null,
    failed: null,
    status: null,
    headline: null,
  };
  const verdict = String(banner({ word: "no report", tone: "bad", sentence: message }));
  const drawings = { charts: [], time: NO_TIME };
  return {
    ...OVER,
    report: null,
    status: () => ({ id, state: "failed", message, exit_code, ...unknown }),
    view: () => ({ title: "no report · tokenfleet", parts: { verdict }, ...drawings, final: true }),
  };
}
