import { tabulate } from "../../shared/collections.ts";
import type { Report } from "../report/schema.ts";
import {
  REQUEST_DETAILS,
  type ServerDistribution,
  type ServerStatistics,
  type ServerWindow,
} from "../report/server_metrics_schema.ts";
import { ratio } from "../report/statistics.ts";
import { jsonFile, type ReportFile } from "./report_file.ts";

type Figure = number | null;

function rounded(value: Figure | undefined): Figure {
  return value === null || value === undefined ? null : Number(value.toFixed(6));
}

function roundedRatio(part: Figure, whole: Figure, scale = 1): Figure {
  return rounded(ratio(part && scale * part, whole));
}

function meanOf(statistics: ServerStatistics | null): { mean: Figure } {
  return { mean: rounded(statistics?.mean) };
}

function quantilesOf(statistics: ServerStatistics | null): Record<string, Figure> {
  const { p50, p90, p99 } = statistics ?? {};
  return { ...meanOf(statistics), median: rounded(p50), p90: rounded(p90), p99: rounded(p99) };
}

/** inference-perf's keys, in its order. */
function layoutOf({ seconds, totals, gauges, distributions }: ServerWindow): object {
  function quantiles(...names: ServerDistribution[]): Record<string, object> {
    return tabulate(names, (name) => quantilesOf(distributions[name]));
  }
  function length(perRequest: ServerStatistics | null, total: Figure): object {
    const mean = rounded(perRequest?.mean) ?? roundedRatio(total, totals.requests);
    return { mean, rate: roundedRatio(total, seconds) };
  }
  function hitPercent(cache: "prefix_cache" | "external_prefix_cache" | "mm_cache"): object {
    return { mean: roundedRatio(totals[`${cache}_hits`], totals[`${cache}_queries`], 100) };
  }
  const successes = {
    count: totals.requests,
    rate: roundedRatio(totals.requests, seconds),
    prompt_len: length(distributions.request_prompt_tokens, totals.input_tokens),
    output_len: length(distributions.request_generation_tokens, totals.output_tokens),
    queue_len: meanOf(gauges.waiting),
    ...quantiles("request_latency", "time_to_first_token", "time_per_output_token"),
    kv_cache_usage_percentage: quantilesOf(gauges.kv_cache_usage),
    num_requests_swapped: meanOf(gauges.swapped),
    num_preemptions_total: { mean: totals.preemptions },
    prefix_cache_hit_percent: hitPercent("prefix_cache"),
    ...quantiles("inter_token_latency"),
    num_requests_running: meanOf(gauges.running),
    ...quantiles(...REQUEST_DETAILS),
    request_success_count: totals.requests,
    ...quantiles("iteration_tokens"),
    prompt_tokens_cached: totals.cached_input_tokens,
    external_prefix_cache_hit_percent: hitPercent("external_prefix_cache"),
    mm_cache_hit_percent: hitPercent("mm_cache"),
    corrupted_requests: totals.corrupted_requests,
    ...quantiles(
      "request_prefill_kv_computed_tokens",
      "kv_block_idle_before_evict",
      "kv_block_lifetime",
      "kv_block_reuse_gap",
    ),
  };
  return { benchmark_time_seconds: rounded(seconds), load_summary: {}, successes, failures: {} };
}

function fileOf(scope: string, window: ServerWindow): ReportFile {
  return jsonFile(`${scope}_prometheus_metrics.json`, layoutOf(window));
}

/** inference-perf's Prometheus files. */
export function prometheusFiles({ server_metrics: metrics, plan }: Report): ReportFile[] {
  if (metrics === null) return [];
  const { summary, per_stage } = plan.report.prometheus;
  return [
    ...summary && metrics.summary ? [fileOf("summary", metrics.summary)] : [],
    ...per_stage ? metrics.stages.map((stage) => fileOf(`stage_${stage.index}`, stage)) : [],
  ];
}
