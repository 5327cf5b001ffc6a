import { Alarm } from "../../shared/clock.ts";
import { countDue, type Schedule, scheduleOf } from "../../shared/load/schedule.ts";
import { sessionTermsOf, startingMs, timeoutMsOf } from "../../shared/load/stage.ts";
import { ENDLESS } from "../../shared/load/stripe.ts";
import type { Cession, Grant, Handover, StageOrder } from "../../shared/protocol/messages.ts";
import type { Recorder } from "../measure/recorder.ts";
import type { Prompt } from "../prompts/prompt_source.ts";
import { HandingOver } from "./handing_over.ts";
import { IndexQueue } from "./index_queue.ts";
import { Overload } from "./overload.ts";
import { rampGapMs } from "./ramp.ts";
import { RequestWork } from "./request_work.ts";
import { Slots } from "./slots.ts";
import {
  BURST_MS,
  type PreparedLoad,
  RETRY_MS,
  type Uplink,
  type Users,
  type Work,
  type WorkHost,
} from "./stage_context.ts";
import { Waits } from "./waits.ts";

/** An index due just before the end is still started if the timer, not a cap, made it late. */
const LATE_TOLERANCE_MS = 1000;
/**
 * An agent with nothing to send stops reporting this much early, so that a late timer cannot add a
 * second after the stage's end.
 */
const LULL_MARGIN_MS = 100;
const DRAIN_AFTER_STOP_MS = 1000;
const DRAIN_AFTER_LEAVING_MS = 3500;

/** Paces one agent's part of one stage: it starts each index when that is due and has a slot. */
export class StageRun implements WorkHost {
  readonly order: StageOrder;
  readonly load: PreparedLoad;
  readonly uplink: Uplink;
  readonly users: Users;
  readonly schedule: Schedule | null;
  readonly queue: IndexQueue = new IndexQueue();
  readonly slots: Slots;
  readonly recorder: Recorder;
  readonly waits: Waits;
  state: WorkHost["state"] = "running";

  readonly #work: Work;
  readonly #handingOver = new HandingOver(this);
  readonly #alarm: Alarm;
  readonly #overload = new Overload();
  readonly #endAt: number;
  /**
   * The time between the first requests of a closed loop. It becomes 0 at the first reply, so that
   * a freed slot is filled at once.
   */
  #rampGapMs: number;
  #orders = 0;
  #drainedOrders = 0;
  #lastStartAt: number;
  #cancelAt = Infinity;
  #dueAtStop: number | null = null;
  /** A burst has used up its time, and replies are to be read before the next. */
  #isYielding = false;
  #hasSent = false;
  #hasMetOutage = false;

