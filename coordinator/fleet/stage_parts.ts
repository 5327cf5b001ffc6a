import type { Trace } from "../../shared/content/trace.ts";
import { type Schedule, scheduleOf } from "../../shared/load/schedule.ts";
import { sessionTermsOf, type StageShape } from "../../shared/load/stage.ts";
import { atLeastOneEach, partsOf } from "../../shared/load/workload_parts.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Grant, StageOrder } from "../../shared/protocol/messages.ts";
import type { Member } from "./member.ts";
import type { Shares } from "./shares.ts";

/** What dealing needs to know of a workload. */
export interface Sharer {
  /** Its name, which is undefined in a plan without `workloads`. */
  readonly workload: string | undefined;
  readonly share: number;
  readonly plan: Plan;
  readonly inputs: { readonly trace: Pick<Trace, "at"> | null; readonly sessions?: object | null };
  readonly shares: Shares;
}

/** How a workload's part of a stage is about to be dealt. */
export interface Deal {
  readonly shape: StageShape;
  readonly schedule: Schedule | null;
  readonly grants: ReadonlyMap<Member, Grant>;
  /** Further fields for the orders that agents get. */
  readonly extras?: Pick<StageOrder, "pinsRows" | "mostInFlight" | "earlierRequests">;
}

export type Part<Workload extends Sharer = Sharer> = Workload & Deal;

/** Each has its own part of a cap on what is in flight, so that none can take another's. */
function capsOf(workloads: readonly Sharer[], cap: number | null): (number | null)[] {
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
  const terms = sessionTermsOf(whole);
  const requestCaps = capsOf(workloads, workloads[0]!.shares.cap);
  const caps = terms ? capsOf(workloads, terms.most_open) : requestCaps;
  const leads = new Map<Member, number>();
  return workloads.flatMap((workload, at) => {
    const [shape, { plan, inputs: { trace, sessions }, shares }] = [shapes[at], workload];
    if (!shape) return [];
    const schedule = scheduleOf(shape, { seed: plan.load.base_seed, stage, trace });
    const grants = shares.deal(shape, schedule, caps[at]!, leads);
    const [cap, senders] = [requestCaps[at], grants.values().filter(({ slots }) => slots !== 0)];
    const extras = terms && {
      pinsRows: Boolean(sessions),
      mostInFlight: cap ? Math.ceil(cap / Math.max(1, [...senders].length)) : undefined,
    };
    return { ...workload, shape, schedule, grants, extras };
  });
}
