import { rangeOf } from "../../../shared/plan/values/search.ts";
import type { Search } from "../../results/answers/schema.ts";
import { levelOf, SEARCH_WORDS, searchedOf } from "../../results/answers/search.ts";
import { formatNumber, formatShape } from "../../report/numbers.ts";
import type { Conclusion, Report, ReportStage } from "../../report/schema.ts";
import { capsOf } from "../causes/shortfall.ts";
import { byLoad, fastest, isHeavier, kneeOf, saturationText } from "./knee.ts";

type Capacity = Conclusion["capacity"];

/**
 * The step of a search at its result, or at its lowest miss. If an outage had it run twice, the
 * later one.
 */
export function stepAt(
  stages: readonly ReportStage[],
  search: Search | null,
  which: "value" | "failed_value" = "value",
): ReportStage | undefined {
  const value = search && searchedOf(search)[which];
  return stages.findLast(({ shape, warmup }) =>
    !warmup && value !== null && levelOf(shape) === value
  );
}

/** The lightest step of a search at which the plan was the limit. */
export function cappedStep(stages: readonly ReportStage[]): ReportStage | undefined {
  return byLoad(stages).find(({ conclusion }) => conclusion!.limited_by === "plan");
}

/** No step just above the rate found was seen to be too much for the server. */
export function isLowerBound(search: Search): boolean {
  return searchedOf(search).failed_value === null || search.ended_by === "plan_limited";
}

function nameOf({ index, shape }: ReportStage): string {
  return `stage ${index} (${formatShape(shape)})`;
}

/** "At 36/s, the agents left 12% of the requests unsent." */
function stepText(step: ReportStage | undefined): string {
  const reason = step?.conclusion?.reason;
  return reason ? ` At ${formatShape(step.shape)}, ${reason}.` : "";
}

/** Why a search stopped where it did, and how to take it further. */
function wayOn({ ended_by }: Search, { stages, plan }: Report): string {
  const capped = cappedStep(stages);
  const remedies = capsOf(capped ? [capped] : [], plan).map(({ remedy }) => remedy);
  const { minKey, maxKey } = rangeOf(plan.load.search ?? { min_rate: 0, max_rate: 0 });
  const last = stages.at(-1);
  return {
    tolerance: "",
    max_rate: ` To go on, raise ${maxKey}.`,
    min_rate: ` To go on, ${capped ? "raise" : "lower"} ${minKey}.`,
    client_limited: `${last?.conclusion?.held ? "" : stepText(last)} The agents fell behind in ` +
      "the last step: to go on, add some.",
    plan_limited: `${stepText(capped)} The plan allowed no more: to go on, ${
      remedies.join(" and ") || "raise load.stage_teardown_grace_seconds"
    }.`,
    unmeasured: ` It could not go on: ${last?.conclusion?.reason}.`,
    stopped: " The search did not finish.",
  }[ended_by];
}

function ofSearch(search: Search, report: Report): Capacity {
  const { over, value, failed_value } = searchedOf(search);
  const { noun, short } = SEARCH_WORDS[over];
  const found = stepAt(report.stages, search);
  const failed = stepAt(report.stages, search, "failed_value");
  const bound = isLowerBound(search) ? "at least" : "at";
  const held = value === null ? `No ${noun} held` : `Held ${bound} ${formatNumber(value)}${short}`;
  const why = failed?.conclusion?.reason ? `: ${failed.conclusion!.reason}` : "";
  const missed = failed_value === null
    ? ""
    : `, missed at ${formatNumber(failed_value)}${short}${why}`;
  return {
    stage: found?.index ?? null,
    title: found ? `At the ${noun} found: ${nameOf(found)}` : "No capacity was established",
    detail: `${held}${missed}.${wayOn(search, report)}`,
  };
}

/** What the other stages say of the limit above `best`. */
function beyond(best: ReportStage, stages: readonly ReportStage[]): string {
  const others = byLoad(stages).filter((stage) => stage !== best);
  const heavier = others.filter((stage) => isHeavier(stage, best));
  const telling = others.find(({ conclusion }) => conclusion!.limited_by === "server") ??
    heavier.find(({ conclusion }) => conclusion!.held === null);
  if (telling !== undefined) {
    const { limited_by, reason } = telling.conclusion!;
    const finding = limited_by === "server" ? "was too much" : "gave no result";
    return heavier.includes(telling)
      ? `Above it, ${nameOf(telling)} ${finding}: ${reason}.`
      : `But ${nameOf(telling)}, no heavier, ${finding}: ${reason}.`;
  }
  return heavier.length > 0
    ? "Heavier stages did no better."
    : "No heavier load was tried, so it may take more.";
}

/** What the deployment can take. The report's stages must have their conclusions. */
export function capacityOf(report: Report): Capacity {
  const { search, stages, thresholds } = report;
  if (search !== null) return ofSearch(search, report);
  const knee = thresholds.length === 0 ? kneeOf(report) : null;
  const atKnee = stages.find(({ index }) => index === knee?.stage);
  if (atKnee !== undefined) {
    const detail = `Saturated: ${saturationText(knee!, stages)}.`;
    return { stage: atKnee.index, title: `The knee: ${nameOf(atKnee)}`, detail };
  }
  const best = fastest(
    stages.filter(({ conclusion, requests, thresholds: applied }) =>
      conclusion!.held && conclusion!.word !== "failing" && requests.succeeded > 0 &&
      (applied.length > 0 || thresholds.length === 0)
    ),
  );
  if (best === undefined) {
    const [lightest] = byLoad(stages);
    const reason = lightest?.conclusion?.reason;
    const title = thresholds.length > 0 && lightest?.conclusion?.word === "missed"
      ? "No stage served in full met every threshold"
      : "No capacity was established";
    return { stage: null, title, detail: reason ? `In ${nameOf(lightest)}, ${reason}.` : "" };
  }
  const { reason } = best.conclusion!;
  const detail = [
    reason && `This is in doubt, as ${reason}.`,
    beyond(best, stages),
    thresholds.length === 0 &&
    "The plan sets no thresholds, so check that these latencies are acceptable.",
  ];
  const within = thresholds.length > 0 ? " within the thresholds" : "";
  const title = `Highest throughput${within}: ${nameOf(best)}`;
  return { stage: best.index, title, detail: detail.filter(Boolean).join(" ") };
}
