import type { StageShape } from "../../../shared/load/stage.ts";
import {
  isIdleStage,
  type Load,
  runsSessions,
  type Stage,
} from "../../../shared/plan/load_section.ts";

export interface PlannedStage {
  readonly shape: StageShape;
  readonly warmup: boolean;
}

export function rateShape(load: Load, stage: Omit<Stage, "warmup">): StageShape {
  return {
    kind: "rate",
    rate: stage.rate!,
    end_rate: stage.end_rate ?? stage.rate!,
    duration: stage.duration!,
    burstiness: load.type === "poisson" ? stage.burstiness ?? 1 : null,
    ...stage.shares && { shares: stage.shares },
  };
}

/** With a count, the arrivals end where the rate's line has given that many. */
function sessionRate(stage: Stage, rate: number): { end_rate: number; duration: number } {
  const { end_session_rate: end_rate = rate, duration = Infinity, num_sessions: count } = stage;
  if (count === undefined || count >= (rate + end_rate) / 2 * duration) {
    return { end_rate, duration };
  }
  const reached = Math.sqrt(Math.max(0, rate ** 2 + 2 * count * (end_rate - rate) / duration));
  const last = end_rate === rate ? rate : reached;
  return { end_rate: last, duration: 2 * count / (rate + last) };
}

/** Only for a stage that has a count or a duration, as `withSessionCounts` sees to. */
function sessionShape(stage: Stage): StageShape {
  const { session_rate: rate, concurrent_sessions: level, num_sessions, duration, shares } = stage;
  const most_open = rate !== undefined && level ? level : null;
  const sessions = { most_open, timed: duration !== undefined, timeout: stage.timeout ?? null };
  const common = { ...shares && { shares }, sessions };
  if (rate !== undefined) {
    const burstiness = stage.burstiness ?? null;
    return { kind: "rate", rate, ...sessionRate(stage, rate), burstiness, ...common };
  }
  return {
    kind: "concurrent",
    concurrency: level || num_sessions!,
    num_requests: num_sessions ?? null,
    duration: duration ?? null,
    ...common,
  };
}

export function shapeOf(load: Load, stage: Stage): StageShape {
  if (isIdleStage(stage)) return rateShape(load, { rate: 0, duration: stage.duration });
  if (runsSessions(load)) return sessionShape(stage);
  if (load.type !== "concurrent") return rateShape(load, stage);
  return {
    kind: "concurrent",
    concurrency: stage.concurrency_level!,
    num_requests: stage.num_requests ?? null,
    duration: stage.duration ?? null,
    ...stage.shares && { shares: stage.shares },
  };
}

/** The stages that a plan spells out. */
export function listedStages(load: Load): PlannedStage[] {
  if (load.trace) return [{ shape: { kind: "trace", speed: load.trace.speed }, warmup: false }];
  return load.stages.map((stage) => ({ warmup: stage.warmup, shape: shapeOf(load, stage) }));
}
