import { printable } from "../../../shared/text.ts";
import { type ParetoPoint, paretoPoints } from "../../judge/answers/pareto.ts";
import { toSixDigits } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import type { Chart, Line, Spot } from "../elements/chart.ts";
import { COLORS, hasData, styleOf } from "./lines.ts";
import type { Marks } from "./marks.ts";

export const PARETO_TITLE = "Speed for a user against throughput";
/** With more points, only the best are named. */
const MAX_LABELS = 10;
const LEVEL_SPEED = 1.05;

interface Point
  extends Omit<ParetoPoint, "run" | "stage" | "gpus">, Pick<Spot, "mark" | "across" | "up"> {
  /** The name of its cell, in an experiment. */
  readonly series?: string;
  /** Each has a frontier of its own. */
  readonly contest?: string | number;
}

/** `points` says what each point is. */
export function paretoNote(points: string, [chart]: readonly Chart[]): string {
  const isLevel = chart !== undefined && chart.x.at(-1)! < chart.x[0]! * LEVEL_SPEED;
  return `${points} Up and to the right is better, and a line joins the best points.` +
    (isLevel ? " Here a reply, once begun, came at about the same speed under every load." : "");
}

/** Each of `series` has a colour, unless there are more than can be told apart. */
export function paretoChart(
  all: readonly Point[],
  isPerGpu: boolean,
  series: readonly string[] = [],
): Chart[] {
  if (all.length < 2) return [];
  const points = all.toSorted((a, b) => a.tokensPerSecPerUser - b.tokensPerSecPerUser);
  const yTitle = `Output tokens/s${isPerGpu ? " per GPU" : ""}`;
  const valuesOf = (name?: string): Line["values"] =>
    points.map((point) =>
      name === undefined || point.series === name ? toSixDigits(point.tokensPerSecPerGpu) : null
    );
  const lines: Line[] = series.length > 1 && series.length <= COLORS
    ? series.map((name, at) => ({ ...styleOf(name, at), dash: undefined, values: valuesOf(name) }))
    : [{ label: yTitle, color: "first", values: valuesOf() }];
  const best = [...points.keys()].filter((at) => points[at]!.isOnFrontier);
  return [{
    id: "pareto",
    title: `${yTitle} against tokens/s per user`,
    axis: "load",
    xTitle: "Tokens/s per user, median",
    yTitle,
    unit: "number",
    x: points.map((point) => toSixDigits(point.tokensPerSecPerUser)!),
    lines: lines.filter((line) => hasData({ lines: [line] })),
    names: points.map(({ series: name, load, isSteady }) =>
      printable(`${name ? `${name} at ` : ""}${load}${isSteady ? "" : ", drain included"}`)
    ),
    spots: points.map(({ load, held, isOnFrontier, mark, across, up }, order) => ({
      label: isOnFrontier || mark || points.length <= MAX_LABELS ? load : "",
      order,
      isHollow: !held,
      mark,
      across,
      up,
    })),
    frontiers: [...Map.groupBy(best, (at) => points[at]!.contest).values()],
  }];
}

export function runPareto(report: Report, marks: Marks): Chart[] {
  const points = paretoPoints([report]).map((it) => ({ ...it, mark: marks.get(it.stage) }));
  return paretoChart(points, report.plan.report.gpus !== undefined);
}
