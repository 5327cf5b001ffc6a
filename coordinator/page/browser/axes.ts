/// <reference lib="dom" />
import type uPlot from "uplot";
import { formatInUnit, formatNumber, formatTimeOfDay } from "../../report/numbers.ts";
import { type Chart, elapsedAt, type TimeAxis } from "../elements/chart.ts";
import { FONT, themeColor } from "./paint.ts";
import { shownStretch } from "./zoom.ts";

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800]
  .concat([1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => hours * 3600));
const PERCENTILE_TICKS = new Map([[Math.log10(2), "p50"], [1, "p90"], [2, "p99"], [3, "p99.9"]]);
/** Latencies that span more than this factor get a logarithmic axis. */
const LINEAR_SPAN = 30;

/** "0:05", "12:00", "1:02:03". */
export function formatClock(time: number): string {
  const two = (value: number): string => String(Math.floor(value) % 60).padStart(2, "0");
  const hours = Math.floor(time / 3600);
  return `${hours > 0 ? `${hours}:${two(time / 60)}` : Math.floor(time / 60)}:${two(time)}`;
}

export function isLogarithmic({ unit, axis, lines }: Chart): boolean {
  if (unit !== "seconds" || axis === "time") return false;
  const values = lines.flatMap((line) => line.values).filter((value) => value !== null);
  const least = Math.min(...values);
  return least > 0 && Math.max(...values) > least * LINEAR_SPAN;
}

function axisStyle(): uPlot.Axis {
  return {
    stroke: () => themeColor("muted"),
    font: `11px ${FONT}`,
    labelFont: `11px ${FONT}`,
    grid: { stroke: () => themeColor("line"), width: 1 },
    ticks: { show: false },
  };
}

export function xAxis({ axis, xTitle }: Chart, timeOf: () => TimeAxis): uPlot.Axis {
  const tickOf = (x: number): string => {
    const [{ startedAt }, time] = [timeOf(), elapsedAt(timeOf(), x)];
    return formatClock(time) + (startedAt === null ? "" : `\n${formatTimeOfDay(startedAt, time)}`);
  };
  const own: Record<Chart["axis"], uPlot.Axis> = {
    time: {
      incrs: TIME_STEPS,
      space: 70,
      size: 40,
      lineGap: 1.3,
      values: (_plot, ticks) => ticks.map(tickOf),
    },
    load: { label: xTitle, labelSize: 16, values: (_plot, ticks) => ticks.map(formatNumber) },
    percentile: {
      splits: (_plot, _axis, _min, max) => [...PERCENTILE_TICKS.keys()].filter((x) => x <= max),
      values: (_plot, ticks) => ticks.map((tick) => PERCENTILE_TICKS.get(tick) ?? ""),
    },
  };
  return { ...axisStyle(), size: 24, ...own[axis] };
}

/** 1 and 3 times each power of ten. */
function logTicks(min: number, max: number): number[] {
  const ticks: number[] = [];
  for (let power = Math.floor(Math.log10(min)); 10 ** power <= max; power++) {
    ticks.push(10 ** power, 3 * 10 ** power);
  }
  return ticks.filter((tick) => tick >= min && tick <= max);
}

export function yAxis(chart: Chart): uPlot.Axis {
  const logarithmic: uPlot.Axis = {
    splits: (_plot, _axis, min, max) => logTicks(min, max),
    filter: (_plot, ticks) => ticks,
  };
  return {
    ...axisStyle(),
    ...chart.yTitle && { label: chart.yTitle, labelSize: 18 },
    size: chart.axis === "time" ? 70 : 58,
    values: (_plot, ticks) => ticks.map((tick) => tick ? formatInUnit(tick, chart.unit) : "0"),
    ...isLogarithmic(chart) && logarithmic,
  };
}

/** From zero where it is linear, and taking in a threshold that is not far above the data. */
export function yRange(chart: Chart, min: number | null, max: number | null): uPlot.Range.MinMax {
  const limit = chart.limit?.value ?? 0;
  const top = limit < (max ?? 0) * 3 ? Math.max(limit, max ?? 0) : max;
  if (isLogarithmic(chart)) return [(min ?? 1) / 1.5, (top ?? 1) * 1.8];
  return [0, chart.unit === "share" ? 1 : (top || 1) * 1.12];
}

export function xRange({ axis, x, lines }: Chart, end: number): [number, number] {
  if (axis === "time") return shownStretch(end);
  if (axis === "load") return [0, (x.at(-1) || 1) * 1.1];
  const reach = x.findLast((_, at) => lines.some(({ values }) => values[at] !== null));
  return [0, Math.max(1, reach ?? 0) * 1.02];
}
