import { sumOf, tabulate } from "../../shared/collections.ts";
import type { MediaKind } from "../../shared/content/media.ts";
import { Histogram } from "../../shared/metrics/histogram.ts";
import type { Span } from "../../shared/metrics/tally.ts";
import { histogramOf, scaleOf, totalOf } from "../report/distribution.ts";
import { itemsOf } from "../report/media.ts";
import type { MetricName, ReportResults } from "../report/results_schema.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { lengthOf, ratio } from "../report/statistics.ts";
import { resumeGaps } from "../results/time/resume_gaps.ts";
import { jsonFile, type ReportFile } from "./report_file.ts";

// inference-perf's lifecycle files, with its keys and units.

type Json = Record<string, unknown>;
type Percents = readonly number[];

const MAX_ADAPTER_NAME = 80;

export function spread(
  histogram: Histogram | null,
  scale: number,
  percents: Percents,
): Json | null {
  if (histogram === null || histogram.count === 0) return null;
  const percentiles = histogram.percentiles(percents).map((value, at) => [
    percents[at] === 50 ? "median" : `p${percents[at]}`,
    value / scale,
  ]);
  return {
    mean: histogram.sum / histogram.count / scale,
    min: histogram.min / scale,
    max: histogram.max / scale,
    ...Object.fromEntries(percentiles),
  };
}

export function spreadOf(
  results: ReportResults,
  metric: MetricName,
  percents: Percents,
): Json | null {
  return spread(histogramOf(results, metric), scaleOf(metric), percents);
}

function withZeros(histogram: Histogram, zeros: number): Histogram {
  if (zeros > 0) histogram.record(0, zeros);
  return histogram;
}

function latencies(results: ReportResults, percents: Percents): Json {
  const gaps = histogramOf(results, "chunk_gap") ?? new Histogram();
  const zeros = results.ttft === null ? 0 : results.tokens.sharing_a_chunk;
  return {
    request_latency: spreadOf(results, "request_latency", percents),
    normalized_time_per_output_token: spreadOf(results, "ntpot", percents),
    time_per_output_token: spreadOf(results, "tpot", percents),
    time_to_first_token: spreadOf(results, "ttft", percents),
    inter_token_latency: spread(withZeros(gaps, zeros), scaleOf("chunk_gap"), percents),
  };
}

function throughput(results: ReportResults): Json {
  const { tokens, requests, spans } = results;
  const seconds = lengthOf(spans.requests);
  return {
    input_tokens_per_sec: ratio(tokens.input, seconds),
    output_tokens_per_sec: ratio(tokens.output, seconds),
    total_tokens_per_sec: ratio(tokens.input + (tokens.output ?? 0), seconds),
    requests_per_sec: ratio(requests.succeeded, seconds),
    images_per_sec: ratio(itemsOf(results, "image"), seconds) ?? 0,
    videos_per_sec: ratio(itemsOf(results, "video"), seconds) ?? 0,
    audios_per_sec: ratio(itemsOf(results, "audio"), seconds) ?? 0,
  };
}

function media(results: ReportResults, percents: Percents): Json {
  function of(kind: MediaKind, ...details: string[]): Json {
    const counts = histogramOf(results, `${kind}_count`) ?? new Histogram();
    return {
      count: spread(withZeros(counts, results.requests.succeeded - counts.count), 1, percents),
      ...tabulate(details, (name) => spreadOf(results, `${kind}_${name}` as MetricName, percents)),
    };
  }
  return {
    image: of("image", "pixels", "bytes", "aspect_ratio"),
    video: of("video", "frames", "pixels", "bytes", "aspect_ratio"),
    audio: of("audio", "seconds", "bytes"),
  };
}

function goodput({ good, requests, spans }: ReportResults): Json {
  if (good === null || good.share_of_successes === null) return {};
  const judged = good.of_successes ?? requests.succeeded;
  const seconds = lengthOf(spans.successes);
  const attainment = Object.entries(good.met)
    .map(([key, met]) => [`${key}_attainment_percentage`, 100 * met / judged]);
  return {
    goodput_metrics: {
      goodput_percentage: 100 * good.requests / judged,
      request_goodput: ratio(good.requests, seconds),
      token_goodput: ratio(good.tokens, seconds),
      good_requests: good.requests,
      total_requests: judged,
      ...Object.fromEntries(attainment),
    },
  };
}

