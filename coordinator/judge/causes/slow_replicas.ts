// Finds replicas that were slower than their peers under the same conditions.
import {
  type Dimension,
  type Group,
  NO_REPLICA,
  OTHER_REPLICAS,
} from "../../../shared/metrics/groups.ts";
import { NANOSECONDS_PER_SECOND, type Span, type Tally } from "../../../shared/metrics/tally.ts";
import type { StageRecord } from "../../results/record.ts";

/** A median must be this many times its peer's, and this many seconds more, to matter. */
const FACTOR = 1.5;
const LEAST_GAP = { ttft: 0.02, tpot: 0.002, request_latency: 0.02 } as const;
type Compared = keyof typeof LEAST_GAP;

const LEAST_SAMPLES = 8;
const STANDARD_ERRORS = 3;
/** Two replicas are compared if they took requests over the same time, to within either of these. */
const APART = { share: 1 / 3, ms: 1000 } as const;

export interface Standing {
  readonly name: string;
  readonly tally: Tally;
  readonly samples: number;
  /** Seconds: the median, and the bounds within which the true one lies. */
  readonly median: number;
  readonly low: number;
  readonly high: number;
}

export interface SlowReplica {
  readonly stage: StageRecord;
  /** The region, the workload and the adapter within which it was compared. */
  readonly among: Group;
  readonly metric: Compared;
  readonly slow: Standing;
  readonly peer: Standing;
}

/** The bounds are ranks of the samples, so they hold for any distribution. */
function standingOf(name: string, tally: Tally, metric: Compared): Standing[] {
  const histogram = tally.histograms[metric];
  const samples = histogram.count;
  if (samples < LEAST_SAMPLES) return [];
  const reach = Math.min(50, 50 * STANDARD_ERRORS / Math.sqrt(samples));
  const [low = 0, median = 0, high = 0] = histogram.percentiles([50 - reach, 50, 50 + reach])
    .map((value) => value / NANOSECONDS_PER_SECOND);
  return [{ name, tally, samples, median, low, high }];
}

/**
 * Whether two replicas served at the same time. One that joined after a peak never had the others'
 * queue.
 */
function coincide(a: Span, b: Span): boolean {
  const whole = Math.max(a.last, b.last) - Math.min(a.first, b.first);
  const apart = Math.abs(a.first - b.first) + Math.abs(a.last - b.last);
  return apart <= Math.max(whole * APART.share, APART.ms);
}

function slowAmong(stage: StageRecord, among: Group): SlowReplica[] {
  const { cells } = stage;
  const tallies = cells.names("replica", among)
    .filter((name) => name !== NO_REPLICA && name !== OTHER_REPLICAS)
    .map((replica) => [replica, cells.select({ ...among, replica })] as const);
  const isStreamed = tallies.some(([, tally]) => tally.histograms.ttft.count > 0);
  const metrics: Compared[] = isStreamed ? ["ttft", "tpot"] : ["request_latency"];
  return metrics.flatMap((metric) => {
    const all = tallies.flatMap(([name, tally]) => standingOf(name, tally, metric))
      .sort((a, b) => a.median - b.median);
    return all.flatMap((slow) => {
      const peers = all.filter((other) =>
        other !== slow && coincide(other.tally.spans.starts, slow.tally.spans.starts)
      );
      // The middle one, so that one fast replica does not make all the others slow.
      const peer = peers[(peers.length - 1) >> 1];
      const isSlow = peer && slow.low > Math.max(peer.high * FACTOR, peer.high + LEAST_GAP[metric]);
      return isSlow ? [{ stage, among, metric, slow, peer }] : [];
    });
  });
}

/** A stage's record stays the same object once it has ended. */
const known = new WeakMap<StageRecord, SlowReplica[]>();

/** Distance, workloads and adapters change latency too, so replicas are compared within one of each. */
function slowIn(stage: StageRecord): SlowReplica[] {
  const { cells } = stage;
  const found = known.get(stage) ?? cells.names("region").flatMap((region) => {
    // After a failover some replicas are further away, which would make them look slow.
    if (cells.select({ region }).counters.failed_over > 0) return [];
    const namesOf = (dimension: Dimension): (string | undefined)[] => {
      const names = cells.names(dimension, { region });
      return names.length > 0 ? names : [undefined];
    };
    return namesOf("workload").flatMap((workload) =>
      namesOf("adapter").flatMap((adapter) => slowAmong(stage, { region, workload, adapter }))
    );
  });
  known.set(stage, found);
  return found;
}

function lagOf({ slow, peer }: SlowReplica): number {
  return slow.median / peer.median;
}

/** Each slow replica once, where it was furthest behind. The slowest comes first. */
export function slowReplicas(stages: readonly StageRecord[]): SlowReplica[] {
  const all = stages.filter(({ warmup }) => !warmup).flatMap(slowIn)
    .sort((a, b) => lagOf(b) - lagOf(a));
  return [...Map.groupBy(all, ({ slow }) => slow.name).values()].map(([worst]) => worst!);
}
