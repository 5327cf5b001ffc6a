import { UserError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { aboutWorkloads, type WorkloadState } from "../../results/workload_state.ts";
import type { Inputs } from "./inputs.ts";

/** A workload whose files have been read. */
export interface ReadWorkload {
  /** Its name, which is undefined in a plan without `workloads`. */
  readonly workload: string | undefined;
  readonly share: number;
  /** Complete by itself, as it is to be run. */
  readonly plan: Plan;
  readonly inputs: Inputs;
  readonly state: WorkloadState;
}

type Named = Pick<ReadWorkload, "workload">;

/** Adds the workload's name to a user's error, unless that error is what ended the whole run. */
export function blaming(error: unknown, { workload }: Named, signal: AbortSignal): unknown {
  if (workload !== undefined && error instanceof UserError && error !== signal.reason) {
    error.message = aboutWorkloads([workload], error.message);
  }
  return error;
}

/** Does the work for one workload after another, so that the fleet's limits on calls still hold. */
export async function inTurn<Workload extends Named, Value>(
  workloads: readonly Workload[],
  signal: AbortSignal,
  work: (workload: Workload) => Promise<Value>,
): Promise<Value[]> {
  const values: Value[] = [];
  for (const workload of workloads) {
    try {
      values.push(await work(workload));
    } catch (error) {
      throw blaming(error, workload, signal);
    }
  }
  return values;
}
