import { sum, sumOf, tabulate } from "../../shared/collections.ts";
import { toSixDigits } from "../report/numbers.ts";
import {
  DISTRIBUTIONS,
  type Gauge,
  GAUGES,
  type ServerMetrics,
  type ServerPoint,
  type ServerStatistics,
  type ServerWindow,
  TOTALS,
} from "../report/server_metrics_schema.ts";
import { addTo, type Counts, histogramStatistics } from "./counts.ts";
import type { Round } from "./ledger.ts";
import type { Readings, Span } from "./source.ts";

const MAX_POINTS = 2000;

function levelsOf(rounds: readonly Round[], gauge: Gauge): number[] {
  return rounds.flatMap((round) => round[gauge] ?? []);
}

function meanOf(values: readonly number[]): number | null {
  return values.length === 0 ? null : sum(values) / values.length;
}

/** Percentiles interpolate between samples, as `quantile_over_time` does. */
function levelStatistics(values: readonly number[]): ServerStatistics | null {
  if (values.length === 0) return null;
  const sorted = Float64Array.from(values).sort();
  function at(share: number): number {
    const rank = share * (sorted.length - 1);
    const lower = sorted[Math.floor(rank)]!;
    return lower + (sorted[Math.ceil(rank)]! - lower) * (rank % 1);
  }
  return { count: values.length, mean: meanOf(values), p50: at(0.5), p90: at(0.9), p99: at(0.99) };
}

/** A boundary that two of the spans share need not be clean: its error cancels out in their sum. */
function isExact(spans: readonly Span[]): boolean {
  return spans.every(({ before, after }, at) =>
    before.breaks === after.breaks &&
    (before.clean || before === spans[at - 1]?.after) &&
    (after.clean || after === spans[at + 1]?.before)
  );
}

function windowOf(spans: readonly Span[], rounds: readonly Round[]): ServerWindow {
  const counts: Counts = new Map();
  for (const { before, after } of spans) {
    for (const [key, value] of after.counts) {
      addTo(counts, key, value - (before.counts.get(key) ?? 0));
    }
  }
  // Without a reading during the window, its totals are unknown, and not zero.
  if (spans.every(({ before, after }) => before.readings === after.readings)) counts.clear();
  const inside = spans.flatMap(({ start, end }) =>
    rounds.filter(({ time }) => time >= start && time <= end)
  );
  return {
    seconds: sumOf(spans, ({ start, end }) => end - start) / 1000,
    exact: isExact(spans),
    totals: tabulate(TOTALS, (name) => counts.get(name) ?? null),
    gauges: tabulate(GAUGES, (name) => levelStatistics(levelsOf(inside, name))),
    distributions: tabulate(DISTRIBUTIONS, (name) => histogramStatistics(counts, name)),
  };
}

function pointOf(previous: Round, rounds: readonly Round[], startedAt: number): ServerPoint {
  const last = rounds.at(-1)!;
  const seconds = (last.time - previous.time) / 1000;
  function rate(name: "input_tokens" | "output_tokens"): number | null {
    const total = last[name];
    return total === null || seconds <= 0
      ? null
      : toSixDigits((total - (previous[name] ?? 0)) / seconds);
  }
  return {
    time: (previous.time - startedAt) / 1000,
    seconds,
    running: toSixDigits(meanOf(levelsOf(rounds, "running"))),
    waiting: toSixDigits(meanOf(levelsOf(rounds, "waiting"))),
    kv_cache_usage: toSixDigits(meanOf(levelsOf(rounds, "kv_cache_usage"))),
    input_tokens_per_sec: rate("input_tokens"),
    output_tokens_per_sec: rate("output_tokens"),
  };
}

/** From the last round before `startedAt` to the first after `end`. */
function timelineOf(all: readonly Round[], startedAt: number, end: number): ServerPoint[] {
  const rounds = all.filter((_, at) =>
    (all[at + 1]?.time ?? Infinity) > startedAt && (all[at - 1]?.time ?? -Infinity) < end
  );
  const width = Math.ceil(rounds.length / MAX_POINTS);
  const points: ServerPoint[] = [];
  for (let at = 1; at < rounds.length; at += width) {
    points.push(pointOf(rounds[at - 1]!, rounds.slice(at, at + width), startedAt));
  }
  return points;
}

/** Null if the servers said nothing of use. */
export function summarize(
  source: ServerMetrics["source"],
  { ledger, spans }: Readings,
  startedAt: number,
): ServerMetrics | null {
  const last = spans.at(-1);
  const { rounds } = ledger;
  const hasLevels = rounds.some((round) => GAUGES.some((gauge) => round[gauge] !== null));
  if (last === undefined || (last.after.counts.size === 0 && !hasLevels)) return null;
  const measured = spans.filter(({ warmup }) => !warmup);
  return {
    source,
    replicas: ledger.replicas.size,
    summary: measured.length === 0 ? null : windowOf(measured, rounds),
    stages: spans.map((span) => ({ index: span.index, ...windowOf([span], rounds) })),
    timeline: timelineOf(rounds, startedAt, last.end),
  };
}
