import { entryOf, sum } from "../../shared/collections.ts";
import type { DistributionName } from "../../shared/metrics/catalog.ts";
import { type RequestCounts, sumRequests } from "../../shared/metrics/request_counts.ts";
import { Tally } from "../../shared/metrics/tally.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { Member } from "../fleet/member.ts";
import type { AgentRecord } from "./record.ts";

export const AGENT_DISTRIBUTIONS: readonly DistributionName[] = [
  "ttft",
  "request_latency",
  "schedule_delay",
  "connect_time",
  "event_loop_lag",
  "input_tokens",
  "output_tokens",
];

/** What one agent did in some stages that are not warm-ups. */
interface Part {
  readonly tally: Tally;
  /** Summed over the stages that have ended. */
  requests: RequestCounts;
}

interface Book extends Part {
  readiness: AgentRecord["readiness"];
  /** By workload. */
  readonly inFlight: Map<string | undefined, number>;
}

type StageCounts = ReadonlyMap<Member, RequestCounts>;

interface Times {
  readonly now: number;
  /**
   * On the coordinator's monotonic clock: the run's start. `epoch` turns that clock into wall time.
   */
  readonly startAt: number | null;
  readonly epoch: number;
}

function partFrom(before?: AgentRecord): Part {
  const tally = new Tally();
  if (before) tally.add(before.tally.toSparse(), AGENT_DISTRIBUTIONS);
  return { tally, requests: before?.requests ?? sumRequests([]) };
}

/** Each agent's own figures over a run. */
export class AgentBooks {
  readonly #earlier: readonly AgentRecord[];
  readonly #stagesOverlap: boolean;
  readonly #books = new Map<Member, Book>();
  /**
   * Used only where stages overlap: each agent's sum over the stages that a resumed run would keep,
   * and its part of each later stage.
   */
  readonly #keptParts = new Map<Member, Part>();
  readonly #openParts = new Map<number, Map<Member, Part>>();

  /** `earlier` holds the agents of a resumed run's earlier tries. */
  constructor(earlier: readonly AgentRecord[], stagesOverlap: boolean) {
    this.#earlier = earlier;
    this.#stagesOverlap = stagesOverlap;
  }

  enrol(members: readonly Member[]): void {
    for (const member of members) {
      const before = this.#earlier.find(({ id }) => id === member.id);
      this.#books.set(member, { ...partFrom(before), readiness: null, inFlight: new Map() });
      if (this.#stagesOverlap) this.#keptParts.set(member, partFrom(before));
    }
  }

  readinessOf(member: Member): AgentRecord["readiness"] {
    return this.#books.get(member)!.readiness;
  }

  setReadiness(member: Member, readiness: AgentRecord["readiness"]): void {
    this.#books.get(member)!.readiness = readiness;
  }

  addDelta(member: Member, delta: Delta, stage: { index: number; warmup: boolean }): void {
    const book = this.#books.get(member)!;
    if (delta.inFlight !== null) book.inFlight.set(delta.workload, delta.inFlight);
    if (stage.warmup) return;
    const part = this.#openPart(member, stage.index);
    for (const { tally } of delta.tallies) {
      book.tally.add(tally, AGENT_DISTRIBUTIONS);
      part?.tally.add(tally, AGENT_DISTRIBUTIONS);
    }
  }

  endStage(stage: number, counts: StageCounts): void {
    for (const [member, requests] of counts) {
      const book = this.#books.get(member)!;
      book.requests = sumRequests([book, { requests }]);
      const part = this.#openPart(member, stage);
      if (part) part.requests = requests;
    }
  }

  /** This stage and all before it have run to their end, so a resumed run would keep it. */
  keepStage(stage: number): void {
    for (const [member, part] of this.#openParts.get(stage) ?? []) {
      const kept = this.#keptParts.get(member)!;
      kept.tally.add(part.tally.toSparse(), AGENT_DISTRIBUTIONS);
      kept.requests = sumRequests([kept, part]);
    }
    this.#openParts.delete(stage);
  }

  /** The records without what overlapping later stages have added. */
  overKeptStages(records: readonly AgentRecord[]): AgentRecord[] {
    const parts = new Map([...this.#keptParts].map(([{ id }, part]) => [id, part]));
    return records.map((agent) => ({ ...agent, ...parts.get(agent.id) }));
  }

  /** `running` holds the counts of the stages that are under way. */
  records(running: readonly StageCounts[], times: Times): AgentRecord[] {
    return [...this.#books].map(([member, book]) => {
      const parts = running.flatMap((counts) => counts.get(member) ?? []);
      const requests = sumRequests([book, ...parts.map((requests) => ({ requests }))]);
      return recordOf(member, { ...book, requests }, times);
    });
  }

  #openPart(member: Member, stage: number): Part | undefined {
    if (!this.#stagesOverlap) return undefined;
    return entryOf(entryOf(this.#openParts, stage, () => new Map()), member, () => partFrom());
  }
}

function recordOf(member: Member, book: Book, { now, startAt, epoch }: Times): AgentRecord {
  const { tally, requests, readiness, inFlight } = book;
  const { id, region, weight, info, state, sync, link } = member;
  const inRun = (time: number | null): number | null =>
    time === null ? null : (time - (startAt ?? now)) / 1000;
  return {
    id,
    region,
    weight,
    version: info.version,
    state: state === "joining" ? "active" : state,
    readiness,
    joinedAt: inRun(member.joinedAt),
    replaced: member.predecessor?.id ?? null,
    goneAt: inRun(member.goneAt),
    clockOffset: (info.epoch + sync.offset - epoch) / 1000,
    clockUncertainty: sync.roundTrip / 2 / 1000,
    inFlight: member.isGone ? 0 : sum([...inFlight.values()]),
    silence: (now - link.heardAt) / 1000,
    requests,
    tally,
  };
}
