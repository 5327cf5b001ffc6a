// The load's regions, workloads and adapters, side by side.
import { tabulate } from "../../../shared/collections.ts";
import { sumRequests } from "../../../shared/metrics/request_counts.ts";
import { Tally } from "../../../shared/metrics/tally.ts";
import { clip } from "../../../shared/text.ts";
import { formatNumber, formatSeconds, formatShare } from "../../report/numbers.ts";
import type { Statistics } from "../../report/results_schema.ts";
import type { Report, ReportRegion, ReportStage, ReportWorkload } from "../../report/schema.ts";
import { statisticsOf } from "../../report/statistics.ts";
import { traceLabel, traceText } from "../../report/traces.ts";
import { type Column, type Content, heading, type Markup, table } from "../elements/markup.ts";
import { figure, RESULTS, STAGE, words } from "./columns.ts";

const MAX_NAME_LENGTH = 120;

type Part = Statistics & Pick<ReportRegion, "http_rtt">;

/** Beside the successes: the total, and each other fate that some row has. */
function fates(lostWord: string): Column<Statistics>[] {
  return [
    figure("Planned", formatNumber, ({ requests }) => requests.planned),
    figure("Failed", formatNumber, ({ requests }) => requests.failed || null),
    figure("Unsent", formatNumber, ({ requests }) => requests.unsent || null),
    figure(lostWord, formatNumber, ({ requests }) => requests.lost || null),
  ];
}

function partTable(noun: string, parts: Readonly<Record<string, Part>>, lostWord: string): Markup {
  const rows = Object.entries(parts).map(([name, results]) => ({ ...results, name }));
  return table<typeof rows[number]>(`${noun}s`, [
    words(noun, ({ name }) => name),
    ...fates(lostWord),
    ...RESULTS.flatMap((column): Column<typeof rows[number]>[] =>
      column.title === "TTFT p50"
        ? [figure("HTTP RTT", formatSeconds, (row) => row.http_rtt?.p50), column]
        : [column]
    ),
    figure("Connect p50", formatSeconds, (row) => row.connect_time?.p50),
  ], rows);
}

export function regionSection({ regions }: Report, lostWord: string): Content {
  return Object.keys(regions).length > 1 &&
    [heading("Regions"), partTable("Region", regions, lostWord)];
}

/** An adapter that the plan lists is shown even if it got no request. */
export function adapterSection({ adapters, plan, stages }: Report, lostWord: string): Content {
  const listed = stages.length > 0 && plan.load.lora_traffic_split || [];
  const nothing = { requests: sumRequests([]), tally: new Tally() };
  const unused = statisticsOf(nothing, { seconds: null, goodputLimits: {} }, 0);
  const all = { ...tabulate(listed.map(({ name }) => name), () => unused), ...adapters };
  return Object.keys(all).length > 1 && [heading("Adapters"), partTable("Adapter", all, lostWord)];
}

function promptsOf({ dataset, traces = [] }: ReportWorkload): string {
  return [dataset?.name, ...traces.map((trace) => `${traceLabel(trace)}: ${traceText(trace)}`)]
    .filter(Boolean).join("; ");
}

export function workloadSection({ workloads, stages }: Report, lostWord: string): Content {
  if (!workloads || stages.length === 0) return null;
  const rows = Object.entries(workloads).map(([name, results]) => ({ ...results, name }));
  type Row = typeof rows[number];
  const limitsOf = ({ goodput_limits }: Row): string =>
    Object.entries(goodput_limits).map(([key, limit]) => `${key} ≤ ${formatSeconds(limit)}`)
      .join(", ");
  const ifAny = (title: string, text: (row: Row) => string): Column<Row>[] =>
    rows.some(text) ? [words(title, text)] : [];
  return [
    heading("Workloads", "Over all measured stages. Each has its own limits for goodput."),
    partTable("Workload", workloads, lostWord),
    table<Row>("What each workload sends", [
      words("Workload", ({ name }) => name),
      figure("Share", formatShare, ({ share }) => share),
      words("API", ({ api }) => api),
      words("Model", ({ servers }) => clip(servers[0]?.model ?? "", MAX_NAME_LENGTH)),
      words("Server", ({ servers }) => servers.map(({ base_url }) => base_url).join(", ")),
      figure("Mean tokens in", formatNumber, (row) => row.input_tokens?.mean),
      figure("Mean tokens out", formatNumber, (row) => row.output_tokens?.mean),
      ...ifAny("Read from", promptsOf),
      ...ifAny("Good if", limitsOf),
      ...ifAny("Commonest error", ({ errors }) => errors[0]?.label ?? ""),
    ], rows),
  ];
}

/** Each part in each stage where it had load. One stage would repeat the table of parts. */
export function stagesBy(report: Report, noun: "Region" | "Workload"): Content {
  const key = noun === "Region" ? "regions" : "workloads";
  if (report.stages.length < 2 || Object.keys(report[key] ?? {}).length < 2) return null;
  type Row = Statistics & { readonly stage: ReportStage; readonly name: string };
  const rows = report.stages.flatMap((stage) =>
    Object.entries(stage[key] ?? {}).filter(([, { requests }]) => requests.planned > 0)
      .map(([name, results]): Row => ({ ...results, stage, name }))
  );
  const title = `Stages by ${noun.toLowerCase()}`;
  return [
    heading(title, `A ${noun.toLowerCase()} is left out of a stage in which it had no load.`),
    table<Row>(title, [
      STAGE,
      words(noun, ({ name }) => name),
      figure(
        "Of requests",
        formatShare,
        (row) => row.requests.planned / row.stage.requests.planned,
      ),
      ...RESULTS,
    ], rows),
  ];
}
