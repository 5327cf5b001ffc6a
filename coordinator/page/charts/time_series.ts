import { sumOf } from "../../../shared/collections.ts";
import { toSixDigits } from "../../report/numbers.ts";
import type { Chart, Line } from "../elements/chart.ts";
import { hasData } from "./lines.ts";

interface Span {
  readonly time: number;
  readonly seconds: number;
}

export interface Reading<Point> extends Omit<Line, "values"> {
  of(point: Point): number | null | undefined;
}

export type Panel<Point> = [id: string, title: string, unit: Chart["unit"], Reading<Point>[]];

/** On all the charts of a section, which keeps a page to a few megabytes. */
const MOST_VALUES = 600_000;

/** Each point sits mid-span. A stretch without points gets an empty one, so no line crosses it. */
function withGaps<Point extends Span>(points: readonly Point[]): [number, Point | null][] {
  return points.flatMap((point, at): [number, Point | null][] => {
    const before = points[at - 1];
    const reached = before ? before.time + before.seconds : point.time;
    const own: [number, Point] = [point.time + point.seconds / 2, point];
    return point.time - reached > point.seconds / 2 ? [[reached, null], own] : [own];
  });
}

/** The least and the greatest of each `stride` values, in their order, so that no spike is lost. */
function extremes<Value extends number | null>(values: Value[], stride: number): (Value | null)[] {
  if (stride <= 2) return values;
  const kept: (Value | null)[] = [];
  for (let from = 0; from < values.length; from += stride) {
    const part = values.slice(from, from + stride);
    if (part.length === 1) return [...kept, ...part];
    const known = part.filter((value) => value !== null);
    const places = [Math.min(...known), Math.max(...known)]
      .map((value) => part.indexOf(value as Value)).sort((a, b) => a - b);
    kept.push(...places.map((at) => part[at] ?? null));
  }
  return kept;
}

/** Lines and charts without data are left out. */
export function timeCharts<Point extends Span>(
  points: readonly Point[],
  panels: readonly Panel<Point>[],
): Chart[] {
  const placed = withGaps(points);
  const wanted = placed.length * sumOf(panels, ([, , , readings]) => readings.length + 1);
  const stride = Math.ceil(2 * wanted / MOST_VALUES);
  const x = extremes(placed.map(([time]) => Math.round(time * 1000) / 1000), stride) as number[];
  return panels.map(([id, title, unit, readings]): Chart => ({
    id,
    title,
    axis: "time",
    unit,
    x,
    lines: readings.map(({ of, ...style }): Line => ({
      ...style,
      values: extremes(placed.map(([, point]) => (point && of(point)) ?? null), stride)
        .map(toSixDigits),
    })).filter((line) => hasData({ lines: [line] })),
  })).filter(hasData);
}
