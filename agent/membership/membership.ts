import { MAX_HEAD_BYTES } from "../../shared/bus/bus.ts";
import { Alarm, type Clock } from "../../shared/clock.ts";
import { entryOf } from "../../shared/collections.ts";
import { InputError, messageOf } from "../../shared/errors.ts";
import type { Frame, FrameOf } from "../../shared/protocol/frames.ts";
import { AWAY_MS, heartbeatMs, REDIAL_MS, TICK_MS } from "../../shared/protocol/lease.ts";
import { Link } from "../../shared/protocol/link.ts";
import {
  type AgentMessage,
  type CoordinatorMessage,
  coordinatorMessageSchema,
} from "../../shared/protocol/messages.ts";
import { pack, unpack } from "../../shared/protocol/packet.ts";
import type { Uplink } from "../load/stage_context.ts";
import { type Job, Lane } from "./lane.ts";

interface MembershipOptions {
  readonly clock: Clock;
  readonly leaseMs: number;
  /** How long to keep the results, and stay ready to go on, once the lease has run out. */
  outageMs(): number;
  readonly maxPayload: number;
  transmit(frame: Frame, body?: Uint8Array): void;
  createJob(lane: Lane): Job;
  onLapse(): void;
  onEnd(reason: string): void;
}

const WINDOW_BYTES = 1024 * 1024;
/** Past this, sending waits for the coordinator to catch up, so that memory stays bounded. */
const MAX_BACKLOG_BYTES = 16 * 1024 * 1024;
/** Hosts allow 5 s between asking an agent to stop and killing it. */
const LEAVE_WITHIN_MS = 4500;
/** The wall clock gaining this much at once means that the machine may have slept. */
const SLEEP_MS = 500;

/** An agent's membership of one run: the link, the lease, and a lane for each workload. */
export class Membership implements Uplink {
  readonly clock: Clock;

  readonly #options: MembershipOptions;
  readonly #link: Link;
  readonly #lanes = new Map<string | undefined, Lane>();
  readonly #ticker: Alarm;
  /**
   * Until this time the agent stays in the run without confirmed heartbeats, although it may not
   * send.
   */
  #excusedUntil: number;
  #away: { since: number; confirm(): void } | null = null;
  #state: "member" | "leaving" | "left" | "ended" = "member";
  #leaveBy = Infinity;
  /** When the lease was found to have run out, until it is renewed. */
  #lapsedAt: number | null = null;
  #renewedAt = -Infinity;
  /** The wall clock's lead over the monotonic one, and when it last jumped. */
  #wallLead = Infinity;
  #wokeAt = -Infinity;

