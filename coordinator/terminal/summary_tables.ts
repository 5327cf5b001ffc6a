import { type Metric, METRICS } from "../../shared/metrics/catalog.ts";
import { type Concluded, leadingResults } from "../judge/conclusions/conclusion.ts";
import { goodputText } from "../judge/conclusions/findings.ts";
import { samplesFor } from "../judge/conclusions/ruling.ts";
import { formatNumber, formatSeconds, formatShape, formatShare } from "../report/numbers.ts";
import { hasStatistics } from "../report/replicas_schema.ts";
import {
  type DistributionSummary,
  inputRateOf,
  ratesOf,
  type Statistics,
} from "../report/results_schema.ts";
import type { Report } from "../report/schema.ts";
import { SERVER_LATENCY_HEADINGS, serverLatencyRows } from "../report/server_latencies.ts";
import { fit, paint, type Row, type Screen, table } from "./layout.ts";
import { stagesBy } from "./stage_grid.ts";
import { type Line, more, render, toneOf } from "./summary_lines.ts";

// What does not fit is in the report's files.
const MAX_STAGES = 24;
const MAX_REGIONS = 12;
export const MAX_REPLICAS = 8;
const MAX_REPLICA_WIDTH = 40;

const LATENCIES = [
  "ttft",
  "time_to_answer",
  "tpot",
  "chunk_gap",
  "request_latency",
  "request_latency_from_due",
] as const;
/** Not "~", which marks the estimated percentiles of the server's own histograms. */
const THIN = "*";
const UNSTEADY = "†";

/** Some rows only repeat another, unless the model reasons or requests start late. */
function tellsMore(summary: Statistics, metric: typeof LATENCIES[number]): boolean {
  const exceeds = (other: "ttft" | "request_latency"): boolean =>
    summary[metric]!.p99 > (summary[other]?.p99 ?? 0) * 1.1;
  if (summary[metric] === null) return false;
  if (metric === "time_to_answer") return exceeds("ttft");
  return metric !== "request_latency_from_due" || exceeds("request_latency");
}

/** A percentile of a time, marked if too few samples lie behind it. */
function percentile(times: DistributionSummary | null, percent: 50 | 90 | 99): string {
  const mark = times !== null && times.count < samplesFor(percent) ? THIN : "";
  return mark + formatSeconds(times?.[`p${percent}`]);
}

function latencies(report: Concluded, screen: Screen): string[] {
  const { results: summary, step } = leadingResults(report);
  const title = step ? `Latency at ${formatShape(step.shape)}` : "Latency";
  const rows = LATENCIES.filter((metric) => tellsMore(summary, metric)).map((metric) => {
    const name = (METRICS[metric] as Metric).short ?? METRICS[metric].title;
    const times = summary[metric]!;
    const percentiles = ([50, 90, 99] as const).map((percent) => percentile(times, percent));
    return { cells: [name, formatSeconds(times.mean), ...percentiles, formatSeconds(times.max)] };
  });
  const headings = [title, "mean", "p50", "p90", "p99", "max"];
  return rows.length === 0 ? [] : table(screen, headings, rows, ["p90", "max", "mean"]);
}

function serverLatencies({ server_metrics }: Report, screen: Screen): string[] {
  const rows = serverLatencyRows(server_metrics).map((cells) => ({ cells }));
  return rows.length === 0 ? [] : table(screen, SERVER_LATENCY_HEADINGS, rows, ["p90"]);
}

type Column = readonly [heading: string, cell: (results: Statistics) => string];

/** Once one stage has steady figures, those that include the fill and the drain are marked. */
function rateColumns({ summary, stages }: Report): Column[] {
  const anySteady = stages.some(({ steady }) => steady);
  const marked = (it: Statistics, rate: number | null | undefined): string =>
    (anySteady && !it.steady && rate ? UNSTEADY : "") + formatNumber(rate);
  const requests: Column = [
    anySteady ? "Steady/s" : "Req/s",
    (it) => marked(it, ratesOf(it).requests_per_sec),
  ];
  if (summary.tokens.output !== null) {
    return [requests, ["Out tok/s", (it) => marked(it, ratesOf(it).output_tokens_per_sec)]];
  }

  return [
    requests,
    ["Inputs/s", (it) => marked(it, inputRateOf(it))],
    ["In tok/s", (it) => marked(it, ratesOf(it).input_tokens_per_sec)],
  ];
}

function timeColumns(report: Report): Column[] {
  const [latency, median, tail] = latencyColumns(report);
  const pace: Column = ["TPOT p50", (it) => percentile(it.tpot, 50)];
  return [
    [median, (it) => percentile(it[latency], 50)],
    [tail, (it) => percentile(it[latency], 99)],
    ...report.summary.tokens.output === null ? [] : [pace],
    ["Errors", (it) => formatShare(it.error_rate)],
  ];
}

function cellsOf(columns: readonly Column[], results: Statistics): string[] {
  return columns.map(([, cell]) => cell(results));
}

/** The time that the tables show, and the headings of its median and its tail. */
function latencyColumns({ stages }: Report): ["ttft" | "request_latency", string, string] {
  return stages.some((stage) => stage.ttft !== null)
    ? ["ttft", "TTFT p50", "TTFT p99"]
    : ["request_latency", "Lat. p50", "Lat. p99"];
}

