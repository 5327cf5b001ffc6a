// Picks, for each threshold, the one stage's result that stands for the run.
import { parseThreshold, type Threshold } from "../../../shared/plan/values/threshold.ts";
import type { Report, ReportStage, ThresholdResult } from "../../report/schema.ts";
import { noVerdict, unitOf } from "./ruling.ts";
import { originOf, spelledOut } from "./selectors.ts";

/** Until its stage ends, a whole stage's rate reads low by the requests under way, and high in a hang. */
export function needsStageEnd({ metric, recovered_after }: ThresholdResult): boolean {
  return metric.endsWith("_per_sec") && recovered_after === undefined;
}

/** Higher is worse: a miss, a running stage that is missing so far, no verdict, a pass, a cut stage. */
function gravityOf(result: ThresholdResult, { end, stopped }: ReportStage): number {
  if (result.outcome === "missed") return result.observed === null ? 4 : 5;
  if (end === null && needsStageEnd(result)) return 0;
  if (end === null && result.observed !== null && !result.passed) return 3;
  if (end === null || stopped) return 0;
  return result.outcome === "no_verdict" ? 2 : 1;
}

function unjudged(threshold: Threshold, reason: string): Report["thresholds"][number] {
  const { text, metric, value: limit } = threshold;
  const figures = { unit: unitOf(threshold), limit, observed: null, passed: false, stage: null };
  return { threshold: text, metric, ...figures, ...noVerdict("nobody", reason) };
}

function worstOf(
  threshold: Threshold,
  stages: readonly ReportStage[],
): Report["thresholds"][number] {
  const all = stages.flatMap((stage) => {
    const result = stage.thresholds.find((one) => one.threshold === threshold.text);
    return result ? [{ ...result, stage: stage.index }] : [];
  });
  const byIndex = new Map(stages.map((stage) => [stage.index, stage]));
  const direction = threshold.op.startsWith("<") ? 1 : -1;
  const badness = ({ observed, recovered_after }: ThresholdResult): number =>
    threshold.within === undefined
      ? (observed ?? -direction * Number.MAX_VALUE) * direction
      : recovered_after ?? Number.MAX_VALUE;
  const gravity = (one: typeof all[number]): number => gravityOf(one, byIndex.get(one.stage)!);
  const [worst] = all.toSorted((a, b) => gravity(b) - gravity(a) || badness(b) - badness(a));
  if (worst === undefined) {
    return unjudged(threshold, stages.length > 0 ? "no request was sent" : "no stage was judged");
  }
  // It must hold in every stage, so it is no better proven than in any one of them.
  const thin = all.find(({ outcome }) => outcome === "too_few_samples");
  if (worst.outcome !== "met" || thin === undefined) return worst;
  return { ...worst, outcome: "too_few_samples", reason: `stage ${thin.stage} had ${thin.reason}` };
}

/** Each threshold in the stage where it did worst; `region:*` once for each region that had load. */
export function worstThresholds(
  thresholds: readonly string[],
  stages: readonly ReportStage[],
): Report["thresholds"] {
  const regions = [...new Set(stages.flatMap((stage) => Object.keys(stage.regions)))].sort();
  const workloads = Object.keys(stages[0]?.workloads ?? {});
  const judged = new Set(stages.flatMap((stage) => stage.thresholds.map((one) => one.threshold)));
  return thresholds.map(parseThreshold).flatMap((written) => {
    const found = spelledOut(written, { region: regions, workload: workloads }).filter(({ text }) =>
      judged.has(text)
    );
    if (found.length === 0) return worstOf(written, stages);
    return found.map((one) => ({ ...worstOf(one, stages), ...originOf(written) }));
  });
}
