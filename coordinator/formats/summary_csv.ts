import type { Dimension } from "../../shared/metrics/groups.ts";
import { hasStatistics, type ReplicaResults } from "../report/replicas_schema.ts";
import type { DistributionSummary, ReportResults, Statistics } from "../report/results_schema.ts";
import type { Cost, Report, ReportRegion, ReportStage } from "../report/schema.ts";
import { ratio } from "../report/statistics.ts";
import { csvFile } from "./csv.ts";
import type { ReportFile } from "./report_file.ts";
import type { Cell } from "./stage_rows.ts";
import { modelsOf } from "../report/roster.ts";

const METRICS = [
  "ttft",
  "tpot",
  "chunk_gap",
  "request_latency",
  "schedule_delay",
  "input_tokens",
  "output_tokens",
] as const;
const FATES = ["planned", "succeeded", "failed", "cancelled", "unsent", "lost"] as const;
const TIMES = ["ttft", "tpot"] as const;
const STATS = ["mean", "p50", "p90", "p95", "p99", "max"] as const;

interface Scope {
  readonly scope: "summary" | "stage" | Dimension;
  readonly name?: string;
  readonly stage?: ReportStage;
  readonly results:
    & Statistics
    & Pick<ReportResults, "by_turn" | "by_input_tokens">
    & Pick<ReportRegion, "http_rtt">
    & { cost?: Cost };
}

/**
 * A region or a workload gets its share of the stage's planned rate. Adapters and replicas have
 * none.
 */
function plannedRateOf({ scope, stage, results }: Scope): number | null {
  const rate = stage?.planned_rate ?? null;
  if (rate === null || scope === "stage") return rate;
  if (scope !== "region" && scope !== "workload") return null;
  return rate && ratio(rate * results.requests.planned, stage!.requests.planned);
}

function sessionCells({ sessions, session_duration = null }: Statistics): Record<string, Cell> {
  return {
    ...Object.fromEntries(FATES.map((fate) => [`sessions_${fate}`, sessions?.[fate] ?? null])),
    skipped_requests: sessions?.skipped_requests ?? null,
    ...statsOf({ session_duration }, ["session_duration"]),
  };
}

function rowOf(report: Report, part: Scope): Record<string, Cell> {
  const { scope, name, stage, results } = part;
  const { abandoned = 0, ...counts } = results.requests;
  return {
    scope,
    stage: stage?.index ?? null,
    name: name ?? null,
    model: modelsOf(report, scope === "workload" ? name : undefined).join(", ") || null,
    status: report.status,
    warmup: stage?.warmup ?? null,
    client_limited: stage?.client_limited ??
      report.stages.some((one) => one.client_limited && !one.warmup),
    planned_rate: plannedRateOf(part),
    concurrency: stage && "concurrency" in stage.shape ? stage.shape.concurrency : null,
    seconds: results.seconds,
    ...counts,
    error_rate: results.error_rate,
    goodput: results.goodput,
    requests_per_sec: results.requests_per_sec,
    input_tokens_per_sec: results.input_tokens_per_sec,
    output_tokens_per_sec: results.output_tokens_per_sec,
    ...statsOf(results, METRICS),
    cost_per_million_output_tokens: results.cost?.per_million_output_tokens ?? null,
    cost_per_million_tokens: results.cost?.per_million_tokens ?? null,
    top_error: results.errors[0]?.label ?? null,
    abandoned,
    failed_over: results.failed_over ?? 0,
    http_rtt_p50: results.http_rtt?.p50 ?? null,
    inputs_per_sec: results.inputs_per_sec ?? null,
    cache_hit_rate: results.cache_hit_rate ?? null,
    ideal_cache_hit_rate: results.ideal_cache_hit_rate ?? null,
    ...report.stages.some(({ sessions }) => sessions) && sessionCells(results),
    steady_seconds: results.steady?.seconds ?? null,
    steady_requests_per_sec: results.steady?.requests_per_sec ?? null,
    steady_input_tokens_per_sec: results.steady?.input_tokens_per_sec ?? null,
    steady_output_tokens_per_sec: results.steady?.output_tokens_per_sec ?? null,
  };
}

function named(
  scope: Dimension,
  parts: Record<string, Statistics | ReplicaResults> = {},
  stage?: ReportStage,
): Scope[] {
  const entries = Object.entries(parts);
  // A lone region would repeat the row above it.
  if (scope === "region" && entries.length < 2) return [];
  return entries.flatMap(([name, results]) =>
    hasStatistics(results) ? { scope, name, stage, results } : []
  );
}

function scopesOf(report: Report): Scope[] {
  return [
    { scope: "summary", results: report.summary },
    ...report.stages.map((stage): Scope => ({ scope: "stage", stage, results: stage })),
    ...named("region", report.regions),
    ...report.stages.flatMap((stage) => named("region", stage.regions, stage)),
    ...named("workload", report.workloads),
    ...report.stages.flatMap((stage) => named("workload", stage.workloads, stage)),
    ...named("adapter", report.adapters),
    ...named("replica", report.replicas),
    ...report.stages.flatMap((stage) => named("replica", stage.replicas, stage)),
  ];
}

function statsOf<Name extends string>(
  results: Readonly<Record<Name, DistributionSummary | null>>,
  metrics: readonly Name[],
): Record<string, Cell> {
  return Object.fromEntries(
    metrics.flatMap((metric) =>
      STATS.map((stat) => [`${metric}_${stat}`, results[metric]?.[stat] ?? null])
    ),
  );
}

/** A file for each way of binning that tells more than summary.csv. */
function binFiles(scopes: readonly Scope[]): ReportFile[] {
  return (["by_turn", "by_input_tokens"] as const).flatMap((axis) => {
    const rows = scopes.flatMap(({ scope, stage, name = null, results }) =>
      (results[axis] ?? []).map(({ ttft, tpot, ...bin }) => (
        { scope, stage: stage?.index ?? null, name, ...bin, ...statsOf({ ttft, tpot }, TIMES) }
      ))
    );
    const bins = new Set(rows.map(({ from }) => from)).size;
    return bins > (axis === "by_turn" ? 0 : 1) ? csvFile(`${axis}.csv`, rows) : [];
  });
}

export function summaryCsv(report: Report): ReportFile[] {
  const scopes = scopesOf(report);
  return [csvFile("summary.csv", scopes.map((scope) => rowOf(report, scope))), ...binFiles(scopes)];
}
