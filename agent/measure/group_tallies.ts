import { ReplicaNames } from "../../shared/metrics/groups.ts";
import { Tally } from "../../shared/metrics/tally.ts";
import type { Delta } from "../../shared/protocol/messages.ts";

/**
 * Well above the report's limit, so that no agent files under "(other)" a replica that the report
 * names.
 */
const MAX_REPLICAS = 500;

/** What an agent has measured since its last delta, by adapter and replica. */
export class GroupTallies {
  /** For what belongs to no adapter and no replica. */
  readonly plain: Tally;
  readonly #byAdapter = new Map<string | null, Map<string | null, Tally>>();
  readonly #names = new ReplicaNames(MAX_REPLICAS);

  constructor(maxMessages: number) {
    this.plain = new Tally(maxMessages);
  }

  of(adapter: string | null, replica: string | null): Tally {
    if (adapter === null && replica === null) return this.plain;
    let byReplica = this.#byAdapter.get(adapter);
    if (byReplica === undefined) this.#byAdapter.set(adapter, byReplica = new Map());
    const name = replica === null ? null : this.#names.admit(replica);
    let tally = byReplica.get(name);
    if (tally === undefined) byReplica.set(name, tally = new Tally(this.plain.maxMessages));
    return tally;
  }

  /** Empties the tallies, and lets go of those that were not used. */
  take(): Delta["tallies"] {
    const taken: Delta["tallies"] = [{ group: {}, tally: this.plain.toSparse() }];
    this.plain.clear();
    for (const [adapter, byReplica] of this.#byAdapter) {
      for (const [replica, tally] of byReplica) {
        const sparse = tally.toSparse();
        const group = {
          ...(adapter !== null && { adapter }),
          ...(replica !== null && { replica }),
        };
        if (Object.keys({ ...sparse.counters, ...sparse.histograms }).length > 0) {
          taken.push({ group, tally: sparse });
        } else byReplica.delete(replica);
        tally.clear();
      }
    }
    return taken;
  }
}
