import { agentSubject, type Bus, coordinatorSubject } from "../../shared/bus/bus.ts";
import { Alarm, type Clock } from "../../shared/clock.ts";
import { decodeFrame, encodeFrame, type Frame, type Hold } from "../../shared/protocol/frames.ts";
import { AWAY_MS, CLOCK_DRIFT, TICK_MS } from "../../shared/protocol/lease.ts";
import { type Candidate, Member, type Notice, placesOf } from "./member.ts";
import { type OutageNews, OutageWatch } from "./outage.ts";

export interface FleetObserver {
  onNotice?(member: Member, notice: Notice): void;
  /** The member has left or is lost, and can send no more load. */
  onGone?(member: Member, reason: string): void;
  /** A prepared agent has taken the place of a member of its region. */
  onJoined?(member: Member): void;
  onOutage?(news: OutageNews): void;
  onTick?(now: number): void;
  onClose?(): void;
}

interface FleetOptions {
  readonly id: string;
  readonly bus: Bus;
  readonly clock: Clock;
  readonly leaseMs: number;
  /** How long past the lease to wait when every agent is silent. */
  readonly outageMs?: number;
  readonly candidates: readonly Candidate[];
  /** The ids of agents that were there at the start and were not wanted. */
  readonly bystanders?: ReadonlySet<string>;
}

const CLOCK_SAMPLES = 8;
const REPEAT_MS = 250;
const JOIN_WITHIN_MS = 10_000;
/** How much longer an empty fleet waits if a replacement is already being prepared. */
const SEAT_WITHIN_MS = 60_000;
const DISMISS_WITHIN_MS = 1000;

/** Who is in a run: invitations, clocks, leases and departures, driven by frames and time alone. */
export class Fleet {
  /** All that have ever had a place. It grows as agents join. */
  readonly members: Member[];
  readonly clock: Clock;
  readonly bus: Bus;
  readonly bystanders: ReadonlySet<string>;
  readonly observers: Set<FleetObserver> = new Set();
  readonly outage: OutageWatch;

  readonly #options: FleetOptions;
  /** Invited agents without a place yet. Their notices are kept for observers until they get one. */
  readonly #recruits = new Map<Member, Map<Notice["type"], Notice>>();
  readonly #ticker: Alarm;
  readonly #subscriptions = new Map<string, () => void>();
  readonly #joined = Promise.withResolvers<boolean>();
  readonly #closed = Promise.withResolvers<void>();
  readonly #joinBy = new WeakMap<Member, number>();
  #invitations = 0;
  #repeatAt = 0;
  #joining: number;
  /** While closing: the members that have not confirmed, and when to stop waiting for them. */
  #closing: { readonly waitingFor: Set<Member>; readonly until: number } | null = null;

