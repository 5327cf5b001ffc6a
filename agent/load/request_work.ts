import { conversationCount } from "../../shared/plan/traits.ts";
import type { Reply } from "../api/target.ts";
import type { Cap, Cut, Recorder } from "../measure/recorder.ts";
import type { Prompt } from "../prompts/prompt_source.ts";
import { BatchRows } from "./batch_rows.ts";
import { backOffMs, type Habits, habitsOf } from "./habits.ts";
import { type AdapterChooser, adapterChooser } from "./lora.ts";
import type { PinnedPrompts } from "./pinned_prompts.ts";
import { Request } from "./request.ts";
import { SOCKETLESS_REST_MS } from "./rests.ts";
import type { PreparedLoad, Users, Work, WorkHost } from "./stage_context.ts";

/** Each index is one request, whose prompt is in a batch, in the row pinned to it, or in the workload. */
export class RequestWork implements Work {
  readonly slotCap: Cap = "held_for_slot";
  readonly promptCap: Cap | null;
  readonly sendsUntil = null;

  readonly #host: WorkHost;
  readonly #load: PreparedLoad;
  readonly #users: Users;
  readonly #recorder: Recorder;
  readonly #adapterOf: AdapterChooser;
  readonly #habits: Habits | null;
  readonly #batch: BatchRows;
  readonly #pinned: PinnedPrompts | null;
  #cut: Cut | null = null;
  #latestLatencyMs: number | null = null;

  constructor(host: WorkHost) {
    const { order: { stage, pinsRows }, load, users } = host;
    this.#host = host;
    this.#load = load;
    this.#users = users;
    this.#recorder = host.recorder;
    this.#adapterOf = adapterChooser(load.plan, stage);
    this.#habits = habitsOf(load.plan, stage);
    this.#batch = new BatchRows(host.queue);
    this.#pinned = pinsRows ? users.pinnedFor(stage) : null;
    this.promptCap = conversationCount(load.plan) > 0 ? "held_for_conversation" : null;
  }

  get open(): number {
    return this.#recorder.inFlight;
  }

  /** A batch's prompts, or for each row that has none, the reason. */
  addBatch(rows: readonly { index: number; prompt: Prompt | string }[]): void {
    this.#batch.add(rows.flatMap(({ index, prompt }) => {
      if (typeof prompt !== "string") return { index, prompt };
      this.#recorder.unusable(index, prompt);
      return [];
    }));
  }

  /**
   * Skips and counts an index that has no row to send, or whose row the coordinator no longer
   * holds.
   */
  passesOver(index: number): boolean {
    const pinned = this.#pinned;
    if (pinned === null) return false;
    const row = pinned.peek(index);
    if (row !== "empty" && row !== "forgotten") return false;
    this.#recorder.count(row === "empty" ? "times_left_empty" : "rows_late", null, 1);
    pinned.remove(index);
    return true;
  }

  awaits(index: number, dueAt: number | null): boolean {
    const pinned = this.#pinned;
    if (pinned === null) return false;
    if (pinned.isNewlyLate(index, dueAt!)) this.#recorder.count("rows_late", null, 1);
    return pinned.peek(index) === "awaited";
  }

  reach(next: number): void {
    this.#pinned?.reach(next);
  }

  start(index: number, dueAt: number | null, now: number): number | null {
    const prompt = this.#take(index);
    if (prompt === null) return null;
    const { waits } = this.#host;
    waits.leaveCap(now);
    const request = new Request(index, prompt, this.#adapterOf(index, prompt.turn), dueAt, this);
    this.#habits?.giveTo(request);
    const startedAt = this.#load.target.send(request);
    waits.started(request, startedAt);
    return startedAt;
  }

  finish(request: Request, reply: Reply): void {
    const host = this.#host;
    const users = this.#users;
    const isClosedLoop = host.schedule === null;
    users.inFlight--;
    const isCut = reply.outcome === "cancelled" && reply.tokensAtHangUp === undefined;
    if (host.order.shape.kind === "batch") {
      if (this.#putBack(request, reply, isCut)) return;
    } else if (reply.failure?.outOfSockets) {
      this.#recorder.foundNoSocket(request);
      users.rests.withoutReply(request.prompt, isClosedLoop ? this.#turnMs(reply.endedAt) : 0);
      return host.pump();
    }
    // An open loop keeps to its schedule after a failure, but a conversation in it still backs off.
    if (reply.outcome === "failed" && (isClosedLoop || request.prompt.turn !== null)) {
      request.backOffMs = backOffMs(this.#load.plan, reply);
    }
    const outputTokens = this.#recorder.finished(request, reply, this.#cut);
    this.#latestLatencyMs = reply.endedAt - reply.startedAt;
    const resting = users.rests.count;
    if (outputTokens === null) users.rests.withoutReply(request.prompt, request.backOffMs);
    else users.rests.afterSuccess(request.prompt, reply, outputTokens);
    if (isCut) return;
    if (isClosedLoop && users.rests.count === resting) {
      host.waits.slotFreed(reply.releasedAt ?? reply.endedAt);
    }
    host.slotFreed();
  }

  cancel(cut: Cut | null): void {
    this.#cut = cut;
    if (this.open > 0) this.#load.target.cancelAll((call) => (call as Request).owner === this);
  }

  #take(index: number): Prompt | null {
    const { shape, stage } = this.#host.order;
    const pinned = this.#pinned;
    if (shape.kind === "batch") return this.#batch.take(index);
    if (pinned === null) return this.#load.prompts.take(stage, index);
    const row = pinned.peek(index);
    pinned.remove(index);
    return typeof row === "string" ? this.#load.prompts.generate!(stage, index) : row;
  }

  /**
   * A slot that found no socket stays empty for about as long as a request takes, so that `unsent`
   * counts the load that was missed.
   */
  #turnMs(now: number): number {
    return Math.max(SOCKETLESS_REST_MS, this.#latestLatencyMs ?? now - this.#host.order.startAt);
  }

  /**
   * A batch needs every row, so a request that was cancelled or found no socket is sent again, by
   * this agent or by the one that takes over its rows.
   */
  #putBack(request: Request, { failure, endedAt }: Reply, isCut: boolean): boolean {
    const { state } = this.#host;
    const socketlessMs = this.#batch.noteEnd(!failure?.outOfSockets, endedAt);
    const mayGetSocket = socketlessMs >= 0 &&
      socketlessMs < 1000 * this.#load.plan.load.request_timeout;
    const staysHere = state === "running" &&
      (mayGetSocket || (isCut && this.#cut === "cut_by_outage"));
    const goesToHeir = isCut && (state === "leaving" || state === "closed");
    if (!staysHere && !goesToHeir) return false;
    if (staysHere) this.#batch.add([request]);
    if (mayGetSocket) {
      this.#recorder.foundNoSocket(request);
      this.#users.rests.withoutReply(request.prompt, SOCKETLESS_REST_MS);
    } else this.#recorder.handedBack();
    return true;
  }
}
