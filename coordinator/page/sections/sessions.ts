import { sessionsText } from "../../judge/conclusions/session_findings.ts";
import { formatNumber, formatSeconds, formatShape } from "../../report/numbers.ts";
import type { Statistics } from "../../report/results_schema.ts";
import type { Report } from "../../report/schema.ts";
import { type Column, type Content, heading, table } from "../elements/markup.ts";
import { figure, percentile, words } from "./columns.ts";

type Row = readonly [name: string, results: Statistics];

function rowsOf(noun: string, parts: Readonly<Record<string, Statistics>> = {}): Row[] {
  const entries = Object.entries(parts);
  return entries.length < 2 ? [] : entries.map(([name, results]) => [`${noun} ${name}`, results]);
}

function fate(title: string, name: keyof NonNullable<Statistics["sessions"]>): Column<Row> {
  return figure(title, formatNumber, ([, { sessions }]) => sessions![name]);
}

export function sessionSection(report: Report, lostWord: string): Content {
  const text = sessionsText(report.summary, lostWord);
  const rows = [
    ...report.stages.map((stage): Row => [`${stage.index}: ${formatShape(stage.shape)}`, stage]),
    ...rowsOf("Workload", report.workloads),
    ...rowsOf("Region", report.regions),
  ].filter(([, { sessions }]) => sessions !== undefined);
  return rows.length > 0 && [
    heading("Sessions", text === null ? undefined : `${text}.`),
    table<Row>("Sessions", [
      words("Stage", ([name]) => name),
      fate("Planned", "planned"),
      fate("Succeeded", "succeeded"),
      fate("Failed", "failed"),
      fate("Cancelled", "cancelled"),
      fate("Unsent", "unsent"),
      fate(lostWord, "lost"),
      fate("Skipped requests", "skipped_requests"),
      figure("Duration p50", formatSeconds, ([, results]) => results.session_duration?.p50),
      {
        title: "Duration p99",
        optional: true,
        cell: ([, results]) => percentile(results.session_duration ?? null, 99),
      },
    ], rows),
  ];
}
