import stringWidth from "string-width";
import { isMeasuredStage } from "../../shared/load/stage.ts";
import { counted } from "../../shared/text.ts";
import { ABSENT, formatNumber, formatShare } from "../report/numbers.ts";
import { ratesOf, type Statistics } from "../report/results_schema.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { fit, paint, type Row, type Screen, table } from "./layout.ts";

const MAX_NAME_WIDTH = 16;

/** The latency that a cell shows. */
interface Tail {
  readonly heading: string;
  of(results: Statistics): string;
}

type Noun = "region" | "workload";

/** A part's cells, padded so that its rates and its times each line up. */
function columnOf(stages: readonly ReportStage[], noun: Noun, name: string, tail: Tail): string[] {
  const all = stages.map(({ [`${noun}s` as const]: parts = {} }) => {
    const results = Object.hasOwn(parts, name) ? parts[name] : undefined;
    if (!results?.requests.planned) return [ABSENT, "", ""];
    const errors = results.error_rate ? ` ${formatShare(results.error_rate)} err` : "";
    return [`${formatNumber(ratesOf(results).requests_per_sec)}/s`, ` ${tail.of(results)}`, errors];
  });
  const widths = [0, 1, 2].map((at) => Math.max(...all.map((parts) => parts[at]!.length)));
  return all.map((parts) => parts.map((part, at) => part.padStart(widths[at]!)).join(""));
}

/** A row for each stage and a column for each region or workload, as far as the screen is wide. */
export function stagesBy(
  noun: Noun,
  report: Report,
  shown: readonly ReportStage[],
  tail: Tail,
  screen: Screen,
): string[] {
  const names = Object.keys(report[`${noun}s`] ?? {});
  const stages = shown.filter(isMeasuredStage);
  if (report.search !== null || names.length < 2 || stages.length < 2) return [];
  const columns = names.map((name) => columnOf(stages, noun, name, tail));
  function linesFor(count: number): string[] {
    const headings = names.slice(0, count).map((name) => fit(name, MAX_NAME_WIDTH));
    const rows = stages.map(({ index }, at): Row => (
      { cells: [`stage ${index}`, ...columns.slice(0, count).map((cells) => cells[at]!)] }
    ));
    return table({ ...screen, columns: Infinity }, [`Req/s, ${tail.heading}`, ...headings], rows);
  }
  const fits = (count: number): boolean => stringWidth(linesFor(count)[0]!) <= screen.columns;
  let count = 0;
  while (count < names.length && fits(count + 1)) count++;
  if (count === 0) return [];
  const rest = `and ${counted(names.length - count, `more ${noun}`)}; see report.html`;
  const note = count < names.length ? [paint(screen, "dim", fit(rest, screen.columns))] : [];
  return [...linesFor(count), ...note];
}
