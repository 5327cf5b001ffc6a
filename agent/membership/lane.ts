import type { Clock } from "../../shared/clock.ts";
import type { AgentMessage, Handover } from "../../shared/protocol/messages.ts";
import { LiveStages } from "../load/live_stages.ts";
import type { PreparedLoad, Uplink } from "../load/stage_context.ts";

/** What a workload needs of an agent besides pacing: answering calls, and the means to send. */
export interface Job {
  /** Null until the calls have prepared it. */
  readonly load: PreparedLoad | null;
  answer(method: string, params: unknown, body: Uint8Array): Promise<unknown>;
  close(): void;
}

/** What the lanes of an agent have in common: the link and the lease. */
interface Road extends Uplink {
  readonly jobs: readonly Job[];
  whileAway<Value>(work: () => Promise<Value>): Promise<Value>;
}

/**
 * One workload's part of an agent. It has its own prompts, connections, slots and queues, so that
 * one that is blocked holds up no other. A plan without workloads has one lane, with no name.
 */
export class Lane implements Road {
  readonly workload: string | undefined;
  readonly clock: Clock;
  readonly stages: LiveStages;
  readonly job: Job;

  readonly #road: Road;

  constructor(workload: string | undefined, road: Road, createJob: (lane: Lane) => Job) {
    this.workload = workload;
    this.#road = road;
    this.clock = road.clock;
    this.stages = new LiveStages(this);
    this.job = createJob(this);
  }

  /** Of every lane, this one included. */
  get jobs(): readonly Job[] {
    return this.#road.jobs;
  }

  maySend(now: number): boolean {
    return this.#road.maySend(now);
  }

  send(message: AgentMessage): void {
    this.#road.send(this.#named(message));
  }

  /** Runs work that blocks this thread, once the coordinator knows to expect silence. */
  whileAway<Value>(work: () => Promise<Value>): Promise<Value> {
    return this.#road.whileAway(work);
  }

  leave(): Handover[] {
    return this.stages.leave().map((handover) => this.#named(handover));
  }

  #named<Told extends object>(told: Told): Told {
    return { ...told, workload: this.workload };
  }
}
