import { z } from "zod";

const positive = z.number().positive();
/** In place of the regions' own. */
const shares = z.record(z.string(), z.number().nonnegative()).optional();

const sessionTermsSchema = z.object({
  /** Caps the open sessions of a rate. */
  most_open: z.int().positive().nullable(),
  /** Time ends the stage. Otherwise every session is played to its end, however long it waits. */
  timed: z.boolean(),
  /** Seconds after which nothing more is sent. */
  timeout: positive.nullable(),
});
export type SessionTerms = z.infer<typeof sessionTermsSchema>;

/** Present where the shape's rates, slots and counts are of sessions. */
const sessions = sessionTermsSchema.optional();

export const stageShapeSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("rate"),
    rate: z.number().nonnegative(),
    end_rate: z.number().nonnegative(),
    duration: positive,
    /** The gamma shape of the gaps: 1 is Poisson, less is burstier, null is evenly spaced. */
    burstiness: positive.nullable(),
    /** In one workload's part of a stage: how many arrivals each workload has, and which this is. */
    mix: z.object({ counts: z.array(z.int().nonnegative()), at: z.int().nonnegative() }).optional(),
    shares,
    sessions,
  }),
  z.object({ kind: z.literal("trace"), speed: positive }),
  z.object({
    kind: z.literal("concurrent"),
    concurrency: z.int().positive(),
    /** The stage ends with whichever of these comes first. */
    num_requests: z.int().positive().nullable(),
    duration: positive.nullable(),
    shares,
    sessions,
  }),
  z.object({ kind: z.literal("batch"), concurrency: z.int().positive() }),
]);

/** What one stage sends, with the plan's shorthand resolved. */
export type StageShape = z.infer<typeof stageShapeSchema>;

/** It only lets time pass. A closed loop's idle stage has this shape too. */
export function isIdle(shape: StageShape): boolean {
  return shape.kind === "rate" && shape.rate === 0 && shape.end_rate === 0;
}

export function sharesOf(shape: StageShape): Record<string, number> | undefined {
  return "shares" in shape ? shape.shares : undefined;
}

export function sessionTermsOf(shape: StageShape): SessionTerms | undefined {
  return "sessions" in shape ? shape.sessions : undefined;
}

/** What one index of the stage is. */
export function unitOfStage(shape: StageShape): "session" | "request" {
  return sessionTermsOf(shape) ? "session" : "request";
}

export function timeoutMsOf(shape: StageShape): number {
  return (sessionTermsOf(shape)?.timeout ?? Infinity) * 1000;
}

/** For how long its indices may start; Infinity where only their count ends it. */
export function startingMs(shape: StageShape, schedule: { durationMs: number } | null): number {
  const seconds = shape.kind === "concurrent" ? shape.duration ?? Infinity : Infinity;
  const ms = sessionTermsOf(shape)?.timed === false
    ? Infinity
    : schedule?.durationMs ?? seconds * 1000;
  return Math.min(ms, timeoutMsOf(shape));
}

/**
 * For how long its sessions may send. A closed loop stops while its level holds, and the last
 * arrivals of a rate get the grace to finish in.
 */
export function callingMs(shape: StageShape, graceMs: number): number {
  const schedule = shape.kind === "rate" ? { durationMs: shape.duration * 1000 + graceMs } : null;
  return startingMs(shape, schedule);
}

/** Whether a stage measures the server: it has load, and is no warm-up. */
export function isMeasuredStage(
  { warmup, shape }: { warmup: boolean; shape: StageShape },
): boolean {
  return !warmup && !isIdle(shape);
}
