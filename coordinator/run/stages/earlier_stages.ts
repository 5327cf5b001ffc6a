import { sumOf } from "../../../shared/collections.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";

/** Counts what earlier stages sent, since some workloads repeat their prompts in every stage. */
export class EarlierStages {
  readonly #most = new Map<string | undefined, number>();
  readonly #open = new Set<StageLedger>();

  add(ledgers: readonly StageLedger[]): void {
    for (const ledger of ledgers) this.#open.add(ledger);
  }

  /** The most requests that any of them will have sent for a workload by `time`. */
  mostSent(workload: string | undefined, time: number): number {
    let most = this.#most.get(workload) ?? 0;
    for (const ledger of this.#open) {
      if (ledger.terms.workload !== workload) continue;
      const counts = [...ledger.counts(time).values()];
      most = Math.max(most, sumOf(counts, ({ planned, unsent }) => planned - unsent));
      if (ledger.endedAt !== null) this.#open.delete(ledger);
    }
    this.#most.set(workload, most);
    return most;
  }
}
