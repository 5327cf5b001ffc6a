import { Alarm, type Clock } from "../../shared/clock.ts";
import { METRICS } from "../../shared/metrics/catalog.ts";
import type { OpenRequests } from "../../shared/metrics/open_requests.ts";
import { QUARTERS, QueueTrend } from "../../shared/metrics/queue_trend.ts";
import { unpackRecord } from "../../shared/metrics/packed_records.ts";
import type { ServiceSpans } from "../../shared/metrics/service_spans.ts";
import { type Tally, widen } from "../../shared/metrics/tally.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import {
  type AgentMessage,
  BATCH_FLUSH_MS,
  type BatchResult,
  type StageOrder,
} from "../../shared/protocol/messages.ts";
import { UNUSABLE_ROW } from "../../shared/protocol/preparation.ts";
import type { SessionRecord } from "../../shared/sessions/session_record.ts";
import { recordSessionSizes } from "../../shared/sessions/session_samples.ts";
import type { Reply } from "../api/target.ts";
import { ReplyHeaders } from "../http/reply_headers.ts";
import type { PromptSource } from "../prompts/prompt_source.ts";
import type { Breakers } from "./breakers.ts";
import { ExemplarPicker } from "./exemplar_picker.ts";
import { GroupTallies } from "./group_tallies.ts";
import { Moments } from "./moments.ts";
import { batchResult, type Finished, PendingRecords, requestRecord } from "./records.ts";
import { recordMs, Sampler, type Sent } from "./sample.ts";
import { recordAbandoned, recordFailedUser } from "./user_counts.ts";

const LAG_SAMPLE_MS = 10;
const SESSIONS_PER_DELTA = 5000;
const SESSION_COUNTERS = {
  succeeded: "sessions_succeeded",
  failed: "sessions_failed",
  cancelled: "sessions_cancelled",
} as const;

/** Why a request was cancelled before the grace for it had run out. */
export type Cut = "cut_by_stop" | "cut_by_leaving" | "cut_by_outage";
/** The limit of the plan at which due requests wait. */
export type Cap = "held_for_slot" | "held_for_conversation" | "sessions_held";
/** What a session counts as that was ended before its last call, unless the run was stopped. */
export type SessionCut = "sessions_cut_by_end" | "sessions_cut_by_leaving" | "held_for_outage";

export interface RecorderOptions {
  readonly plan: Plan;
  /** Those that the plan does not hold, such as a fallback's key. */
  readonly secrets?: readonly string[];
  readonly clock: Clock;
  readonly countOutput: PromptSource["countOutput"];
  openRequests?(): OpenRequests | null;
  send(message: AgentMessage): void;
}

/** What the stages of one agent have in common. */
export interface RunMeasures {
  readonly breakers: Breakers;
  readonly spans: ServiceSpans;
  /** The recorders that are sending deltas. */
  readonly awake: Set<Recorder>;
  readonly inFlight: number;
}

/** Collects what an agent measures in one stage, and sends one or more deltas for each second. */
export class Recorder {
  inFlight = 0;
  readonly order: StageOrder;

  readonly #options: RecorderOptions;
  readonly #run: RunMeasures;
  readonly #sampler: Sampler;
  readonly #ticker: Alarm;
  readonly #plain: Tally;
  readonly #tallies: GroupTallies;
  readonly #headers: ReplyHeaders;
  readonly #exemplars: ExemplarPicker;
  readonly #moments: Moments;
  readonly #trend = new QueueTrend();
  /** The stage's mean gap between arrivals; 0 unless it is steady. */
  readonly #gapMs: number;
  /** 0 unless it has a rate. */
  readonly #quarterMs: number;
  readonly #runStartAt: number;
  #second = 0;
  #secondEndsAt = Infinity;
  #tickDueAt = 0;
  #flushedAt = 0;
  readonly #records = new PendingRecords();
  #results: BatchResult[] = [];
  readonly #sessions: SessionRecord[] = [];