  constructor(options: MembershipOptions) {
    this.clock = options.clock;
    this.#options = options;
    this.#link = new Link({
      clock: options.clock,
      maxBodyBytes: options.maxPayload - MAX_HEAD_BYTES,
      windowBytes: WINDOW_BYTES,
      transmit: (header, body) => {
        if (this.#state === "ended") return;
        const away = this.#away ? true : undefined;
        options.transmit(
          { type: "link", ...header, away, lapsed: this.hasLapsed || undefined },
          body,
        );
      },
      deliver: (packet) => this.#onPacket(packet),
    });
    this.#excusedUntil = this.clock.now() + options.leaseMs;
    this.#ticker = new Alarm(this.clock, () => this.#tick());
    this.#ticker.ringBy(this.clock.now());
  }

  get jobs(): Job[] {
    return [...this.#lanes.values()].map(({ job }) => job);
  }

  get hasLapsed(): boolean {
    return this.#lapsedAt !== null;
  }

  maySend(now: number): boolean {
    this.#noticeSleep(now);
    const { confirmedAt, backlogBytes } = this.#link;
    return now < this.#leaseEndsAt() && this.#lapsedAt === null && confirmedAt >= this.#wokeAt &&
      backlogBytes < MAX_BACKLOG_BYTES;
  }

  send(message: AgentMessage): void {
    const bodies = message.type === "delta" ? message.bodies : undefined;
    this.#link.send(bodies ? pack({ ...message, bodies: undefined }, bodies) : pack(message));
  }

  receive(frame: FrameOf<"link">, body: Uint8Array): void {
    this.#link.receive(frame, body);
    if (this.#away && this.#link.confirmedAt > this.#away.since) this.#away.confirm();
    // The lease is renewed only once the coordinator has answered a frame that reported the lapse.
    // Until then, it may have given this agent's load to another.
    if (this.#lapsedAt === null || this.#link.confirmedAt <= this.#lapsedAt) return;
    if (this.clock.now() >= this.#leaseEndsAt()) return;
    this.#lapsedAt = null;
    this.#renewedAt = this.clock.now();
    this.#lanes.forEach(({ stages }) => stages.endOutage());
  }

  /** Runs work that blocks this thread, once the coordinator knows to expect silence. */
  async whileAway<Value>(work: () => Promise<Value>): Promise<Value> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#away = { since: this.clock.now(), confirm: resolve };
    this.#link.ping();
    await promise;
    this.#excusedUntil = this.clock.now() + AWAY_MS;
    try {
      return await work();
    } finally {
      this.#away = null;
      this.#excusedUntil = this.clock.now() + this.#options.leaseMs;
    }
  }

  /** Hands over, drains, and ends once the coordinator has everything or time is up. */
  leave(): void {
    if (this.#state !== "member") return;
    this.#state = "leaving";
    this.#leaveBy = this.clock.now() + LEAVE_WITHIN_MS;
    const handovers = [...this.#lanes.values()].flatMap((lane) => lane.leave());
    this.send({ type: "leaving", handovers });
  }

  end(reason: string): void {
    if (this.#state === "ended") return;
    this.#lanes.forEach(({ stages }) => stages.close());
    this.#state = "ended";
    this.#ticker.cancel();
    this.#lanes.forEach(({ job }) => job.close());
    this.#options.onEnd(reason);
  }

  #leaseEndsAt(): number {
    return this.#link.confirmedAt + this.#options.leaseMs;
  }

  #patienceMs(): number {
    const outageMs = this.#link.confirmedAt === -Infinity ? 0 : this.#options.outageMs();
    return outageMs > 0 ? outageMs + REDIAL_MS : 0;
  }

  /** Sleep stops the clock that the lease runs on, so afterwards the lease must be confirmed anew. */
  #noticeSleep(now: number): void {
    const lead = (this.clock.wall?.() ?? now) - now;
    const jumped = lead > this.#wallLead + SLEEP_MS;
    this.#wallLead = lead;
    if (!jumped) return;
    this.#wokeAt = now;
    this.#link.ping();
  }

  #tick(): void {
    const now = this.clock.now();
    this.#noticeSleep(now);
    const overdueMs = now - Math.max(this.#leaseEndsAt(), this.#excusedUntil);
    if (overdueMs >= this.#patienceMs()) return this.end("its lease ran out");
    if (overdueMs >= 0 && this.#lapsedAt === null) {
      this.#lapsedAt = now;
      this.#lanes.forEach(({ stages }) => stages.beginOutage());
      this.#options.onLapse();
    }
    if (now >= this.#leaveBy) return this.end("it had to stop before its results were confirmed");
    if (this.#state === "leaving" && this.#lanes.values().every(({ stages }) => stages.isDrained)) {
      this.#state = "left";
      this.send({ type: "left" });
    }
    this.#link.keepAlive(heartbeatMs(this.#options.leaseMs));
    this.#ticker.ringBy(now + TICK_MS);
  }

  #laneOf(workload: string | undefined): Lane {
    return entryOf(this.#lanes, workload, () => {
      const lane = new Lane(workload, this, this.#options.createJob);
      lane.stages.outageUntil = this.hasLapsed ? Infinity : this.#renewedAt;
      return lane;
    });
  }

  #onPacket(packet: Uint8Array | null): void {
    if (this.#state === "ended") return;
    const unpacked = packet && unpack(coordinatorMessageSchema, packet);
    if (unpacked === null) return this.end("the coordinator sent a malformed or oversized message");
    const { head: message, body } = unpacked;
    const { job, stages } = this.#laneOf(message.workload);
    if (message.type === "call") return void this.#answer(job, message, body);
    if (message.type === "forget") return stages.forget(message.stage);
    const stage = stages.get(message.stage);
    if (message.type === "stop") return stage?.stop();
    if (this.#state !== "member") return;
    if (message.type === "share") return stage?.share(message.part, message.most ?? Infinity);
    if (message.type === "cede") return stage?.cede(message);
    if (message.type === "grant") return stage?.grant(message.grant);
    if (job.load === null) return this.end("it was sent a stage before it was prepared");
    stages.begin(message, job.load);
  }

  async #answer(
    job: Job,
    { id, method, params }: Extract<CoordinatorMessage, { type: "call" }>,
    body: Uint8Array,
  ): Promise<void> {
    try {
      this.send({ type: "result", id, value: await job.answer(method, params, body) });
    } catch (error) {
      const badInput = error instanceof InputError;
      this.send({ type: "error", id, message: messageOf(error), badInput });
    }
  }
}
