import { type Chart, elapsedAt, type TimeAxis } from "../elements/chart.ts";

// What the page's tables and charts give to a spreadsheet.

type CsvCell = string | number | null;

export interface ShownColumn {
  readonly title: string;
  readonly isFigure: boolean;
  readonly texts: readonly string[];
}

const UNITS: Record<Chart["unit"], string> = { seconds: " (s)", share: " (fraction)", number: "" };
const NUMBER = /^[-+]?\d[\d,]*(\.\d+)?%?$/;
const TIME = /^(\d[\d,]*(?:\.\d+)?) (m?s)$/;

/** Text that a spreadsheet would take for a formula gets a leading apostrophe. */
function fieldOf(cell: CsvCell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  const text = cell.trim();
  const safe = /^[-=+@＝＋－＠]/.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** The byte order mark makes Excel read it as UTF-8. */
function csvOf(rows: readonly (readonly CsvCell[])[]): string {
  return `\ufeff${rows.map((row) => `${row.map(fieldOf).join(",")}\r\n`).join("")}`;
}

/** Figures lose their separators, and a column of times comes in seconds. */
function cellsOf({ title, isFigure, texts }: ShownColumn): CsvCell[] {
  if (!isFigure) return [title, ...texts];
  if (!texts.some(Boolean) || !texts.every((text) => text === "" || TIME.test(text))) {
    return [title, ...texts.map((text) => NUMBER.test(text) ? text.replaceAll(",", "") : text)];
  }
  const seconds = texts.map((text) => {
    const [, digits, unit] = TIME.exec(text) ?? [];
    return digits ? Number(digits.replaceAll(",", "") + (unit === "ms" ? "e-3" : "")) : null;
  });
  return [title + UNITS.seconds, ...seconds];
}

function byRows(columns: readonly CsvCell[][]): string {
  return csvOf(columns[0]!.map((_, row) => columns.map((cells) => cells[row] ?? null)));
}

export function tableCsv(columns: readonly ShownColumn[]): string {
  return byRows(columns.map(cellsOf));
}

function placeColumns(chart: Chart, time: TimeAxis): CsvCell[][] {
  const { axis, x, names = [], spots = [], xTitle = "" } = chart;
  if (axis === "percentile") return [["Percentile", ...names]];
  if (axis === "time") {
    const [{ startedAt }, elapsed] = [time, x.map((place) => elapsedAt(time, place))];
    const clock = (seconds: number): string => new Date(startedAt! + seconds * 1000).toISOString();
    return [
      ["Elapsed (s)", ...elapsed],
      ...startedAt === null ? [] : [["Clock", ...elapsed.map(clock)]],
    ];
  }
  const ends = (key: "across" | "up", title: string): CsvCell[][] =>
    ["low", "high"].filter(() => spots.some((spot) => spot[key]))
      .map((end, at) => [`${title}, ${end}`, ...spots.map((spot) => spot[key]?.[at] ?? null)]);
  return [
    ["Point", ...names],
    ["Held", ...spots.map(({ isHollow }) => String(!isHollow))],
    [xTitle, ...x],
    ...ends("across", xTitle),
    ...ends("up", chart.yTitle ?? ""),
  ];
}

export function chartCsv(chart: Chart, time: TimeAxis): string {
  const titleOf = (label: string): string =>
    chart.yTitle && chart.yTitle !== label ? `${chart.yTitle}: ${label}` : label;
  const lines = chart.lines
    .map(({ label, values }) => [titleOf(label) + UNITS[chart.unit], ...values]);
  return byRows([...placeColumns(chart, time), ...lines]);
}
