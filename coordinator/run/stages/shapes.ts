import type { StageShape } from "../../../shared/load/stage.ts";
import { isIdleStage, type Load, type Stage } from "../../../shared/plan/load_section.ts";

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

export function shapeOf(load: Load, stage: Stage): StageShape {
  if (isIdleStage(stage)) return rateShape(load, { rate: 0, duration: stage.duration });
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
