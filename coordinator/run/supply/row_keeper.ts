import { sumOf } from "../../../shared/collections.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { Fleet, FleetObserver } from "../../fleet/fleet.ts";
import { CATCH_UP_MS } from "../../fleet/ledger/handovers.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import { dueBy } from "../../fleet/ledger/terms.ts";
import type { Member, Notice } from "../../fleet/member.ts";
import type { Deal } from "../../fleet/stage_parts.ts";
import type { StageRecord } from "../../results/record.ts";
import { PinnedDealer } from "./pinned_dealer.ts";
import { RowDemand } from "./row_demand.ts";
import type { RowSupply } from "./row_supply.ts";
import type { RowsInOrder } from "./rows_in_order.ts";

interface KeeperOptions {
  readonly fleet: Fleet;
  readonly rows: RowSupply;
  /** Rows cost little to prepare, so more are dealt all through a stage. */
  readonly topsUp?: boolean;
  readonly signal: AbortSignal;
  onError(error: unknown): void;
}

/** A joiner starts with rows for this much of the schedule. The rest follow while it sends. */
const HEAD_START_MS = 1000;
/** An agent that has been silent for this long would hold up the rows of the others. */
const SILENT_MS = 2000;
const TOP_UP_MS = 500;

/**
 * Supplies agents with rows before their stages, and during them when one takes over from another.
 */
export class RowKeeper implements FleetObserver {
  readonly #options: KeeperOptions;
  readonly #demand = new RowDemand();
  #ledgers: StageLedger[] = [];
  #isStale = false;
  #isFilling = false;
  #filledAt = 0;

  constructor(options: KeeperOptions) {
    this.#options = options;
    options.fleet.observers.add(this);
  }

  /** Deals a stage's first rows by index. The dealer is then to follow that stage's ledger. */
  async pin(source: RowsInOrder, stage: number, { schedule, grants }: Deal): Promise<PinnedDealer> {
    const { fleet, rows: supply, signal, onError } = this.#options;
    const count = schedule!.count;
    const dealer = new PinnedDealer({ fleet, supply, source, stage, count, onError });
    await dealer.prime(grants, signal);
    return dealer;
  }

  /** Reserves come second, so that they take no row from an agent that is sure to need it. */
  async supply(deals: readonly Deal[]): Promise<void> {
    const { rows, signal } = this.#options;
    const [needs, withReserves] = [new Map<Member, number>(), new Map<Member, number>()];
    for (const { shape, grants } of deals) {
      for (const [member, grant] of grants) {
        const need = this.#demand.rowsFor(shape, grant);
        const reserve = this.#demand.reserveFor(shape, grant);
        needs.set(member, (needs.get(member) ?? 0) + need);
        withReserves.set(member, (withReserves.get(member) ?? 0) + need + reserve);
      }
    }
    await rows.fill(needs, signal);
    if ([...needs].some(([member, need]) => withReserves.get(member)! > need)) {
      await rows.fill(withReserves, signal);
    }
  }

  /**
   * Watches a stage. Its rows need topping up if the fleet has changed or an earlier stage still
   * uses them.
   */
  follow(ledger: StageLedger): void {
    if (ledger.terms.shape.kind === "batch" || ledger.terms.pinsRows) return;
    this.#ledgers = [...this.#live, ledger];
    const hasChanged = this.#options.fleet.members.some(({ state }) => state !== "active");
    this.#isStale ||= hasChanged || this.#ledgers.length > 1;
  }

  learn(stage: StageRecord): Warning[] {
    return this.#demand.learn(stage, this.#options.rows.isSpent);
  }

  /** Gives a joiner the rows for its first requests. */
  async equip(joiner: Member): Promise<void> {
    const { fleet, rows, signal } = this.#options;
    if (this.#live.length === 0) return;
    const now = fleet.clock.now();
    const soon = sumOf(
      this.#live,
      ({ terms }) =>
        "concurrency" in terms.shape
          ? 2 * terms.shape.concurrency
          : dueBy(terms, now + HEAD_START_MS) - dueBy(terms, now - CATCH_UP_MS),
    );
    const need = Math.max(1, Math.ceil(soon / (fleet.active.length + 1)));
    await rows.fill(new Map([[joiner, need]]), signal, { quiet: true });
  }

  onNotice(_member: Member, { type }: Notice): void {
    this.#isStale ||= type === "leaving" || type === "ceded" || type === "freed";
  }

  onGone(): void {
    this.#isStale = true;
  }

  onJoined(): void {
    this.#isStale = true;
  }

  onTick(now: number): void {
    const { fleet, rows, topsUp = false, signal, onError } = this.#options;
    this.#isStale ||= topsUp && !rows.isSpent && now >= this.#filledAt + TOP_UP_MS;
    if (!this.#isStale || this.#isFilling || this.#live.length === 0) return;
    this.#filledAt = now;
    const fill = (members: readonly Member[]): Promise<void> => {
      const needs = new Map(members.map((member) => [member, this.#needOf(member, now)]));
      return rows.fill(needs, signal, { quiet: true }).catch(onError);
    };
    const { heard = [], silent = [] } = Object.groupBy(
      fleet.members.filter(({ isGone }) => !isGone),
      ({ link }) => now - link.heardAt < SILENT_MS ? "heard" : "silent",
    );
    this.#isStale = false;
    this.#isFilling = true;
    // A silent agent is waited for apart, in case it comes back to the work that it was given.
    for (const member of silent) void fill([member]);
    fill(heard).finally(() => this.#isFilling = false);
  }

  get #live(): StageLedger[] {
    return this.#ledgers.filter(({ stoppedAt, endedAt }) => stoppedAt === null && endedAt === null);
  }

  #needOf(member: Member, now: number): number {
    const demand = this.#demand;
    return sumOf(this.#live, (ledger) => {
      const { shape, startAt } = ledger.terms;
      const stripes = [{ first: 0, step: 1, end: ledger.waitingAt(member) }];
      const grant = { stripes, slots: ledger.slotsOf(member) };
      if (shape.kind !== "concurrent" || shape.duration === null) {
        return demand.rowsFor(shape, grant);
      }
      const duration = shape.duration - Math.max(0, now - startAt) / 1000;
      return duration > 0 ? demand.rowsFor({ ...shape, duration }, grant) : 0;
    });
  }
}
