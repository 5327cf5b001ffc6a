import { sum } from "../../shared/collections.ts";
import { type StageShape, startingMs } from "../../shared/load/stage.ts";
import type { RunRecord } from "../results/record.ts";

/** Seconds of load and of pauses. The wait for each stage's last replies comes on top. */
export interface TimeLeft {
  /** Infinite if a count of requests, and not the clock, ends some stage. */
  readonly inRun: number;
  /** Null unless the run is between two stages. */
  readonly untilNextStage: number | null;
}

function lengthOf(shape: StageShape, scheduleSeconds: number | null = null): number {
  if (shape.kind === "concurrent" && shape.num_requests !== null) return Infinity;
  const seconds = shape.kind === "rate" ? shape.duration : scheduleSeconds;
  return startingMs(shape, seconds === null ? null : { durationMs: seconds * 1000 }) / 1000;
}

/** `clock` is the run's time. Null where results decide which stages come, and before the first. */
export function timeLeft({ program, stages, ending }: RunRecord, clock: number): TimeLeft | null {
  const last = stages.at(-1);
  if (!program || !last || ending.kind !== "running") return null;
  const ahead = program.shapes.slice(stages.length).map((shape) => lengthOf(shape));
  const plannedEnd = last.start + lengthOf(last.shape, last.scheduleSeconds);
  const end = last.overlaps ? plannedEnd : last.end ?? Math.max(plannedEnd, clock);
  const untilNext = Math.max(0, end + (ahead.length > 0 ? program.pauseSeconds : 0) - clock);
  const isPausing = ahead.length > 0 && (last.end !== null || (last.overlaps && clock >= end));
  return {
    inRun: untilNext + sum(ahead) + program.pauseSeconds * Math.max(0, ahead.length - 1),
    untilNextStage: isPausing ? untilNext : null,
  };
}
