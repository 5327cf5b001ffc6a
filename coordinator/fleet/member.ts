import { MAX_HEAD_BYTES } from "../../shared/bus/bus.ts";
import type { Clock } from "../../shared/clock.ts";
import { InputError, RunError } from "../../shared/errors.ts";
import { CALLS, type Method, type Params, type Result } from "../../shared/protocol/calls.ts";
import type { AgentInfo, Frame, FrameOf, Hold } from "../../shared/protocol/frames.ts";
import { Link } from "../../shared/protocol/link.ts";
import {
  type AgentMessage,
  agentMessageSchema,
  type CoordinatorMessage,
} from "../../shared/protocol/messages.ts";
import { pack, unpack } from "../../shared/protocol/packet.ts";
import { ClockSync } from "./clock_sync.ts";

export interface Candidate extends AgentInfo {
  /** Its wall clock when its monotonic clock read 0. */
  readonly epoch: number;
}

type MemberState = "joining" | "active" | "leaving" | "left" | "lost";

/** A call that cannot be answered because its agent is no longer in the run. */
export class MemberGone extends RunError {}

export type Notice = Exclude<AgentMessage, { type: "result" | "error" }>;

/** Whether a notice is about this workload, or about the agent as a whole. */
export function concerns(notice: Notice, workload: string | undefined): boolean {
  return notice.type === "leaving" || notice.type === "left" || notice.workload === workload;
}

interface MemberOptions {
  /** Its name in the report, and the name that the agent knows the run by. */
  readonly id: string;
  readonly runId: string;
  readonly clock: Clock;
  readonly maxPayload: number;
  transmit(frame: Frame, body?: Uint8Array): void;
  onNotice(notice: Notice): void;
}

/** Small, because heartbeats to every agent queue behind what is on its way to any of them. */
const WINDOW_BYTES = 256 * 1024;

/** The coordinator's end of one agent's part in a run. */
export class Member {
  readonly id: string;
  readonly runId: string;
  readonly region: string;
  readonly weight: number;
  readonly link: Link;
  readonly sync: ClockSync = new ClockSync();
  state: MemberState = "joining";
  /** It has said that it will be silent while it loads a tokenizer. */
  away = false;
  /** It sent something malformed. It is no longer answered, so its lease runs out. */
  shunned = false;
  /** It has been answered after saying that its lease had run out. */
  wasReadmitted = false;
  /** It was sent away as unfit for this run. */
  refused = false;
  /** Set while it waits for a place in a live run. */
  hold: Hold | undefined;
  /** The member whose place it took. */
  predecessor: Member | null = null;
  /** When it took that place, and when it went, on the coordinator's clock. */
  joinedAt: number | null = null;
  goneAt: number | null = null;

  readonly #options: MemberOptions;
  readonly #calls = new Map<number, PromiseWithResolvers<unknown>>();
  #answer: { readonly since: number; readonly pending: PromiseWithResolvers<void> } | null = null;
  #nextCall = 0;
  #latestSentAt = -Infinity;

  constructor(readonly info: Candidate, options: MemberOptions) {
    ({ region: this.region, weight: this.weight } = info);
    ({ id: this.id, runId: this.runId } = options);
    this.#options = options;
    this.link = new Link({
      clock: options.clock,
      maxBodyBytes: options.maxPayload - MAX_HEAD_BYTES,
      windowBytes: WINDOW_BYTES,
      transmit: (header, body) => {
        if (this.isGone || this.shunned) return;
        options.transmit({ type: "link", ...header, hold: this.hold }, body);
      },
      deliver: (packet) => this.#onPacket(packet),
    });
  }

  get isGone(): boolean {
    return this.state === "left" || this.state === "lost";
  }

  receive(frame: FrameOf<"link">, body: Uint8Array): void {
    const now = this.#options.clock.now();
    if (!this.link.receive(frame, body)) return;
    this.sync.observe(frame, now);
    const answer = this.#answer;
    if (answer && this.state !== "joining" && this.link.confirmedAt > answer.since) {
      answer.pending.resolve();
    }
    if (frame.sentAt < this.#latestSentAt) return;
    this.#latestSentAt = frame.sentAt;
    this.away = frame.away === true;
  }

  /** Changes its `hold`, and resolves once it has confirmed that and its clock is known. */
  async holdAs(hold: Hold | undefined): Promise<void> {
    if (this.isGone) throw this.#goneError();
    this.hold = hold;
    this.#answer = { since: this.#options.clock.now(), pending: Promise.withResolvers() };
    await this.#answer.pending.promise.finally(() => this.#answer = null);
  }

  get owesAnswer(): boolean {
    return this.#answer !== null;
  }

  send(message: CoordinatorMessage, body?: Uint8Array): void {
    if (!this.isGone) this.link.send(pack(message, body));
  }

  /** The options may be any object that has the workload's name as `workload`. */
  async call<Name extends Method>(
    method: Name,
    params: Params<Name>,
    { workload, body }: { workload?: string | undefined; body?: Uint8Array } = {},
  ): Promise<Result<Name>> {
    if (this.isGone) throw this.#goneError();
    const id = this.#nextCall++;
    const pending = Promise.withResolvers<unknown>();
    this.#calls.set(id, pending);
    this.send({ type: "call", workload, id, method, params }, body);
    const result = CALLS[method].result.safeParse(await pending.promise);
    if (!result.success) {
      throw new RunError(`Agent ${this.id} gave a malformed answer to ${method}.`);
    }
    return result.data as Result<Name>;
  }

  depart(state: "left" | "lost"): void {
    this.state = state;
    this.goneAt = this.#options.clock.now();
    this.abandonCalls();
  }

  abandonCalls(): void {
    this.#calls.forEach(({ reject }) => reject(this.#goneError()));
    this.#calls.clear();
    this.#answer?.pending.reject(this.#goneError());
  }

  #goneError(): MemberGone {
    return new MemberGone(`Agent ${this.id} is no longer in the run.`);
  }

  #onPacket(packet: Uint8Array | null): void {
    const unpacked = packet && unpack(agentMessageSchema, packet);
    if (!unpacked) return void (this.shunned = true);
    const { head: message, body } = unpacked;
    if (message.type === "delta") message.bodies = body;
    if (message.type !== "result" && message.type !== "error") {
      return this.#options.onNotice(message);
    }
    const pending = this.#calls.get(message.id);
    this.#calls.delete(message.id);
    if (message.type === "result") return pending?.resolve(message.value);
    const text = message.message;
    pending?.reject(
      message.badInput ? new InputError(text) : new RunError(`${text} (agent ${this.id})`),
    );
  }
}

/** The latest holder of each place. There are as many as the run began with. */
export function placesOf(members: readonly Member[]): Member[] {
  const replaced = new Set(members.map(({ predecessor }) => predecessor));
  return members.filter((member) => !replaced.has(member));
}
