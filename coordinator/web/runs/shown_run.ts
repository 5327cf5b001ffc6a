import { concluded } from "../../judge/conclusions/conclusion.ts";
import { banner } from "../../page/elements/banner.ts";
import { NO_TIME, type View } from "../../page/elements/chart.ts";
import { markup } from "../../page/elements/markup.ts";
import { modelOf, viewOf } from "../../page/view.ts";
import { modelsOf } from "../../report/roster.ts";
import type { Conclusion, Report } from "../../report/schema.ts";
import type { Recent } from "../../results/time/recent.ts";
import type { Trouble } from "../../terminal/troubles.ts";
import { type HeadlineFigures, headlineFigures } from "./figures.ts";

/** A run as the API tells of it. The counts leave out warm-ups. */
export interface RunStatus {
  readonly id: string;
  readonly kind: "run" | "experiment";
  readonly label: string | null;
  /** A run that `failed` ended without a report. */
  readonly state: "queued" | "running" | "stopping" | "finished" | "failed";
  /** When `serve` took it. Null once it has a report. */
  readonly submitted_at: string | null;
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
  /** Null until it has ended, and for an experiment. */
  readonly figures: HeadlineFigures | null;
  /** Where its files are, on the coordinator's machine. */
  readonly folder: string | null;
  /** 1 for the next to start, and null unless it is `queued`. */
  readonly queue_position: number | null;
  /** Whether it can be stopped from here, which a run of another process cannot. */
  readonly can_stop: boolean;
  /** Null unless a stage is running. */
  readonly recent: Recent | null;
  readonly trouble: readonly Trouble[];
  /** Of the whole run; null where that is not known. */
  readonly seconds_left: number | null;
}

/** A status of which nothing is known, to spread beneath what is. */
export const BLANK_STATUS = {
  kind: "run",
  label: null,
  submitted_at: null,
  started_at: null,
  model: null,
  succeeded: null,
  failed: null,
  exit_code: null,
  status: null,
  headline: null,
  figures: null,
  folder: null,
  queue_position: null,
  can_stop: false,
  recent: null,
  trouble: [],
  seconds_left: null,
} as const satisfies Partial<RunStatus>;

/** A run behind a page, whether going or over. */
export interface ShownRun {
  /** Aborted once nothing more will change. */
  readonly ended: AbortSignal;
  status(): RunStatus;
  view(): View;
  stop(): void;
  /** Puts a label on the timeline of a run that has not ended, and returns its time there. */
  mark(label: string): number | null;
}

const OVER = { ended: AbortSignal.abort(), stop(): void {}, mark: (): null => null };

export function finishedRun(id: string, report: Report, folder: string | null = null): ShownRun {
  const judged = concluded(report);
  const { started_at, verdict: message, exit_code, status, conclusion, plan } = judged;
  const { succeeded, failed } = report.summary.requests;
  const facts: RunStatus = {
    ...BLANK_STATUS,
    id,
    state: "finished",
    label: plan.label ?? null,
    started_at,
    model: modelOf(modelsOf(report), plan),
    message,
    succeeded,
    failed,
    exit_code,
    status,
    headline: { word: conclusion.word, tone: conclusion.tone },
    figures: headlineFigures(judged),
    folder,
  };
  let view: View | undefined;
  return { ...OVER, status: () => facts, view: () => view ??= viewOf(report) };
}

/** The view of a run that has no results: not yet, or not at all. */
export function noticeView({ state, message: sentence, label }: RunStatus): View {
  const final = state === "failed";
  const word = final ? "no report" : state;
  const facts = label === null ? [] : [markup`<b>${label}</b>`];
  const verdict = String(banner({ word, tone: final ? "bad" : "plain", sentence }, facts));
  return { title: `${word} · tokenfleet`, parts: { verdict }, charts: [], time: NO_TIME, final };
}

export function failedRun(id: string, message: string, exit_code: number): ShownRun {
  const status: RunStatus = { ...BLANK_STATUS, id, state: "failed", message, exit_code };
  return { ...OVER, status: () => status, view: () => noticeView(status) };
}
