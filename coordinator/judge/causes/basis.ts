// What the figures of one part of the load are measured against.
import type { Group } from "../../../shared/metrics/groups.ts";
import { generates } from "../../../shared/plan/values/apis.ts";
import { hasMetric } from "../../../shared/plan/workloads.ts";
import type { Basis } from "../../report/statistics.ts";
import { resultsIn } from "../../results/merge.ts";
import { rateSeconds } from "../../results/rate_seconds.ts";
import type { RunRecord, StageRecord } from "../../results/record.ts";

/** What goodput is judged by: the run's limits, and in a mix, those of each workload. */
export type Limits = Pick<RunRecord, "goodputLimits" | "workloads">;

/**
 * For the part of these stages that `group` names. For a workload, pass the stages that `stageFor`
 * gives.
 */
export function basisOf(
  { goodputLimits, workloads = [], plan }: Limits & Partial<Pick<RunRecord, "plan">>,
  stages: readonly StageRecord[],
  group: Group = {},
): Basis {
  const unlimited = workloads.filter((one) => !hasMetric(one.plan, "goodput"));
  const hasOwnLimits = unlimited.length < workloads.length;
  const plans = workloads.length > 0 ? workloads.map((one) => one.plan) : [plan];
  return {
    seconds: rateSeconds(stages, group.region),
    running: stages.some(({ end }) => end === null),
    goodputLimits,
    hasOwnLimits,
    withoutLimits: (hasOwnLimits ? unlimited : []).flatMap(({ name }) =>
      stages.map((stage) => resultsIn(stage, { ...group, workload: name }))
    ),
    pools: plans.every((one) => one !== undefined && !generates(one.api)),
    cacheHabits: stages[0]?.cells.cacheHabitsInRun(group),
  };
}
