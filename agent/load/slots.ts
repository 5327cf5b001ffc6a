/** What takes up slots: the requests or sessions under way, and the users who rest. */
interface Users {
  readonly inFlight: number;
  readonly rests: { readonly count: number };
}

/** The requests or sessions that one stage lets an agent have in flight, those of earlier stages included. */
export class Slots {
  readonly #users: Users;
  readonly #isClosedLoop: boolean;
  /** Slots that the coordinator has asked this agent to give to newly joined ones, oldest first. */
  readonly #debts: { readonly id: number; slots: number }[] = [];
  #total = 0;

  constructor(users: Users, isClosedLoop: boolean) {
    this.#users = users;
    this.#isClosedLoop = isClosedLoop;
  }

  /** In a closed loop a slot is a user, who is not replaced while resting. */
  get free(): number {
    const { inFlight, rests } = this.#users;
    return this.#total - inFlight - (this.#isClosedLoop ? rests.count : 0);
  }

  get total(): number {
    return this.#total;
  }

  get isInDebt(): boolean {
    return this.#debts.length > 0;
  }

  /** Null lifts the cap. */
  add(slots: number | null): void {
    this.#total += slots ?? Infinity;
  }

  owe(id: number, slots: number): void {
    if (slots > 0) this.#debts.push({ id, slots });
  }

  /** Gives up only slots that are free, so that the fleet never exceeds its level. */
  repay(tell: (id: number, slots: number) => void): void {
    while (this.isInDebt && this.free > 0) {
      const debt = this.#debts[0]!;
      const slots = Math.min(debt.slots, this.free);
      this.#total -= slots;
      debt.slots -= slots;
      if (debt.slots === 0) this.#debts.shift();
      tell(debt.id, slots);
    }
  }
}
