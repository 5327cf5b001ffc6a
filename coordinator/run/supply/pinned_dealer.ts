import { entryOf } from "../../../shared/collections.ts";
import { rowCharacters } from "../../../shared/content/rows.ts";
import { indicesOf, type Stripe } from "../../../shared/load/stripe.ts";
import type { PinnedRow } from "../../../shared/protocol/calls.ts";
import type { Grant } from "../../../shared/protocol/messages.ts";
import { TOKENIZE_CALLS_AT_ONCE, unlessGone, withEach } from "../../fleet/calling.ts";
import type { Fleet, FleetObserver } from "../../fleet/fleet.ts";
import { CATCH_UP_MS } from "../../fleet/ledger/handovers.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import { dueBy } from "../../fleet/ledger/terms.ts";
import type { Member } from "../../fleet/member.ts";
import type { RowsInOrder } from "./rows_in_order.ts";
import type { RowSupply } from "./row_supply.ts";

interface DealerParts {
  readonly fleet: Fleet;
  readonly supply: RowSupply;
  readonly source: RowsInOrder;
  /** The number that the stage's orders carry, and how many indices it has. */
  readonly stage: number;
  readonly count: number;
  onError(error: unknown): void;
}

interface Entry {
  readonly row: PinnedRow;
  readonly characters: number;
  holder: Member | null;
  /** It is in the dataset's counts, which dealing it again must not add to. */
  isCounted: boolean;
}

interface Hand {
  /** It has been sent its rows below this index. */
  next: number;
  /** How many orders it had been given when `next` was last set back. */
  orders: number;
  /**
   * It may own indices whose rows have been released, and has yet to be told the lowest that is
   * held.
   */
  lacksFloor: boolean;
  /** Calls that it has yet to answer. */
  calls: number;
}

// How much is held at once, here and across the fleet. This is what bounds memory.
const ROWS_HELD = 50_000;
const CHARACTERS_HELD = 64_000_000;
// Calls are small, so that an heir's first rows are ready within the time of a handover.
const ROWS_A_CALL = 200;
const CHARACTERS_A_CALL = 250_000;
/** With one, the link would stand idle while each answer is on its way. */
const CALLS_AT_ONCE = 4;
/** A row is kept this long after its time, for a joiner that catches up. */
const KEPT_MS = CATCH_UP_MS + 1000;
/** Rows are not kept past their time if the window is full and would run out within this time. */
const SHORT_MS = 3000;
const LAST_ROW_MS = 250;

/**
 * Gets the row of each index of a scheduled stage to whichever agent owns that index, ahead of its
 * time. It holds a window of rows, which moves with the schedule, and follows the ledger's handovers.
 */
export class PinnedDealer implements FleetObserver {
  readonly #parts: DealerParts;
  /** The indices from `#first` up to `#end`. */
  readonly #window = new Map<number, Entry>();
  readonly #hands = new Map<Member, Hand>();
  #first = 0;
  #end = 0;
  #characters = 0;
  #isReading = false;
  #fault: { error: unknown } | null = null;
  #ledger: StageLedger | null = null;

  constructor(parts: DealerParts) {
    this.#parts = parts;
  }

