import { agentSubject, ALL_AGENTS, type Bus, coordinatorSubject } from "../../shared/bus/bus.ts";
import type { Clock } from "../../shared/clock.ts";
import {
  type AgentInfo,
  decodeFrame,
  encodeFrame,
  type Frame,
  type FrameOf,
  type Hold,
  outranks,
} from "../../shared/protocol/frames.ts";
import type { Job, Lane } from "./lane.ts";
import { Membership } from "./membership.ts";

export interface AgentOptions {
  readonly info: AgentInfo;
  readonly bus: Bus;
  readonly clock: Clock;
  createJob(lane: Lane): Job;
  log(line: string): void;
}

/** Enough to turn away any invitation that is still on its way from a run this agent has left. */
const REMEMBERED_RUNS = 100;

/** Answers roll calls and serves one run at a time. */
export class Agent {
  readonly #options: AgentOptions;
  readonly #unsubscribe: (() => void)[];
  readonly #pastRuns: string[] = [];
  readonly #gone = Promise.withResolvers<void>();
  #run: { readonly id: string; readonly membership: Membership; hold?: Hold } | null = null;
  #leaving = false;

  constructor(options: AgentOptions) {
    this.#options = options;
    this.#unsubscribe = [ALL_AGENTS, agentSubject(options.info.id)]
      .map((subject) => options.bus.subscribe(subject, (data) => this.#receive(data)));
  }

  /** One that stands by for a run, or has lost touch with it, is free for any other. */
  get isBusy(): boolean {
    return this.#run !== null && (this.#hold === undefined || this.#leaving);
  }

  /** Its coordinator may be dead, so a new run may take an agent whose lease has run out. */
  get #hold(): Hold | undefined {
    return this.#run?.membership.hasLapsed ? "vacancy" : this.#run?.hold;
  }

  /** Hands over any run it serves, then stops listening. Takes under 5 s. */
  leave(): Promise<void> {
    this.#leaving = true;
    if (this.#run) this.#run.membership.leave();
    else this.#stopListening();
    return this.#gone.promise;
  }

  #stopListening(): void {
    this.#unsubscribe.splice(0).forEach((unsubscribe) => unsubscribe());
    this.#gone.resolve();
  }

  #transmit(to: string, frame: Frame, body?: Uint8Array): void {
    const { bus, info } = this.#options;
    bus.publish(coordinatorSubject(to), encodeFrame(info.id, frame, body));
  }

  #introduce(to: string): void {
    const { info: { region, weight, version }, clock } = this.#options;
    const epoch = Date.now() - clock.now();
    const hold = this.#hold;
    this.#transmit(to, { type: "hello", region, weight, version, busy: this.isBusy, epoch, hold });
  }

  #receive(data: Uint8Array): void {
    const received = decodeFrame(data);
    if (received === null) return;
    const { from, frame, body } = received;
    // A coordinator of another protocol can at least tell its user which agents are out of step.
    if (frame === null) return this.#introduce(from);
    if (frame.type === "roll_call") {
      return frame.idleOnly && this.isBusy ? undefined : this.#introduce(from);
    }
    if (from === this.#run?.id) {
      if (frame.type === "link") {
        if (outranks(frame.hold, this.#run.hold)) this.#tighten(frame.hold);
        this.#run.membership.receive(frame, body);
      }
      if (frame.type === "dismiss") this.#run.membership.end("the coordinator released it");
    } else if (frame.type === "invite" && this.#accepts(from, frame.hold)) {
      this.#run?.membership.end("another run needs it");
      this.#join(from, frame);
    } else if (frame.type === "invite" || frame.type === "dismiss") {
      this.#remember(from);
      this.#transmit(from, { type: "gone", reason: "it is not part of this run" });
    }
  }

  #tighten(hold: Hold | undefined): void {
    this.#run!.hold = hold;
    if (hold === undefined) this.#options.log(`joined run ${this.#run!.id}`);
  }

  #accepts(runId: string, hold: Hold | undefined): boolean {
    if (this.#leaving || this.#pastRuns.includes(runId)) return false;
    return this.#run === null || outranks(hold, this.#hold);
  }

  #remember(runId: string): void {
    if (this.#pastRuns.includes(runId)) return;
    if (this.#pastRuns.push(runId) > REMEMBERED_RUNS) this.#pastRuns.shift();
  }

  #join(id: string, { leaseMs, outageMs = 0, hold }: FrameOf<"invite">): void {
    const { bus, clock, createJob, log } = this.#options;
    const membership = new Membership({
      clock,
      leaseMs,
      outageMs: () => this.#run?.hold ? 0 : outageMs,
      maxPayload: bus.maxPayload,
      transmit: (frame, body) => this.#transmit(id, frame, body),
      createJob,
      onLapse: () =>
        log(
          `stopped sending for run ${id}: its lease ran out. It keeps its results in case the coordinator returns`,
        ),
      onEnd: (reason) => {
        this.#run = null;
        this.#remember(id);
        this.#transmit(id, { type: "gone", reason });
        log(`left run ${id}: ${reason}`);
        if (this.#leaving) this.#stopListening();
      },
    });
    this.#run = { id, membership, hold };
    log(`${hold ? "standing by for" : "joined"} run ${id}`);
  }
}
