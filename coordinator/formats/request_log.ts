import { tabulate } from "../../shared/collections.ts";
import { REQUEST_TIMES } from "../../shared/metrics/catalog.ts";
import { inferencePerfInfo, type RequestRecord } from "../../shared/metrics/request_record.ts";
import { LOG_NAMES, type LogFolder, RecordLog } from "./record_log.ts";

const HUNG_UP = "The user hung up, as load.abandon asks";

interface Sender {
  readonly id: string;
  readonly region: string;
  readonly workload?: string | undefined;
}

function arrayEntry(record: RequestRecord): string {
  const error = record.error ??
    (record.outcome === "cancelled"
      ? {
        error_type: "CancelledError",
        error_msg: record.abandoned ? HUNG_UP : "Cancelled before it ended",
      }
      : null);
  return JSON.stringify({
    start_time: record.start,
    end_time: record.end,
    request: record.request,
    response: record.response === "" ? null : record.response,
    info: inferencePerfInfo(record),
    error: error && { error_type: error.error_type, error_msg: error.error_msg },
  });
}

/** To the nanosecond, without the digits that subtraction invents. */
function between(from: number, to: number): number {
  return Math.round((to - from) * 1e9) / 1e9;
}

function metricsLine(record: RequestRecord, sender: Sender): string {
  const { start, end, due, chunk_times: times } = record;
  const gaps = record.has_gaps ? times.slice(1).map((time, at) => between(times[at]!, time)) : [];
  const hasOneOutput = record.outcome === "succeeded" && !record.interleaved &&
    record.output_tokens !== null;
  return JSON.stringify({
    stage: record.stage,
    index: record.index,
    agent: sender.id,
    region: sender.region,
    workload: sender.workload ?? null,
    outcome: record.outcome,
    abandoned: record.abandoned ?? false,
    new_connection: record.new_connection ?? false,
    failed_over: record.failed_over ?? false,
    back_off: record.back_off ?? null,
    due,
    start,
    end,
    schedule_delay: due === null ? null : between(due, start),
    ...tabulate(REQUEST_TIMES, (name) => record.times[name] ?? null),
    chunk_gaps: hasOneOutput ? gaps : null,
    input_tokens: record.input_tokens,
    cached_tokens: record.cached_tokens ?? null,
    output_tokens: record.output_tokens,
    inputs: record.inputs ?? null,
    adapter: record.adapter,
    session: record.session,
    turn: record.turn ?? null,
    replica: record.replica ?? null,
    request_id: record.request_id ?? null,
    headers: record.headers ?? {},
    error: record.error?.label ?? null,
  });
}

/** Every request, in inference-perf's layout and in ours. */
export class RequestLog extends RecordLog<RequestRecord, Sender> {
  constructor(folder: LogFolder) {
    super(folder, "request", [[LOG_NAMES.array, arrayEntry], [LOG_NAMES.lines, metricsLine]]);
  }
}
