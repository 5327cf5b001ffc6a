import { type RequestCounts, sumRequests } from "../../../shared/metrics/request_counts.ts";
import type { Fleet } from "../fleet.ts";
import type { Member } from "../member.ts";
import type { Part } from "../stage_parts.ts";
import { type LedgerListener, StageLedger } from "./stage_ledger.ts";
import { durationMsOf, type StageTerms } from "./terms.ts";

/** A stage of the whole plan: a ledger for each workload that has a part in it, and their sums. */
export class StageBooks {
  /** Of the whole stage, which has no one schedule. */
  readonly terms: Omit<StageTerms, "schedule">;
  /** For how long it sends; Infinity where only a count of requests ends it. */
  readonly durationMs: number;
  readonly ledgers: readonly StageLedger[];
  readonly ended: Promise<unknown>;

  constructor(
    fleet: Fleet,
    terms: StageBooks["terms"],
    parts: readonly Part[],
    listener: LedgerListener,
  ) {
    this.terms = terms;
    this.ledgers = parts.map(({ workload, shares, shape, schedule, grants, extras }) =>
      new StageLedger(
        fleet,
        shares,
        { ...terms, ...extras, workload, shape, schedule },
        grants,
        listener,
      )
    );
    this.durationMs = durationMsOf(this.ledgers[0]!.terms);
    this.ended = Promise.all(this.ledgers.map(({ ended }) => ended));
  }

  /** On the coordinator's clock; null until then. */
  get stoppedAt(): number | null {
    return this.ledgers.find(({ stoppedAt }) => stoppedAt !== null)?.stoppedAt ?? null;
  }

  get endedAt(): number | null {
    const times = this.ledgers.map(({ endedAt }) => endedAt);
    return times.every((time) => time !== null) ? Math.max(...times) : null;
  }

  get wasCutShort(): boolean {
    return this.ledgers.some(({ wasCutShort }) => wasCutShort);
  }

  of(workload: string | undefined): StageLedger | undefined {
    return this.ledgers.find(({ terms }) => terms.workload === workload);
  }

  stop(): void {
    for (const ledger of this.ledgers) ledger.stop();
  }

  counts(now: number): Map<Member, RequestCounts> {
    const sums = new Map<Member, RequestCounts>();
    for (const [member, requests] of this.ledgers.flatMap((ledger) => [...ledger.counts(now)])) {
      const earlier = sums.get(member);
      sums.set(member, earlier ? sumRequests([{ requests: earlier }, { requests }]) : requests);
    }
    return sums;
  }
}
