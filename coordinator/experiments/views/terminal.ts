import { EXIT } from "../../../shared/errors.ts";
import { fit, labelled, page, paint, type Screen, table } from "../../terminal/layout.ts";
import { type Line, more, render, toneOf, underLabel } from "../../terminal/summary_lines.ts";
import type { Experiment } from "../schema.ts";
import { capacityTable, figuresTable, type TextTable } from "./tables.ts";
import { answersOf, footnoteOf, headlineOf, troublesOf, warningsOf } from "./words.ts";

// What does not fit one screen is in report.html.
const MAX_ANSWERS = 4;
const MAX_ROWS = 12;
const MAX_REMARKS = 3;
/** The least important first. */
const EXPENDABLE = [
  "Goodput",
  "Cache hits",
  "TPOT p50",
  "TTFT p99",
  "Out tok/s",
  "Per GPU",
  "Latency p50",
];

function few(label: string, texts: readonly string[], most: number, tone?: Line[2]): Line[] {
  const shown = underLabel(label, texts.slice(0, most), tone);
  return [...shown, ...more(texts.length, most, label.toLowerCase())];
}

function lines(screen: Screen, { headings, rows }: TextTable): string[] {
  const room = Math.max(32, screen.columns - 60);
  const shown = rows.slice(0, MAX_ROWS)
    .map(([name, ...figures]) => ({ cells: [fit(name!, room), ...figures] }));
  // The count of runs is the first to go, unless it tells that some are missing.
  const isWhole = rows.every((row) => /^(\d+)\/\1$/.test(row[headings.indexOf("Runs")]!));
  return [
    ...table(screen, headings, shown, isWhole ? ["Runs", ...EXPENDABLE] : EXPENDABLE),
    ...render(screen, more(rows.length, MAX_ROWS, "row")),
  ];
}

/** The closing screen, without a final line break. */
export function renderExperiment(experiment: Experiment, screen: Screen): string {
  const { label, exit_code, cells } = experiment;
  const { word, tone, sentence } = headlineOf(experiment);
  const exit = exit_code === EXIT.ok ? "" : ` (exit ${exit_code})`;
  const [capacities, figures] = [capacityTable(experiment), figuresTable(experiment)];
  const hasRoom = !capacities || capacities.rows.length + figures.rows.length <= MAX_ROWS;
  const tables = cells.some(({ runs }) => runs.length > 0)
    ? [capacities ?? [], hasRoom ? figures : []].flat()
    : [];

  const note = footnoteOf(experiment, tables);
  return page([
    render(screen, [
      [`${word.toUpperCase()} `, `${label ? `${label}: ` : ""}${sentence}${exit}`, toneOf(tone)],
      ...few("Answer", answersOf(experiment), MAX_ANSWERS, "bold"),
    ]),
    ...tables.map((it) => lines(screen, it)),
    tables.length > 0 ? labelled(screen, "", note).map((line) => paint(screen, "dim", line)) : [],
    render(screen, [
      ...few("Problem", troublesOf(experiment), MAX_REMARKS, "bad"),
      ...few("Warning", warningsOf(experiment), MAX_REMARKS, "doubtful"),
    ]),
  ]);
}
