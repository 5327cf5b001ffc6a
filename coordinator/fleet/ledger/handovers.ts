import {
  countBelow,
  ENDLESS,
  type Stripe,
  stripesBelow,
  stripesFrom,
} from "../../../shared/load/stripe.ts";
import type { Grant, Handover } from "../../../shared/protocol/messages.ts";
import { apportion } from "../../../shared/load/apportion.ts";
import { redeal } from "../dealing.ts";
import type { Fleet } from "../fleet.ts";
import type { Member, Notice } from "../member.ts";
import type { Shares } from "../shares.ts";
import type { Account } from "./account.ts";
import { Newcomers } from "./newcomers.ts";
import { Rebalancer } from "./rebalancer.ts";
import { addressOf, dueBy, type StageTerms } from "./terms.ts";

/** What a departing member keeps of its requests. The rest pass to others. */
type Kept = Omit<Handover, "stage" | "workload">;
const NOTHING_KEPT: Kept = { cut: 0, orders: 0, returned: [] };

/** A joiner sends what fell due this shortly before it came. More would be a burst. */
export const CATCH_UP_MS = 2000;

interface HandoverOptions {
  readonly fleet: Fleet;
  readonly shares: Shares;
  readonly terms: StageTerms;
  readonly accounts: ReadonlyMap<Member, Account>;
  onHandover(member: Member, requests: number, heirs: readonly Member[], workload?: string): void;
}

/**
 * Moves a stage's requests and slots between members. Each index has one owner at a time, and moves
 * only when the old owner cannot send it, because it said so or because its lease has ended.
 */
export class Handovers {
  /** At some time in the stage, the slots of a departed member had no heir. */
  didStrandSlots = false;

