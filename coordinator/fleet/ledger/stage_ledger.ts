import { sessionTermsOf } from "../../../shared/load/stage.ts";
import { ENDLESS, type Stripe } from "../../../shared/load/stripe.ts";
import type { Fates, RequestCounts } from "../../../shared/metrics/request_counts.ts";
import { CLOCK_DRIFT } from "../../../shared/protocol/lease.ts";
import type { Delta, Grant } from "../../../shared/protocol/messages.ts";
import type { Fleet, FleetObserver } from "../fleet.ts";
import { concerns, type Member, type Notice } from "../member.ts";
import type { Shares } from "../shares.ts";
import { Account } from "./account.ts";
import { CATCH_UP_MS, Handovers } from "./handovers.ts";
import { addressOf, dueBy, durationMsOf, type StageTerms } from "./terms.ts";

export interface LedgerListener {
  onDelta(member: Member, delta: Delta): void;
  onHandover(member: Member, requests: number, heirs: readonly Member[], workload?: string): void;
}

/** In a loop that only time ends, each joiner gets a block of indices that no other agent reaches. */
const JOINER_BLOCKS = { first: 2 ** 38, size: 2 ** 31 };

/** Requests with no reported end count as lost if the agent may have sent them, and else as unsent. */
function fatesOf(
  planned: number,
  ends: Pick<Fates, "succeeded" | "failed" | "cancelled">,
  isUnknown: boolean,
): Fates {
  const rest = planned - ends.succeeded - ends.failed - ends.cancelled;
  return { planned, ...ends, unsent: isUnknown ? 0 : rest, lost: isUnknown ? rest : 0 };
}

/** Runs one workload's part of a stage across the fleet and accounts for every request of it. */
export class StageLedger implements FleetObserver {
  readonly terms: StageTerms;
  /** On the coordinator's clock; null until then. */
  stoppedAt: number | null = null;
  endedAt: number | null = null;
  wasCutShort = false;
  readonly slotsByRegion: Map<string, number> = new Map();

  readonly #fleet: Fleet;
  readonly #listener: LedgerListener;
  readonly #accounts = new Map<Member, Account>();
  readonly #handovers: Handovers;
  readonly #ended = Promise.withResolvers<void>();
  readonly #isCapped: boolean;
  #joiners = 0;

