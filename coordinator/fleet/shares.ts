import { sum } from "../../shared/collections.ts";
import { apportion } from "../../shared/load/apportion.ts";
import {
  type ByRegion,
  conversationsNeeded,
  fractionsOf,
  movesLoad,
  peakLoads,
} from "../../shared/load/region_shares.ts";
import type { Schedule } from "../../shared/load/schedule.ts";
import { sharesOf, type StageShape } from "../../shared/load/stage.ts";
import { ENDLESS } from "../../shared/load/stripe.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Grant } from "../../shared/protocol/messages.ts";
import { type Claim, dealStripes, dealWhole } from "./dealing.ts";
import { type Member, placesOf } from "./member.ts";

/** How a workload divides its load among the members of a fleet. */
export class Shares {
  readonly #plan: Plan;
  readonly #members: readonly Member[];
  /** In a workload of conversations, the load within a region follows them. */
  conversations: ReadonlyMap<Member, readonly number[]> | null = null;

  constructor(plan: Plan, members: readonly Member[]) {
    this.#plan = plan;
    this.#members = members;
  }

  /** How many of a workload's conversations each member starts with. */
  conversationsOf(count: number, members: readonly Member[]): number[] {
    const plan = this.#plan;
    if (!movesLoad(plan)) return dealWhole(count, this.#claimsOf(members, undefined));
    const peaks = Object.entries(peakLoads(plan));
    const needs = peaks.map(([, peak]) => conversationsNeeded(plan, peak));
    const spare = apportion(count - sum(needs), peaks.map(([, peak]) => peak));
    const counts = Object.fromEntries(peaks.map(([name], at) => [name, needs[at]! + spare[at]!]));
    return dealWhole(count, this.#claimsOf(members, counts));
  }

  #claimsOf(members: readonly Member[], shares: ByRegion | undefined): Claim[] {
    const { conversations } = this;
    const claims = members.map((member): Claim => ({
      region: member.region,
      weight: this.weightOf(member),
    }));
    // Where the load never moves, conversations were dealt by the regions' shares already.
    if (!this.#plan.fleet.regions || (conversations && !movesLoad(this.#plan))) return claims;
    const fractions = fractionsOf(this.#plan, shares);
    const totals = new Map<string, number>();
    for (const { region, weight } of claims) totals.set(region, (totals.get(region) ?? 0) + weight);
    return claims.map(({ region, weight }) => (
      { region, weight: weight && weight * fractions[region]! / totals.get(region)! }
    ));
  }

  /** Who may take over from a member: those of its region, where the plan sets shares. */
  heirsOf({ region }: Member): Member[] {
    return this.#preferringHolders(
      this.#members.filter((member) =>
        member.state === "active" && (!this.#plan.fleet.regions || member.region === region)
      ),
    );
  }

  /** Its weight within its region: the number of its conversations, if the workload has any. */
  weightOf(member: Member): number {
    return this.conversations ? this.conversations.get(member)?.length ?? 0 : member.weight;
  }

  /** What each member starts a stage with. `leads` carries the rounding from one workload to the next. */
  deal(
    shape: StageShape,
    schedule: Schedule | null,
    cap: number | null = this.cap,
    leads: Map<Member, number> = new Map(),
  ): Map<Member, Grant> {
    const owners = this.#owners();
    const shares = sharesOf(shape);
    const total = "concurrency" in shape ? shape.concurrency : cap;
    const slots = total === null ? null : this.#dealSlots(total, owners, shares, leads);
    const grants = new Map<Member, Grant>(
      owners.map((member, at) => [member, { stripes: [], slots: slots?.[at] ?? null }]),
    );
    if (shape.kind === "batch") return grants;
    const count = schedule?.count ?? (shape.kind === "concurrent" && shape.num_requests || ENDLESS);
    // Where indices never run out, an agent without a slot gets some too, in case it inherits one.
    const senders = owners.filter((member) => count === ENDLESS || grants.get(member)!.slots !== 0);
    const claims = schedule || count === ENDLESS
      ? this.#claimsOf(senders, shares)
      : senders.map((member) => ({ region: member.region, weight: grants.get(member)!.slots! }));
    const mix = shape.kind === "rate" ? shape.mix : undefined;
    dealStripes(count, claims, mix && sum(mix.counts.slice(0, mix.at))).forEach((stripes, at) =>
      grants.get(senders[at]!)!.stripes = stripes
    );
    return grants;
  }

  #dealSlots(
    total: number,
    owners: readonly Member[],
    shares: ByRegion | undefined,
    leads: Map<Member, number>,
  ): number[] {
    const claims = this.#claimsOf(owners, shares)
      .map((claim, at) => ({ ...claim, lead: leads.get(owners[at]!) ?? 0 }));
    const whole = sum(claims.map(({ weight }) => weight)) || 1;
    const slots = dealWhole(total, claims);
    claims.forEach(({ weight, lead }, at) =>
      leads.set(owners[at]!, lead + slots[at]! - total * weight / whole)
    );
    return slots;
  }

  /**
   * The members that get a part of a stage. For a region without survivors that is one departed
   * member, so that the region's share is counted as lost or unsent.
   */
  #owners(): Member[] {
    const active = this.#members.filter(({ state }) => state === "active");
    const { regions } = this.#plan.fleet;
    const deserted = [
      ...Map.groupBy(placesOf(this.#members), ({ region }) => regions && region).values(),
    ]
      .filter((kin) => kin.every(({ state }) => state !== "active"));
    return active.concat(deserted.flatMap((kin) => {
      const departed = this.#preferringHolders(kin);
      return departed.find(({ state }) => state === "lost") ?? departed.slice(0, 1);
    }));
  }

  /** In a workload of conversations, a member without one has nothing to send. */
  #preferringHolders(members: Member[]): Member[] {
    const holders = members.filter((member) => this.conversations?.get(member)?.length);
    return holders.length > 0 ? holders : members;
  }

  /** The most requests that an open loop may have in flight. */
  get cap(): number | null {
    const { worker_max_concurrency, num_workers } = this.#plan.load;
    if (worker_max_concurrency === undefined) return null;
    return worker_max_concurrency * (num_workers ?? placesOf(this.#members).length);
  }
}
