import { EXIT } from "../../../shared/errors.ts";
import { sumReported } from "../../../shared/metrics/request_counts.ts";
import { counted } from "../../../shared/text.ts";
import { SEARCH_WORDS, searchedOf } from "../../results/answers/search.ts";
import { formatShare, formatStages, outOf } from "../../report/numbers.ts";
import type {
  Conclusion,
  Limiter,
  Report,
  ReportStage,
  StageConclusion,
  ThresholdResult,
} from "../../report/schema.ts";
import { CUTS, shortfallOf } from "../causes/shortfall.ts";
import { capacityOf, cappedStep, stepAt } from "./capacity.ts";
import { noVerdict, REASONS } from "./ruling.ts";
import { boundsErrors, concludeStage, isFailing } from "./stage.ts";

export type ConcludedStage = ReportStage & { conclusion: StageConclusion };
/** What the views display. They conclude nothing themselves. */
export type Concluded = Omit<Report, "stages"> & {
  stages: ConcludedStage[];
  conclusion: Conclusion;
};

/** Something that a reader of "passed" or "complete" must also know. */
interface Reservation {
  readonly clause: string;
  /** Takes the place of "passed" or "complete". */
  readonly word?: string;
  readonly isAllowed?: boolean;
}

/** The stages whose failures count. In a search that is only the step that was found. */
function tellingStages({ search, stages }: Report): ReportStage[] {
  return search ? [stepAt(stages, search) ?? []].flat() : stages.filter((one) => one.judged);
}

function failures(report: Report): Reservation | null {
  const stages = tellingStages(report);
  const failing = isFailing({ requests: sumReported(stages) }) ? stages : stages.filter(isFailing);
  if (failing.length === 0) return null;
  const { failed, succeeded, abandoned } = sumReported(failing);
  const ended = failed + succeeded + abandoned;
  const where = report.search
    ? ` at that ${SEARCH_WORDS[searchedOf(report.search).over].noun}`
    : failing === stages
    ? ""
    : ` in ${formatStages(failing)}`;
  const clause = `${outOf(failed, ended, "request")}${where} failed ` +
    `(${formatShare(failed / ended)})`;
  return boundsErrors(report) ? { clause, isAllowed: true } : { clause, word: "errors" };
}

function thinEvidence({ thresholds }: Report): Reservation | null {
  const thin = thresholds.filter(({ outcome }) => outcome === "too_few_samples");
  if (thin.length === 0) return null;
  const subject = thin.length > 1 ? `${counted(thin.length, "threshold")} rest` : null;
  const clause = `${subject ?? `${thin[0]!.threshold} rests`} on too few samples`;
  return { clause, word: "unproven" };
}

function otherLimits(report: Report): Reservation[] {
  const { search, stages, thresholds } = report;
  if (search !== null) {
    const clauses: Partial<Record<typeof search.ended_by, string | null>> = {
      plan_limited: cappedStep(stages)?.conclusion?.reason,
      client_limited: searchedOf(search).failed_value === null
        ? "the load generator was the limit"
        : "the agents fell behind in the last step",
      unmeasured: "a threshold could not be judged above that",
    };
    const clause = clauses[search.ended_by];
    return clause ? [{ clause }] : [];
  }
  const clauses = {
    // Without thresholds, overloading the server is often the point of a run.
    overloaded: thresholds.length > 0 && "the server was overloaded in",
    "plan-limited": "the plan was the limit in",
    "client-limited": "the load generator was the limit in",
    incomplete: "part of the load is missing in",
  };
  return Object.entries(clauses).flatMap(([word, clause]) => {
    const affected = stages.filter(({ conclusion }) => conclusion!.word === word);
    return clause && affected.length > 0 ? [{ clause: `${clause} ${formatStages(affected)}` }] : [];
  });
}

