import { concluded } from "../judge/conclusions/conclusion.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { leadingServers } from "../report/roster.ts";
import type { ReportFile } from "./report_file.ts";

/** BigQuery's names for the types. */
export type ColumnType = "TIMESTAMP" | "STRING" | "BOOLEAN" | "INTEGER" | "FLOAT";
export type Cell = string | number | boolean | null;
export type StageRow = Readonly<Record<string, Cell>>;

type Column = [
  name: string,
  type: ColumnType,
  read: (stage: ReportStage, report: Report) => Cell | undefined,
];

function timeOf(stage: ReportStage, { started_at }: Report): string | null {
  return started_at && new Date(Date.parse(started_at) + stage.start * 1000).toISOString();
}

/** Null without thresholds, or if none was missed and one has no verdict. */
function thresholdsMet({ thresholds }: ReportStage): boolean | null {
  const outcomes = thresholds.map(({ outcome }) => outcome);
  if (outcomes.includes("missed")) return false;
  return outcomes.length === 0 || outcomes.includes("no_verdict") ? null : true;
}

const COUNTS = ["planned", "succeeded", "failed", "cancelled", "unsent", "lost"] as const;
const SCALARS = [
  "requests_per_sec",
  "input_tokens_per_sec",
  "output_tokens_per_sec",
  "error_rate",
  "goodput",
] as const;
const LATENCIES = ["ttft", "tpot", "chunk_gap", "request_latency"] as const;
const STATISTICS = ["mean", "p50", "p90", "p99"] as const;

function ofServers(report: Report, key: "model" | "base_url" | "dialect"): string | undefined {
  return [...new Set(leadingServers(report).map((server) => server[key]))].join(", ") || undefined;
}

/** Tables outlive releases: add a column at the end, and never rename or retype one. */
export const COLUMNS: readonly Column[] = [
  ["time", "TIMESTAMP", timeOf],
  ["run_id", "STRING", (_, report) => report.id],
  ["stage", "INTEGER", (stage) => stage.index],
  ["model", "STRING", (_, report) => ofServers(report, "model")],
  ["server", "STRING", (_, report) => ofServers(report, "base_url")],
  ["dialect", "STRING", (_, report) => ofServers(report, "dialect")],
  ["version", "STRING", (_, report) => report.version],
  ["status", "STRING", (_, report) => report.status],
  ["warmup", "BOOLEAN", (stage) => stage.warmup],
  ["stopped", "BOOLEAN", (stage) => stage.stopped],
  ["client_limited", "BOOLEAN", (stage) => stage.client_limited],
  ["thresholds_met", "BOOLEAN", thresholdsMet],
  ["load", "STRING", (stage) => stage.shape.kind],
  ["planned_rate", "FLOAT", (stage) => stage.planned_rate],
  ["concurrency", "INTEGER", ({ shape }) => "concurrency" in shape ? shape.concurrency : null],
  ["seconds", "FLOAT", (stage) => stage.seconds],
  ...COUNTS.map((name): Column => [name, "INTEGER", (stage) => stage.requests[name]]),
  ["input_tokens", "INTEGER", (stage) => stage.tokens.input],
  ["output_tokens", "INTEGER", (stage) => stage.tokens.output],
  ...SCALARS.map((name): Column => [name, "FLOAT", (stage) => stage[name]]),
  ...LATENCIES.flatMap((name) =>
    STATISTICS.map((stat): Column => [`${name}_${stat}`, "FLOAT", (stage) => stage[name]?.[stat]])
  ),
  ["cost_per_million_tokens", "FLOAT", (stage) => stage.cost?.per_million_tokens],
  ["abandoned", "INTEGER", (stage) => stage.requests.abandoned ?? 0],
  ["inputs_per_sec", "FLOAT", (stage) => stage.inputs_per_sec],
  ["label", "STRING", (_, report) => report.plan.label],
];

export function stageRows(report: Report): StageRow[] {
  return concluded(report).stages.map((stage) =>
    Object.fromEntries(COLUMNS.map(([name, , read]) => [name, read(stage, report) ?? null]))
  );
}

export function stageRowsFile(report: Report): ReportFile[] {
  const text = stageRows(report).map((row) => `${JSON.stringify(row)}\n`).join("");
  return [{ name: "stages.jsonl", text }];
}
