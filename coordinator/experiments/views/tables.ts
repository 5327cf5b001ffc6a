// An experiment's tables as text, which each view lays out in its own way.
import { ABSENT, formatNumber, formatSeconds, formatShare } from "../../report/numbers.ts";
import type { Figure } from "../results/figures.ts";
import type { Experiment, ExperimentCell, Interval } from "../schema.ts";
import { formatInterval } from "./words.ts";

export interface TextTable {
  readonly title: string;
  readonly headings: readonly string[];
  readonly rows: readonly (readonly string[])[];
  /** What to say under it. */
  readonly notes: readonly string[];
}

type Column<Row> = readonly [heading: string, text: (row: Row) => string];

const MONEY = { maximumFractionDigits: 2 };
const WITH_DRAIN = "*";

/** Leaves out the columns that are empty. */
function tableOf<Row>(
  title: string,
  all: readonly Column<Row>[],
  rows: readonly Row[],
  marks: Record<string, string>,
): TextTable {
  const columns = all.filter(([, text]) => rows.some((row) => text(row) !== ABSENT));
  const texts = rows.map((row) => columns.map(([, text]) => text(row)));
  const isUsed = (mark: string): boolean =>
    texts.some((row) => row.slice(1).some((text) => text.includes(mark)));
  return {
    title,
    headings: columns.map(([heading]) => heading),
    rows: texts,
    notes: Object.entries(marks).filter(([mark]) => isUsed(mark)).map((note) => note.join(" ")),
  };
}

function capacityText({ capacity }: ExperimentCell): string {
  if (capacity === null) return ABSENT;
  return (capacity.ceiling ? "" : "≥") + formatInterval(capacity, (it) => `${formatNumber(it)}/s`);
}

function replicasText({ sizing }: ExperimentCell): string {
  if (sizing === null) return ABSENT;
  const { replicas, at_most, replicas_low: low, replicas_high: high } = sizing;
  const range = low === high ? "" : ` (${formatNumber(low)}–${high ? formatNumber(high) : "∞"})`;
  return `${at_most && replicas > 1 ? "≤" : ""}${formatNumber(replicas)}${range}`;
}

/** Null where no run was driven to a limit and nothing is sized, as the figures then say all. */
export function capacityTable({ cells, repeats }: Experiment): TextTable | null {
  if (!cells.some((cell) => cell.capacity?.ceiling || cell.sizing || cell.seeks_load)) return null;
  const columns: Column<ExperimentCell>[] = [
    ["Cell", ({ name }) => name],
    ["Runs", ({ runs }) => `${runs.length}/${repeats}`],
    ["Capacity", capacityText],
    ["Per GPU", ({ capacity, gpus }) => formatNumber(capacity && gpus && capacity.mean / gpus)],
    ["Replicas", replicasText],
    ["GPUs", ({ sizing }) => formatNumber(sizing?.gpus)],
    ["Cost/hour", ({ sizing }) => sizing?.hourly_cost?.toLocaleString("en-US", MONEY) ?? ABSENT],
  ];
  return tableOf("Capacity", columns, cells, { "≥": "means that no limit was found." });
}

/** A cell under one load. That of a search or a sweep is the load that each run found. */
export interface Point {
  readonly cell: ExperimentCell;
  readonly load: string;
  readonly figures: Record<string, Interval>;
}

function pointsOf({ cells }: Experiment): Point[] {
  return cells.flatMap((cell): Point[] =>
    cell.seeks_load || cell.stages.length === 0
      ? [{ cell, load: cell.runs.length > 0 ? "capacity" : ABSENT, figures: cell.figures }]
      : cell.stages.map((stage) => ({ cell, ...stage }))
  );
}

/** The steady rate if every run had one, and otherwise the one that counts the drain. */
export function rateOf(
  { figures }: Pick<Point, "figures">,
  name: "requests_per_sec" | "output_tokens_per_sec",
): { interval: Interval | undefined; isSteady: boolean } {
  const [whole, steady] = [figures[name], figures[`steady_${name}`]];
  const isSteady = steady !== undefined && steady.runs === whole?.runs;
  return { interval: isSteady ? steady : whole, isSteady };
}

function rate(heading: string, name: Parameters<typeof rateOf>[1]): Column<Point> {
  return [heading, (point) => {
    const { interval, isSteady } = rateOf(point, name);
    const format = (value: number): string => formatNumber(value) + (isSteady ? "" : WITH_DRAIN);
    return interval ? formatInterval(interval, format) : ABSENT;
  }];
}

function time(heading: string, name: Figure): Column<Point> {
  return [
    heading,
    ({ figures: { [name]: it } }) => it ? formatInterval(it, formatSeconds) : ABSENT,
  ];
}

export function figuresTable(experiment: Experiment): TextTable {
  const points = pointsOf(experiment);
  const share = (heading: string, name: Figure): Column<Point>[] =>
    points.some(({ figures }) => figures[name]?.mean)
      ? [[heading, ({ figures }) => formatShare(figures[name]?.mean)]]
      : [];
  const columns: Column<Point>[] = [
    ["Cell", ({ cell }) => cell.name],
    ["Load", ({ load }) => load],
    ["Runs", ({ figures }) => `${figures.succeeded?.runs ?? 0}/${experiment.repeats}`],
    rate("Req/s", "requests_per_sec"),
    rate("Out tok/s", "output_tokens_per_sec"),
    time("TTFT p50", "ttft_p50"),
    time("TTFT p99", "ttft_p99"),
    time("TPOT p50", "tpot_p50"),
    time("Latency p50", "request_latency_p50"),
    ...share("Errors", "error_rate"),
    ...share("Goodput", "goodput"),
    ...share("Cache hits", "cache_hit_rate"),
  ];
  const marks = { [WITH_DRAIN]: "includes the drain, as a stage was too short for a steady rate." };
  return tableOf("Figures", columns, points, marks);
}
