// inference-perf's session files, with its keys and units. It calls a session's requests events.
import { RATIO_SCALE } from "../../shared/metrics/catalog.ts";
import { cancelledCalls, type SessionRecord } from "../../shared/sessions/session_record.ts";
import { histogramOf, totalOf } from "../report/distribution.ts";
import type { MetricName, ReportResults } from "../report/results_schema.ts";
import type { Report } from "../report/schema.ts";
import { lengthOf, ratio } from "../report/statistics.ts";
import { spread, spreadOf, withoutResumeGaps } from "./inference_perf.ts";
import { LOG_NAMES, type LogFolder, RecordLog } from "./record_log.ts";
import { jsonFile, type ReportFile } from "./report_file.ts";

function summaryOf(results: ReportResults, percents: readonly number[]): object {
  const { succeeded, failed, cancelled } = results.sessions!;
  const { cache_hit_rate: hitRate = null } = results;
  const of = (metric: MetricName): object | null => spreadOf(results, metric, percents);
  const hitRates = histogramOf(results, "session_hit_rate");
  return {
    num_sessions: succeeded + failed + cancelled,
    num_sessions_completed: succeeded + failed,
    num_sessions_succeeded: succeeded,
    num_sessions_failed: failed,
    total_events: totalOf(results.session_calls),
    total_events_completed: totalOf(results.session_calls_succeeded),
    total_events_cancelled: totalOf(results.session_calls_cancelled),
    sessions_per_second: ratio(succeeded + failed, lengthOf(results.spans.requests)),
    session_duration_sec: of("completed_session_duration"),
    num_events: of("session_calls"),
    num_events_cancelled: of("session_calls_cancelled"),
    total_input_tokens: of("session_input_tokens"),
    total_output_tokens: of("session_output_tokens"),
    total_cached_tokens: of("session_cached_tokens"),
    sessions_with_cache_info: results.session_cached_tokens?.count ?? 0,
    kv_cache_hit_percent: hitRate === null ? null : 100 * hitRate,
    kv_cache_hit_per_session_percent: spread(hitRates, RATIO_SCALE / 100, percents),
  };
}

export function sessionFiles(report: Report): ReportFile[] {
  const { plan, summary, stages } = report;
  const { session_lifecycle: wanted, request_lifecycle: { percentiles } } = plan.report;
  const parts = [
    ...wanted?.summary === false ? [] : [["summary", summary] as const],
    ...wanted?.per_stage === false ? [] : stages.map((it) => [`stage_${it.index}`, it] as const),
  ];
  return parts.filter(([, results]) => results.session_calls).map(([stem, results]) =>
    jsonFile(
      `${stem}_session_lifecycle_metrics.json`,
      summaryOf(withoutResumeGaps(results, report), percentiles),
    )
  );
}

interface Origin {
  readonly stage: number;
  readonly agent: string;
  readonly region: string;
  readonly workload?: string | null | undefined;
}

function entryOf(session: SessionRecord, { stage, agent, region, workload }: Origin): string {
  const { outcome, startMs, endMs, inputTokens, cachedTokens } = session;
  const seconds = (ms: number): number => Math.round(ms * 1e6) / 1e9;
  const error = {
    succeeded: null,
    failed: { error_type: "SessionFailed", error_msg: `${session.failed} of its requests failed` },
    cancelled: { error_type: "CancelledError", error_msg: "Cancelled before it ended" },
  }[outcome];
  return JSON.stringify({
    session_id: session.id,
    stage_id: stage,
    start_time: seconds(startMs),
    end_time: seconds(endMs),
    duration_sec: seconds(endMs - startMs),
    num_events: session.calls,
    num_events_completed: session.succeeded,
    num_events_cancelled: cancelledCalls(session),
    success: outcome === "cancelled" ? null : outcome === "succeeded",
    error,
    total_input_tokens: inputTokens,
    total_output_tokens: session.outputTokens,
    total_cached_tokens: cachedTokens,
    total_cacheable_input_tokens: cachedTokens === null ? null : inputTokens,
    index: session.index,
    agent,
    region,
    workload: workload ?? null,
  });
}

/** Every session, written as it ends. */
export class SessionLog extends RecordLog<SessionRecord, Origin> {
  constructor(folder: LogFolder) {
    super(folder, "session", [[LOG_NAMES.sessions, entryOf]]);
  }
}
