import type { Trace } from "../../shared/content/trace.ts";
import { type Schedule, scheduleOf } from "../../shared/load/schedule.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import { atLeastOneEach, partsOf } from "../../shared/load/workload_parts.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Grant } from "../../shared/protocol/messages.ts";
import type { Member } from "./member.ts";
import type { Shares } from "./shares.ts";

/** What dealing needs to know of a workload. */
export interface Sharer {
  /** Its name; a plan without workloads has one that has none. */
  readonly workload: string | undefined;
  readonly share: number;
  readonly plan: Plan;
  readonly inputs: { readonly trace: Pick<Trace, "at"> | null };
  readonly shares: Shares;
}

/** How a workload's part of a stage is about to be dealt. */
export interface Deal {
  readonly shape: StageShape;
  readonly schedule: Schedule | null;
  readonly grants: ReadonlyMap<Member, Grant>;
}

export type Part<Workload extends Sharer = Sharer> = Workload & Deal;

/** Each has its own part of the cap on requests in flight, so that none can take another's. */
function capsOf(workloads: readonly Sharer[]): (number | null)[] {
  const { cap } = workloads[0]!.shares;
  if (cap === null) return workloads.map(() => null);
  return atLeastOneEach(Math.max(cap, workloads.length), workloads.map(({ share }) => share));
}

/** Divides a stage among the workloads, and each part among the fleet. One with no slot is left out. */
export function dealParts<Workload extends Sharer>(
  workloads: readonly Workload[],
  whole: StageShape,
  stage: number,
): Part<Workload>[] {
  const shapes = partsOf(whole, workloads.map(({ share }) => share));
  const caps = capsOf(workloads);
  const leads = new Map<Member, number>();
  return workloads.flatMap((workload, at) => {
    const [shape, { plan, inputs: { trace }, shares }] = [shapes[at], workload];
    if (!shape) return [];
    const schedule = scheduleOf(shape, { seed: plan.load.base_seed, stage, trace });
    return { ...workload, shape, schedule, grants: shares.deal(shape, schedule, caps[at]!, leads) };
  });
}
