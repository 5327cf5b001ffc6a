import { Alarm } from "../../shared/clock.ts";
import { callingMs } from "../../shared/load/stage.ts";
import { ENDLESS } from "../../shared/load/stripe.ts";
import type { DueCall, GraphCall } from "../../shared/sessions/graph.ts";
import type { Reply } from "../api/target.ts";
import { backOffMs, type Habits, habitsOf } from "../load/habits.ts";
import { type AdapterChooser, adapterChooser } from "../load/lora.ts";
import { Request } from "../load/request.ts";
import { SOCKETLESS_REST_MS } from "../load/rests.ts";
import { BURST_MS, RETRY_MS, type Work, type WorkHost } from "../load/stage_context.ts";
import type { Cap, Cut, SessionCut } from "../measure/recorder.ts";
import { DueCalls } from "./due_calls.ts";
import type { HeldSessions, Playable } from "./held_sessions.ts";
import { Playing } from "./playing.ts";

/** A call that is sent at `at`. It was due earlier if its session began late. */
interface Waiting extends DueCall {
  readonly playing: Playing;
  readonly dueAt: number;
  /** From this time on, any further delay is the agent's own lag. */
  readonly freeAt: number;
}

class SessionRequest extends Request {
  playing!: Playing;
  call = 0;
}

const ONE_CALL: readonly GraphCall[] = [{ parents: [], pauseMs: 0 }];

const SESSION_CUTS: Record<Cut, SessionCut | null> = {
  cut_by_stop: null,
  cut_by_outage: "held_for_outage",
  cut_by_leaving: "sessions_cut_by_leaving",
};

/** Each index is a session, whose calls are sent as they fall due. */
export class SessionWork implements Work {
  readonly slotCap: Cap = "sessions_held";
  readonly promptCap = null;
  sendsUntil: number;

  readonly #host: WorkHost;
  /** Null where the data holds no sessions, so that each request is one. */
  readonly #held: HeldSessions | null;
  readonly #adapterOf: AdapterChooser;
  readonly #habits: Habits | null;
  readonly #alarm: Alarm;
  readonly #open = new Set<Playing>();
  readonly #waiting = new DueCalls<Waiting>();
  /** In a closed loop: when each slot that waits only for the agent came free. */
  #freedAt: number[] = [];
  /** When the cap on requests in flight last let go; Infinity while it holds. */
  #uncappedAt = -Infinity;
  #awaited = -1;
  #cut: Cut | null = null;
  #isCancelling = false;

  constructor(host: WorkHost, held: HeldSessions | null) {
    const { order: { shape, stage, startAt, drainMs }, load, uplink } = host;
    this.#host = host;
    this.#held = held;
    this.#adapterOf = adapterChooser(load.plan, stage);
    this.#habits = habitsOf(load.plan, stage);
    this.sendsUntil = startAt + callingMs(shape, drainMs);
    this.#alarm = new Alarm(load.pacingClock ?? uplink.clock, () => this.#goOn(this.open));
  }

  get open(): number {
    return this.#open.size;
  }

  passesOver(): boolean {
    return false;
  }

