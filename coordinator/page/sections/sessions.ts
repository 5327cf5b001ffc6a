// What users who come back look like: their sessions, their turns, and the cache that serves them.
import { type Concluded, leadingResults } from "../../judge/conclusions/conclusion.ts";
import { sessionsText } from "../../judge/conclusions/session_findings.ts";
import { binName, cacheText, turnsText } from "../../report/cache.ts";
import { formatNumber, formatSeconds, formatShape, formatShare } from "../../report/numbers.ts";
import type { BinResults, Statistics } from "../../report/results_schema.ts";
import type { Report } from "../../report/schema.ts";
import { type Column, type Content, heading, type Markup, table } from "../elements/markup.ts";
import { figure, percentile, words } from "./tables.ts";

type Row = readonly [name: string, results: Statistics];

function rowsOf(noun: string, parts: Readonly<Record<string, Statistics>> = {}): Row[] {
  const entries = Object.entries(parts);
  return entries.length < 2 ? [] : entries.map(([name, results]) => [`${noun} ${name}`, results]);
}

function fate(title: string, name: keyof NonNullable<Statistics["sessions"]>): Column<Row> {
  return figure(title, formatNumber, ([, { sessions }]) => sessions![name]);
}

export function sessionSection(report: Report, live: boolean): Content {
  const text = sessionsText(report.summary, live);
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
      fate(live ? "Open or lost" : "Lost", "lost"),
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

function binTable(label: string, axis: string, bins: readonly BinResults[]): Markup {
  const canHit = bins.some((bin) => bin.cache_hit_rate || bin.ideal_cache_hit_rate);
  return table<BinResults>(label, [
    words(axis, binName),
    figure("Succeeded", formatNumber, ({ count }) => count),
    figure("Mean input", formatNumber, (bin) => bin.mean_input_tokens),
    figure("TTFT p50", formatSeconds, ({ ttft }) => ttft?.p50),
    { title: "TTFT p99", optional: true, cell: ({ ttft }) => percentile(ttft, 99) },
    figure("TPOT p50", formatSeconds, ({ tpot }) => tpot?.p50),
    { title: "TPOT p99", optional: true, cell: ({ tpot }) => percentile(tpot, 99) },
    figure("Cached", formatShare, (bin) => bin.cache_hit_rate),
    figure("Ideal", formatShare, (bin) => canHit ? bin.ideal_cache_hit_rate : null),
  ], bins);
}

/** The hit rates, and the results by turn and by input length, where there is more than one. */
export function cacheSection(report: Concluded): Content {
  const { step } = leadingResults(report);
  const results = step ?? report.summary;
  const { by_turn = [], by_input_tokens = [] } = results;
  const at = step ? ` at ${formatShape(step.shape)}` : "";
  const cache = cacheText(results, (step ?? report).workloads);
  return [
    cache !== null && heading(
      `Prefix cache${at}`,
      `Hit rate: ${cache}. The ideal is what one cache that forgets nothing would hold.`,
    ),
    by_turn.length > 0 && [
      heading(`By turn${at}`, `${turnsText(report, results)}.`),
      binTable("Results by turn", "Turn", by_turn),
    ],
    by_input_tokens.length > 1 && [
      heading(`By input length${at}`),
      binTable("Results by input length", "Input tokens", by_input_tokens),
    ],
  ];
}