  constructor(options: FleetOptions) {
    const { id, bus, clock, candidates } = options;
    this.#options = options;
    this.clock = clock;
    this.bus = bus;
    this.outage = new OutageWatch(
      options,
      clock.now(),
      (news) => this.observers.forEach((observer) => observer.onOutage?.(news)),
    );
    this.bystanders = options.bystanders ?? new Set();
    this.members = candidates.map((candidate) => this.#memberFor(candidate, candidate.id, id));
    this.#joining = this.members.length;
    this.#listen(id, this.members);
    this.#ticker = new Alarm(clock, () => this.#tick());
    this.#tick();
  }

  /** True once every candidate has joined and its clock is known; false if any is not to be had. */
  get joined(): Promise<boolean> {
    return this.#joined.promise;
  }

  get active(): Member[] {
    return this.members.filter(({ state }) => state === "active");
  }

  get places(): Member[] {
    return placesOf(this.members);
  }

  get vacancies(): Member[] {
    return this.places.filter(({ state }) => state !== "active");
  }

  /** An agent is being prepared for a vacant place. */
  get isRefilling(): boolean {
    const regions = new Set([...this.#recruits.keys()].map(({ region }) => region));
    return this.vacancies.some(({ region }) => regions.has(region));
  }

  /** When a fleet that has no agent left stops waiting for one; Infinity while it has any. */
  get desertedAt(): number {
    if (this.members.some(({ isGone }) => !isGone)) return Infinity;
    const last = this.members.reduce((a, b) => b.link.heardAt > a.link.heardAt ? b : a);
    const waitEndsAt = last.link.heardAt + this.outage.patienceMs(last.state === "lost");
    return waitEndsAt + (this.isRefilling ? SEAT_WITHIN_MS : 0);
  }

  get isDeserted(): boolean {
    return this.clock.now() >= this.desertedAt;
  }

  /** How far ahead to set a shared instant, so that every agent hears of it in time. */
  get leadMs(): number {
    const slowest = Math.max(0, ...this.active.map(({ sync }) => sync.roundTrip));
    return 100 + 2 * slowest + this.#options.candidates.length;
  }

  /**
   * Invites an agent to a live run. It knows the run by a name of its own, so that no late frame
   * of an earlier membership can be taken for one of this.
   */
  invite(candidate: Candidate, hold: Hold): Member {
    const times = this.members.filter(({ info }) => info.id === candidate.id).length;
    const id = times === 0 ? candidate.id : `${candidate.id}~${times + 1}`;
    const recruit = this.#memberFor(candidate, id, `${this.#options.id}-${++this.#invitations}`);
    recruit.hold = hold;
    this.#recruits.set(recruit, new Map());
    this.#listen(recruit.runId, [recruit]);
    this.#invite(recruit, this.clock.now(), true);
    return recruit;
  }

  seat(joiner: Member, predecessor: Member): void {
    const news = this.#recruits.get(joiner)!;
    this.#recruits.delete(joiner);
    joiner.predecessor = predecessor;
    joiner.joinedAt = this.clock.now();
    this.members.push(joiner);
    this.observers.forEach((observer) => observer.onJoined?.(joiner));
    news.forEach((notice) => this.#onNotice(joiner, notice));
  }

  /** Sends away an agent that has been given no load. */
  refuse(member: Member, reason: string): void {
    member.refused = true;
    this.#depart(member, "left", reason);
  }

  /** Frees the agents. One that does not hear of it is free when its lease runs out. */
  close(): Promise<void> {
    if (this.#closing === null) {
      this.observers.forEach((observer) => observer.onClose?.());
      const waitingFor = new Set(this.#present);
      this.#closing = { waitingFor, until: this.clock.now() + DISMISS_WITHIN_MS };
      waitingFor.forEach((member) => member.abandonCalls());
      this.#joined.resolve(false);
      this.#repeatAt = 0;
      this.#tick();
    }
    return this.#closed.promise;
  }

  get #present(): Member[] {
    return [...this.members, ...this.#recruits.keys()].filter(({ isGone }) => !isGone);
  }

  #memberFor(candidate: Candidate, id: string, runId: string): Member {
    const member: Member = new Member(candidate, {
      id,
      runId,
      clock: this.clock,
      maxPayload: this.#options.bus.maxPayload,
      transmit: (frame, body) => this.#transmit(member, frame, body),
      onNotice: (notice) => this.#onNotice(member, notice),
    });
    this.#joinBy.set(member, this.clock.now() + JOIN_WITHIN_MS);
    return member;
  }

  #listen(runId: string, members: readonly Member[]): void {
    const byId = new Map(members.map((member) => [member.info.id, member]));
    const receive = (data: Uint8Array): void => this.#receive(data, byId);
    this.#subscriptions.set(runId, this.bus.subscribe(coordinatorSubject(runId), receive));
  }

  #transmit(member: Member, frame: Frame, body?: Uint8Array): void {
    this.bus.publish(agentSubject(member.info.id), encodeFrame(member.runId, frame, body));
  }

  #receive(data: Uint8Array, byId: ReadonlyMap<string, Member>): void {
    const received = decodeFrame(data);
    const member = received && byId.get(received.from);
    if (!member || !received.frame) return;
    const { frame, body } = received;
    if (this.#closing) {
      if (frame.type === "gone") this.#closing.waitingFor.delete(member);
      if (this.#closing.waitingFor.size === 0) this.#finishClosing();
    } else if (frame.type === "gone") {
      this.#depart(member, "lost", frame.reason);
    } else if (frame.type === "link") {
      if (member.isGone || member.shunned) return this.#transmit(member, { type: "dismiss" });
      const now = this.clock.now();
      this.outage.hear(now, member.away);
      if (frame.lapsed && !this.outage.readmits(now)) {
        // An earlier reply of ours may still renew its lease. Stay silent until that has expired too.
        return member.wasReadmitted ? undefined : this.#depart(member, "lost", "its lease ran out");
      }
      member.wasReadmitted ||= frame.lapsed === true;
      member.receive(frame, body);
      if (member.state === "joining") this.#sampleClock(member);
    }
  }

  #sampleClock(member: Member): void {
    if (member.sync.samples < CLOCK_SAMPLES) return member.link.ping();
    member.state = "active";
    if (--this.#joining === 0) this.#joined.resolve(true);
  }

  #onNotice(member: Member, notice: Notice): void {
    const news = this.#recruits.get(member);
    if (notice.type === "left" || (news && notice.type === "leaving")) {
      return this.#depart(member, "left", "it was asked to stop");
    }
    if (news) return void news.set(notice.type, notice);
    if (notice.type === "leaving") {
      if (member.state === "joining") this.#joined.resolve(false);
      member.state = "leaving";
    }
    this.observers.forEach((observer) => observer.onNotice?.(member, notice));
  }

  #depart(member: Member, state: "left" | "lost", reason: string): void {
    if (member.isGone) return;
    member.depart(state);
    this.#joined.resolve(false);
    this.#transmit(member, { type: "dismiss" });
    if (this.#recruits.delete(member)) {
      this.#subscriptions.get(member.runId)!();
      return void this.#subscriptions.delete(member.runId);
    }
    const cause = member.shunned ? "it sent a malformed or oversized message" : reason;
    this.observers.forEach((observer) => observer.onGone?.(member, cause));
  }

