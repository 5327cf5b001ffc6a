import type { Stripe } from "../../../shared/load/stripe.ts";
import type { Member } from "../member.ts";

/** What the rebalancer needs of a stage's ledger. */
interface LedgerView {
  slotsOf(member: Member): number;
  /** Requests it owns and has not started, as of its last report. */
  waitingAt(member: Member): number;
  /** The active members that may do this one's work; the same for all of its region. */
  peersOf(member: Member): Member[];
  /** Asks for this part of the requests that it has yet to start, but no more than `most`. */
  ask(giver: Member, part: number, most: number | null): void;
  move(stripes: Stripe[], from: Member, to: Member): void;
}

interface Ask {
  readonly taker: Member;
  /** The member that was asked has had more work since. */
  grantedSince: boolean;
  /** When the taker stops waiting for this answer; null until the next tick. */
  answerBy: number | null;
  isOverdue: boolean;
}

/** Beyond a few round trips, so that a busy agent is not taken for a silent one. */
const PATIENCE_MS = 300;

/**
 * Keeps up the concurrency of a stage with `num_requests`. Agents finish their parts at different
 * times, so one with an empty slot takes over requests from the agent that is furthest behind.
 */
export class Rebalancer {
  readonly #ledger: LedgerView;
  /** Members with an empty slot, and the most requests that each has prompts for. */
  readonly #idle = new Map<Member, number | null>();
  /** Members known to have nothing waiting, whatever their last report said. */
  readonly #spent = new Set<Member>();
  /** Members that have been asked to share, and have yet to answer. */
  readonly #asked = new Map<Member, Ask>();

  constructor(ledger: LedgerView) {
    this.#ledger = ledger;
  }

  onIdle(member: Member, room: number | null): void {
    this.#idle.set(member, room);
    this.#spent.add(member);
    this.#match();
  }

  onShared(giver: Member, stripes: Stripe[]): void {
    const { taker = giver, grantedSince = false } = this.#asked.get(giver) ?? {};
    this.#asked.delete(giver);
    if (stripes.length > 0) {
      this.#ledger.move(stripes, giver, taker.state === "active" ? taker : giver);
    } else if (!grantedSince) this.#spent.add(giver);
    this.#match();
  }

  onGranted(member: Member): void {
    this.#idle.delete(member);
    this.#spent.delete(member);
    const ask = this.#asked.get(member);
    if (ask) ask.grantedSince = true;
  }

  /** It is leaving or gone, and so will not answer. */
  onDeparture(member: Member): void {
    this.#asked.delete(member);
    this.#match();
  }

  /** A member that is cut off answers late or never, so another is asked meanwhile. */
  onTick(now: number): void {
    for (const [giver, ask] of this.#asked) {
      ask.answerBy ??= now + PATIENCE_MS + 2 * giver.sync.roundTrip;
      if (ask.isOverdue || now < ask.answerBy) continue;
      ask.isOverdue = true;
      this.#match();
    }
  }

  #match(): void {
    const awaited = [...this.#asked.values()].filter(({ isOverdue }) => !isOverdue);
    const served = new Set(awaited.map(({ taker }) => taker));
    // Each search scans the fleet, and most agents are idle at a stage's end, so a failed one is noted.
    const withoutGiver = new Set<string>();
    for (const [taker, most] of this.#idle) {
      if (taker.state !== "active" || served.has(taker) || withoutGiver.has(taker.region)) continue;
      const giver = this.#furthestBehind(taker);
      if (giver === null) {
        withoutGiver.add(taker.region);
        continue;
      }
      const slots = this.#ledger.slotsOf(taker);
      this.#asked.set(giver, { taker, grantedSince: false, answerBy: null, isOverdue: false });
      this.#ledger.ask(giver, slots / (slots + this.#ledger.slotsOf(giver)), most);
    }
  }

  #furthestBehind(taker: Member): Member | null {
    let furthest: Member | null = null;
    let longest = 0;
    for (const member of this.#ledger.peersOf(taker)) {
      if (this.#spent.has(member) || this.#asked.has(member)) continue;
      const turns = this.#ledger.waitingAt(member) / this.#ledger.slotsOf(member);
      if (turns > longest) [furthest, longest] = [member, turns];
    }
    return furthest;
  }
}