function throughput(report: Concluded, screen: Screen): string[] {
  const { stages, summary, search } = report;
  const { regions } = leadingResults(report).step ?? report;
  if (stages.length === 0) return [];
  const [, median] = latencyColumns(report);
  const columns = [...rateColumns(report), ...timeColumns(report)];
  const rows = stages.slice(-MAX_STAGES).map((stage): Row => {
    const { word, tone } = stage.conclusion;
    const load = `${stage.index}: ${formatShape(stage.shape)}`;
    return {
      cells: [load, ...cellsOf(columns, stage), word === "done" ? "" : word],
      tone: stage.warmup ? "dim" : toneOf(tone),
    };
  });
  if (search === null && stages.filter((stage) => !stage.warmup).length > 1) {
    rows.push({ cells: ["all", ...cellsOf(columns, summary)], tone: "bold" });
  }
  const places = Object.entries(regions);
  for (const [region, results] of places.length > 1 ? places.slice(0, MAX_REGIONS) : []) {
    rows.push({ cells: [`in ${fit(region, 14)}`, ...cellsOf(columns, results)] });
  }
  const headings = ["Stage", ...columns.map(([heading]) => heading), ""];
  return [
    ...table(screen, headings, rows, ["TPOT p50", "In tok/s", median, "Out tok/s", "Errors"]),
    ...render(screen, more(stages.length, MAX_STAGES, "stage")),
    ...render(screen, more(places.length, MAX_REGIONS, "region")),
    ...render(screen, roundTrips(report)),
  ];
}

/** Shown only for several regions, where the round trip explains a difference in TTFT. */
function roundTrips({ regions, summary }: Report): Line[] {
  const all = Object.entries(regions).slice(0, MAX_REGIONS);
  if (all.length < 2 || all.every(([, { http_rtt }]) => !http_rtt)) return [];
  const times = all.map(([name, { http_rtt }]) =>
    `${fit(name, 14)} ${formatSeconds(http_rtt?.p50)}`
  );
  const whole = summary.tokens.output === null ? "latency" : "TTFT";
  return [["HTTP RTT", `${times.join(", ")} (the network's part of ${whole})`]];
}

function grid(noun: "region" | "workload", report: Concluded, screen: Screen): string[] {
  const [latency, , heading] = latencyColumns(report);
  const tail = { heading, of: (results: Statistics): string => percentile(results[latency], 99) };
  return stagesBy(noun, report, report.stages.slice(-MAX_STAGES), tail, screen);
}

/** Embeddings have no first token, so every workload also shows its whole latency. */
function workloads(report: Concluded, screen: Screen): string[] {
  const { step } = leadingResults(report);
  const all = Object.entries((step ?? report).workloads ?? {});
  if (all.length === 0 || report.stages.length === 0) return [];
  const [latency, median] = latencyColumns(report);
  const whole: Column = ["Lat. p99", (it) => percentile(it.request_latency, 99)];
  const times = timeColumns(report);
  const columns: Column[] = [
    ["Requests", (it) => formatNumber(it.requests.planned)],
    ...rateColumns(report),
    ...latency === "ttft" ? times.toSpliced(-1, 0, whole) : times,
    ...all.some(([, { good }]) => good) ? [["Goodput", goodputText] as const] : [],
  ];
  const rows = all.slice(0, MAX_REGIONS)
    .map(([name, results]): Row => ({ cells: [fit(name, 16), ...cellsOf(columns, results)] }));
  const headings = [
    step ? `At ${formatShape(step.shape)}` : "Workload",
    ...columns.map(([heading]) => heading),
  ];
  return [
    ...table(screen, headings, rows, ["TPOT p50", "In tok/s", "Out tok/s", median, "Requests"]),
    ...render(screen, more(all.length, MAX_REGIONS, "workload")),
  ];
}

/** Slow ones come first, then the busiest. Addresses get a table only to show a slow one. */
function replicas(report: Concluded, screen: Screen): string[] {
  const { replicas = {} } = leadingResults(report).step ?? report;
  const { slow_replicas: slow = [], plan } = report;
  if (!plan.report.group_by_header && slow.length === 0) return [];
  const all = Object.entries(replicas)
    .flatMap(([name, results]) =>
      hasStatistics(results) ? { name, results, isSlow: slow.includes(name) } : []
    )
    .sort((a, b) =>
      Number(b.isSlow) - Number(a.isSlow) || b.results.requests.planned - a.results.requests.planned
    );
  if (all.length === 0) return [];
  const [, , tail] = latencyColumns(report);
  const columns = timeColumns(report);
  const rows = all.slice(0, MAX_REPLICAS).map(({ name, results, isSlow }): Row => ({
    cells: [
      fit(name, MAX_REPLICA_WIDTH),
      formatNumber(results.requests.planned),
      ...cellsOf(columns, results),
      isSlow ? "slow" : "",
    ],
    tone: isSlow ? "bad" : undefined,
  }));
  const headings = ["Replica", "Requests", ...columns.map(([heading]) => heading), ""];
  return [
    ...table(screen, headings, rows, ["TPOT p50", tail, "Requests"]),
    ...render(screen, more(all.length, MAX_REPLICAS, "replica")),
  ];
}

/** Each is a block of lines, which may be empty. */
export function summaryTables(report: Concluded, screen: Screen): string[][] {
  // The blend of a mix is no workload's latency, so their own table takes its place.
  const times = (report.workloads ? workloads : latencies)(report, screen);
  const loads = throughput(report, screen);
  const others = [
    grid("workload", report, screen),
    grid("region", report, screen),
    replicas(report, screen),
  ];
  for (const parts of others) {
    if (parts.length > 0) loads.push("", ...parts);
  }
  const notes = Object.entries({
    [THIN]: `rests on few samples; a p99 needs ${samplesFor(99)}`,
    [UNSTEADY]: "includes the fill and the drain",
  }).filter(([mark]) => [...times, ...loads].some((line) => line.includes(` ${mark}`)))
    .map((note) => note.join(" "));
  if (notes.length > 0) loads.push(paint(screen, "dim", fit(notes.join("  "), screen.columns)));
  return [times, loads, serverLatencies(report, screen)];
}
