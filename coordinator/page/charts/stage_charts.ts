import { byLoad, servedBy } from "../../judge/conclusions/knee.ts";
import { samplesFor } from "../../judge/conclusions/ruling.ts";
import { histogramOf, scaleOf } from "../../report/distribution.ts";
import { formatShape, toSixDigits } from "../../report/numbers.ts";
import { levelOf, searchedOf } from "../../results/answers/search.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import type { Chart, Line } from "../elements/chart.ts";
import { hasData, styleOf } from "./lines.ts";
import type { Marks } from "./marks.ts";

const LATENCIES = [
  ["ttft", "Time to first token"],
  ["tpot", "Time per output token"],
  ["request_latency", "Request latency"],
] as const;
type Latency = typeof LATENCIES[number][0];

const PERCENTS = [0, 10, 25, 40, 50, 60, 70, 80, 85, 90, 93, 95, 97, 98, 99, 99.5, 99.7, 99.9];
const MAX_CURVES = 12;
const SEARCH_TITLES = {
  rate: "Requests/s offered",
  concurrency_level: "Requests at once",
  session_rate: "Sessions/s offered",
  concurrent_sessions: "Sessions at once",
};

/** The lightest first. */
function measuredStages({ stages }: Report): ReportStage[] {
  return byLoad(stages).filter((stage) => stage.requests_per_sec !== null);
}

function limitOf(stages: readonly ReportStage[], subject: string): Chart["limit"] {
  const found = stages[0]?.thresholds
    .find(({ threshold }) => new RegExp(`^${subject}\\.p(50|99)\\s*<`).test(threshold));
  return found && { label: found.threshold, value: found.limit };
}

/** A search's steps are placed by their load, since all that are too heavy serve about the same. */
function loadCharts(
  report: Report,
  marks: Marks,
  own: (
    metric: Latency,
    title: string,
    stages: ReportStage[],
  ) => Pick<Chart, "id" | "title" | "lines" | "limit">,
): Chart[] {
  const ordered = measuredStages(report);
  if (ordered.length < 2) return [];
  const placeOf = (stage: ReportStage): number =>
    report.search ? levelOf(stage.shape) ?? 0 : servedBy(stage);
  const stages = ordered.toSorted((a, b) => placeOf(a) - placeOf(b));
  const isSteady = stages.every(({ steady }) => steady);
  const served = `Requests/s served${isSteady ? ", steady" : ""}`;
  return LATENCIES.map(([metric, title]): Chart => ({
    axis: "load",
    xTitle: report.search ? SEARCH_TITLES[searchedOf(report.search).over] : served,
    unit: "seconds",
    x: stages.map((stage) => toSixDigits(placeOf(stage))!),
    spots: stages.map((stage) => ({
      label: formatShape(stage.shape),
      order: ordered.indexOf(stage),
      isHollow: stage.conclusion?.held !== true || stage.conclusion.word === "failing",
      mark: marks.get(stage.index),
    })),
    names: stages.map(({ index, shape, conclusion, steady }) =>
      `${formatShape(shape)} (stage ${index}): ${conclusion?.word}` +
      (steady || report.search ? "" : ", drain included")
    ),
    ...own(metric, title, stages),
  })).filter(hasData);
}

export function throughputCharts(report: Report, marks: Marks): Chart[] {
  return loadCharts(report, marks, (metric, title, stages) => ({
    id: `throughput-${metric}`,
    title,
    lines: ([["p50", "first"], ["p99", "second"]] as const).map(([label, color]) => (
      { label, color, values: stages.map((stage) => toSixDigits(stage[metric]?.[label])) }
    )),
    limit: limitOf(stages, metric),
  }));
}

/** The charts of throughput, with a line for each workload in place of the blend's. */
export function workloadCharts(report: Report, marks: Marks): Chart[] {
  return loadCharts(report, marks, (metric, title, stages) => ({
    id: `workloads-${metric}`,
    title: `${title}, p99`,
    lines: Object.keys(report.workloads ?? {}).map((name, at): Line => ({
      ...styleOf(name, at),
      values: stages.map(({ workloads }) => toSixDigits(workloads?.[name]?.[metric]?.p99)),
    })).filter((line) => hasData({ lines: [line] })),
    limit: limitOf(stages, `workload:\\S+\\s+${metric}`),
  }));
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

type Curve = Pick<Line, "label" | "color" | "isBold"> & { readonly results: ReportStage };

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

/** Where there are too many, those of the answer and of the lightest miss are among the ones kept. */
export function percentileCharts(report: Report, marks: Marks, best: number | null): Chart[] {
  const all = measuredStages(report);
  const miss = all.find(({ conclusion }) => conclusion?.word === "missed");
  const telling = all.filter((one) => one === miss || one.index === best || marks.has(one.index));
  const others = spread(all.filter((one) => !telling.includes(one)), MAX_CURVES - telling.length);
  const stages = all.filter((stage) => telling.includes(stage) || others.includes(stage));
  return curveCharts(
    "percentiles",
    stages.map((stage, at) => ({
      label: `${stage.index}: ${formatShape(stage.shape)}`,
      color: at / Math.max(1, stages.length - 1),
      isBold: stage.index === best && stages.length > 1,
      results: stage,
    })),
  );
}