  constructor(order: StageOrder, options: RecorderOptions, run: RunMeasures) {
    this.order = order;
    this.#options = options;
    this.#run = run;
    this.#tallies = new GroupTallies(options.plan.report.request_lifecycle.max_error_messages);
    this.#plain = this.#tallies.plain;
    this.#sampler = new Sampler(options.plan, options.countOutput);
    this.#ticker = new Alarm(options.clock, () => this.#tick());
    const { shape } = order;
    const isSteady = shape.kind === "rate" && shape.rate > 0 && shape.rate === shape.end_rate;
    this.#gapMs = isSteady ? 1000 / shape.rate : 0;
    this.#quarterMs = shape.kind === "rate" ? 1000 * shape.duration / QUARTERS : 0;
    this.#runStartAt = order.startAt - order.runOffsetMs;
    this.#moments = new Moments(options.plan, this.#runStartAt);
    this.#headers = new ReplyHeaders(options.plan, options.secrets);
    this.#exemplars = new ExemplarPicker(this.#headers, this.#runStartAt);
  }

  /** Starts sending deltas. After `rest`, it starts again if the agent is given more work. */
  wake(): void {
    if (this.#run.awake.has(this)) return;
    this.#run.awake.add(this);
    this.#tickDueAt = Math.max(this.order.startAt, this.#options.clock.now());
    this.#enterSecond(this.#tickDueAt);
    this.#ticker.ringBy(this.#tickDueAt);
  }

  /** Sends what is left and falls silent. */
  rest(): void {
    if (!this.#run.awake.has(this)) return;
    // A stage that is stopped before it begins has no second to report.
    if (this.#options.clock.now() >= this.order.startAt) this.#flush(this.#run.inFlight);
    this.#run.awake.delete(this);
    this.#ticker.cancel();
  }

  connected(connectMs: number, tlsMs: number | null, isLate = false): void {
    if (isLate) this.#plain.counters.connected_late++;
    recordMs(this.#plain.histograms.connect_time, connectMs);
    if (tlsMs !== null) recordMs(this.#plain.histograms.tls_time, tlsMs);
  }

  /** `freeAt` is when a cap last stopped holding requests back, or a closed loop's slot came free. */
  started({ adapter, prompt, dueAt, failedOver }: Sent, now: number, freeAt: number): void {
    if (now >= this.#secondEndsAt) this.#closeSecond(now);
    const { counters, histograms, spans } = this.#tallies.of(adapter, null);
    this.inFlight++;
    counters.started++;
    if (failedOver) counters.failed_over++;
    if (prompt.truncated) counters.prompts_truncated++;
    if (prompt.reused) counters.rows_reused++;
    if (prompt.keepsRecorded) counters.replies_recorded++;
    widen(spans.starts, now - this.#runStartAt, now - this.#runStartAt);
    if (dueAt === null) return recordMs(histograms.send_lag, now - freeAt);
    recordMs(histograms.schedule_delay, now - dueAt);
    recordMs(histograms.send_lag, now - Math.max(dueAt, freeAt));
  }

  /** Returns the output tokens of a success. `cut` tells why, if the request was cancelled. */
  finished(sent: Sent, reply: Reply, cut: Cut | null = null): number | null {
    if (reply.endedAt >= this.#secondEndsAt) this.#closeSecond(reply.endedAt);
    const replica = this.#headers.replicaOf(reply);
    const tally = this.#tallies.of(sent.adapter, replica);
    const start = reply.startedAt - this.#runStartAt;
    const end = reply.endedAt - this.#runStartAt;
    this.inFlight--;
    tally.counters[reply.outcome]++;
    if (reply.retried) tally.counters.retried++;
    if (sent.newConnection) tally.counters.new_connections++;
    widen(tally.spans.requests, start, end);
    if (replica !== null) widen(tally.spans.starts, start, start);
    let outputTokens: number | null = null;
    if (reply.outcome === "succeeded") {
      widen(tally.spans.successes, start, end);
      // After a pause, sockets may be read before the timer rings.
      this.#sampler.latest.pauses.note(this.#tickDueAt, reply.endedAt);
      outputTokens = this.#sampler.record(tally, sent, reply);
      const { latest, latestInputTokens } = this.#sampler;
      const { startAt } = this.order;
      this.#run.spans.credit(tally.progress, startAt, latest, latestInputTokens, outputTokens ?? 0);
      this.#moments.answered(this.#sampler.latest);
      this.#exemplars.succeeded(sent, reply, this.#sampler.latest);
      // Of a session, only the first call shows the queue's trend: later calls do not follow the
      // schedule, and their prompts grow.
      if (this.#quarterMs > 0 && !sent.call) this.#followTrend(sent, reply);
    } else if (reply.failure !== null) {
      tally.addFailures(reply.failure.label, 1, [[reply.failure.message, 1]]);
      recordMs(tally.histograms.failed_latency, end - start);
      tally.histograms.failed_input_tokens.record(sent.prompt.inputTokens);
      recordFailedUser(tally, sent, reply);
      this.#unanswered(sent, reply);
    } else if (reply.tokensAtHangUp !== undefined) {
      recordAbandoned(tally, sent, reply, this.#sampler.latest);
      this.#moments.answered(this.#sampler.latest);
    } else if (cut !== null) tally.counters[cut]++;
    else this.#unanswered(sent, reply);
    if (reply.capture !== null) this.#keepRecord({ sent, reply, outputTokens });
    if (this.order.shape.kind === "batch" && reply.outcome !== "cancelled") {
      this.#results.push(batchResult({ sent, reply, outputTokens }));
    }
    return outputTokens;
  }

  sessionStarted(adapter: string | null, isReused: boolean, now: number): void {
    if (now >= this.#secondEndsAt) this.#closeSecond(now);
    const { counters, spans } = this.#tallies.of(adapter, null);
    counters.sessions_started++;
    if (isReused) counters.sessions_reused++;
    widen(spans.sessions, now - this.#runStartAt, now - this.#runStartAt);
  }

  sessionEnded(adapter: string | null, record: SessionRecord, cut: SessionCut | null): void {
    const tally = this.#tallies.of(adapter, null);
    const { counters, histograms } = tally;
    const { outcome, startMs, endMs } = record;
    recordSessionSizes(tally, record);
    counters[SESSION_COUNTERS[outcome]]++;
    if (outcome === "succeeded") recordMs(histograms.session_duration, endMs - startMs);
    if (outcome === "cancelled" && cut !== null) counters[cut]++;
    if (outcome === "cancelled" && cut === "sessions_cut_by_end") {
      recordMs(histograms.cut_session_age, endMs - startMs);
    }
    if (this.#sessions.push(record) >= SESSIONS_PER_DELTA) this.#flush(null);
  }

  /** Tells why requests had to wait, or were not made. */
  count(
    why:
      | Cap
      | "held_for_outage"
      | "times_left_empty"
      | "rows_late"
      | "sessions_late"
      | "calls_skipped"
      | "calls_unsent",
    adapter: string | null,
    requests: number,
  ): void {
    this.#tallies.of(adapter, null).counters[why] += requests;
  }

  /**
   * A closed loop ended with a slot that had been free for this long, because the agent was not
   * allowed to send.
   */
  heldBack(ms: number): void {
    recordMs(this.#plain.histograms.send_lag, ms);
  }

  /** From a reply's arrival until its slot's next request left. */
  slotWasEmpty(ms: number): void {
    if (ms > 0) this.#plain.counters.slots_empty_us += Math.round(ms * 1000);
  }

  /** A request that started never left the agent, so it is no failure of the server's. */
  foundNoSocket({ adapter }: Sent): void {
    this.inFlight--;
    this.#tallies.of(adapter, null).counters.out_of_sockets++;
  }

  /** A batch row that was given up so that another agent can send it. */
  handedBack(): void {
    this.inFlight--;
  }

  /** A batch row that no prompt could be made of. */
  unusable(index: number, reason: string): void {
    this.#plain.counters.started++;
    this.#plain.counters.failed++;
    this.#plain.addFailures(UNUSABLE_ROW, 1, [[reason, 1]]);
    const error = `${UNUSABLE_ROW}: ${reason}`;
    this.#results.push({ index, completion: null, inputTokens: null, outputTokens: null, error });
  }

  #unanswered(sent: Sent, reply: Reply): void {
    this.#exemplars.failed(sent, reply);
    this.#moments.unanswered(reply.startedAt);
  }

  #followTrend({ index, dueAt }: Sent, { startedAt, endedAt }: Reply): void {
    const evenlyMs = this.#gapMs > 0 ? index * this.#gapMs : dueAt! - this.order.startAt;
    this.#trend.record(
      Math.max(0, Math.min(QUARTERS - 1, Math.floor(evenlyMs / this.#quarterMs + 1e-9))),
      startedAt - this.order.startAt - evenlyMs,
      METRICS.ttft.of(this.#sampler.latest),
      endedAt - startedAt,
    );
  }

  #keepRecord(finished: Finished): void {
    const { reportIndex } = this.order;
    if (reportIndex === null) return;
    const timing = finished.reply.outcome === "succeeded" ? this.#sampler.latest : null;
    const identity = this.#headers.identityOf(finished.reply);
    const record = requestRecord(finished, timing, reportIndex, this.#runStartAt, identity);
    const capture = finished.reply.capture!;
    const { breakers } = this.#run;
    if (breakers.areAny && record.outcome !== "cancelled") {
      const breaker = breakers.test(unpackRecord(record, capture.request, capture.response));
      if (breaker !== null) this.#options.send({ type: "tripped", breaker });
    }
    if (!this.#options.plan.report.request_lifecycle.per_request) return;
    this.#records.add(record, capture);
    if (this.#records.isFull) this.#flush(null);
  }

  #tick(): void {
    const now = this.#options.clock.now();
    this.#sampler.latest.pauses.note(this.#tickDueAt, now);
    // A stall also swallowed the samples that were due during it.
    let lag = now - this.#tickDueAt;
    do recordMs(this.#plain.histograms.event_loop_lag, lag); while ((lag -= LAG_SAMPLE_MS) > 0);
    if (now >= this.#secondEndsAt) this.#closeSecond(now);
    if (this.#results.length > 0 && now >= this.#flushedAt + BATCH_FLUSH_MS) this.#flush(null);
    this.#tickDueAt = now + LAG_SAMPLE_MS;
    this.#ticker.ringBy(this.#tickDueAt);
  }

  #closeSecond(now: number): void {
    this.#flush(this.#run.inFlight);
    this.#enterSecond(now);
  }

  #enterSecond(now: number): void {
    // The margin absorbs rounding, which could otherwise put the stage's start before time 0.
    this.#second = Math.floor((now - this.#runStartAt + 1e-6) / 1000);
    this.#secondEndsAt = this.#runStartAt + (this.#second + 1) * 1000;
  }

  #openRequests(): OpenRequests | undefined {
    const open = this.#options.openRequests?.();
    if (!open) return undefined;
    const lastTokenAt = open.lastTokenAt === null ? null : open.lastTokenAt - this.#runStartAt;
    return { oldestAt: open.oldestAt - this.#runStartAt, lastTokenAt };
  }

  #flush(inFlight: number | null): void {
    this.#options.send({
      type: "delta",
      stage: this.order.stage,
      second: this.#second,
      inFlight,
      open: inFlight ? this.#openRequests() : undefined,
      tallies: this.#tallies.take(),
      exemplars: this.#exemplars.take(),
      moments: this.#moments.take(),
      trend: this.#trend.take(),
      breakers: this.#run.breakers.takeCounts(),
      ...this.#records.forDelta(),
      results: this.#results,
      ...this.#sessions.length > 0 && { sessions: this.#sessions.splice(0) },
    });
    this.#records.clear(this.inFlight > 0);
    this.#results = [];
    this.#flushedAt = this.#options.clock.now();
  }
}