  constructor(order: StageOrder, load: PreparedLoad, uplink: Uplink, users: Users) {
    const { shape, stage, startAt } = order;
    this.order = order;
    this.load = load;
    this.uplink = uplink;
    this.users = users;
    this.schedule = scheduleOf(shape, { seed: load.plan.load.base_seed, stage, trace: load.trace });
    this.#alarm = new Alarm(load.pacingClock ?? uplink.clock, () => {
      this.#isYielding = false;
      this.pump();
    });
    this.slots = new Slots(users, this.schedule === null);
    this.recorder = load.recorders.open(order);
    this.waits = new Waits(this.recorder);
    this.#endAt = startAt + startingMs(shape, this.schedule);
    this.#lastStartAt = startAt;
    this.#rampGapMs = rampGapMs(order);
    this.#work = sessionTermsOf(shape) ? load.sessions!.workFor(this) : new RequestWork(this);
    this.grant(order.grant);
  }

  get isDrained(): boolean {
    return this.#drainedOrders === this.#orders;
  }

  grant({ stripes, slots }: Grant): void {
    if (this.state === "leaving") return;
    this.#orders++;
    if (this.state === "running") this.queue.add(stripes);
    const timeoutMs = timeoutMsOf(this.order.shape);
    if (this.schedule && timeoutMs < Infinity) {
      this.queue.keepBelow(countDue(this.schedule, timeoutMs));
    }
    this.slots.add(slots);
    this.recorder.wake();
    this.pump();
  }

  /** A batch's prompts, or for each row that has none, the reason. */
  addBatch(rows: readonly { index: number; prompt: Prompt | string }[]): void {
    if (this.state !== "running" || !(this.#work instanceof RequestWork)) return;
    this.#work.addBatch(rows);
    this.pump();
  }

  stop(): void {
    const now = this.uplink.clock.now();
    // What fell due before the order arrived is still this agent's to send.
    this.#startDue();
    this.#orders++;
    if (this.state === "running") this.state = "stopped";
    this.#dueAtStop = this.schedule && countDue(this.schedule, now - this.order.startAt);
    this.#giveUp(this.#dueAtStop ?? 0, now);
    this.#cancelAt = Math.min(this.#cancelAt, now + DRAIN_AFTER_STOP_MS);
    this.#work.stop?.();
    this.pump();
  }

  share(part: number, most: number): void {
    // The requests that it gives away start about now, and the grace period runs from the stage's
    // last start.
    if (this.#handingOver.share(part, most)) this.#lastStartAt = this.uplink.clock.now();
    this.pump();
  }

  cede(cession: Cession): void {
    this.#handingOver.cede(cession, this.#orders);
    this.pump();
  }

  leave(): Handover {
    const now = this.uplink.clock.now();
    this.state = "leaving";
    this.#cancelAt = Math.min(this.#cancelAt, now + DRAIN_AFTER_LEAVING_MS);
    this.#alarm.ringBy(now);
    return this.#handingOver.leave(this.#orders);
  }

  /** Aborts whatever is open and reports it. */
  close(): void {
    this.state = "closed";
    this.#work.reach(ENDLESS);
    this.#alarm.cancel();
    this.#work.cancel("cut_by_leaving");
    this.recorder.rest();
  }

  /** The lease has run out, so nothing stays open. */
  cutOff(): void {
    this.#work.cancel("cut_by_outage");
    this.pump();
  }

  /** Sends what was waiting for a slot or a prompt. */
  resume(): void {
    const { shape } = this.order;
    const mayTakeOver = shape.kind === "concurrent" && shape.num_requests !== null;
    // A batch's rows may have come back for want of a socket.
    const awaitsRows = shape.kind === "batch" || this.order.pinsRows;
    if (mayTakeOver || awaitsRows || this.waits.isAtCap || this.slots.isInDebt) this.pump();
  }

  slotFreed(): void {
    this.#rampGapMs = 0;
    // Waits until the ready sockets have been read, and then sends together. Waking the server is a
    // fifth of the cost of sending, and is then paid once.
    if (this.schedule === null && this.load.pacingClock?.ringsAfterReads) this.#alarm.ringBy(0);
    else this.pump();
    this.users.refill(this);
  }

  pump(): void {
    if (this.state === "closed") return;
    if (this.slots.isInDebt && this.state === "running") this.#handingOver.repaySlots();
    this.#startDue();
    this.#work.reach(this.queue.next ?? ENDLESS);
    if (!this.#isYielding) this.waits.forgetFreedSlots();
    if (this.queue.next !== undefined) return;
    const kind = this.state === "running" ? this.order.shape.kind : null;
    // A batch is dealt more rows until it is told to stop.
    if (kind !== "batch" && !this.isDrained) this.#drain();
    if (kind === "concurrent" && this.uplink.clock.now() < this.#endAt) {
      this.#handingOver.offerSlots(this.#orders);
    }
  }

  #startDue(): void {
    const { queue, users, schedule, uplink, order: { startAt } } = this;
    const work = this.#work;
    let burstEndsAt = Infinity;
    for (let index = queue.next; index !== undefined; index = queue.next) {
      const now = uplink.clock.now();
      const dueAt = schedule && startAt + schedule.dueAt(index);
      const notBefore = dueAt ?? startAt + this.#rampGapMs * work.open;
      if (now < notBefore) return this.#alarm.ringBy(notBefore);
      if ((dueAt ?? startAt) < users.outageUntil) {
        if (this.#meetOutage(now)) continue;
        if (now < users.outageUntil && now < Math.min(this.#endAt, this.#cancelAt)) {
          return this.#alarm.ringBy(now + RETRY_MS);
        }
      }
      if (work.passesOver(index)) {
        queue.advance();
        continue;
      }
      if (now >= this.#cancelAt || this.#isTimeUp(now, dueAt)) return this.#giveUp(ENDLESS, now);
      if (work.awaits(index, dueAt)) {
        const lateMs = dueAt === null ? 0 : LATE_TOLERANCE_MS;
        return this.#alarm.ringBy(Math.min(this.#endAt + lateMs, this.#cancelAt));
      }
      if (now > burstEndsAt) return this.#yield(now);
      if (!uplink.maySend(now)) return this.#holdBack(now);
      if (dueAt !== null && this.#isAtCeiling(now, dueAt)) {
        return this.#alarm.ringBy(Math.min(this.#endAt, this.#cancelAt));
      }
      const hasSlot = this.slots.free > 0;
      const startedAt = hasSlot ? work.start(index, dueAt, now) : null;
      if (startedAt === null) {
        this.waits.reachCap(hasSlot ? work.promptCap : work.slotCap);
        return this.#alarm.ringBy(Math.min(this.#endAt, this.#cancelAt));
      }
      queue.advance();
      users.inFlight++;
      this.#hasSent = true;
      this.#lastStartAt = startedAt;
      burstEndsAt = Math.min(burstEndsAt, this.#isYielding ? -Infinity : now + BURST_MS);
    }
  }

  /**
   * Lets replies be read. Until the alarm rings, each reply that ends starts only one request,
   * which reuses its connection.
   */
  #yield(now: number): void {
    this.#isYielding = true;
    this.#alarm.ringBy(now);
  }

  #isAtCeiling(now: number, dueAt: number): boolean {
    const { inFlight } = this.users;
    this.#overload.note(now, this.waits.ownLateness(dueAt, now), inFlight);
    return inFlight >= this.#overload.ceiling;
  }

  /** Drops what fell due in an outage, which would arrive as a burst. Tells whether there was any. */
  #meetOutage(now: number): boolean {
    if (this.schedule === null) {
      if (!this.#hasMetOutage) this.waits.meetOutage(Math.max(1, this.slots.free));
      this.#hasMetOutage = true;
      return false;
    }
    const due = countDue(this.schedule, Math.min(now, this.users.outageUntil) - this.order.startAt);
    const dropped = this.queue.dropBelow(due);
    this.waits.meetOutage(dropped);
    return dropped > 0;
  }

  /** Drops what is unsent, and records what those below `due` were waiting for. */
  #giveUp(due: number, now: number): void {
    this.queue.keepBelow(due);
    this.waits.giveUp(this.schedule === null ? 0 : this.queue.size, now);
    this.queue.keepBelow(0);
  }

  #holdBack(now: number): void {
    this.#alarm.ringBy(now + RETRY_MS);
    // An open loop shows the wait as lateness. In a closed one it would pass for a slow server.
    if (this.schedule !== null || sessionTermsOf(this.order.shape)) return;
    this.waits.holdSlots(Math.min(this.slots.free, this.queue.size), now);
  }

  #isTimeUp(now: number, dueAt: number | null): boolean {
    if (now < this.#endAt) return false;
    if (dueAt === null || this.waits.isAtCap || this.#overload.isOn) return true;
    return now >= this.#endAt + LATE_TOLERANCE_MS;
  }

  #drain(): void {
    const work = this.#work;
    const now = this.uplink.clock.now();
    if (work.open > 0) {
      const lastSendAt = work.sendsUntil ??
        (this.#endAt < Infinity ? this.#endAt : this.#lastStartAt);
      const graceEndsAt = lastSendAt + this.order.drainMs;
      const cancelAt = Math.min(this.#cancelAt, graceEndsAt);
      if (now < cancelAt) return this.#alarm.ringBy(cancelAt);
      const cut = this.state === "leaving" ? "cut_by_leaving" : "cut_by_stop";
      work.cancel(cancelAt < graceEndsAt ? cut : null);
      this.users.refill(this);
    }
    // With nothing to send it still reports each second, so that the timeline shows the lull.
    const lullMs = Math.min(this.schedule?.durationMs ?? 0, timeoutMsOf(this.order.shape));
    const quietUntil = this.order.startAt + Math.max(0, lullMs - LULL_MARGIN_MS);
    if (!this.#hasSent && this.state === "running" && now < quietUntil) {
      return this.#alarm.ringBy(quietUntil);
    }
    this.recorder.rest();
    this.#drainedOrders = this.#orders;
    const { stage } = this.order;
    this.uplink.send({ type: "drained", stage, orders: this.#orders, due: this.#dueAtStop });
  }
}