  /** Deals the first window before the stage, so that a trace that fits in it is never disturbed. */
  async prime(grants: ReadonlyMap<Member, Grant>, signal: AbortSignal): Promise<void> {
    const { supply, count } = this.#parts;
    await this.#read();
    const members = [...grants.keys()];
    const hasMore = (member: Member): boolean =>
      member.state === "active" && this.#handOf(member).next < this.#end;
    while (members.some(hasMore)) {
      await withEach(members.filter(hasMore), (member) => {
        signal.throwIfAborted();
        supply.showProgress(this.#end);
        return this.#give(member, grants.get(member)!.stripes);
      }, TOKENIZE_CALLS_AT_ONCE);
    }
    const isGenerated = ({ row }: Entry): boolean => row === "generated";
    if (this.#end < count || this.#window.values().some(isGenerated)) return;
    if (members.every(({ state }) => state === "active")) supply.requireAny();
  }

  /** The ledger may have dealt otherwise than `prime` expected, so every hand is looked over. */
  follow(ledger: StageLedger): void {
    const { fleet, onError } = this.#parts;
    this.#ledger = ledger;
    for (const hand of this.#hands.values()) hand.orders = 0;
    fleet.observers.add(this);
    ledger.ended.then(() => {
      fleet.observers.delete(this);
      if (this.#fault) onError(this.#fault.error);
    });
  }

  onGone(member: Member): void {
    this.#hands.delete(member);
  }

  onTick(now: number): void {
    const { fleet, count, onError } = this.#parts;
    const ledger = this.#ledger!;
    if (ledger.stoppedAt !== null || ledger.endedAt !== null) return;
    const isShort = this.#isFull && this.#end <= dueBy(ledger.terms, now + SHORT_MS);
    if (this.#end < count) this.#release(dueBy(ledger.terms, isShort ? now : now - KEPT_MS));
    if (!this.#isReading) this.#read().catch((error) => this.#fault = { error });
    // The rows before a fault in the file are sound, and are sent before it ends the run.
    if (this.#fault && dueBy(ledger.terms, now - LAST_ROW_MS) >= this.#end) {
      return onError(this.#fault.error);
    }
    for (const member of fleet.members) unlessGone(this.#serve(member)).catch(onError);
  }

  get #isFull(): boolean {
    return this.#window.size >= ROWS_HELD || this.#characters >= CHARACTERS_HELD;
  }

  /** A leaving agent still sends what falls due before its heirs take over. */
  #mayNeedRows(member: Member): boolean {
    const isThere = member.state === "active" || member.state === "leaving";
    const ledger = this.#ledger!;
    return isThere && (ledger.stoppedAt ?? ledger.endedAt) === null &&
      ledger.ordersOf(member).length > 0;
  }

  #handOf(member: Member): Hand {
    const hand = entryOf(
      this.#hands,
      member,
      () => ({ next: 0, orders: 0, lacksFloor: false, calls: 0 }),
    );
    const orders = this.#ledger?.ordersOf(member).length ?? 0;
    if (orders !== hand.orders) {
      Object.assign(hand, { next: 0, orders, lacksFloor: this.#first > 0 });
    }
    hand.next = Math.max(hand.next, this.#first);
    return hand;
  }

  /** A row stays until its owner has been sent it, however late that is. */
  #release(below: number): void {
    const owners = this.#parts.fleet.members.filter((member) => this.#mayNeedRows(member));
    const end = Math.min(below, this.#end, ...owners.map((member) => this.#handOf(member).next));
    for (; this.#first < end; this.#first++) {
      this.#characters -= this.#window.get(this.#first)!.characters;
      this.#window.delete(this.#first);
    }
  }

  async #read(): Promise<void> {
    const { source, count } = this.#parts;
    this.#isReading = true;
    while (this.#end < count && !this.#isFull) {
      const row = await source.next();
      const characters = typeof row === "string" ? 0 : rowCharacters(row);
      this.#window.set(this.#end++, { row, characters, holder: null, isCounted: false });
      this.#characters += characters;
    }
    this.#isReading = false;
  }

  async #serve(member: Member): Promise<void> {
    const ledger = this.#ledger!;
    if (!this.#mayNeedRows(member) || this.#handOf(member).calls >= CALLS_AT_ONCE) return;
    const hand = this.#handOf(member);
    hand.calls++;
    while (
      this.#mayNeedRows(member) && (this.#handOf(member).next < this.#end || hand.lacksFloor)
    ) {
      await this.#give(member, ledger.ordersOf(member).flat());
    }
    hand.calls--;
  }

  /** Sends one call's worth of the rows that it owns and lacks. */
  async #give(member: Member, stripes: readonly Stripe[]): Promise<void> {
    const { fleet, supply, stage } = this.#parts;
    const hand = this.#handOf(member);
    const from = hand.next;
    hand.next = Math.min(this.#end, from + ROWS_A_CALL * this.#hands.size);
    const entries = new Map<number, Entry>();
    let characters = 0;
    let isCounted: boolean | undefined;
    for (const index of indicesOf(stripes, from, hand.next)) {
      const entry = this.#window.get(index)!;
      if (entry.holder === member) continue;
      isCounted ??= entry.isCounted;
      const isFull = entries.size >= ROWS_A_CALL || characters >= CHARACTERS_A_CALL;
      if (isFull || entry.isCounted !== isCounted) {
        hand.next = index;
        break;
      }
      entries.set(index, entry);
      entry.holder = member;
      characters += entry.characters;
    }
    if (entries.size === 0 && !hand.lacksFloor) return;
    hand.lacksFloor = false;
    const rows = [...entries].map(([index, { row }]) => ({ index, row }));
    const outcome = await member.call("pin_rows", { stage, floor: this.#first, rows });
    // An heir may have answered for the same rows meanwhile.
    if (entries.values().some((entry) => entry.isCounted)) return;
    for (const entry of entries.values()) entry.isCounted = true;
    const beganAligning = await supply.countNumbered(outcome, fleet.active);
    if (beganAligning) this.#dealAgain();
  }

  /** The rows that are held were counted by a tokenizer that has turned out to be wrong. */
  #dealAgain(): void {
    for (const entry of this.#window.values()) entry.holder = null;
    for (const hand of this.#hands.values()) hand.next = 0;
  }
}