function successes(results: ReportResults, percents: Percents): Json {
  const { input, output, cached } = results.tokens;
  const outputs = spreadOf(results, "output_tokens", percents);
  return {
    count: results.requests.succeeded,
    latency: latencies(results, percents),
    throughput: throughput(results),
    request_size_bytes: spreadOf(results, "request_bytes", percents),
    ...media(results, percents),
    prompt_tokens: {
      total: input,
      cached,
      uncached: cached === null ? null : input - cached,
      ...spreadOf(results, "input_tokens", percents),
    },
    output_len: outputs,
    output_tokens: output === null ? null : { total: output, ...outputs },
    token_count_mismatches: null,
    ...goodput(results),
  };
}

function failures(results: ReportResults, percents: Percents): Json {
  const prompts = results.failed_input_tokens;
  // No server says how much of a failed request's prompt was cached.
  const split = results.requests.failed === 0 ? 0 : null;
  return {
    count: results.requests.failed,
    request_latency: spreadOf(results, "failed_latency", percents),
    prompt_tokens: {
      total: prompts === null ? split : totalOf(prompts),
      cached: split,
      uncached: split,
      ...spreadOf(results, "failed_input_tokens", percents),
    },
    by_label: Object.fromEntries(results.errors.map(({ label, count, messages }) => [
      label,
      { count, messages: messages.map(({ message }) => ({ message })) },
    ])),
  };
}

function stageLoad({ requests, spans }: ReportResults, stage: ReportStage): Json {
  const { starts } = spans;
  return {
    send_duration: starts === null ? null : starts.last - starts.first,
    requested_rate: stage.planned_rate,
    achieved_rate: ratio(
      requests.succeeded + requests.failed + requests.cancelled,
      lengthOf(starts),
    ),
    ...("concurrency" in stage.shape && { concurrency: stage.shape.concurrency }),
  };
}

function lifecycle(results: ReportResults, percents: Percents, stage?: ReportStage): Json {
  return {
    benchmark_time_seconds: lengthOf(results.spans.requests),
    load_summary: {
      count: results.requests.succeeded + results.requests.failed,
      schedule_delay: spreadOf(results, "schedule_delay", percents),
      ...(stage && stageLoad(results, stage)),
    },
    successes: successes(results, percents),
    failures: failures(results, percents),
  };
}

/** Names such as "org/adapter" become parts of file names, no two alike on any file system. */
function adapterStems(report: Report): Map<string, string> {
  const names = [report, ...report.stages].flatMap(({ adapters }) => Object.keys(adapters));
  const stems = new Map<string, string>();
  const taken = new Set<string>();
  for (const name of new Set(names)) {
    const plain = `adapter_${name.replace(/[^\w.-]/g, "_").slice(0, MAX_ADAPTER_NAME)}`;
    const stem = taken.has(plain.toLowerCase()) ? `${plain}~${stems.size}` : plain;
    taken.add(stem.toLowerCase());
    stems.set(name, stem);
  }
  return stems;
}

/** These files take their rates over spans, which must leave out the gap before a resume. */
export function withoutResumeGaps(results: ReportResults, report: Report): ReportResults {
  const gaps = resumeGaps(report);
  const shortened = (span: Span | null): Span | null =>
    span && {
      first: span.first,
      last: span.last -
        sumOf(gaps, ([from, to]) =>
          Math.max(0, Math.min(to, span.last) - Math.max(from, span.first))),
    };
  const { starts, requests, successes } = results.spans;
  const spans = { starts, requests: shortened(requests), successes: shortened(successes) };
  return { ...results, spans };
}

export function lifecycleFiles(report: Report): ReportFile[] {
  const wanted = report.plan.report.request_lifecycle;
  const stems = adapterStems(report);
  const files: ReportFile[] = [];
  function add(stem: string, results: ReportResults, stage?: ReportStage): void {
    if (results.spans.starts === null) return;
    const content = lifecycle(withoutResumeGaps(results, report), wanted.percentiles, stage);
    files.push(jsonFile(`${stem}_lifecycle_metrics.json`, content));
  }
  if (wanted.summary) add("summary", report.summary);
  for (const stage of report.stages) {
    if (wanted.per_stage) add(`stage_${stage.index}`, stage, stage);
    for (const [name, results] of Object.entries(stage.adapters)) {
      add(`${stems.get(name)}_stage_${stage.index}`, results, stage);
    }
  }
  if (wanted.per_adapter) {
    for (const [name, results] of Object.entries(report.adapters)) add(stems.get(name)!, results);
  }
  return files;
}