  #tick(): void {
    const now = this.clock.now();
    const repeat = now >= this.#repeatAt;
    if (repeat) this.#repeatAt = now + REPEAT_MS;
    this.#ticker.ringBy(now + TICK_MS);
    if (this.#closing) {
      const { waitingFor, until } = this.#closing;
      if (repeat) waitingFor.forEach((member) => this.#transmit(member, { type: "dismiss" }));
      if (waitingFor.size === 0 || now >= until) this.#finishClosing();
      return;
    }
    for (const member of this.#present) {
      if (member.state === "joining") this.#invite(member, now, repeat);
      else if (!member.isGone) this.#checkLease(member, now);
    }
    this.observers.forEach((observer) => observer.onTick?.(now));
  }

  #invite(member: Member, now: number, repeat: boolean): void {
    if (now >= this.#joinBy.get(member)!) return this.#depart(member, "lost", "it did not answer");
    const { leaseMs, outageMs } = this.#options;
    if (repeat) this.#transmit(member, { type: "invite", leaseMs, outageMs, hold: member.hold });
  }

  /** An agent's lease began no later than we last heard it, so by now it has surely stopped. */
  #checkLease(member: Member, now: number): void {
    const patience = this.#options.leaseMs * (1 + CLOCK_DRIFT) + (member.away ? AWAY_MS : 0);
    const silenceMs = now - member.link.heardAt;
    if (silenceMs > patience) {
      const mayReturn = !member.shunned && !this.#recruits.has(member);
      if (mayReturn && this.outage.excuses(silenceMs - patience, now)) return;
      const seconds = Math.round(silenceMs / 1000);
      this.#depart(member, "lost", `nothing was heard from it for ${seconds} s`);
    } else if (member.owesAnswer) {
      member.link.ping();
    } else if (member.link.backlogBytes > 0) {
      member.link.keepAlive(Infinity);
    }
  }

  #finishClosing(): void {
    this.#ticker.cancel();
    this.#subscriptions.forEach((unsubscribe) => unsubscribe());
    this.#closed.resolve();
  }
}
