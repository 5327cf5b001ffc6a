import { Histogram } from "../../shared/metrics/histogram.ts";
import {
  NANOSECONDS_PER_MS,
  NANOSECONDS_PER_SECOND,
  type SparseTally,
} from "../../shared/metrics/tally.ts";
import type { Timestamps } from "../../shared/protocol/timestamps.ts";
import { counted } from "../../shared/text.ts";
import type { ClientLimit } from "./record.ts";

export const LAG_LIMIT_SECONDS = 0.02;
/** An agent's delay matters once it is this share of the time that it adds to. */
export const MATERIAL_SHARE = 0.05;
/** A cold start or one hiccup can leave an agent's slots empty for this many seconds in all. */
const EMPTY_SLOTS_SECONDS = 1;

const MORE_CPU =
  "Add agents or cores, and keep other work, the server's included, off its machine.";
const OR_LINK = "A link too slow for report.request_lifecycle.per_request does this too.";

/**
 * A handshake advances only when the agent's event loop runs. If over 1% of the requests waited for
 * one, the loop's lag is part of the latencies' p99.
 */
export function waitForHandshakes(connectedLate: number, requests: number): boolean {
  return connectedLate > requests / 100;
}

/** Watches one agent through one stage for signs that it, not the server, set the numbers. */
export class AgentHealth {
  readonly #agent: string;
  readonly #loopLag = new Histogram();
  readonly #sendLag = new Histogram();
  #isOpenLoop = false;
  #sendsRecords = false;
  /** Nanoseconds that its requests took, together. */
  #busy = 0;
  #outOfSockets = 0;
  #emptySeconds = 0;
  #replies = 0;
  #connectedLate = 0;
  #isStreamed = false;
  readonly #tpot = { sum: 0, count: 0 };

  constructor(agent: string, private readonly timestamps: Timestamps = "user") {
    this.#agent = agent;
  }

  add({ counters, histograms }: SparseTally, withRecords = false): void {
    this.#isOpenLoop ||= histograms.schedule_delay !== undefined;
    this.#sendsRecords ||= withRecords;
    this.#busy += (histograms.request_latency?.sum ?? 0) + (histograms.failed_latency?.sum ?? 0) +
      ((counters.abandoned_ms ?? 0) + (counters.back_off_ms ?? 0)) * NANOSECONDS_PER_MS;
    if (histograms.event_loop_lag) this.#loopLag.add(histograms.event_loop_lag);
    if (histograms.send_lag) this.#sendLag.add(histograms.send_lag);
    this.#outOfSockets += counters.out_of_sockets ?? 0;
    this.#emptySeconds += (counters.slots_empty_us ?? 0) / 1e6;
    this.#replies += (counters.succeeded ?? 0) + (counters.failed ?? 0);
    this.#connectedLate += counters.connected_late ?? 0;
    this.#isStreamed ||= histograms.ttft !== undefined;
    this.#tpot.sum += histograms.tpot?.sum ?? 0;
    this.#tpot.count += histograms.tpot ? counters.succeeded ?? 0 : 0;
  }

  limits(): ClientLimit[] {
    const agent = this.#agent;
    const remedy = this.#sendsRecords ? `${MORE_CPU} ${OR_LINK}` : MORE_CPU;
    const limits = [
      this.#readingLate(),
      this.#isOpenLoop
        ? this.#lagging("schedule_delay", "it sent late", this.#sendLag, remedy)
        : [...this.#heldBack(), ...this.#slowToRefill()],
    ].flat();
    if (this.#outOfSockets > 0) {
      const message =
        `Agent ${agent} had no socket for ${counted(this.#outOfSockets, "request")}. ` +
        "Raise `ulimit -n` and net.ipv4.ip_local_port_range, or add machines.";
      limits.push({ agent, cause: "out_of_sockets", message });
    }
    return limits;
  }

  #lagging(
    cause: ClientLimit["cause"],
    what: string,
    lags: Histogram,
    remedy: string,
  ): ClientLimit[] {
    if (lags.max <= LAG_LIMIT_SECONDS * NANOSECONDS_PER_SECOND) return [];
    const lag = lags.percentile(99)! / NANOSECONDS_PER_SECOND;
    const message = `Agent ${this.#agent} fell behind: ${what} by ${(lag * 1000).toFixed(0)} ms ` +
      `at p99. ${remedy}`;
    return lag > LAG_LIMIT_SECONDS ? [{ agent: this.#agent, cause, lag, message }] : [];
  }

  /** An empty slot changes no latency, and lowers the load by its share of the time. */
  #heldBack(): ClientLimit[] {
    const { sum, max } = this.#sendLag;
    const share = sum / (sum + this.#busy);
    if (max <= LAG_LIMIT_SECONDS * NANOSECONDS_PER_SECOND || share <= MATERIAL_SHARE) return [];
    const remedy = this.#sendsRecords ? ", or turn off report.request_lifecycle.per_request" : "";
    const message =
      `Agent ${this.#agent} left its slots empty for ${Math.round(share * 100)}% of the ` +
      `time, waiting for the coordinator. Check the link between them${remedy}.`;
    return [{ agent: this.#agent, cause: "schedule_delay", message }];
  }

  /** The latencies are right, but the server had fewer requests at once than the plan says. */
  #slowToRefill(): ClientLimit[] {
    const empty = this.#emptySeconds;
    const share = empty / (empty + this.#busy / NANOSECONDS_PER_SECOND);
    if (empty <= EMPTY_SLOTS_SECONDS || share <= MATERIAL_SHARE) return [];
    const message = `Agent ${this.#agent} was too busy to keep its slots filled: they were ` +
      `empty for ${Math.round(share * 100)}% of the time. ${MORE_CPU}`;
    return [{
      agent: this.#agent,
      cause: "schedule_delay",
      lag: empty / Math.max(1, this.#replies),
      message,
    }];
  }

  /** With kernel timestamps, a late read distorts a time only if the next token has arrived too. */
  #readingLate(): ClientLimit[] {
    const limits = this.#lagging(
      "event_loop_lag",
      "its event loop lagged",
      this.#loopLag,
      MORE_CPU,
    );
    if (this.timestamps === "user" || waitForHandshakes(this.#connectedLate, this.#replies)) {
      return limits;
    }
    const gap = this.#tpot.sum / Math.max(1, this.#tpot.count) / NANOSECONDS_PER_SECOND;
    return limits.filter(({ lag }) => this.#isStreamed && lag! > gap);
  }
}