  awaits(index: number): boolean {
    const { slots, recorder } = this.#host;
    if (this.#held === null || this.#held.has(index) || slots.free <= 0) return false;
    if (index !== this.#awaited) recorder.count("sessions_late", null, 1);
    this.#awaited = index;
    return true;
  }

  reach(next: number): void {
    if (next === ENDLESS) this.#freedAt = [];
    this.#held?.lookAhead(this.#host);
  }

  start(index: number, scheduledAt: number | null, now: number): number | null {
    const { load, waits, recorder } = this.#host;
    const session = this.#held?.take(index) ?? this.#singleRequest(index);
    if (session === null) return null;
    waits.leaveCap(now);
    const adapter = this.#adapterOf(index, null);
    const playing = new Playing(index, session, adapter, now, load.plan.load.think_time);
    const dueAt = scheduledAt ?? this.#slotFreedAt(now);
    const freeAt = scheduledAt === null ? dueAt : Math.max(dueAt, waits.freeAt);
    if (freeAt > dueAt && waits.cap !== null) recorder.count(waits.cap, adapter, 1);
    recorder.sessionStarted(adapter, session.isReused, now);
    this.#open.add(playing);
    for (const { call, at } of playing.graph.start(now)) {
      this.#waiting.add({ playing, call, at, dueAt: at - now + dueAt, freeAt: at - now + freeAt });
    }
    this.#sendDue();
    return now;
  }

  finish(request: SessionRequest, reply: Reply): void {
    const { playing, call, prompt } = request;
    const { load, recorder, schedule } = this.#host;
    const { graph } = playing;
    const open = this.open;
    playing.inFlight--;
    playing.lastEndAt = Math.max(playing.lastEndAt, reply.endedAt);
    if (reply.failure?.outOfSockets) {
      recorder.foundNoSocket(request);
      playing.restMs = Math.max(playing.restMs, SOCKETLESS_REST_MS);
      graph.drop(call);
    } else {
      if (reply.outcome === "failed" && schedule === null && graph.failed === 0) {
        playing.restMs = request.backOffMs = backOffMs(load.plan, reply);
      }
      const outputTokens = recorder.finished(request, reply, this.#cut);
      if (reply.outcome === "cancelled") graph.drop(call);
      else if (reply.outcome === "failed") {
        recorder.count("calls_skipped", playing.adapter, graph.fail(call));
      } else {
        for (const due of playing.succeed(call, prompt, reply, outputTokens ?? 0)) {
          this.#waiting.add({ playing, call: due.call, at: due.at, dueAt: due.at, freeAt: due.at });
        }
      }
    }
    if (this.#isCancelling) return;
    if (graph.isOver) this.#end(playing, playing.lastEndAt, null);
    else if (this.#host.uplink.clock.now() >= this.sendsUntil) {
      this.#sendDue();
      this.#windDown();
      if (playing.inFlight === 0) this.#end(playing, playing.lastEndAt, this.#cutByTime);
    }
    this.#goOn(open);
  }

  stop(): void {
    this.sendsUntil = Math.min(this.sendsUntil, this.#host.uplink.clock.now());
    this.#sendDue();
    this.#windDown();
  }

  cancel(cut: Cut | null): void {
    const { load, uplink } = this.#host;
    const now = uplink.clock.now();
    this.#cut = cut;
    this.#isCancelling = true;
    if (this.open > 0) load.target.cancelAll((call) => (call as Request).owner === this);
    this.#isCancelling = false;
    this.#dropWaiting(Math.min(now, this.sendsUntil));
    for (const playing of this.#open) {
      this.#end(playing, now, cut === null ? "sessions_cut_by_end" : SESSION_CUTS[cut]);
    }
    this.#freedAt = [];
    this.#alarm.cancel();
  }

  get #cutByTime(): SessionCut | null {
    return this.#host.state === "stopped" ? null : "sessions_cut_by_end";
  }

  #singleRequest(index: number): Playable | null {
    const prompt = this.#host.load.prompts.take(this.#host.order.stage, index);
    if (prompt === null) return null;
    const prompts = { prompt: () => prompt, replied(): void {} };
    return { id: String(index), isReused: false, calls: ONE_CALL, prompts };
  }

  /** First drops the times of slots that have since gone to another agent or stage. */
  #slotFreedAt(now: number): number {
    this.#freedAt.splice(0, this.#freedAt.length - this.#host.slots.free);
    return this.#freedAt.shift() ?? now;
  }

  /** `open` is how many sessions there were before whatever has just happened. */
  #goOn(open: number): void {
    this.#sendDue();
    this.#windDown();
    if (this.open < open) this.#host.slotFreed();
  }

  #sendDue(): void {
    const { order, uplink, recorder } = this.#host;
    let burstEndsAt = Infinity;
    for (let next = this.#waiting.next; next !== undefined; next = this.#waiting.next) {
      const now = uplink.clock.now();
      if (now < next.at || next.at > this.sendsUntil) {
        return this.#alarm.ringBy(Math.min(next.at, this.sendsUntil));
      }
      // What fell due before the end goes now or never.
      const isLast = now >= this.sendsUntil;
      if (now > burstEndsAt && !isLast) return this.#alarm.ringBy(now);
      if (!uplink.maySend(now)) return this.#alarm.ringBy(now + RETRY_MS);
      if (recorder.inFlight >= (order.mostInFlight ?? Infinity)) {
        this.#uncappedAt = Infinity;
        return this.#alarm.ringBy(this.sendsUntil);
      }
      this.#uncappedAt = Math.min(this.#uncappedAt, now);
      burstEndsAt = Math.min(burstEndsAt, now + BURST_MS);
      this.#waiting.advance();
      this.#send(next);
    }
  }

  #send({ playing, call, at, dueAt, freeAt }: Waiting): void {
    const { load, recorder } = this.#host;
    const { index, session, adapter } = playing;
    const request = new SessionRequest(index, session.prompts.prompt(call), adapter, dueAt, this);
    request.playing = playing;
    request.call = call;
    playing.inFlight++;
    this.#habits?.giveTo(request, call);
    recorder.started(request, load.target.send(request), Math.max(freeAt, this.#uncappedAt));
    if (at < this.#uncappedAt) recorder.count("held_for_slot", adapter, 1);
  }

  /** Once the time is up, a session ends with the last of its requests in flight. */
  #windDown(): void {
    if (this.#waiting.next === undefined) return;
    const now = this.#host.uplink.clock.now();
    if (now < this.sendsUntil) return;
    for (const playing of this.#dropWaiting(this.sendsUntil)) {
      if (playing.inFlight === 0) this.#end(playing, now, this.#cutByTime);
    }
  }

  /** Those that were due by `time` had been planned, and so count as unsent. Returns their sessions. */
  #dropWaiting(time: number): Playing[] {
    const { recorder } = this.#host;
    const isCapped = this.#uncappedAt === Infinity;
    this.#uncappedAt = -Infinity;
    return this.#waiting.takeAll().map(({ playing, at }) => {
      if (at > time) return playing;
      recorder.count("calls_unsent", playing.adapter, 1);
      if (isCapped) recorder.count("held_for_slot", playing.adapter, 1);
      return playing;
    });
  }

  #end(playing: Playing, endedAt: number, cut: SessionCut | null): void {
    if (!this.#open.delete(playing)) return;
    const { order, users, recorder, schedule } = this.#host;
    users.inFlight--;
    this.#held?.noteEnd(endedAt);
    const record = playing.record(endedAt, order.startAt - order.runOffsetMs);
    recorder.sessionEnded(playing.adapter, record, cut);
    if (schedule !== null) return;
    if (playing.restMs > 0) users.rests.withoutReply({ turn: null }, playing.restMs);
    else this.#freedAt.push(endedAt);
  }
}
