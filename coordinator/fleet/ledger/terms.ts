import { countDue, type Schedule } from "../../../shared/load/schedule.ts";
import { startingMs } from "../../../shared/load/stage.ts";
import type { StageOrder } from "../../../shared/protocol/messages.ts";

/** A stage as the whole fleet is given it. `startAt` is on the coordinator's clock. */
export interface StageTerms extends Omit<StageOrder, "type" | "grant"> {
  readonly schedule: Schedule | null;
}

/** Tells an agent which stage of which workload a message is for. */
export type Address = Pick<StageOrder, "stage" | "workload">;

export function addressOf({ stage, workload }: Address): Address {
  return { stage, workload };
}

/** For how long it sends; Infinity where only a count of requests ends it. */
export function durationMsOf({ shape, schedule }: Pick<StageTerms, "shape" | "schedule">): number {
  return Math.min(schedule?.durationMs ?? Infinity, startingMs(shape, schedule));
}

/** How many requests are due by `time`. In a closed loop none ever is. */
export function dueBy({ schedule, startAt }: StageTerms, time: number): number {
  return schedule === null ? 0 : countDue(schedule, time - startAt);
}