  readonly #options: HandoverOptions;
  /** The work of departed members that nobody could take over. It goes to the next joiner. */
  readonly #strandedStripes = new Map<Account, Kept>();
  readonly #strandedSlots = new Set<Account>();
  readonly #rebalancer = new Rebalancer({
    slotsOf: (member) => this.#account(member).slots ?? 0,
    peersOf: (member) => this.#heirsOf(member),
    waitingAt: (member) => this.#account(member).waiting,
    ask: (giver, part, most) =>
      giver.send({ type: "share", ...addressOf(this.#options.terms), part, most }),
    move: (stripes, from, to) => {
      this.#account(from).returned += countBelow(stripes, ENDLESS);
      this.#grant(to, { stripes, slots: 0 });
    },
  });
  readonly #newcomers = new Newcomers({
    peersOf: (joiner) => {
      const awaitsSlots = [...this.#options.accounts.values()].some(({ member, slots }) =>
        member.state === "leaving" && member.region === joiner.region && slots
      );
      return awaitsSlots ? null : this.#kinOf(joiner).filter((peer) => peer !== joiner);
    },
    weightOf: (member) => this.#options.shares.weightOf(member),
    slotsOf: (member) => this.#account(member).slots,
    aheadAt: (member) => {
      const { fleet, terms } = this.#options;
      const account = this.#account(member);
      return account.ownedBelow(ENDLESS) - account.ownedBelow(dueBy(terms, fleet.clock.now()));
    },
    ask: (giver, cession) =>
      giver.send({ type: "cede", ...addressOf(this.#options.terms), ...cession }),
  });

  constructor(options: HandoverOptions) {
    this.#options = options;
    // A region without agents is dealt its part in the name of one that has gone.
    for (const account of options.accounts.values()) {
      if (account.member.state !== "active") this.#passStripes(account, NOTHING_KEPT);
      if (account.member.isGone) this.#passSlots(account);
    }
  }

  get hasStranded(): boolean {
    return this.#strandedStripes.size + this.#strandedSlots.size > 0;
  }

  onNotice(account: Account, notice: Notice): void {
    const { member } = account;
    const { stage, workload } = this.#options.terms;
    if (notice.type === "leaving") {
      // An agent that had not yet heard of this stage will ignore it.
      const kept = notice.handovers.find((it) => it.stage === stage && it.workload === workload);
      this.#passStripes(account, kept ?? NOTHING_KEPT);
      return this.#forget(member);
    }
    if (!("stage" in notice) || notice.stage !== stage) return;
    if (notice.type === "shared") this.#rebalancer.onShared(member, notice.stripes);
    if (notice.type === "idle" && notice.orders === account.orders.length) {
      this.#rebalancer.onIdle(member, notice.room);
    }
    if (notice.type === "ceded") {
      const { id, orders, cut, carved, rest } = notice;
      account.orders = account.orders.map((stripes, order) =>
        order >= orders ? stripes : stripesBelow(stripes, cut).concat(order === 0 ? rest : [])
      );
      this.#grant(this.#newcomers.onCeded(member, id, 0), { stripes: carved, slots: 0 });
    }
    if (notice.type === "freed") {
      const { id, slots } = notice;
      account.slots! -= slots;
      this.#grant(this.#newcomers.onCeded(member, id, slots), { stripes: [], slots });
    }
  }

  /** From `cut` on, a lost member has surely sent nothing. */
  onGone(account: Account, cut: number | null): void {
    if (cut !== null && !this.#strandedStripes.has(account)) {
      this.#passStripes(account, { cut, orders: Infinity, returned: [] });
    }
    this.#passSlots(account);
    this.#forget(account.member);
  }

  onJoined(joiner: Member): void {
    const { fleet, terms } = this.#options;
    const tooOld = dueBy(terms, fleet.clock.now() - CATCH_UP_MS);
    [...this.#strandedSlots].forEach((account) => this.#passSlots(account));
    [...this.#strandedStripes].forEach(([account, kept]) =>
      this.#passStripes(account, kept, tooOld)
    );
    this.#newcomers.add(joiner);
  }

  onTick(now: number): void {
    this.didStrandSlots ||= this.#strandedSlots.size > 0 && now >= this.#options.terms.startAt;
    this.#rebalancer.onTick(now);
    this.#newcomers.onTick(now);
  }

  #account(member: Member): Account {
    return this.#options.accounts.get(member)!;
  }

  #forget(member: Member): void {
    this.#rebalancer.onDeparture(member);
    this.#newcomers.onDeparture(member);
  }

  /** Without heirs the stripes stay where they are, and so are counted as lost or unsent. */
  #passStripes(account: Account, kept: Kept, floor = 0): void {
    const { terms: { shape, schedule, workload }, onHandover } = this.#options;
    // Where indices never run out, every member has enough of its own.
    if (schedule === null && !(shape.kind === "concurrent" && shape.num_requests)) return;
    const cutOf = (order: number): number => Math.max(floor, order < kept.orders ? kept.cut : 0);
    const passed: Stripe[] = account.orders
      .flatMap((stripes, order) => stripesFrom(stripes, cutOf(order))).concat(kept.returned);
    this.#strandedStripes.delete(account);
    if (passed.length === 0) return;
    const heirs = this.#heirsOf(account.member);
    if (heirs.length === 0) return void this.#strandedStripes.set(account, kept);
    account.orders = account.orders.map((stripes, order) => stripesBelow(stripes, cutOf(order)));
    account.returned += countBelow(kept.returned, ENDLESS);
    redeal(passed, heirs.map(({ weight }) => weight)).forEach((stripes, at) => {
      if (stripes.length > 0) this.#grant(heirs[at]!, { stripes, slots: 0 });
    });
    onHandover(account.member, countBelow(passed, ENDLESS), heirs, workload);
  }

  #passSlots(account: Account): void {
    const heirs = this.#heirsOf(account.member);
    this.#strandedSlots.delete(account);
    if (account.slots && heirs.length === 0) return void this.#strandedSlots.add(account);
    apportion(account.slots ?? 0, heirs.map(({ weight }) => weight)).forEach((part, at) => {
      if (part > 0) this.#grant(heirs[at]!, { stripes: [], slots: part });
    });
    // Slots that move before the stage begins were never its own to use.
    const { fleet, terms } = this.#options;
    if (account.slots && fleet.clock.now() + fleet.leadMs < terms.startAt) account.slots = 0;
  }

  /** The active members that may do this one's work. */
  #kinOf(member: Member): Member[] {
    const { fleet, shares, terms, accounts } = this.#options;
    const kin = shares.heirsOf(member);
    // A batch has to finish, whichever region is left to do it.
    const able = kin.length === 0 && terms.shape.kind === "batch" ? fleet.active : kin;
    return able.filter((heir) => accounts.has(heir));
  }

  /** Stripes are of no use without slots, so both go to the same heirs. */
  #heirsOf(member: Member): Member[] {
    const heirs = this.#kinOf(member);
    const senders = heirs.filter((heir) => this.#account(heir).slots !== 0);
    return senders.length > 0 ? senders : heirs.slice(0, 1);
  }

  #grant(heir: Member, grant: Grant): void {
    this.#rebalancer.onGranted(heir);
    this.#account(heir).grant(grant);
  }
}
