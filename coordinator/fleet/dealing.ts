import { sum } from "../../shared/collections.ts";
import { apportion } from "../../shared/load/apportion.ts";
import { countBelow, ENDLESS, type Stripe, unravel } from "../../shared/load/stripe.ts";

/** An agent's right to a part of the load, relative to every other claim in the list. */
export interface Claim {
  readonly region: string;
  readonly weight: number;
  /** How much more than its exact share it got of earlier workloads, through rounding. */
  readonly lead?: number | undefined;
}

interface Holding {
  readonly weight: number;
  readonly held: number;
}

/** How much each peer gives up so that a joiner gets its fair part. Each keeps at least one. */
export function contributions(joiner: Holding, peers: readonly Holding[]): number[] {
  const all = [...peers, joiner];
  const fair = apportion(sum(all.map(({ held }) => held)), all.map(({ weight }) => weight));
  const surpluses = peers.map(({ held }, at) => Math.max(0, held - Math.max(1, fair[at]!)));
  return apportion(Math.max(0, Math.min(fair.at(-1)! - joiner.held, sum(surpluses))), surpluses);
}

/** The positions of the claims, grouped by region. */
function regionsOf(claims: readonly Claim[]): number[][] {
  return [...Map.groupBy(claims.keys(), (at) => claims[at]!.region).values()];
}

/** Regions first, then their agents, so that rounding cannot favour a region with few agents. */
export function dealWhole(total: number, claims: readonly Claim[]): number[] {
  const regions = regionsOf(claims);
  const weights = regions.map((region) => region.map((at) => claims[at]!.weight));
  const leads = regions.map((region) => region.map((at) => claims[at]!.lead ?? 0));
  const parts = claims.map(() => 0);
  apportion(total, weights.map(sum), leads.map(sum)).forEach((regionTotal, region) => {
    apportion(regionTotal, weights[region]!, leads[region]).forEach((part, at) => {
      parts[regions[region]![at]!] = part;
    });
  });
  return parts;
}

/** Merges the lists so that each one's items are spread evenly over the result. */
function interleave<Item>(lists: readonly Item[][]): Item[] {
  return lists
    .flatMap((list) => list.map((item, at) => ({ item, place: (at + 0.5) / list.length })))
    .sort((a, b) => a.place - b.place)
    .map(({ item }) => item);
}

/** The shortest cycle that gives each claim a whole number of turns, or else a long one. */
function cycleLength(claims: readonly Claim[]): number {
  const whole = sum(claims.map(({ weight }) => weight));
  const fractions = [...new Set(claims.map(({ weight }) => weight / whole))];
  const longest = Math.max(10_000, 20 * claims.length);
  for (let length = 1; length < longest; length++) {
    const isWhole = (fraction: number): boolean =>
      Math.abs(fraction * length - Math.round(fraction * length)) < 1e-9;
    if (fractions.every(isWhole)) return length;
  }
  return longest;
}

/** For each turn of the cycle, the position of the claim that takes it. */
function cycleOf(claims: readonly Claim[]): number[] {
  const turns = dealWhole(cycleLength(claims), claims);
  const turnsOf = (at: number): number[] => new Array<number>(turns[at]!).fill(at);
  return interleave(regionsOf(claims).map((region) => interleave(region.map(turnsOf))));
}

/** Gives every index below `end` to exactly one claim, starting `dealt` turns into the cycle. */
export function dealStripes(end: number, claims: readonly Claim[], dealt = 0): Stripe[][] {
  const hands: Stripe[][] = claims.map(() => []);
  if (!claims.some(({ weight }) => weight > 0)) return hands;
  const cycle = cycleOf(claims);
  unravel({ first: 0, step: 1, end }, cycle.length).forEach((stripe, turn) => {
    hands[cycle[(dealt + turn) % cycle.length]!]!.push(stripe);
  });
  return hands;
}

/**
 * Shares a departed agent's stripes among its heirs. Only stripes too large for one heir are split,
 * so their number grows by at most the number of heirs, however many agents go one after another.
 */
export function redeal(stripes: readonly Stripe[], weights: readonly number[]): Stripe[][] {
  const size = (stripe: Stripe): number => countBelow([stripe], ENDLESS);
  const parts = Math.min(16 * weights.length, Math.round(sum(weights) / Math.min(...weights)));
  const partSize = Math.max(1, countBelow(stripes, ENDLESS) / parts);
  const pieces = stripes
    .flatMap((stripe) => unravel(stripe, Math.ceil(size(stripe) / partSize - 1e-9)))
    .sort((a, b) => size(b) - size(a));
  const heirs = weights.map((weight) => ({ weight, load: 0, hand: [] as Stripe[] }));
  for (const piece of pieces) {
    const added = size(piece);
    const lightest = heirs.reduce((best, heir) =>
      (heir.load + added) / heir.weight < (best.load + added) / best.weight ? heir : best
    );
    lightest.hand.push(piece);
    lightest.load += added;
  }
  return heirs.map(({ hand }) => hand);
}
