import { sumOf } from "../../../shared/collections.ts";
import { EXIT } from "../../../shared/errors.ts";
import { isMeasuredStage } from "../../../shared/load/stage.ts";
import { cancelledUnasked, sumRequests } from "../../../shared/metrics/request_counts.ts";
import { stopOf } from "../../../shared/process/stop_cause.ts";
import { counted } from "../../../shared/text.ts";
import { levelOf, SEARCH_WORDS, searchedOf } from "../../results/answers/search.ts";
import { formatNumber, formatStages } from "../../report/numbers.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import type { Ending, RunRecord } from "../../results/record.ts";
import {
  metOutage,
  OUTAGE,
  settingOf,
  shortfallOf,
  TOLERATED_SHORTFALL,
} from "../causes/shortfall.ts";
import { isLowerBound, stepAt } from "./capacity.ts";
import { worstThresholds } from "./worst_thresholds.ts";

type Verdict = Pick<Report, "status" | "exit_code" | "verdict">;

export function isSearch(record: RunRecord): boolean {
  return record.search !== null || record.plan.load.search !== undefined;
}

/** The judged stages. For a search, the step at the rate found or, without one, the lightest. */
function decidingStages(record: RunRecord, stages: readonly ReportStage[]): ReportStage[] {
  if (!isSearch(record)) return stages.filter((stage) => stage.judged);
  const found = stepAt(stages, record.search);
  return found ? [found] : stages.filter((stage) => !stage.warmup).reverse()
    .sort((a, b) => levelOf(a.shape)! - levelOf(b.shape)!).slice(0, 1);
}

/** Why the numbers allow no verdict; null if they do. */
function degradation(
  record: RunRecord,
  stages: readonly ReportStage[],
  deciding: ReportStage[],
  thresholds: Report["thresholds"],
): string | null {
  const { lost } = sumRequests(stages);
  if (lost > 0) return `${counted(lost, "request")} went unreported by a lost agent`;
  if (record.search?.ended_by === "stopped") {
    const cause = metOutage(stages.at(-1)!) ? OUTAGE : "an agent left";
    return `${cause}, which spoiled a search step`;
  }
  const uncounted = stages.filter((stage) => stage.uncounted);
  if (uncounted.length > 0) {
    return `an agent was missing in ${formatStages(uncounted)}, so the load is not known`;
  }
  if (isSearch(record)) {
    const { held, reason } = deciding[0]?.conclusion ?? {};
    return held === null ? reason! : null;
  }
  const where = (stage: number | null): string =>
    stages.length > 1 && stage !== null ? `in stage ${stage}, ` : "";
  const missing = ({ requests }: Pick<ReportStage, "requests">): number =>
    requests.unsent + cancelledUnasked(requests);
  const setting = settingOf(record);
  const requests = sumRequests(deciding);
  const missed = thresholds.filter(({ outcome }) => outcome === "missed").length;
  const besides = missed > 0 ? `. What was served missed ${counted(missed, "threshold")}` : "";
  // An outage does not spoil a batch, whose purpose is its completions, all of which it still gets.
  const paused = deciding.find((stage) => metOutage(stage) && stage.shape.kind !== "batch");
  if (paused) return where(paused.index) + OUTAGE + besides;
  if (sumOf(deciding, missing) > requests.planned * TOLERATED_SHORTFALL) {
    const worst = deciding.filter((stage) => shortfallOf(stage, setting))
      .reduce((a, b) => missing(b) > missing(a) ? b : a);
    return where(worst.index) + shortfallOf(worst, setting)!.reason + besides;
  }
  for (const stage of deciding.filter(({ sessions }) => sessions)) {
    const shortfall = shortfallOf(stage, setting);
    if (shortfall) return where(stage.index) + shortfall.reason + besides;
  }
  // One sure miss decides the run, whatever else is unknown.
  const open = thresholds.find(({ outcome }) => outcome === "no_verdict");
  if (open === undefined || missed > 0) return null;
  return `${where(open.stage)}${open.threshold} cannot be judged, as ${open.reason}`;
}

function earlyEnd(ending: Exclude<Ending, { kind: "completed" }>, anySuccess: boolean): Verdict {
  const aborted = (exit_code: number, verdict: string): Verdict => (
    { status: "aborted", exit_code, verdict }
  );
  switch (ending.kind) {
    case "interrupted": {
      const { how, exitCode } = stopOf(ending.cause);
      const verdict = `Stopped ${how}; the results are partial.`;
      return { status: "interrupted", exit_code: exitCode, verdict };
    }
    case "breaker":
      return aborted(EXIT.thresholdMissed, `The circuit breaker "${ending.name}" opened.`);
    case "deserted":
      return {
        status: "degraded",
        exit_code: anySuccess ? EXIT.noVerdict : EXIT.couldNotRun,
        verdict: "No verdict: every agent left or was lost before the run ended.",
      };
    case "failed":
      return aborted(EXIT.couldNotRun, ending.reason);
    case "running":
      return aborted(
        anySuccess ? EXIT.noVerdict : EXIT.couldNotRun,
        "A checkpoint of a run that had not ended; the results are partial.",
      );
  }
}

function thresholdVerdict(record: RunRecord, thresholds: Report["thresholds"]): [boolean, string] {
  if (isSearch(record)) {
    const { over = "rate", value = null } = record.search ? searchedOf(record.search) : {};
    const { noun, unit } = SEARCH_WORDS[over];
    if (value === null) return [false, `The thresholds held at no ${noun}.`];
    const bound = isLowerBound(record.search!) ? "at least " : "";
    return [true, `The thresholds hold up to ${bound}${formatNumber(value)}${unit}.`];
  }
  if (thresholds.length === 0) return [true, "The run completed."];
  const missed = thresholds.filter(({ outcome }) => outcome === "missed").length;
  if (missed === 0) return [true, "The run completed and met its thresholds."];
  return [false, `Missed ${missed} of ${counted(thresholds.length, "threshold")}.`];
}

/** The first that applies: a signal, a breaker, no success, no verdict, a missed threshold. */
export function judge(
  record: RunRecord,
  stages: readonly ReportStage[],
): Verdict & Pick<Report, "thresholds"> {
  const deciding = decidingStages(record, stages);
  const thresholds = worstThresholds(record.plan.thresholds, deciding);
  const measured = stages.filter(isMeasuredStage);
  // A user who hung up after the first token was being served.
  const anySuccess = (measured.length > 0 ? measured : stages)
    .some(({ requests, ttft }) => requests.succeeded > 0 || ttft !== null);
  if (record.ending.kind !== "completed") {
    return { ...earlyEnd(record.ending, anySuccess), thresholds };
  }
  const doubt = degradation(record, stages, deciding, thresholds);
  const status = doubt === null ? "complete" : "degraded";
  if (!anySuccess) {
    return { status, exit_code: EXIT.couldNotRun, verdict: "No request succeeded.", thresholds };
  }
  if (doubt !== null) {
    return { status, exit_code: EXIT.noVerdict, verdict: `No verdict: ${doubt}.`, thresholds };
  }
  const [passed, verdict] = thresholdVerdict(record, thresholds);
  return { status, exit_code: passed ? EXIT.ok : EXIT.thresholdMissed, verdict, thresholds };
}
