import type { Load } from "../../../shared/plan/load_section.ts";

export type Sweep = NonNullable<Load["sweep"]>;

/** As in inference-perf, the probe sends all its requests within this time. */
export const PROBE_SECONDS = 5;

/**
 * A percentile of the probe's rates of success. A server that ends its replies in waves was at work
 * in the quiet seconds too, so each wave is spread over the time since the one before.
 */
export function saturationRate(
  successesBySecond: ReadonlyMap<number, number>,
  percentile: number,
): number | null {
  const waves = [...successesBySecond].filter(([, count]) => count > 0).sort(([a], [b]) => a - b);
  if (waves.length === 0) return null;
  const rates = waves
    .map(([second, count], at) => count / (second - (waves[at - 1]?.[0] ?? -1)))
    .sort((a, b) => a - b);
  const rank = (rates.length - 1) * percentile / 100;
  const below = rates[Math.floor(rank)]!;
  return below + (rates[Math.ceil(rank)]! - below) * (rank % 1);
}

/** From 1 to saturation. inference-perf's geometric steps shrink as they near it. */
export function sweepRates(
  saturation: number,
  { type, num_stages }: Pick<Sweep, "type" | "num_stages">,
): number[] {
  // A server that cannot do more than one request a second is still approached from below.
  const lowest = saturation > 1 ? 1 : saturation / num_stages;
  return Array.from({ length: num_stages }, (_, step) => {
    const part = num_stages === 1 ? 1 : step / (num_stages - 1);
    const rate = type === "linear"
      ? lowest + (saturation - lowest) * part
      : lowest + saturation - saturation * (lowest / saturation) ** part;
    return rate < 1 ? Number(rate.toPrecision(2)) : Math.round(rate * 100) / 100;
  });
}
