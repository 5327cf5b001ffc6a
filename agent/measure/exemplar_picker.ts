import { tabulate } from "../../shared/collections.ts";
import { METRICS, type Timing } from "../../shared/metrics/catalog.ts";
import {
  type Exemplar,
  EXEMPLAR_KINDS,
  type ExemplarKind,
  type NewExemplars,
  Ranking,
} from "../../shared/metrics/exemplars.ts";
import type { Reply } from "../api/target.ts";
import type { ReplyHeaders } from "../http/reply_headers.ts";
import type { Sent } from "./sample.ts";

const CANCELLED = "Cancelled";

function seconds(ms: number): number {
  return Math.round(ms * 1000) / 1e6;
}

/** Keeps an agent's exemplars of one stage. A request that does not rank costs two comparisons. */
export class ExemplarPicker {
  readonly #rankings = tabulate(EXEMPLAR_KINDS, (kind) => new Ranking<Exemplar>(kind));
  readonly #reported = new WeakSet<Exemplar>();
  /**
   * What a request must exceed to be kept. It is cached, because every success is compared with it.
   */
  #slowMs = -Infinity;
  #slowTtftMs = -Infinity;

  /** `runStartAt` is the run's time 0 on the agent's clock. */
  constructor(private readonly headers: ReplyHeaders, private readonly runStartAt: number) {}

  succeeded(sent: Sent, reply: Reply, timing: Timing): void {
    if (
      reply.endedAt - reply.startedAt > this.#slowMs || METRICS.ttft.of(timing) > this.#slowTtftMs
    ) {
      this.#keepSlow(sent, reply, timing);
    }
  }

  #keepSlow(sent: Sent, reply: Reply, timing: Timing): void {
    const ttftMs = METRICS.ttft.of(timing);
    if (reply.endedAt - reply.startedAt > this.#slowMs) this.#keep("slowest", sent, reply, ttftMs);
    if (ttftMs > this.#slowTtftMs) this.#keep("slowest_ttft", sent, reply, ttftMs);
    this.#slowMs = this.#rankings.slowest.floor * 1000;
    this.#slowTtftMs = this.#rankings.slowest_ttft.floor * 1000;
  }

  failed(sent: Sent, reply: Reply): void {
    if (this.runStartAt - reply.startedAt > this.#rankings.failed.floor * 1000) {
      this.#keep("failed", sent, reply, NaN);
    }
  }

  /** Those that have entered since the last call, and still rank. */
  take(): NewExemplars | undefined {
    let taken: NewExemplars | undefined;
    for (const kind of EXEMPLAR_KINDS) {
      const fresh = this.#rankings[kind].items.filter((item) => !this.#reported.has(item));
      for (const item of fresh) this.#reported.add(item);
      if (fresh.length > 0) (taken ??= {})[kind] = fresh;
    }
    return taken;
  }

  #keep(kind: ExemplarKind, sent: Sent, reply: Reply, ttftMs: number): void {
    this.#rankings[kind].add({
      index: sent.index,
      start: seconds(reply.startedAt - this.runStartAt),
      ttft: Number.isNaN(ttftMs) ? null : seconds(ttftMs),
      request_latency: seconds(reply.endedAt - reply.startedAt),
      adapter: sent.adapter,
      status: reply.head?.status ?? null,
      error: reply.outcome === "cancelled" ? CANCELLED : reply.failure?.label ?? null,
      ...this.headers.identityOf(reply),
    });
  }
}
