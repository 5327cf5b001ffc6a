import { tabulate } from "../../../shared/collections.ts";
import { buildReport } from "../../judge/build_report.ts";
import { banner, type Headline } from "../../page/elements/banner.ts";
import type { View } from "../../page/elements/chart.ts";
import { type Content, markup } from "../../page/elements/markup.ts";
import { factsOf, titleOf, viewOf } from "../../page/view.ts";
import { formatTimeOfDay } from "../../report/numbers.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import type { RunRecord } from "../../results/record.ts";
import { type Status, statusOf } from "../../terminal/status.ts";
import type { Trouble } from "../../terminal/troubles.ts";
import { recentSection } from "./recent_section.ts";

const FRESH_MS = 900;
/** Totals are kept this many times as long as they took to make, so watching never slows the run. */
const REST_FACTOR = 20;
/** And longer as the timeline grows, which bounds a watcher's traffic. */
const REST_MS_PER_POINT = 0.5;
const LONGEST_REST_MS = 10_000;

const NO_RATES = {
  steady: undefined,
  requests_per_sec: null,
  inputs_per_sec: null,
  input_tokens_per_sec: null,
  output_tokens_per_sec: null,
} as const;

/** A rate over a running stage is taken up to its latest reply, so in a hang it would stay healthy. */
function withoutOpenRates(report: Report): Report {
  if (report.stages.every(({ end }) => end !== null)) return report;
  const each = <Part>(parts: Record<string, Part>): Record<string, Part> =>
    tabulate(Object.keys(parts), (name) => ({ ...parts[name]!, ...NO_RATES }));
  const without = <Whole extends Report | ReportStage>(whole: Whole): Whole => ({
    ...whole,
    regions: each<unknown>(whole.regions),
    adapters: each(whole.adapters),
    replicas: whole.replicas && each(whole.replicas),
    workloads: whole.workloads && each<unknown>(whole.workloads),
  });
  const stages = report.stages.map((stage) =>
    stage.end === null ? { ...without(stage), ...NO_RATES, sent_rate: null, cost: null } : stage
  );
  return { ...without(report), stages };
}

interface Totals {
  readonly report: Report;
  readonly view: View;
  readonly phase: string | undefined;
  /** When they were made, in epoch milliseconds. */
  readonly madeAt: number;
  readonly until: number;
}

function totalsOf(record: RunRecord, word: string, phase: string | undefined): Totals {
  const began = performance.now();
  const report = buildReport(record);
  const view = viewOf(withoutOpenRates(report), { word, tone: "plain", sentence: "" });
  const cost = (performance.now() - began) * REST_FACTOR;
  const rest = Math.max(cost, report.timeline.length * REST_MS_PER_POINT);
  return {
    report,
    view,
    phase,
    madeAt: Date.now(),
    until: began + Math.min(LONGEST_REST_MS, rest),
  };
}

export function sentenceOf(record: RunRecord, status: Status | null): string {
  const title = status?.title ??
    (record.ending.kind === "running" ? "Between stages" : "Finishing");
  return [title, status?.remaining].filter(Boolean).join(", ");
}

function timeLeftOf({ startedAt, ending }: RunRecord, status: Status | null): string {
  if (status === null || startedAt === null || ending.kind !== "running") return "\u00a0";
  if (status.runRemaining !== null) return `The ${status.runRemaining}.`;
  return status.secondsLeft === null
    ? "How long the run takes depends on the server's replies."
    : "This is the run's last stage.";
}

function headlineOf(record: RunRecord, status: Status | null, word: string): Headline {
  const done = status?.done ?? null;
  return {
    word,
    tone: status?.troubles[0]?.tone ?? "plain",
    sentence: sentenceOf(record, status),
    extra: markup`<progress aria-label="This stage" ${
      done !== null && markup`value="${done}"`
    }></progress><p>${timeLeftOf(record, status)}</p>`,
  };
}

function troubleList(troubles: readonly Trouble[]): Content {
  return troubles.map(({ code, tone, message }) =>
    markup`<p class="card trouble ${tone}" data-key="${code}">${message}</p>`
  );
}

/**
 * The view of a run of this process. Judging a long run is costly, so its totals and charts are
 * renewed less often than what tells of the present.
 */
export class LiveView {
  #totals: Totals | null = null;
  #latest: { view: View; until: number } | null = null;

  /** The same object for as long as it is fresh, however many watch. */
  get(read: () => RunRecord, word: string): View {
    const now = performance.now();
    if (this.#latest && now < this.#latest.until) return this.#latest.view;
    const record = read();
    const status = statusOf(record, Date.now());
    // A new stage or new trouble must not stand above checks that know nothing of it.
    if (!this.#totals || now >= this.#totals.until || status?.phase !== this.#totals.phase) {
      this.#totals = totalsOf(record, word, status?.phase);
    }
    const { report, view: totals, madeAt } = this.#totals;
    const troubles = status?.troubles ?? [];
    const elapsed = (Date.now() - (record.startedAt ?? Date.now())) / 1000;
    const asOf = markup`<p class="note">The totals and charts below were last updated at ${
      formatTimeOfDay(madeAt, 0)
    } UTC.</p>`;
    const parts = {
      trouble: String(markup`${troubleList(troubles)}`),
      ...totals.parts,
      verdict: String(banner(headlineOf(record, status, word), factsOf(report, elapsed))),
      capacity: String(markup`${record.startedAt !== null && [recentSection(record), asOf]}`),
    };
    const view = {
      ...totals,
      title: titleOf(troubles.length > 0 ? "trouble" : word, report),
      parts,
    };
    this.#latest = { view, until: now + FRESH_MS };
    return view;
  }
}

/** The view of a run that another process is running, from the report that it last saved. */
export function checkpointView(report: Report): View {
  const [last, stage] = [report.timeline.at(-1), report.stages.at(-1)];
  const upTo = last && report.started_at &&
    `, up to ${formatTimeOfDay(Date.parse(report.started_at), last.time + last.seconds)} UTC`;
  return viewOf(withoutOpenRates(report), {
    word: "running",
    tone: "plain",
    sentence: `Started from a command line${stage ? `, and at stage ${stage.index}` : ""}`,
    extra: markup`<p>These are the results that it has saved so far${upTo}. Its recent figures are
in its own terminal, and it can be stopped only there.</p>`,
  });
}
