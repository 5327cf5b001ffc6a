// Keeps one workload's trouble from counting against the others.
import { originOf, workloadsOf } from "../../../shared/plan/workloads.ts";
import { statisticsOf } from "../../report/statistics.ts";
import type { StageRecord } from "../../results/record.ts";
import { type Setting, type Shortfall, shortfallOf } from "./shortfall.ts";

/**
 * The shortfall of `own`, which is one workload's part of a stage, or else the stage's as far as that
 * touches it: load that another never sent flatters it if they have the same server.
 */
export function shortfallOfWorkload(
  own: StageRecord,
  workload: string,
  ofStage: Shortfall | null,
  setting: Setting,
): Shortfall | null {
  if (ofStage?.kind === "cut" || ofStage?.kind === "spoiled") return ofStage;
  const all = workloadsOf(setting.plan);
  const { plan } = all.find(({ name }) => name === workload)!;
  const isTouched = ofStage?.kind === "unsent" && all.some(({ name, plan: { server } }) => {
    const { unsent, sessions } = own.mix!.workloads!.get(name!)!.requests;
    return unsent + (sessions?.unsent ?? 0) > 0 && originOf(server) === originOf(plan.server);
  });
  const figures = statisticsOf(own, { seconds: null, goodputLimits: {} }, 0);
  return shortfallOf({ ...own, ...figures, regions: {} }, { ...setting, plan }) ??
    (isTouched ? ofStage : null);
}
