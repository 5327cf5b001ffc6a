import { sessionTermsOf } from "../../../shared/load/stage.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { DealtSession } from "../../../shared/sessions/session.ts";
import type { SessionCorpus } from "../../data/sessions/session_corpus.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import type { Deal } from "../../fleet/stage_parts.ts";
import type { WorkloadState } from "../../results/workload_state.ts";
import { SessionDealer } from "./session_dealer.ts";
import { SessionOrder } from "./session_order.ts";

interface SupplyParts {
  readonly fleet: Fleet;
  readonly corpus: SessionCorpus;
  readonly plan: Plan;
  readonly state: Pick<WorkloadState, "workload" | "activity">;
  onError(error: unknown): void;
}

/** Takes one workload's sessions from its corpus to the agents, stage after stage. */
export class SessionSupply {
  readonly #parts: SupplyParts;
  readonly order: SessionOrder;
  #primed: SessionDealer | null = null;

  constructor(parts: SupplyParts) {
    this.#parts = parts;
    this.order = new SessionOrder(parts.corpus, parts.plan, parts.state.workload);
  }

  /**
   * Sends the next stage's first sessions. Under `drain: false`, later stages are dealt early and
   * need none.
   */
  async prime(stage: number, deal: Deal, signal: AbortSignal): Promise<void> {
    this.#primed = this.#dealerFor(stage, deal);
    await this.#primed?.prime(
      signal,
      (dealt, all) => this.#parts.state.activity = `Preparing sessions: ${dealt} of ${all}`,
    );
  }

  follow(ledger: StageLedger, deal: Deal): void {
    (this.#primed ?? this.#dealerFor(ledger.terms.stage, deal))?.follow(ledger);
    this.#primed = null;
  }

  /** The corpus's first sessions, without taking them from any stage. */
  first(count: number): Promise<DealtSession[]> {
    const length = Math.min(count, this.#parts.corpus.count);
    return Promise.all(Array.from({ length }, (_, at) => this.order.read(at, 0, at)));
  }

  /** Null for an idle stage. */
  #dealerFor(stage: number, deal: Deal): SessionDealer | null {
    if (!sessionTermsOf(deal.shape)) return null;
    const { fleet, state: { workload }, onError } = this.#parts;
    const address = { stage, workload };
    return new SessionDealer({ fleet, order: this.order, address, deal, onError });
  }
}
