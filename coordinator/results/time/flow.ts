import { Histogram, type SparseHistogram } from "../../../shared/metrics/histogram.ts";
import { NANOSECONDS_PER_SECOND, type SparseTally } from "../../../shared/metrics/tally.ts";

/** What a region, or the fleet, did in one point of the timeline. Counts are for its whole width. */
export interface Figures {
  started: number;
  succeeded: number;
  failed: number;
  /** The failures by cause, where there were any. */
  errors?: Record<string, number>;
  /** Of those started, the ones sent to a fallback. */
  failed_over?: number;
  /** Of the successes that ended here. */
  input_tokens: number;
  output_tokens: number;
  /** Texts embedded or documents scored, where there were any. */
  inputs?: number;
  in_flight: number;
  /** Of the first tokens that came here. */
  ttft_p50: number | null;
  ttft_p99: number | null;
  request_latency_p50: number | null;
  request_latency_p99: number | null;
}

const COUNTS = ["started", "succeeded", "failed", "failed_over", "abandoned", "inputs"] as const;
const TOKENS = ["input_tokens", "output_tokens"] as const;
const MOST_PARTS = 8;
/** Rarer causes are gathered, which bounds the size of a point. */
const MOST_CAUSES = 5;

/** A histogram kept sparse, since thousands are open at once. */
export class Spread {
  #parts: SparseHistogram[] = [];

  add(part: SparseHistogram | undefined): void {
    if (part === undefined || part.counts.length === 0) return;
    this.#parts.push(part);
    if (this.#parts.length > MOST_PARTS) this.#parts = [Spread.#sum([this]).toSparse()!];
  }

  static #sum(spreads: readonly Spread[]): Histogram {
    const sum = new Histogram();
    for (const spread of spreads) spread.#parts.forEach((part) => sum.add(part));
    return sum;
  }

  /** The p50 and the p99 of them all, in seconds to the microsecond. */
  static percentiles(spreads: readonly Spread[]): (number | null)[] {
    const sum = Spread.#sum(spreads);
    return sum.count === 0 ? [null, null] : sum.percentiles([50, 99])
      .map((value) => Math.round(value / NANOSECONDS_PER_SECOND * 1e6) / 1e6);
  }
}

function addTo(counts: Map<string, number>, label: string, count: number): void {
  counts.set(label, (counts.get(label) ?? 0) + count);
}

function errorsIn(flows: readonly Flow[]): Pick<Figures, "errors"> {
  const [all, kept] = [new Map<string, number>(), new Map<string, number>()];
  for (const { errors } of flows) errors.forEach((count, label) => addTo(all, label, count));
  [...all].sort((a, b) => b[1] - a[1])
    .forEach(([label, count], rank) => addTo(kept, rank < MOST_CAUSES ? label : "other", count));
  return kept.size > 0 ? { errors: Object.fromEntries(kept) } : {};
}

/** What one region's agents reported of one second. */
export class Flow {
  started = 0;
  succeeded = 0;
  failed = 0;
  failed_over = 0;
  abandoned = 0;
  inputs = 0;
  input_tokens = 0;
  output_tokens = 0;
  readonly ttft: Spread = new Spread();
  /** Of the replies that ended here, which is all that a running second can show. */
  readonly endedTtft: Spread = new Spread();
  readonly tpot: Spread = new Spread();
  readonly latency: Spread = new Spread();
  /** The last figure of each agent, for each workload. */
  readonly inFlight: Map<string, number> = new Map();
  readonly errors: Map<string, number> = new Map();

  add({ counters, histograms, failures }: SparseTally): void {
    for (const { label, count } of failures) addTo(this.errors, label, count);
    for (const name of COUNTS) this[name] += counters[name] ?? 0;
    this.started -= counters.out_of_sockets ?? 0;
    for (const name of TOKENS) this[name] += histograms[name]?.sum ?? 0;
    this.endedTtft.add(histograms.ttft);
    this.tpot.add(histograms.tpot);
    this.latency.add(histograms.request_latency);
  }
}

/** `flows` are in the order of time. */
export function figuresOf(
  flows: readonly Flow[],
  ttft: "ttft" | "endedTtft",
): Figures & { failed_over: number } {
  const total = (name: typeof COUNTS[number] | typeof TOKENS[number]): number =>
    flows.reduce((sum, flow) => sum + flow[name], 0);
  const senders = new Map(flows.flatMap((flow) => [...flow.inFlight]));
  const firstTokens = Spread.percentiles(flows.map((flow) => flow[ttft]));
  const latencies = Spread.percentiles(flows.map((flow) => flow.latency));
  return {
    started: Math.max(0, total("started")),
    succeeded: total("succeeded"),
    failed: total("failed"),
    ...errorsIn(flows),
    failed_over: total("failed_over"),
    input_tokens: total("input_tokens"),
    output_tokens: total("output_tokens"),
    ...total("inputs") > 0 && { inputs: total("inputs") },
    in_flight: senders.values().reduce((sum, count) => sum + count, 0),
    ttft_p50: firstTokens[0]!,
    ttft_p99: firstTokens[1]!,
    request_latency_p50: latencies[0]!,
    request_latency_p99: latencies[1]!,
  };
}
