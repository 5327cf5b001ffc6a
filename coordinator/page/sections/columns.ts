// The columns that several of the page's tables share.
import { goodputText } from "../../judge/conclusions/findings.ts";
import { samplesFor, tooFew } from "../../judge/conclusions/ruling.ts";
import { isCacheNotable } from "../../report/cache.ts";
import {
  ABSENT,
  formatNumber,
  formatSeconds,
  formatShape,
  formatShare,
  formatTimeOfDay,
} from "../../report/numbers.ts";
import {
  type DistributionSummary,
  inputRateOf,
  ratesOf,
  type Statistics,
} from "../../report/results_schema.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import { type Column, type Content, markup } from "../elements/markup.ts";

const THIN_NOTE = "A grey, dotted figure rests on too few samples.";

export function figure<Row>(
  title: string,
  format: (value: number | null | undefined) => string,
  read: (row: Row) => number | null | undefined,
): Column<Row> {
  return { title, optional: true, cell: (row) => format(read(row)) };
}

export function words<Row>(title: string, cell: (row: Row) => Content): Column<Row> {
  return { title, words: true, cell };
}

/** A percentile of a time, marked if too few samples lie behind it. */
export function percentile(times: DistributionSummary | null, percent: 50 | 99): Content {
  const text = formatSeconds(times?.[`p${percent}`]);
  return marked(text, times?.count ?? Infinity, percent);
}

export function marked(text: string, samples: number, percent: number): Content {
  const lack = tooFew(samples, samplesFor(percent));
  return lack === null ? text : markup`<abbr class="thin" title="${lack}">${text}</abbr>`;
}

function tail(title: string, metric: "ttft" | "request_latency"): Column<Statistics> {
  return {
    title,
    optional: true,
    cell: (row) => percentile(row[metric], 99),
    note: (rows) =>
      rows.some((row) => (row[metric]?.count ?? Infinity) < samplesFor(99)) ? THIN_NOTE : null,
  };
}

/** Steady where the row has such a figure, and starred where it was too short for one. */
function rate(
  title: string,
  name: keyof ReturnType<typeof ratesOf> & `${string}_sec`,
): Column<Statistics> {
  return {
    title,
    optional: true,
    cell(row: Statistics): string {
      const value = name === "input_tokens_per_sec" && !row.inputs ? null : ratesOf(row)[name];
      return formatNumber(value) + (value && row.steady === null ? "*" : "");
    },
  };
}

function rateNote(rows: readonly Statistics[]): string {
  const isStarred = rows.some((row) => row.steady === null && row.requests_per_sec);
  if (!rows.some(({ steady }) => steady)) {
    return `${isStarred ? "* " : ""}Rates include the fill and the drain.`;
  }
  return "Rates are steady: they leave out the fill and the drain." +
    (isStarred ? " * includes them, for want of a steady stretch." : "");
}

/** The time of day at a time of the run. */
export function clock<Row>(
  title: string,
  { started_at }: Report,
  read: (row: Row) => number | undefined,
): Column<Row> {
  return figure(
    `${title}, UTC`,
    (time) =>
      started_at && typeof time === "number"
        ? formatTimeOfDay(Date.parse(started_at), time)
        : ABSENT,
    read,
  );
}

export const RESULTS: readonly Column<Statistics>[] = [
  figure("Succeeded", formatNumber, (row) => row.requests.succeeded),
  figure("Abandoned", formatNumber, (row) => row.requests.abandoned),
  figure("Failed over", formatNumber, (row) => row.failed_over || null),
  figure("Errors", formatShare, (row) => row.error_rate),
  { ...rate("Req/s", "requests_per_sec"), note: rateNote },
  figure("Inputs/s", formatNumber, inputRateOf),
  rate("In tok/s", "input_tokens_per_sec"),
  rate("Out tok/s", "output_tokens_per_sec"),
  figure("TTFT p50", formatSeconds, (row) => row.ttft?.p50),
  tail("TTFT p99", "ttft"),
  figure("TPOT p50", formatSeconds, (row) => row.tpot?.p50),
  figure("Latency p50", formatSeconds, (row) => row.inputs ? row.request_latency?.p50 : null),
  tail("Latency p99", "request_latency"),
  figure("Cached", formatShare, (row) => isCacheNotable(row) ? row.cache_hit_rate : null),
  figure("Ideal", formatShare, (row) => isCacheNotable(row) ? row.ideal_cache_hit_rate : null),
  { title: "Goodput", optional: true, cell: goodputText },
];

/** For a table with several rows for each stage. */
export const STAGE: Column<{ readonly stage: ReportStage }> = words(
  "Stage",
  ({ stage }) => `${stage.index}: ${formatShape(stage.shape)}${stage.warmup ? " warm-up" : ""}`,
);
