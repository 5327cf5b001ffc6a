import { sum } from "../collections.ts";

/**
 * Splits a whole number in proportion to the weights, by largest remainder. `leads` is how much
 * more than its exact share each has got in earlier splits, so that rounding does not favour the
 * same one every time.
 */
export function apportion(
  total: number,
  weights: readonly number[],
  leads: readonly number[] = [],
): number[] {
  const whole = sum(weights);
  if (whole === 0) return weights.map(() => 0);
  const quotas = weights.map((weight) => total * weight / whole);
  const parts = quotas.map((quota) => Math.floor(quota + 1e-9));
  const due = (at: number): number =>
    Math.round((quotas[at]! - parts[at]! - (leads[at] ?? 0)) * 1e9);
  const byDue = [...weights.keys()].filter((at) => quotas[at]! > parts[at]!)
    .sort((a, b) => due(b) - due(a));
  for (const at of byDue.slice(0, total - sum(parts))) parts[at]!++;
  return parts;
}
