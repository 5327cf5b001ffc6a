import { clip } from "../../shared/text.ts";
import { answerOf } from "../judge/answers/answer.ts";
import { type Concluded, concluded } from "../judge/conclusions/conclusion.ts";
import { thresholdFindings, trustFindings } from "../judge/conclusions/findings.ts";
import { samplesFor } from "../judge/conclusions/ruling.ts";
import {
  ABSENT,
  formatNames,
  formatNumber,
  formatSeconds,
  formatShape,
  formatShare,
} from "../report/numbers.ts";
import { ratesOf, type Statistics } from "../report/results_schema.ts";
import { modelsOf } from "../report/roster.ts";
import type { Report } from "../report/schema.ts";
import { markdownDocument, markdownList, markdownTable, markdownText } from "./markdown.ts";
import { type ReportFile, SUMMARY_MARK, SUMMARY_NAME } from "./report_file.ts";

const MAX_ROWS = 100;
const MAX_MESSAGE_LENGTH = 1000;

type Column = readonly [heading: string, cell: (results: Statistics) => string];

function timeColumn(
  title: string,
  metric: "ttft" | "tpot" | "request_latency",
  at: 50 | 99,
): Column {
  return [`${title} p${at}`, ({ [metric]: times }) => {
    const isThin = times !== null && times.count < samplesFor(at);
    return formatSeconds(times?.[`p${at}`]) + (isThin ? " (few samples)" : "");
  }];
}

function rateColumn(title: string, rate: "requests_per_sec" | "output_tokens_per_sec"): Column {
  return [title, (it) => formatNumber(ratesOf(it)[rate]) + (it.steady?.[rate] ? " (steady)" : "")];
}

const COLUMNS: readonly Column[] = [
  rateColumn("Requests/s", "requests_per_sec"),
  rateColumn("Output tokens/s", "output_tokens_per_sec"),
  timeColumn("TTFT", "ttft", 50),
  timeColumn("TTFT", "ttft", 99),
  timeColumn("TPOT", "tpot", 50),
  timeColumn("Latency", "request_latency", 99),
  ["Errors", (it) => formatShare(it.error_rate)],
  ["Cache hits", (it) => formatShare(it.cache_hit_rate)],
];

function resultsTable(title: string, all: readonly (readonly [string, Statistics])[]): string {
  const rows = all.slice(0, MAX_ROWS);
  const columns = COLUMNS.filter(([, cell]) => rows.some(([, it]) => cell(it) !== ABSENT));
  return markdownTable(
    [title, ...columns.map(([heading]) => heading)],
    rows.map(([name, it]) => [name, ...columns.map(([, cell]) => cell(it))]),
  ) + (all.length > MAX_ROWS ? `\n\n${all.length - MAX_ROWS} more are in summary.csv.` : "");
}

function tables({ stages, regions, workloads = {} }: Concluded): string[] {
  const loads = stages.map((
    stage,
  ): [string, Statistics] => [
    `${stage.index}: ${formatShape(stage.shape)}, ${stage.conclusion.word}`,
    stage,
  ]);
  const parts = Object.entries({ Workload: workloads, Region: regions })
    .filter(([, part]) => Object.keys(part).length > 1);
  return [
    ...loads.length > 0 ? [resultsTable("Stage", loads)] : [],
    ...parts.map(([title, part]) => resultsTable(title, Object.entries(part))),
  ];
}

function listed(title: string, items: readonly string[]): string | false {
  return items.length > 0 && `## ${title}\n\n${markdownList(items)}`;
}

/** For a pull request or a CI job's page. */
export function summaryMarkdown(stored: Report): ReportFile[] {
  const report = concluded(stored);
  const { conclusion, verdict, plan, warnings } = report;
  const { headline, sizing, sweep, notRun } = answerOf(report);
  const title = [conclusion.word.toUpperCase(), plan.label ?? formatNames(modelsOf(report))].filter(
    Boolean,
  );
  const text = markdownDocument([
    `# ${markdownText(clip(title.join(": "), 200))}`,
    markdownText([verdict, headline, sizing, sweep, notRun].filter(Boolean).join(" ")),
    ...tables(report),
    listed(
      "Thresholds",
      thresholdFindings(report, false).map((one) => `${one.word}: ${one.subject} (${one.text})`),
    ),
    listed(
      "Can these numbers be trusted?",
      trustFindings(report, false).map(({ subject, text }) => `${subject}: ${text}.`),
    ),
    listed("Warnings", warnings.map(({ message }) => clip(message, MAX_MESSAGE_LENGTH))),
    SUMMARY_MARK,
  ]);
  return [{ name: SUMMARY_NAME, text }];
}
