import type { Clock } from "../../shared/clock.ts";
import type { Trace } from "../../shared/content/trace.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { AgentMessage, StageOrder } from "../../shared/protocol/messages.ts";
import type { Target } from "../api/target.ts";
import type { Recorders } from "../measure/recorders.ts";
import type { PromptSource } from "../prompts/prompt_source.ts";
import type { PinnedPrompts } from "./pinned_prompts.ts";
import type { Rests } from "./rests.ts";
import type { Schedule } from "../../shared/load/schedule.ts";
import type { Cap, Cut, Recorder } from "../measure/recorder.ts";
import type { IndexQueue } from "./index_queue.ts";
import type { Slots } from "./slots.ts";
import type { Waits } from "./waits.ts";

/** Replies waiting to be read would be timed late if sending went on for longer than this. */
export const BURST_MS = 1;
/** How often to check whether sending is allowed again. */
export const RETRY_MS = 10;

/** What a prepared agent sends load with. */
export interface PreparedLoad {
  readonly plan: Plan;
  readonly trace: Pick<Trace, "at"> | null;
  readonly prompts:
    & Pick<PromptSource, "take" | "spare">
    & Partial<Pick<PromptSource, "generate" | "followEarlier">>;
  readonly target: Pick<Target, "send" | "cancelAll">;
  readonly recorders: Pick<Recorders, "open">;
  readonly sessions?: { workFor(host: WorkHost): Work } | undefined;
  /** The run's own clock, but with finer timers, for the moments to send at. */
  readonly pacingClock?: Clock & {
    /** A time that is past rings as soon as the sockets that are ready have been read. */
    readonly ringsAfterReads?: boolean;
  };
}

/** What the stages of one agent share. */
export interface Users {
  /** Requests, or in stages of sessions the open sessions. */
  inFlight: number;
  readonly rests: Rests;
  /** Nothing is sent that fell due before this: the end of the last outage, or Infinity during one. */
  readonly outageUntil: number;
  /** The rows that have come for a stage, which may be before its order. */
  pinnedFor(stage: number): PinnedPrompts;
  /** A slot or a prompt has come free, which a stage may be waiting for. */
  refill(except?: object): void;
}

/** The stage's view of the run it belongs to. */
export interface Uplink {
  readonly clock: Clock;
  /** False once the lease has run out, and while too many results wait to be delivered. */
  maySend(now: number): boolean;
  send(message: AgentMessage): void;
}

/** What the indices of a stage stand for: requests, or sessions. The stage paces their starts. */
export interface Work {
  /** How many have started and not ended. */
  readonly open: number;
  /** What a wait for a slot counts as, and a wait for a prompt. */
  readonly slotCap: Cap;
  readonly promptCap: Cap | null;
  /** When its last request may leave; null if that is at its last start. */
  readonly sendsUntil: number | null;
  /** The index has nothing to send. */
  passesOver(index: number): boolean;
  /** What it needs is on the way from the coordinator. The wait counts as the client's lag. */
  awaits(index: number, dueAt: number | null): boolean;
  /** `next` is the lowest index that the stage has yet to start. */
  reach(next: number): void;
  /** Returns when it started, or null while it has no prompt. Its end takes it off `Users.inFlight`. */
  start(index: number, dueAt: number | null, now: number): number | null;
  /** Nothing more falls due. */
  stop?(): void;
  /** Ends all that is open before it returns. Null stands for the end of the grace. */
  cancel(cut: Cut | null): void;
}

/** A stage, as its work sees it. */
export interface WorkHost {
  readonly order: StageOrder;
  readonly load: PreparedLoad;
  readonly uplink: Uplink;
  readonly users: Users;
  readonly schedule: Schedule | null;
  readonly queue: IndexQueue;
  readonly slots: Slots;
  readonly recorder: Recorder;
  readonly waits: Waits;
  readonly state: "running" | "stopped" | "leaving" | "closed";
  /** Starts what is due. */
  pump(): void;
  /** The same after an end, here and in the agent's other stages. */
  slotFreed(): void;
}
