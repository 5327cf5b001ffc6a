import { generates } from "../../../shared/plan/values/apis.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { buildReport } from "../../judge/build_report.ts";
import type { View } from "../../page/elements/chart.ts";
import { type Content, markup } from "../../page/elements/markup.ts";
import { banner, factsOf, type Headline, titleOf, viewOf } from "../../page/view.ts";
import { formatTimeOfDay } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import type { RunRecord } from "../../results/record.ts";
import { type Status, statusOf } from "../../terminal/status.ts";
import type { Trouble } from "../../terminal/troubles.ts";
import { recentSection } from "./recent_section.ts";

const FRESH_MS = 900;
/** A view is kept this many times as long as it took to make, so watching never slows the run. */
const REST_FACTOR = 20;
/** And longer as the timeline grows, which bounds a watcher's traffic. */
const REST_MS_PER_POINT = 0.5;

/** Keeps what `make` gave for as long as `make` said, or as the cost of making it calls for. */
class Kept<Value> {
  #kept: { value: Value; until: number } | null = null;

  get(make: () => [value: Value, restMs: number]): Value {
    const began = performance.now();
    if (this.#kept === null || began >= this.#kept.until) {
      const [value, restMs] = make();
      const cost = (performance.now() - began) * REST_FACTOR;
      this.#kept = { value, until: began + Math.max(FRESH_MS, cost, restMs) };
    }
    return this.#kept.value;
  }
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
  readonly #whole = new Kept<View>();
  readonly #totals = new Kept<{ report: Report; view: View }>();

  /** The same object for as long as it is fresh, however many watch. */
  get(read: () => RunRecord, word: string): View {
    const { report, view } = this.#totals.get(() => {
      const report = buildReport(read());
      const view = viewOf(report, { word, tone: "plain", sentence: "" });
      return [{ report, view }, report.timeline.length * REST_MS_PER_POINT];
    });
    return this.#whole.get(() => {
      const record = read();
      const status = statusOf(record, Date.now());
      const troubles = status?.troubles ?? [];
      const apis = workloadsOf(record.plan).map(({ plan }) => plan.api);
      const traits = {
        generates: apis.some(generates),
        pools: !apis.every(generates),
        streams: apis.some((api) => generates(api) && api.streaming),
      };
      const facts = factsOf(report, view.time.end);
      const parts = {
        trouble: String(markup`${troubleList(troubles)}`),
        ...view.parts,
        verdict: String(banner(headlineOf(record, status, word), facts)),
        capacity: String(
          markup`${record.startedAt !== null && recentSection(record.recent, traits)}`,
        ),
      };
      return [
        { ...view, title: titleOf(troubles.length > 0 ? "trouble" : word, report), parts },
        0,
      ];
    });
  }
}

/** The view of a run that another process is running, from the report that it last saved. */
export function checkpointView(report: Report): View {
  const [last, stage] = [report.timeline.at(-1), report.stages.at(-1)];
  const upTo = last && report.started_at &&
    `, up to ${formatTimeOfDay(Date.parse(report.started_at), last.time + last.seconds)} UTC`;
  return viewOf(report, {
    word: "running",
    tone: "plain",
    sentence: `Started from a command line${stage ? `, and at stage ${stage.index}` : ""}`,
    extra: markup`<p>These are the results that it has saved so far${upTo}. Its recent figures are
in its own terminal, and it can be stopped only there.</p>`,
  });
}