function limiterOf({ ending, search, stages, exit_code }: Report): Limiter {
  if (ending === "running") return "nobody";
  if (ending !== "completed") return CUTS[ending][0];
  if (search !== null) {
    if (search.ended_by === "min_rate") return cappedStep(stages) ? "plan" : "server";
    const limiters = { tolerance: "server", unmeasured: "nobody" } as const;
    if (search.ended_by in limiters) return limiters[search.ended_by as keyof typeof limiters];
    return ["max_rate", "plan_limited"].includes(search.ended_by) ? "plan" : "client";
  }
  const found = stages.filter(({ warmup }) => !warmup).map((one) => one.conclusion!.limited_by);
  const order: Limiter[] = exit_code === EXIT.noVerdict
    ? ["client", "plan", "server"]
    : ["server", "client", "plan"];
  return order.find((limiter) => found.includes(limiter)) ?? "nobody";
}

function headlineOf(report: Report): Pick<Conclusion, "word" | "tone"> & { verdict: string } {
  const { status, exit_code, thresholds, verdict } = report;
  const failed = failures(report);
  if (status !== "complete" || exit_code !== EXIT.ok) {
    const isBad = status === "aborted" || status === "complete";
    const unsaid = failed && !failed.isAllowed && report.summary.requests.succeeded > 0;
    return {
      word: status === "complete" ? "failed" : status,
      tone: isBad ? "bad" : "doubtful",
      verdict: unsaid ? `${verdict} ${failed.clause}.` : verdict,
    };
  }
  const all = [failed, thinEvidence(report), ...otherLimits(report)].filter((one) => one !== null);
  const clauses = all.map(({ clause }) => clause).join(", and ");
  return {
    word: all.find(({ word }) => word)?.word ?? (thresholds.length > 0 ? "passed" : status),
    tone: all.every(({ isAllowed }) => isAllowed) ? "good" : "doubtful",
    verdict: clauses === "" ? verdict : verdict.replace(/\.$/, () => `, but ${clauses}.`),
  };
}

/** A threshold that was stored without an outcome has only `passed` to go by. */
function withOutcome<Result extends ThresholdResult>(
  result: Result,
  stage: ReportStage | undefined,
  report: Report,
): Result {
  if (result.outcome !== undefined) return result;
  const shortfall = stage && shortfallOf(stage, report);
  if (shortfall && (shortfall.kind === "cut" || result.passed)) {
    return { ...result, ...noVerdict(shortfall.limited_by, shortfall.reason) };
  }
  if (result.passed) return { ...result, outcome: "met" };
  if (!stage?.client_limited) return { ...result, outcome: "missed" };
  return { ...result, ...noVerdict("client", REASONS.agentsLate) };
}

/** The report with its conclusions. One that was stored without them gets them from its figures. */
export function concluded(report: Report): Concluded {
  if (report.conclusion && report.stages.every((stage) => stage.conclusion)) {
    return report as Concluded;
  }
  const stages = report.stages.map((stored): ConcludedStage => {
    const thresholds = stored.thresholds.map((result) => withOutcome(result, stored, report));
    const stage = { ...stored, thresholds };
    return { ...stage, conclusion: stored.conclusion ?? concludeStage(stage, report) };
  });
  const thresholds = report.thresholds.map((result) =>
    withOutcome(result, stages.find(({ index }) => index === result.stage), report)
  );
  const judged = { ...report, stages, thresholds };
  const { verdict, ...headline } = headlineOf(judged);
  const conclusion = { ...headline, limited_by: limiterOf(judged), capacity: capacityOf(judged) };
  return { ...judged, verdict, conclusion };
}

/**
 * A run's headline figures. A search's are those of the step found, since its total mixes many
 * loads.
 */
export function leadingResults(
  report: Concluded,
): { results: Report["summary"]; step?: ReportStage } {
  const index = report.conclusion.capacity.stage;
  const step = report.search ? report.stages.find((stage) => stage.index === index) : undefined;
  return { results: step ?? report.summary, step };
}
