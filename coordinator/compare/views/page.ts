import type { Warning } from "../../../shared/warning.ts";
import { banner } from "../../page/elements/banner.ts";
import { type Chart, NO_TIME, type View } from "../../page/elements/chart.ts";
import { chartSection } from "../../page/elements/chart_grid.ts";
import { checkList } from "../../page/sections/checks.ts";
import {
  badge,
  type Column,
  type Content,
  heading,
  markup,
  table,
} from "../../page/elements/markup.ts";
import { curveCharts } from "../../page/charts/stage_charts.ts";
import { ABSENT } from "../../report/numbers.ts";
import type { Comparison, Setup } from "../compare.ts";
import type { Comparisons, StoredOptions } from "../compare_stored.ts";
import { type Block, blocksOf, type ChangeRow, outcomeOf, sidesText } from "../words.ts";

/** The percentiles of the stage in which most changed, from the first repeat of each side. */
function curvesOf({ stages }: Comparison, a: Setup, b: Setup, id: string): Chart[] {
  const changed = ({ metrics }: typeof stages[number]): number =>
    metrics.filter(({ finding }) => finding === "worse" || finding === "better").length;
  const shown = stages.toSorted((one, other) => changed(one) - changed(other)).at(-1);
  if (shown === undefined) return [];
  const stageOf = ({ runs: [run] }: Setup, index: number): typeof run.stages[number] =>
    run.stages.find((stage) => stage.index === index)!;
  return curveCharts(id, [
    { label: "A", color: "first", results: stageOf(a, shown.a) },
    { label: "B", color: "second", results: stageOf(b, shown.b) },
  ]).map((chart) => ({ ...chart, title: `${chart.title} at ${shown.load}` }));
}

/** An `onCompared` that adds the charts of each comparison to `curves`. */
export function gatherCurves(curves: Chart[][]): NonNullable<StoredOptions["onCompared"]> {
  return (comparison, a, b) => curves.push(curvesOf(comparison, a, b, `curves-${curves.length}`));
}

function blockTable({ title, rows }: Block): Content {
  const columns: Column<ChangeRow>[] = [
    { title, words: true, cell: ({ cells }) => cells[0] },
    { title: "Finding", words: true, cell: ({ cells, tone }) => badge(cells[4], tone) },
    ...["A", "B", "Change"].map((title, at): Column<ChangeRow> => (
      { title, cell: ({ cells }) => cells[at + 1] }
    )),
    {
      title: "Limit",
      optional: true,
      cell: ({ change: { limit } }) => limit === null ? ABSENT : `${limit}%`,
    },
  ];
  return table(title, columns, rows.filter((row) => !row.isDetail), { isWhole: true });
}

function warningList(title: string, warnings: readonly Warning[]): Content {
  return checkList(
    title,
    warnings.map(({ code, message }) => ({ tone: "doubtful", subject: code, text: message })),
  );
}

function section(comparison: Comparison, curves: readonly Chart[], isOnly: boolean): Content {
  const { names, repeats, warnings } = comparison;
  const from = repeats.a + repeats.b > 2 ? "the first repeat of each" : "each run";
  return [
    heading(isOnly ? "B against A" : `${names.b} against ${names.a}`, sidesText(comparison)),
    warningList("What else differed", warnings),
    chartSection("Percentiles", `From ${from}, as far as its samples reach.`, curves),
    heading("Figures"),
    blocksOf(comparison).map(blockTable),
  ];
}

/** `curves` holds the charts of each comparison. */
export function comparisonView(all: Comparisons, curves: readonly (readonly Chart[])[]): View {
  const { word, tone, headline: sentence, detail } = outcomeOf(all);
  const extra = detail && markup`<p class="note">${detail}</p>`;
  const parts: Content[] = [
    [
      banner({ word: word ?? "COMPARED", tone, sentence, extra }),
      warningList("Warnings", all.warnings),
    ],
    ...all.comparisons.map((comparison, at) =>
      section(comparison, curves[at]!, curves.length === 1)
    ),
  ];
  return {
    title: [word, "Comparison", "tokenfleet"].filter(Boolean).join(" · "),
    parts: Object.fromEntries(parts.map((part, at) => [`part-${at}`, String(markup`${part}`)])),
    charts: curves.flat(),
    time: NO_TIME,
    final: true,
  };
}
