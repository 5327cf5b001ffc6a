import type { Cession } from "../../../shared/protocol/messages.ts";
import { contributions } from "../dealing.ts";
import type { Member } from "../member.ts";

/** What the newcomers need of a stage's ledger. */
interface LedgerView {
  /** The others that share a member's load; null while a leaving one has slots to pass on. */
  peersOf(member: Member): Member[] | null;
  weightOf(member: Member): number;
  /** Null where nothing caps the requests in flight. */
  slotsOf(member: Member): number | null;
  /** Scheduled requests that it owns and that are not yet due. */
  aheadAt(member: Member): number;
  ask(giver: Member, cession: Cession): void;
}

interface Ask {
  readonly giver: Member;
  readonly taker: Member;
  /** Those that it has yet to give. */
  slots: number;
}

/** The next joiner waits this long for answers, since its part is reckoned from what each holds. */
const TURN_MS = 2000;

/** Gives an agent that joins during a stage its part, taken from the agents that covered for it. */
export class Newcomers {
  readonly #ledger: LedgerView;
  readonly #waiting = new Set<Member>();
  readonly #asks = new Map<number, Ask>();
  #asked = 0;
  #nextTurnAt = 0;

  constructor(ledger: LedgerView) {
    this.#ledger = ledger;
  }

  add(joiner: Member): void {
    this.#waiting.add(joiner);
  }

  onTick(now: number): void {
    for (const joiner of this.#waiting) {
      if (this.#asks.size > 0 && now < this.#nextTurnAt) return;
      const peers = joiner.state === "active" ? this.#ledger.peersOf(joiner) : [];
      if (peers === null) continue;
      this.#waiting.delete(joiner);
      this.#nextTurnAt = now + TURN_MS;
      this.#askFor(joiner, peers);
    }
  }

  /** Returns who gets what was ceded. Slots come as they fall free, so one ask may have many answers. */
  onCeded(giver: Member, id: number, slots: number): Member {
    const ask = this.#asks.get(id);
    if (ask?.giver !== giver) return giver;
    ask.slots -= slots;
    if (ask.slots <= 0) this.#asks.delete(id);
    return ask.taker.state === "active" ? ask.taker : giver;
  }

  /** It is leaving or gone, and so will give no more. */
  onDeparture(member: Member): void {
    for (const [id, { giver, taker }] of this.#asks) {
      if (giver !== member) continue;
      this.#asks.delete(id);
      this.#waiting.add(taker);
    }
  }

  #askFor(taker: Member, peers: readonly Member[]): void {
    const ledger = this.#ledger;
    const isCapped = ledger.slotsOf(taker) !== null;
    const holdingOf = (member: Member): { weight: number; held: number } => ({
      weight: ledger.weightOf(member),
      held: isCapped ? ledger.slotsOf(member)! - this.#owedBy(member) : ledger.aheadAt(member),
    });
    const holdings = peers.map(holdingOf);
    contributions(holdingOf(taker), holdings).forEach((gift, at) => {
      if (gift === 0) return;
      const [giver, slots, id] = [peers[at]!, isCapped ? gift : 0, this.#asked++];
      this.#asks.set(id, { giver, taker, slots });
      ledger.ask(giver, { id, part: gift / holdings[at]!.held, slots });
    });
  }

  #owedBy(member: Member): number {
    return this.#asks.values().reduce(
      (owed, { giver, slots }) => owed + (giver === member ? slots : 0),
      0,
    );
  }
}
