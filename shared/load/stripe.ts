import { z } from "zod";

export const stripeSchema = z.object({
  first: z.int().nonnegative(),
  step: z.int().positive(),
  end: z.int().nonnegative(),
});

/** The request indices first, first + step, … below end. An agent owns a list of these. */
export type Stripe = z.infer<typeof stripeSchema>;

/** The `end` of a stage that only time bounds. */
export const ENDLESS = 2 ** 48;

/** How many of the indices are below `limit`. */
export function countBelow(stripes: readonly Stripe[], limit: number): number {
  let count = 0;
  for (const { first, step, end } of stripes) {
    count += Math.max(0, Math.ceil((Math.min(end, limit) - first) / step));
  }
  return count;
}

function isOccupied({ first, end }: Stripe): boolean {
  return first < end;
}

export function stripesBelow(stripes: readonly Stripe[], cut: number): Stripe[] {
  return stripes.map((stripe) => ({ ...stripe, end: Math.min(stripe.end, cut) })).filter(
    isOccupied,
  );
}

export function stripesFrom(stripes: readonly Stripe[], cut: number): Stripe[] {
  return stripes
    .map((stripe) => ({ ...stripe, first: stripe.first + countBelow([stripe], cut) * stripe.step }))
    .filter(isOccupied);
}

/** The index below which exactly `count` of them lie, or past them all. */
export function cutAfter(stripes: readonly Stripe[], count: number): number {
  let cut = 0;
  for (let step = ENDLESS; step >= 1; step /= 2) {
    if (countBelow(stripes, cut + step) <= count) cut += step;
  }
  return cut;
}

/** In ascending order. */
export function indicesOf(stripes: readonly Stripe[], from: number, to: number): number[] {
  const indices: number[] = [];
  for (const { first, step, end } of stripesFrom(stripesBelow(stripes, to), from)) {
    for (let index = first; index < end; index += step) indices.push(index);
  }
  return indices.sort((a, b) => a - b);
}

export function lowestIndices(stripes: readonly Stripe[], count: number): number[] {
  return indicesOf(stripes, 0, cutAfter(stripes, count));
}

/** The same indices as `pieces` interleaved stripes. */
export function unravel({ first, step, end }: Stripe, pieces: number): Stripe[] {
  return Array.from({ length: pieces }, (_, piece) => (
    { first: first + piece * step, step: Math.min(ENDLESS, step * pieces), end }
  )).filter(isOccupied);
}

/**
 * The most pieces that one stripe is cut into, so that stripes stay few however often agents are
 * replaced.
 */
const MOST_PIECES = 24;
/** How far from its part the carved share may be. */
const CARVING_TOLERANCE = 0.1;

/** Sets apart about `part` of the indices, evenly from first to last. At most one stripe is cut. */
export function carve(
  stripes: readonly Stripe[],
  part: number,
): { carved: Stripe[]; rest: Stripe[] } {
  const sizeOf = (stripe: Stripe): number => countBelow([stripe], ENDLESS);
  const wanted = part * countBelow(stripes, ENDLESS);
  const slack = CARVING_TOLERANCE * wanted;
  const [carved, rest]: [Stripe[], Stripe[]] = [[], []];
  let missing = wanted;
  for (const stripe of stripes.toSorted((a, b) => sizeOf(b) - sizeOf(a))) {
    const fits = missing > slack && sizeOf(stripe) <= missing + slack;
    (fits ? carved : rest).push(stripe);
    if (fits) missing -= sizeOf(stripe);
  }
  if (missing <= slack || rest.length === 0) return { carved, rest };
  const smallest = rest.pop()!;
  const size = sizeOf(smallest);
  const takenOf = (pieces: number): number => Math.round(pieces * missing / size);
  let pieces = 2;
  while (pieces < MOST_PIECES && Math.abs(takenOf(pieces) * size / pieces - missing) > slack) {
    pieces++;
  }
  const taken = takenOf(pieces);
  if (taken === 0) return { carved, rest: [...rest, smallest] };
  unravel(smallest, pieces).forEach((piece, at) =>
    ((at * taken) % pieces < taken ? carved : rest).push(piece)
  );
  return { carved, rest };
}
