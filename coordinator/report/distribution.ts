import { Buffer } from "node:buffer";
import { deflateSync } from "node:zlib";
import hdr from "hdr-histogram-js";
import { InputError } from "../../shared/errors.ts";
import { isTime, metricNamed, RATIO_SCALE } from "../../shared/metrics/catalog.ts";
import { Histogram } from "../../shared/metrics/histogram.ts";
import { NANOSECONDS_PER_SECOND } from "../../shared/metrics/tally.ts";
import type { DistributionSummary, MetricName, ReportResults } from "./results_schema.ts";

/** These open version 2 of the format. */
const HDR_COOKIES = { plain: 0x1c849313, compressed: 0x1c849314 } as const;
const HDR_DIGITS = 3;

/** How many of a histogram's units make one of the report's. */
export function scaleOf(metric: MetricName): number {
  if (metricNamed(metric)?.unit === "ratio") return RATIO_SCALE;
  return isTime(metric) ? NANOSECONDS_PER_SECOND : 1;
}

/** Reuses a result until its histogram changes: most do not between two checkpoints. */
function remembered<Result>(
  compute: (histogram: Histogram, scale: number) => Result,
): (histogram: Histogram, metric: MetricName) => Result | null {
  const known = new WeakMap<Histogram, { count: number; sum: number; result: Result }>();
  return (histogram: Histogram, metric: MetricName): Result | null => {
    const { count, sum } = histogram;
    if (count === 0) return null;
    const last = known.get(histogram);
    if (last?.count === count && last.sum === sum) return last.result;
    const result = compute(histogram, scaleOf(metric));
    known.set(histogram, { count, sum, result });
    return result;
  };
}

function summaryOf(histogram: Histogram, scale: number): DistributionSummary {
  const values = histogram.percentiles([50, 75, 90, 95, 99, 99.9]);
  const at = (position: number): number => values[position]! / scale;
  return {
    count: histogram.count,
    mean: histogram.sum / histogram.count / scale,
    min: histogram.min / scale,
    max: histogram.max / scale,
    p50: at(0),
    p75: at(1),
    p90: at(2),
    p95: at(3),
    p99: at(4),
    "p99.9": at(5),
  };
}

/** Its statistics in the report's units; null when empty. */
export const describe = remembered(summaryOf);

/** The sum of a distribution of whole numbers. */
export function totalOf(summary: DistributionSummary | null | undefined): number {
  return summary ? Math.round(summary.mean * summary.count) : 0;
}

/** 1 / TPOT, in millionths of a token a second. It is derived here, so that it costs agents nothing. */
const inverted = remembered(
  (tpot: Histogram): { speeds: Histogram; summary: DistributionSummary } => {
    const speedAt = (ns: number): number => RATIO_SCALE * NANOSECONDS_PER_SECOND / Math.max(1, ns);
    const speeds = new Histogram();
    tpot.forEachValue((ns, times) =>
      speeds.record(speedAt(Math.min(tpot.max, Math.max(tpot.min, ns))), times)
    );
    [speeds.min, speeds.max] = [speedAt(tpot.max), speedAt(tpot.min)];
    return { speeds, summary: summaryOf(speeds, RATIO_SCALE) };
  },
);

export function describeUserSpeed(tpot: Histogram): DistributionSummary | null {
  return inverted(tpot, "tpot")?.summary ?? null;
}

/** `tpot` must not be empty. */
export function userSpeedAt(tpot: Histogram, percent: number): number {
  return inverted(tpot, "tpot")!.speeds.percentile(percent)! / RATIO_SCALE;
}

/** ZigZag, then seven bits a byte. Counts may pass 32 bits, so there are no shifts. */
function pushVarint(bytes: number[], value: number): void {
  let rest = value < 0 ? -2 * value - 1 : 2 * value;
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes.push(128 + rest % 128);
  bytes.push(rest);
}

/**
 * HdrHistogram's compressed base64; null when empty. The library's encoder visits every empty bucket,
 * which costs a tenth of the coordinator's CPU time with a large fleet.
 */
export const encode = remembered((histogram: Histogram): string => {
  const counts: number[] = [];
  let next = 0;
  histogram.forEachBucket((bucket, count) => {
    // A negative number stands for a run of empty buckets.
    if (bucket > next) pushVarint(counts, next - bucket);
    pushVarint(counts, count);
    next = bucket + 1;
  });
  const head = Buffer.alloc(40);
  head.writeInt32BE(HDR_COOKIES.plain, 0);
  head.writeInt32BE(counts.length, 4);
  head.writeInt32BE(HDR_DIGITS, 12);
  head.writeBigInt64BE(1n, 16);
  head.writeBigInt64BE(
    BigInt(Math.max(2, Math.ceil(Math.min(histogram.max, 2 ** 52) * 1.001))),
    24,
  );
  head.writeDoubleBE(1, 32);
  const packed = deflateSync(Buffer.concat([head, Buffer.from(counts)]));
  const wrapper = Buffer.alloc(8);
  wrapper.writeInt32BE(HDR_COOKIES.compressed, 0);
  wrapper.writeInt32BE(packed.length, 4);
  return Buffer.concat([wrapper, packed]).toString("base64");
});

function decode(encoded: string): Histogram | null {
  try {
    const standard = hdr.decodeFromCompressedBase64(encoded, 64) as InstanceType<
      typeof hdr.Float64Histogram
    >;
    const histogram = new Histogram();
    for (let index = 0; index < standard.countsArrayLength; index++) {
      const times = standard.getCountAtIndex(index);
      if (times > 0) histogram.record(standard.valueFromIndex(index), times);
    }
    return histogram;
  } catch {
    return null;
  }
}

/** A report's histogram as it was measured (times in nanoseconds); null without samples. */
export function histogramOf(results: ReportResults, metric: MetricName): Histogram | null {
  const statistics = results[metric];
  if (!statistics) return null;
  const histogram = decode(results.histograms[metric] ?? "");
  if (histogram?.count !== statistics.count) {
    throw new InputError(`The report's ${metric} histogram is damaged. Copy the report again.`);
  }
  const scale = scaleOf(metric);
  histogram.sum = statistics.mean * statistics.count * scale;
  histogram.min = statistics.min * scale;
  histogram.max = statistics.max * scale;
  return histogram;
}
