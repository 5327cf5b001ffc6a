import { clip, printable } from "../../../shared/text.ts";
import { samplesFor } from "../../judge/conclusions/ruling.ts";
import { histogramOf, scaleOf } from "../../report/distribution.ts";
import { formatNumber, formatShape, toSixDigits } from "../../report/numbers.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import type { Chart, Line } from "../elements/chart.ts";

const LATENCIES = [
  ["ttft", "Time to first token"],
  ["tpot", "Time per output token"],
  ["request_latency", "Request latency"],
] as const;
type Latency = typeof LATENCIES[number][0];

const PERCENTS = [0, 10, 25, 40, 50, 60, 70, 80, 85, 90, 93, 95, 97, 98, 99, 99.5, 99.7, 99.9];
const MAX_CURVES = 12;

const COLORS = 10;
/** Parts with equal shares have the same line, and must show through each other. */
const DASHES = [undefined, [9, 3], [2, 3]];
const MAX_LABEL_LENGTH = 40;

/** The line of a region or a workload, which is the same on every chart. */
export function styleOf(name: string, at: number): Omit<Line, "values"> {
  const label = printable(clip(name, MAX_LABEL_LENGTH));
  return { label, color: `region-${at % COLORS}`, dash: DASHES[at % DASHES.length] };
}

export function hasData({ lines }: Pick<Chart, "lines">): boolean {
  return lines.some(({ values }) => values.some((value) => value !== null));
}

function measuredStages({ stages }: Report): ReportStage[] {
  return stages.filter((stage) => !stage.warmup && stage.requests_per_sec !== null);
}

function limitOf(stages: readonly ReportStage[], subject: string): Chart["limit"] {
  const found = stages[0]?.thresholds
    .find(({ threshold }) => new RegExp(`^${subject}\\.p(50|99)\\s*<`).test(threshold));
  return found && { label: found.threshold, value: found.limit };
}

export function throughputCharts(report: Report): Chart[] {
  const stages = measuredStages(report).sort((a, b) => a.requests_per_sec! - b.requests_per_sec!);
  if (stages.length < 2) return [];
  return LATENCIES.map(([metric, title]): Chart => ({
    id: `throughput-${metric}`,
    title,
    axis: "throughput",
    unit: "seconds",
    x: stages.map((stage) => stage.requests_per_sec!),
    stages: stages.map((stage) => stage.index),
    names: stages.map(({ index, shape, requests_per_sec }) =>
      `Stage ${index} (${formatShape(shape)}): ${formatNumber(requests_per_sec)} requests/s`
    ),
    lines: ([["p50", "first"], ["p99", "second"]] as const).map(([label, color]) => (
      { label, color, values: stages.map((stage) => toSixDigits(stage[metric]?.[label])) }
    )),
    limit: limitOf(stages, metric),
  })).filter(hasData);
}

/** The charts of throughput, with a line for each workload in place of the blend's. */
export function workloadCharts(report: Report): Chart[] {
  const names = Object.keys(report.workloads ?? {});
  return throughputCharts(report).map(({ id, title, limit: _ofBlend, ...chart }): Chart => {
    const metric = id.replace("throughput-", "") as Latency;
    const stages = chart.stages!.map((index) => report.stages.find((one) => one.index === index)!);
    const lines = names.map((name, at): Line => ({
      ...styleOf(name, at),
      values: stages.map(({ workloads }) => toSixDigits(workloads?.[name]?.[metric]?.p99)),
    })).filter((line) => hasData({ lines: [line] }));
    const limit = limitOf(stages, `workload:\\S+\\s+${metric}`);
    return { ...chart, id: `workloads-${metric}`, title: `${title}, p99`, lines, limit };
  }).filter(hasData);
}

/** A curve ends where its samples do: p99 takes 100 of them. */
function curveOf(stage: ReportStage, metric: Latency): Line["values"] {
  const histogram = histogramOf(stage, metric);
  if (histogram === null) return PERCENTS.map(() => null);
  return histogram.percentiles(PERCENTS).map((value, at) =>
    histogram.count < samplesFor(Math.max(50, PERCENTS[at]!)) && at > 0
      ? null
      : toSixDigits(value / scaleOf(metric))
  );
}

/** At most `count` of them, evenly spread, with the first and the last. */
function spread<Item>(items: readonly Item[], count: number): readonly Item[] {
  if (items.length <= count) return items;
  const step = (items.length - 1) / (count - 1);
  return Array.from({ length: count }, (_, at) => items[Math.round(at * step)]!);
}

type Curve = Pick<Line, "label" | "color"> & { readonly results: ReportStage };

/** A chart of these curves for each latency that any of them has. */
export function curveCharts(id: string, curves: readonly Curve[]): Chart[] {
  return LATENCIES.map(([metric, title]): Chart => ({
    id: `${id}-${metric}`,
    title,
    axis: "percentile",
    unit: "seconds",
    x: PERCENTS.map((percent) => Math.log10(100 / (100 - percent))),
    names: PERCENTS.map((percent) => percent === 0 ? "min" : `p${percent}`),
    lines: curves.map(({ results, ...line }) => ({ ...line, values: curveOf(results, metric) })),
  })).filter(hasData);
}

export function percentileCharts(report: Report): Chart[] {
  const stages = spread(measuredStages(report), MAX_CURVES);
  return curveCharts(
    "percentiles",
    stages.map((stage, at) => ({
      label: `${stage.index}: ${formatShape(stage.shape)}`,
      color: at / Math.max(1, stages.length - 1),
      results: stage,
    })),
  );
}
