import type { Plan } from "../written_plan.ts";

export interface Workload {
  readonly name: string | null;
  readonly share: number;
  /** Complete and valid by itself. */
  readonly plan: Plan;
}

/** A plan without workloads is its own only one, which has no name. */
export function workloadsOf(plan: Plan): readonly Workload[] {
  return [{ name: null, share: 1, plan }];
}
