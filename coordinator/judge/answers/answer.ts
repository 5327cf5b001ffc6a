import { isIdleStage, type Stage } from "../../../shared/plan/load_section.ts";
import { SEARCH_KEYS } from "../../../shared/plan/values/search.ts";
import { counted } from "../../../shared/text.ts";
import type { Sizing } from "../../results/answers/schema.ts";
import { SEARCH_WORDS } from "../../results/answers/search.ts";
import { formatNames, formatNumber, formatShape, formatStages } from "../../report/numbers.ts";
import { ratesOf } from "../../report/results_schema.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import { capacityOf } from "../conclusions/capacity.ts";
import { type Concluded, concluded } from "../conclusions/conclusion.ts";
import { byLoad, isHeavier, kneeOf, saturationText } from "../conclusions/knee.ts";
import { type Capacity, shownCapacity } from "./sizing.ts";

/** What a run found out, in whole sentences, for any view to lead with. */
export interface Answer {
  /** What the server can take, as far as the run shows. */
  readonly headline: string;
  /** The stage whose figures belong beside the headline; null if none does. */
  readonly stage: number | null;
  /** Null if the run showed none. */
  readonly capacity: Capacity | null;
  /** Null without `report.target_rate`. */
  readonly sizing: string | null;
  /** What a sweep's probe found; null in any other load. */
  readonly sweep: string | null;
  /** The stages that an early end left out; null if there are none. */
  readonly notRun: string | null;
}

/** "a steady 40 requests/s and 640 output tokens/s". */
function throughputOf(stage: ReportStage): string {
  const { requests_per_sec: requests, output_tokens_per_sec: output } = ratesOf(stage);
  const rates = `${formatNumber(requests)} requests/s` +
    (output === null ? "" : ` and ${formatNumber(output)} output tokens/s`);
  return stage.steady ? `a steady ${rates}` : `${rates}, drain included`;
}

type Lead = Pick<Answer, "headline" | "stage">;

function ofSearch(report: Concluded): Lead {
  const { stage, detail } = capacityOf(report);
  const found = report.stages.find(({ index }) => index === stage);
  const served = found ? ` At ${formatShape(found.shape)} it served ${throughputOf(found)}.` : "";
  return { stage, headline: detail + served };
}

function ofStages(report: Concluded): Lead {
  const { stages, thresholds } = report;
  const { stage, title, detail } = capacityOf(report);
  const best = stages.find(({ index }) => index === stage);
  const knee = kneeOf(report);
  const saturation = knee && `Saturated: ${saturationText(knee, stages)}.`;
  if (knee && thresholds.length === 0) {
    return { stage: knee.stage ?? knee.saturated_stage, headline: saturation! };
  }
  if (best === undefined) {
    const [lightest] = byLoad(stages);
    const lack = lightest?.conclusion?.word === "missed"
      ? `No load met every threshold, not even ${formatShape(lightest.shape)}.`
      : `${title}. ${saturation ? "" : detail}`.trim();
    return { stage: null, headline: [lack, saturation].filter(Boolean).join(" ") };
  }
  const { shape, conclusion: { reason } } = best;
  const load = shape.kind === "batch" ? "" : ` at ${formatShape(shape)}`;
  const tooMuch = byLoad(stages).find((other) =>
    isHeavier(other, best) && other.conclusion!.reason !== null
  );
  const above = knee && (!tooMuch || tooMuch.index === knee.saturated_stage)
    ? saturation
    : tooMuch && `At ${formatShape(tooMuch.shape)}, ${tooMuch.conclusion!.reason}.`;
  const isHeaviest = byLoad(stages).every((other) => !isHeavier(other, best));
  const sentences = [
    `${thresholds.length > 0 ? "Within the thresholds, served" : "Served"} ` +
    `${throughputOf(best)}${best.steady ? "" : ","}${load}.`,
    reason && `This is in doubt, as ${reason}.`,
    above || (stages.length > 1 && isHeaviest && "No limit was found."),
  ];
  return { stage, headline: sentences.filter(Boolean).join(" ") };
}

function sizingText({ rate, replicas, gpus, hourly_cost, at_most, assumption }: Sizing): string {
  const needs = [
    counted(replicas, "replica"),
    gpus !== null && `${formatNumber(gpus)} GPU${gpus === 1 ? "" : "s"}`,
    hourly_cost !== null && `${hourly_cost.toLocaleString("en-US", MONEY)} an hour`,
  ];
  const bound = at_most ? "at most " : "";
  return `${formatNumber(rate)}/s needs ${bound}${needs.filter(Boolean).join(", ")}. ${assumption}`;
}

const MONEY = { maximumFractionDigits: 2 };

function sweepText({ sweep, warnings }: Report): string | null {
  if (sweep === null) return null;
  const rate = `${formatNumber(sweep.saturation_rate)} requests/s`;
  const isLow = warnings.some(({ code }) => /^sweep_(unsaturated|understated)$/.test(code));
  return isLow
    ? `The probe found no limit of the server's, which serves at least about ${rate}.`
    : `The probe saturated the server at about ${rate}.`;
}

function plannedLoadOf(stage: Stage): string {
  if (isIdleStage(stage)) return "idle";
  const over = SEARCH_KEYS.find((key) => stage[key] !== undefined) ?? "rate";
  const end = stage.end_rate ?? stage.end_session_rate ?? stage[over];
  const ramp = end === stage[over] ? "" : `→${formatNumber(end)}`;
  return formatNumber(stage[over]) + ramp + SEARCH_WORDS[over].short;
}

function notRunText({ plan: { load }, stages, ending }: Report): string | null {
  const planned = load.sweep?.num_stages ?? load.stages?.length ?? 0;
  if (ending === "completed" || stages.length >= planned) return null;
  const left = Array.from({ length: planned }, (_, index) => ({ index })).slice(stages.length);
  const loads = load.sweep
    ? ""
    : ` (${formatNames(load.stages.slice(stages.length).map(plannedLoadOf))})`;
  return `Of ${counted(planned, "stage")}, ${formatStages(left)}${loads} ` +
    `${ending === "running" ? "had not begun" : "did not run"}.`;
}

/** Works on any report, also one that was stored before it had steady figures or a knee. */
export function answerOf(stored: Report): Answer {
  const report = concluded(stored);
  const { sizing, no_sizing_reason: lack } = report;
  const capacity = shownCapacity(report);
  return {
    ...report.search ? ofSearch(report) : ofStages(report),
    capacity: typeof capacity === "string" ? null : capacity,
    sizing: sizing ? sizingText(sizing) : lack ? `Not sized, as ${lack}.` : null,
    sweep: sweepText(report),
    notRun: notRunText(report),
  };
}
