import { entryOf, tabulate } from "../../shared/collections.ts";
import { EXEMPLAR_KINDS, Ranking } from "../../shared/metrics/exemplars.ts";
import { QueueTrend } from "../../shared/metrics/queue_trend.ts";
import { type RequestCounts, sumRequests } from "../../shared/metrics/request_counts.ts";
import { OVERFLOW_LABEL, type Span, widen } from "../../shared/metrics/tally.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { Member } from "../fleet/member.ts";
import type { StageLedger } from "../fleet/ledger/stage_ledger.ts";
import type { Timestamps } from "../../shared/protocol/timestamps.ts";
import { AgentHealth } from "./agent_health.ts";
import { Cells } from "./cells.ts";
import { fellBehind, overrunMs, queueGrowth } from "./queue_growth.ts";
import type { SentExemplar, StageRecord } from "./record.ts";
import type { Recoveries } from "./time/recovery.ts";

function total(counts: readonly (readonly [Member, RequestCounts])[]): RequestCounts {
  return sumRequests(counts.map(([, requests]) => ({ requests })));
}

/** Merges the deltas of one stage into its cells. */
export class StageResults {
  readonly #exemplars = tabulate(EXEMPLAR_KINDS, (kind) => new Ranking<SentExemplar>(kind));
  readonly #trend = new QueueTrend();
  readonly #regionTrends = new Map<string, QueueTrend>();
  readonly #health = new Map<Member, AgentHealth>();
  readonly #errorSpans = new Map<string, Span>();

  readonly recoveries: Recoveries | undefined;
  readonly #cells: Cells;
  readonly #overlaps: boolean;

  constructor(
    readonly index: number,
    readonly warmup: boolean,
    { cells = new Cells(), overlaps = false, recoveries }: Partial<
      Pick<StageRecord, "cells" | "overlaps" | "recoveries">
    > = {},
  ) {
    this.#cells = cells;
    this.#overlaps = overlaps;
    this.recoveries = recoveries;
  }

  add(member: Member, delta: Delta, timestamps?: Timestamps): void {
    if (delta.trend) {
      this.#trend.add(delta.trend);
      entryOf(this.#regionTrends, member.region, () => new QueueTrend()).add(delta.trend);
    }
    for (const kind of EXEMPLAR_KINDS) {
      for (const exemplar of delta.exemplars?.[kind] ?? []) {
        this.#exemplars[kind].add({ agent: member.id, region: member.region, ...exemplar });
      }
    }
    const health = entryOf(this.#health, member, () => new AgentHealth(member.id, timestamps));
    for (const { group, tally } of delta.tallies) {
      this.#cells.add({ ...group, region: member.region }, tally);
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

  record(ledger: StageLedger, now: number): StageRecord {
    const { shape, schedule, startAt, runOffsetMs } = ledger.terms;
    const counts = [...ledger.counts(now)];
    const regions = [...Map.groupBy(counts, ([member]) => member.region)].map(([name, part]) =>
      [name, {
        requests: total(part),
        tally: this.#cells.select({ region: name }),
        slots: ledger.slotsByRegion.get(name) ?? 0,
        overrunMs: this.#regionTrends.has(name) ? overrunMs(this.#regionTrends.get(name)!) : 0,
      }] as const
    );
    const runSeconds = (time: number): number => (runOffsetMs + Math.max(0, time - startAt)) / 1000;
    return {
      index: this.index,
      shape,
      warmup: this.warmup,
      start: runSeconds(startAt),
      end: ledger.endedAt === null ? null : runSeconds(ledger.endedAt),
      scheduleSeconds: schedule && schedule.durationMs / 1000,
      overlaps: this.#overlaps,
      stopped: ledger.wasCutShort,
      uncounted: ledger.isUncounted,
      requests: total(counts),
      tally: this.#cells.select(),
      regions: new Map(regions),
      cells: this.#cells,
      recoveries: this.recoveries,
      exemplars: tabulate(EXEMPLAR_KINDS, (kind) => this.#exemplars[kind].items),
      clientLimits: [...this.#health.values()].flatMap((health) => health.limits()),
      overrunMs: overrunMs(this.#trend),
      fellBehind: fellBehind(this.#trend),
      errorSpans: this.#errorSpans,
      queueGrowth: shape.kind === "rate" && shape.rate === shape.end_rate
        ? queueGrowth(this.#trend, shape.duration)
        : null,
    };
  }
}
