import { EXIT } from "../../../shared/errors.ts";
import { PARETO_TITLE, paretoNote } from "../../page/charts/pareto.ts";
import { banner, formatStart, type Headline } from "../../page/elements/banner.ts";
import { NO_TIME, type View } from "../../page/elements/chart.ts";
import { chartSection } from "../../page/elements/chart_grid.ts";
import {
  badge,
  type Content,
  fileLinks,
  heading,
  markup,
  table,
} from "../../page/elements/markup.ts";
import { viewPage } from "../../page/page.ts";
import { figure, words } from "../../page/sections/columns.ts";
import { ABSENT, formatDuration, formatNumber } from "../../report/numbers.ts";
import { formatValue } from "../plan/naming.ts";
import type { Experiment, ExperimentCell, ExperimentRun } from "../schema.ts";
import { experimentPareto } from "./pareto.ts";
import { capacityTable, figuresTable, type TextTable } from "./tables.ts";
import {
  answersOf,
  headlineOf,
  intervalNote,
  sizingNote,
  troublesOf,
  warningsOf,
} from "./words.ts";

const PARETO_NOTE = "A point for each load of each cell, with its intervals, hollow if the load " +
  "did not hold in every run. Each workload is ranked by itself.";

function textTable({ title, headings, rows, notes }: TextTable, lead: string | null): Content {
  const columns = headings.map((name, at) => ({
    title: name,
    words: at === 0,
    cell: (row: readonly string[]): string => row[at]!,
  }));
  return [
    heading(title, [lead ?? [], notes].flat().join(" ")),
    table(title, columns, rows, { isWhole: true }),
  ];
}

function list(title: string, items: readonly string[]): Content {
  return items.length > 0 &&
    markup`${heading(title)}<ul class="card checks">${
      items.map((it) => markup`<li>${it}</li>`)
    }</ul>`;
}

/** The address of the page of the run in this folder. */
type RunAddress = (folder: string) => string;

function runTable({ runs, cells }: Experiment, addressOf: RunAddress): Content {
  const link = ({ index, folder }: ExperimentRun): Content =>
    folder === null
      ? `Run ${index + 1}`
      : markup`<a href="${addressOf(folder)}">Run ${index + 1}</a>`;
  const result = ({ outcome, exit_code, verdict }: ExperimentRun): Content => {
    const tone = exit_code === EXIT.ok ? "good" : outcome === "failed" ? "bad" : "doubtful";
    return [badge(outcome, tone), verdict];
  };
  const columns = [
    words<ExperimentRun>("Run", link),
    words<ExperimentRun>("Cell", ({ cell }) => cells[cell]!.name),
    figure<ExperimentRun>("Repeat", formatNumber, ({ repeat }) => repeat + 1),
    figure<ExperimentRun>("Held, requests/s", formatNumber, ({ capacity }) => capacity?.rate),
    figure<ExperimentRun>("Took", (it) => it ? formatDuration(it) : ABSENT, (run) => run.seconds),
    words<ExperimentRun>("Result", result),
  ];
  return runs.length > 0 &&
    [
      heading("Runs", "In the order in which they ran."),
      table("Runs", columns, runs, { isWhole: true }),
    ];
}

function variantTable({ cells }: Experiment): Content {
  const variants = [...new Map(cells.map((cell) => [cell.variant, cell])).values()];
  const keys = ({ settings }: ExperimentCell): string =>
    Object.entries(settings).map(([key, value]) => `${key}: ${formatValue(value)}`).join(", ");
  const columns = [
    words<ExperimentCell>("Variant", ({ variant }) => variant),
    words<ExperimentCell>("Sets", (cell) => keys(cell) || "nothing"),
  ];
  return variants[0]!.variant !== null &&
    [heading("Variants"), table("Variants", columns, variants)];
}

function resultTables(experiment: Experiment): Content {
  const capacities = capacityTable(experiment);
  return [
    list("Problems", troublesOf(experiment)),
    capacities && textTable(capacities, sizingNote(experiment)),
    textTable(figuresTable(experiment), capacities ? null : sizingNote(experiment)),
  ];
}

/** HTML to stand beside the run that is going; empty until one has ended. */
export function resultsSoFar(experiment: Experiment, addressOf: RunAddress): string {
  if (experiment.runs.length === 0) return "";
  return String(markup`<details class="card"><summary>Results so far</summary>${[
    resultTables(experiment),
    runTable(experiment, addressOf),
  ]}</details>`);
}

/** With `progress` in place of the verdict, the experiment is shown as still going. */
export function experimentView(
  experiment: Experiment,
  addressOf: RunAddress,
  progress?: Headline,
): View {
  const { label, started_at } = experiment;
  const headline = progress ?? headlineOf(experiment);
  const answers = (progress ? [] : answersOf(experiment)).map((answer) =>
    markup`<p class="answer">${answer}</p>`
  );
  const charts = experimentPareto(experiment);
  const body = markup`${[
    banner({ ...headline, extra: answers }, [
      label && markup`<b>${label}</b>`,
      formatStart(started_at),
      intervalNote(experiment),
    ]),
    resultTables(experiment),
    chartSection(PARETO_TITLE, paretoNote(PARETO_NOTE, charts), charts),
    list("Warnings", warningsOf(experiment)),
    variantTable(experiment),
    runTable(experiment, addressOf),
  ]}`;
  return {
    title: [headline.word, label ?? "experiment", "tokenfleet"].join(" · "),
    parts: { experiment: String(body) },
    charts,
    time: NO_TIME,
    final: progress === undefined,
  };
}

export function experimentPage(experiment: Experiment): string {
  const file = `${encodeURIComponent(experiment.file_prefix ?? "")}report.html`;
  const view = experimentView(experiment, (folder) => `./${folder}/${file}`);
  const controls = fileLinks(["summary.csv", "summary.md", "experiment.json"]);
  return viewPage(view, { controls }).html;
}
