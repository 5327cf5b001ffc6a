import type { StageOrder } from "../../shared/protocol/messages.ts";

/** Up to this many streams can be restarted together in a few milliseconds. */
const FEW_SLOTS = 128;
const GAP_MS = 0.5;
const LONGEST_RAMP_MS = 500;
const LONGEST_SHARE_OF_STAGE = 0.05;

/**
 * The time between an agent's first requests in a closed loop. Streams that start together end and
 * restart together, and while the agent sends all of those it would read the others late.
 */
export function rampGapMs({ shape, grant: { slots } }: StageOrder): number {
  if (shape.kind !== "concurrent" || slots === null || slots <= FEW_SLOTS) return 0;
  const restarts = (shape.num_requests ?? Infinity) > shape.concurrency;
  const stageMs = (shape.duration ?? Infinity) * 1000;
  const rampMs = Math.min(LONGEST_RAMP_MS, LONGEST_SHARE_OF_STAGE * stageMs);
  return restarts ? Math.min(GAP_MS, rampMs / slots) : 0;
}