  constructor(
    fleet: Fleet,
    shares: Shares,
    terms: StageTerms,
    grants: ReadonlyMap<Member, Grant>,
    listener: LedgerListener,
  ) {
    this.terms = terms;
    this.#fleet = fleet;
    this.#listener = listener;
    this.#isCapped = grants.values().some(({ slots }) => slots !== null);
    for (const [member, grant] of grants) {
      this.#open(member, grant);
      const { region } = member;
      this.slotsByRegion.set(region, (this.slotsByRegion.get(region) ?? 0) + (grant.slots ?? 0));
    }
    const accounts = this.#accounts;
    this.#handovers = new Handovers({ fleet, shares, terms, accounts, ...listener });
    fleet.observers.add(this);
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /**
   * Whether the number of requests that the stage should have had is unknown. That is so if a lost
   * agent had sessions, or had slots in a closed loop that time or a stop ended. It is also so if
   * a departed agent's slots stayed empty in a timed loop.
   */
  get isUncounted(): boolean {
    const { shape } = this.terms;
    if (this.#isTimedLoop && this.#handovers.didStrandSlots && !this.wasCutShort) return true;
    const hasNoCount = sessionTermsOf(shape) ||
      (shape.kind === "concurrent" && (this.#isTimedLoop || this.wasCutShort));
    if (!hasNoCount) return false;
    return this.#accounts.values().some(({ slots, isMissing }) => isMissing && slots !== 0);
  }

  slotsOf(member: Member): number {
    return this.#accounts.get(member)?.slots ?? 0;
  }

  /** The indices that it owns, by the order that gave them. */
  ordersOf(member: Member): readonly (readonly Stripe[])[] {
    return this.#accounts.get(member)?.orders ?? [];
  }

  waitingAt(member: Member): number {
    return this.#accounts.get(member)?.waiting ?? 0;
  }

  /** Ends the sending. For a batch that has no rows left, that is its natural end. */
  stop({ cutShort }: { cutShort: boolean } = { cutShort: true }): void {
    if (this.stoppedAt !== null || this.endedAt !== null) return;
    this.wasCutShort = cutShort;
    this.stoppedAt = this.#fleet.clock.now();
    for (const [member, account] of this.#accounts) {
      if (member.isGone) continue;
      account.orders.push([]);
      member.send({ type: "stop", ...addressOf(this.terms) });
    }
  }

  /** While the stage runs, whatever is due but unreported counts as lost, as it would be in a crash. */
  counts(now: number): Map<Member, RequestCounts> {
    const until = this.stoppedAt ?? (this.endedAt === null ? now : Infinity);
    const due = until === Infinity ? ENDLESS : dueBy(this.terms, until);
    return new Map([...this.#accounts].map(([member, account]) => {
      const { started, succeeded, failed, cancelled, ...others } = account.reported;
      const ends = { succeeded, failed, cancelled };
      // An arrival whose dataset row is unusable has no request, so it does not count as unsent.
      const owned = this.#isTimedLoop
        ? 0
        : account.ownedBelow(account.dueAtStop ?? due) - others.times_left_empty;
      const isUnknown = account.isMissing || (this.endedAt === null && !member.isGone);
      if (!sessionTermsOf(this.terms.shape)) {
        // A batch deals again what an agent did not finish, so those rows are counted where they end.
        const isBatch = this.terms.shape.kind === "batch";
        const planned = isBatch ? succeeded + failed + cancelled : Math.max(owned, started);
        return [member, fatesOf(planned, ends, isUnknown)];
      }
      const sessions = fatesOf(Math.max(owned, others.sessions_started), {
        succeeded: others.sessions_succeeded,
        failed: others.sessions_failed,
        cancelled: others.sessions_cancelled,
      }, isUnknown);
      // A session's request is planned once it falls due, which only its agent sees.
      return [member, { ...fatesOf(started + others.calls_unsent, ends, isUnknown), sessions }];
    }));
  }

  onNotice(member: Member, notice: Notice): void {
    const account = this.#accounts.get(member);
    if (account === undefined || !concerns(notice, this.terms.workload)) return;
    if ("stage" in notice && notice.stage !== this.terms.stage) return;
    if (notice.type === "delta") {
      account.add(notice);
      this.#listener.onDelta(member, notice);
    } else if (notice.type === "drained") {
      account.drainedOrders = notice.orders;
      account.dueAtStop = notice.due;
    } else if (this.stoppedAt === null) this.#handovers.onNotice(account, notice);
  }

  onGone(member: Member): void {
    const account = this.#accounts.get(member);
    if (account === undefined) return;
    const { schedule, startAt } = this.terms;
    // The member has paced itself by its own clock since the start, and that may have run ahead.
    const elapsedMs = this.#fleet.clock.now() + this.#fleet.leadMs - startAt;
    const handoverAt = startAt + elapsedMs * (1 + CLOCK_DRIFT);
    // Once a closed loop has begun, there is no instant after which an index is surely unsent.
    const isKnown = schedule !== null || handoverAt < startAt;
    const cut = member.state === "lost" && isKnown ? dueBy(this.terms, handoverAt) : null;
    // It may never have heard of the stop, and gone on sending until now.
    if (this.stoppedAt !== null) account.dueAtStop ??= cut;
    else this.#handovers.onGone(account, cut);
  }

  onJoined(joiner: Member): void {
    if (this.stoppedAt !== null || this.#fleet.clock.now() > this.#sendsUntil + CATCH_UP_MS) return;
    this.#open(joiner, { stripes: this.#stripesForJoiner(), slots: this.#isCapped ? 0 : null });
    this.#handovers.onJoined(joiner);
  }

  onTick(now: number): void {
    const fleet = this.#fleet;
    if (fleet.isDeserted) this.stop();
    if (this.stoppedAt === null) this.#handovers.onTick(now);
    const present = [...this.#accounts.values()].filter(({ member }) => !member.isGone);
    if (present.some(({ isDrained }) => !isDrained)) return;
    const { schedule } = this.terms;
    const mayGetHelp = present.length === 0 ||
      (this.#handovers.hasStranded && (this.#isTimedLoop || fleet.isRefilling));
    if (this.stoppedAt === null && now < this.#sendsUntil && (schedule || mayGetHelp)) return;
    // A leaving member reports itself drained though it has work left, so wait until it is gone.
    if (schedule === null && present.some(({ member }) => member.state === "leaving")) return;
    this.endedAt = now;
    fleet.observers.delete(this);
    for (const { member } of present) member.send({ type: "forget", ...addressOf(this.terms) });
    this.#ended.resolve();
  }

  get #sendsUntil(): number {
    return this.terms.startAt + durationMsOf(this.terms);
  }

  get #isTimedLoop(): boolean {
    const { shape } = this.terms;
    return shape.kind === "concurrent" && shape.duration !== null;
  }

  #open(member: Member, grant: Grant): void {
    const { schedule: _, ...order } = this.terms;
    this.#accounts.set(member, new Account(member, addressOf(order), grant));
    member.send({ type: "stage", ...order, startAt: order.startAt + member.sync.offset, grant });
  }

  #stripesForJoiner(): Stripe[] {
    const { shape } = this.terms;
    if (shape.kind !== "concurrent" || shape.num_requests !== null) return [];
    const first = JOINER_BLOCKS.first + JOINER_BLOCKS.size * this.#joiners++;
    return [{ first, step: 1, end: first + JOINER_BLOCKS.size }];
  }
}
