import { entryOf, sumOf, tabulate } from "../../shared/collections.ts";
import type { StageShape } from "../../shared/load/stage.ts";
import type { Group } from "../../shared/metrics/groups.ts";
import { EXEMPLAR_KINDS, Ranking } from "../../shared/metrics/exemplars.ts";
import { QueueTrend } from "../../shared/metrics/queue_trend.ts";
import { type RequestCounts, sumRequests } from "../../shared/metrics/request_counts.ts";
import { OVERFLOW_LABEL, type Span, widen } from "../../shared/metrics/tally.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { Member } from "../fleet/member.ts";
import type { StageBooks } from "../fleet/ledger/stage_books.ts";
import type { StageLedger } from "../fleet/ledger/stage_ledger.ts";
import type { Timestamps } from "../../shared/protocol/timestamps.ts";
import { AgentHealth } from "./agent_health.ts";
import { Cells } from "./cells.ts";
import { fellBehind, overrunMs, queueGrowth, sessionQueueGrowth } from "./queue_growth.ts";
import type { SentExemplar, StageRecord, WorkloadResults } from "./record.ts";
import type { Recoveries } from "./time/recovery.ts";

function total(counts: readonly (readonly [Member, RequestCounts])[]): RequestCounts {
  return sumRequests(counts.map(([, requests]) => ({ requests })));
}

/** Merges the deltas of one stage into its cells. */
export class StageResults {
  readonly #exemplars = tabulate(EXEMPLAR_KINDS, (kind) => new Ranking<SentExemplar>(kind));
  readonly #trends = new Map<string, QueueTrend>();
  readonly #health = new Map<Member, AgentHealth>();
  readonly #errorSpans = new Map<string, Span>();

  readonly recoveries: Recoveries | undefined;
  readonly #cells: Cells;
  readonly #overlaps: boolean;
  readonly #workloads: readonly string[];

  constructor(
    readonly index: number,
    readonly warmup: boolean,
    { cells = new Cells(), overlaps = false, recoveries, workloads = [] }: Partial<
      Pick<StageRecord, "cells" | "overlaps" | "recoveries"> & { workloads: readonly string[] }
    > = {},
  ) {
    this.#cells = cells;
    this.#overlaps = overlaps;
    this.#workloads = workloads;
    this.recoveries = recoveries;
  }

  add(member: Member, delta: Delta, timestamps?: Timestamps): void {
    const [{ region }, { workload, trend }] = [member, delta];
    if (trend) {
      const groups: Group[] = [{}, { region }];
      if (workload !== undefined) groups.push({ workload }, { region, workload });
      for (const group of groups) this.#trendOf(group).add(trend);
    }
    for (const kind of EXEMPLAR_KINDS) {
      for (const exemplar of delta.exemplars?.[kind] ?? []) {
        this.#exemplars[kind].add({
          agent: member.id,
          region,
          ...workload && { workload },
          ...exemplar,
        });
      }
    }
    const health = entryOf(this.#health, member, () => new AgentHealth(member.id, timestamps));
    for (const { group, tally } of delta.tallies) {
      this.#cells.add({ ...group, region, workload }, tally);
      health.add(tally, delta.records.length > 0);
      for (const { label } of tally.failures) this.#noteError(label, delta.second);
    }
  }

  #noteError(label: string, second: number): void {
    // The tally bounds the number of causes.
    const key = this.#cells.select().failures.has(label) ? label : OVERFLOW_LABEL;
    const span = entryOf(this.#errorSpans, key, () => ({ first: Infinity, last: -Infinity }));
    widen(span, second, second + 1);
  }

  record(books: StageBooks, now: number): StageRecord {
    const { shape, startAt, runOffsetMs } = books.terms;
    const { schedule } = books.ledgers[0]!.terms;
    const runSeconds = (time: number): number => (runOffsetMs + Math.max(0, time - startAt)) / 1000;
    const { slots: _, queueGrowth, ...whole } = this.#partOf(books.ledgers, shape, now);
    const workloads = new Map(this.#workloads.map((workload) => {
      const ledger = books.of(workload);
      const own = this.#partOf(ledger ? [ledger] : [], shape, now, workload);
      return [workload, { ...own, shape: ledger?.terms.shape ?? null }];
    }));
    // One workload's growing queue can be lost in the spread of all their latencies.
    const growths = [...workloads.values()].flatMap((part) => part.queueGrowth ?? []);
    return {
      index: this.index,
      shape,
      warmup: this.warmup,
      start: runSeconds(startAt),
      end: books.endedAt === null ? null : runSeconds(books.endedAt),
      scheduleSeconds: schedule && schedule.durationMs / 1000,
      overlaps: this.#overlaps,
      stopped: books.wasCutShort,
      ...whole,
      ...workloads.size > 0 && { workloads },
      cells: this.#cells,
      recoveries: this.recoveries,
      exemplars: tabulate(EXEMPLAR_KINDS, (kind) => this.#exemplars[kind].items),
      clientLimits: [...this.#health.values()].flatMap((health) => health.limits()),
      fellBehind: shape.kind === "rate" &&
        [...workloads.keys(), undefined].some((workload) =>
          fellBehind(this.#trendOf({ workload }), shape.duration)
        ),
      errorSpans: this.#errorSpans,
      queueGrowth: queueGrowth ?? (growths.length > 0 ? Math.max(...growths) : null),
    };
  }

  #trendOf({ region, workload }: Group): QueueTrend {
    return entryOf(this.#trends, JSON.stringify([region, workload]), () => new QueueTrend());
  }

  /** Of one workload, or with none named, of them all. */
  #partOf(
    ledgers: readonly StageLedger[],
    shape: StageShape,
    now: number,
    workload?: string,
  ): Omit<WorkloadResults, "shape"> {
    const counts = ledgers.flatMap((ledger) => [...ledger.counts(now)]);
    const regions = [...Map.groupBy(counts, ([member]) => member.region)].map(([region, part]) =>
      [region, {
        requests: total(part),
        tally: this.#cells.select({ region, workload }),
        slots: sumOf(ledgers, ({ slotsByRegion }) => slotsByRegion.get(region) ?? 0),
        overrunMs: overrunMs(this.#trendOf({ region, workload })),
      }] as const
    );
    const trend = this.#trendOf({ workload });
    const tally = this.#cells.select({ workload });
    return {
      requests: total(counts),
      tally,
      regions: new Map(regions),
      slots: sumOf(regions, ([, { slots }]) => slots),
      uncounted: ledgers.some(({ isUncounted }) => isUncounted),
      overrunMs: overrunMs(trend),
      queueGrowth: shape.kind !== "rate" || shape.rate !== shape.end_rate
        ? null
        : shape.sessions
        ? sessionQueueGrowth(trend, shape.duration, tally.progress)
        : queueGrowth(trend, shape.duration),
    };
  }
}
