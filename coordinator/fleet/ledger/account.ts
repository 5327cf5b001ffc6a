import { tabulate } from "../../../shared/collections.ts";
import { countBelow, ENDLESS, type Stripe } from "../../../shared/load/stripe.ts";
import type { Delta, Grant } from "../../../shared/protocol/messages.ts";
import type { Member } from "../member.ts";
import type { Address } from "./terms.ts";

const REPORTED = [
  "started",
  "succeeded",
  "failed",
  "cancelled",
  "times_left_empty",
  "calls_unsent",
  "sessions_started",
  "sessions_succeeded",
  "sessions_failed",
  "sessions_cancelled",
] as const;

/** One member's part of a stage: what it was given, and what it has reported. */
export class Account {
  /** The stripes it still owns from each order it was sent. */
  orders: Stripe[][];
  /** How many of those it has given back, in a closed loop. */
  returned = 0;
  drainedOrders = 0;
  slots: number | null;
  dueAtStop: number | null = null;
  readonly reported: Record<typeof REPORTED[number], number> = tabulate(REPORTED, () => 0);

  constructor(
    readonly member: Member,
    private readonly address: Address,
    { stripes, slots }: Grant,
  ) {
    this.orders = [stripes];
    this.slots = slots;
  }

  get isDrained(): boolean {
    return this.drainedOrders >= this.orders.length;
  }

  /** It may have sent what it never reported. */
  get isMissing(): boolean {
    return this.member.state === "lost" && !this.isDrained;
  }

  /** Indices that it owns and has not started, as of its last report. */
  get waiting(): number {
    return this.ownedBelow(ENDLESS) - (this.reported.sessions_started || this.reported.started);
  }

  ownedBelow(index: number): number {
    return countBelow(this.orders.flat(), index) - this.returned;
  }

  add({ tallies }: Delta): void {
    for (const { tally: { counters } } of tallies) {
      for (const name of REPORTED) this.reported[name] += counters[name] ?? 0;
    }
  }

  grant(grant: Grant): void {
    this.orders.push(grant.stripes);
    if (this.slots !== null) this.slots += grant.slots!;
    this.member.send({ type: "grant", ...this.address, grant });
  }
}
