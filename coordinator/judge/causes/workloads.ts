// Keeps one workload's trouble from counting against the others.
import { originOf, workloadsOf } from "../../../shared/plan/workloads.ts";
import type { StageRecord } from "../../results/record.ts";
import { isVoiding, type Setting, type Shortfall, shortfallOfPart } from "./shortfall.ts";

/**
 * The shortfall of `own`, which is one workload's part of a stage, or else the stage's if that affects
 * it. Requests that another workload left unsent lighten its load if both use the same server.
 */
export function shortfallOfWorkload(
  own: StageRecord,
  workload: string,
  ofStage: Shortfall | null,
  setting: Setting,
): Shortfall | null {
  if (ofStage && isVoiding(ofStage)) return ofStage;
  const all = workloadsOf(setting.plan);
  const { plan } = all.find(({ name }) => name === workload)!;
  const isTouched = ofStage?.kind === "unsent" && all.some(({ name, plan: { server } }) => {
    const { unsent, sessions } = own.mix!.workloads!.get(name!)!.requests;
    return unsent + (sessions?.unsent ?? 0) > 0 && originOf(server) === originOf(plan.server);
  });
  return shortfallOfPart(own, own, { ...setting, plan }) ??
    (isTouched ? ofStage : null);
}
