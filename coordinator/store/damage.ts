// What a schema cannot see: figures of a report that contradict each other.
import { Buffer } from "node:buffer";
import { inflateSync } from "node:zlib";
import { isMap, sumOf } from "../../shared/collections.ts";
import type { Fates } from "../../shared/metrics/request_counts.ts";
import type { DistributionSummary, Statistics } from "../report/results_schema.ts";
import type { Report } from "../report/schema.ts";

const HDR_WRAPPER_BYTES = 8;
const HDR_HEAD_BYTES = 40;
/** Nine bytes for each bucket that 64 bits can fill at three digits, and to spare. */
const MAX_HDR_BYTES = 2 ** 20;
/** Percentiles come from buckets, and the least and greatest values are exact. */
const BUCKET_TOLERANCE = 1.01;

export type Damage = readonly [place: string, problem: string];
type Results = Statistics & { histograms?: Record<string, string> };

/** Counted from the encoding, since decoding all of a long report's would take seconds. */
function samplesIn(encoded: string): number | null {
  try {
    const packed = Buffer.from(encoded, "base64").subarray(HDR_WRAPPER_BYTES);
    const bytes = inflateSync(packed, { maxOutputLength: MAX_HDR_BYTES });
    // The library allocates by the digits that a histogram claims.
    if (bytes.readInt32BE(12) > 3) return null;
    let [total, value, scale] = [0, 0, 1];
    for (const byte of bytes.subarray(HDR_HEAD_BYTES, HDR_HEAD_BYTES + bytes.readInt32BE(4))) {
      value += byte % 128 * scale;
      scale *= 128;
      if (byte >= 128) continue;
      // An odd number stands for a run of empty buckets.
      if (value % 2 === 0) total += value / 2;
      [value, scale] = [0, 1];
    }
    return total;
  } catch {
    return null;
  }
}

function* inFates(place: string, fates: Fates, isWhole: boolean): Generator<Damage> {
  const { planned, succeeded, failed, cancelled, unsent, lost } = fates;
  const known = succeeded + failed + cancelled + unsent + lost;
  if (known > planned || (isWhole && known < planned)) {
    yield [
      place,
      `${known} succeeded, failed, were cancelled, unsent or lost, of ${planned} planned`,
    ];
  }
}

function isDistribution(value: unknown): value is DistributionSummary {
  return isMap(value) && "p50" in value;
}

function* inResults(place: string, results: Results, isWhole: boolean): Generator<Damage> {
  const { requests, sessions, request_latency, histograms } = results;
  yield* inFates(`${place}.requests`, requests, isWhole);
  if (sessions) yield* inFates(`${place}.sessions`, sessions, isWhole);
  if (isWhole && request_latency && request_latency.count !== requests.succeeded) {
    const problem = `it has ${request_latency.count} samples of ${requests.succeeded} successes`;
    yield [`${place}.request_latency`, problem];
  }
  for (const [metric, figures] of Object.entries(results)) {
    if (!isDistribution(figures)) continue;
    const { count, min, p50, p75, p90, p95, p99, max } = figures;
    const rising = [min, p50, p75, p90, p95, p99, figures["p99.9"], max];
    if (rising.some((value, at) => at > 0 && rising[at - 1]! > value * BUCKET_TOLERANCE)) {
      yield [`${place}.${metric}`, "its percentiles do not rise from its min to its max"];
    }
    const encoded = histograms?.[metric];
    const isOwed = histograms !== undefined && metric === "request_latency";
    if (encoded === undefined ? isOwed : samplesIn(encoded) !== count) {
      yield [`${place}.histograms.${metric}`, `it does not hold the ${count} samples of ${metric}`];
    }
  }
}

function* inParts(place: string, whole: object, isWhole: boolean): Generator<Damage> {
  const groups = whole as Partial<Record<string, Record<string, Results>>>;
  for (const key of ["regions", "workloads", "adapters", "replicas"]) {
    for (const [name, results] of Object.entries(groups[key] ?? {})) {
      yield* inResults(`${place}${key}.${name}`, results, isWhole);
    }
  }
}

/** Lazily, so that a reader can stop at the first. */
export function* damageIn(report: Report): Generator<Damage> {
  // While a run lasts, requests are under way that have no fate yet.
  const isWhole = report.ending === "completed" && report.status === "complete";
  yield* inResults("summary", report.summary, isWhole);
  for (const [at, stage] of report.stages.entries()) {
    yield* inResults(`stages.${at}`, stage, isWhole);
    yield* inParts(`stages.${at}.`, stage, isWhole);
  }
  yield* inParts("", report, isWhole);
  if (report.ending === "running") return;
  const measured = report.stages.filter(({ warmup }) => !warmup);
  for (const key of ["planned", "succeeded", "failed"] as const) {
    const [own, sum] = [report.summary.requests[key], sumOf(measured, (it) => it.requests[key])];
    if (own !== sum) yield [`summary.requests.${key}`, `it is ${own}, and the stages have ${sum}`];
  }
}
