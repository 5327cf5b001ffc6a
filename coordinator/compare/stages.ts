// Which stages of two setups stand for the same load.
import { isDeepStrictEqual } from "node:util";
import { isMeasuredStage } from "../../shared/load/stage.ts";
import type { Warning } from "../../shared/warning.ts";
import { formatNames, formatShape, formatStages } from "../report/numbers.ts";
import type { Report, ReportStage } from "../report/schema.ts";

export type StagePair = readonly [ReportStage, ReportStage];

export function measuredStages(report: Report): ReportStage[] {
  return report.stages.filter(isMeasuredStage);
}

/** Stages of the same load first; then, unless these are searches, the rest in order. */
export function pairStages(a: Report, b: Report): StagePair[] {
  const spare = measuredStages(b);
  const twins = measuredStages(a).map((stage) => {
    const at = spare.findIndex((other) => isDeepStrictEqual(other.shape, stage.shape));
    return { stage, twin: at === -1 ? undefined : spare.splice(at, 1)[0] };
  });
  return twins.flatMap(({ stage, twin }): StagePair[] => {
    const other = twin ?? (a.search || b.search ? undefined : spare.shift());
    return other ? [[stage, other]] : [];
  });
}

export function unpaired(report: Report, name: string, pairs: readonly StagePair[]): Warning[] {
  const paired = new Set(pairs.flat());
  const alone = measuredStages(report).filter((stage) => !paired.has(stage));
  if (alone.length === 0 || report.search !== null) return [];
  const message = `Left out ${formatStages(alone)} of run ${name}: the other run has no match.`;
  return [{ code: "stages_unmatched", message }];
}

export function loadOf([first, second]: StagePair): string {
  return [...new Set([formatShape(first.shape), formatShape(second.shape)])].join(" against ");
}

/** A lighter load can hide a slower server, and a heavier one can pass for it. */
export function unlikeLoads(pairs: readonly StagePair[]): Warning[] {
  const unlike = pairs.filter(([a, b]) => formatShape(a.shape) !== formatShape(b.shape));
  if (unlike.length === 0) return [];
  const message = `The loads differ (${formatNames(unlike.map(loadOf))}), which alone changes ` +
    "throughput and latency.";
  return [{ code: "loads_differ", message }];
}
