// How a stage is divided among the workloads of a mix.
import { sum } from "../collections.ts";
import { apportion } from "./apportion.ts";
import { arrivalsIn } from "./schedule.ts";
import type { StageShape } from "./stage.ts";

/** As `apportion`, but whoever has a share gets at least one, for which `total` must suffice. */
export function atLeastOneEach(total: number, shares: readonly number[]): number[] {
  const parts = apportion(total, shares);
  const starved = parts.findIndex((part, at) => part === 0 && shares[at]! > 0);
  if (starved < 0) return parts;
  return atLeastOneEach(total - 1, shares.with(starved, 0)).with(starved, 1);
}

/** Each workload's slots and requests. With too few for all, the smallest shares get none. */
export function closedParts(
  concurrency: number,
  requests: number | null | undefined,
  shares: readonly number[],
): { slots: number; requests: number | null }[] {
  const senders = [...shares.keys()].sort((a, b) => shares[b]! - shares[a]!)
    .slice(0, Math.min(concurrency, requests ?? Infinity));
  const sending = shares.map((share, at) => senders.includes(at) ? share : 0);
  const counts = requests ? atLeastOneEach(requests, sending) : null;
  return atLeastOneEach(concurrency, sending)
    .map((slots, at) => ({ slots, requests: counts?.[at] ?? null }));
}

/** Each workload's own shape, or null if it has no slot. Together they send what `shape` would. */
export function partsOf(shape: StageShape, shares: readonly number[]): (StageShape | null)[] {
  if (shares.length === 1) return [shape];
  if (shape.kind === "concurrent") {
    return closedParts(shape.concurrency, shape.num_requests, shares).map(({ slots, requests }) =>
      slots === 0 ? null : { ...shape, concurrency: slots, num_requests: requests }
    );
  }
  if (shape.kind !== "rate") throw new Error(`A ${shape.kind} cannot be divided among workloads.`);
  const counts = apportion(arrivalsIn(shape), shares);
  return counts.map((count, at) => {
    const fraction = count && count / sum(counts);
    const [rate, end_rate] = [shape.rate * fraction, shape.end_rate * fraction];
    return { ...shape, rate, end_rate, mix: { counts, at } };
  });
}
