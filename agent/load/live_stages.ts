import { entryOf } from "../../shared/collections.ts";
import type { Handover, StageOrder } from "../../shared/protocol/messages.ts";
import { type Pinned, PinnedPrompts } from "./pinned_prompts.ts";
import { Rests } from "./rests.ts";
import type { PreparedLoad, Uplink, Users } from "./stage_context.ts";
import { StageRun } from "./stage_run.ts";

/**
 * The stages that an agent holds, oldest first: some wait for their last replies, one is sending,
 * and some have yet to begin. They share one count of requests in flight, so a slot that one stage
 * frees can be filled by another.
 */
export class LiveStages implements Users {
  inFlight = 0;
  outageUntil = -Infinity;
  readonly rests: Rests;

  readonly #uplink: Uplink;
  readonly #pinned = new Map<number, PinnedPrompts>();
  #stages: StageRun[] = [];

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
    this.rests = new Rests(uplink.clock, () => this.refill());
  }

  get isDrained(): boolean {
    return this.#stages.every((stage) => stage.isDrained);
  }

  get latest(): StageRun | undefined {
    return this.#stages.at(-1);
  }

  /** Undefined for a stage whose order came while the agent was leaving. */
  get(stage: number): StageRun | undefined {
    return this.#stages.find(({ order }) => order.stage === stage);
  }

  begin(order: StageOrder, load: PreparedLoad): void {
    load.prompts.followEarlier?.(order.stage, order.earlierRequests ?? 0);
    this.#stages.push(new StageRun(order, load, this.#uplink, this));
  }

  pinnedFor(stage: number): PinnedPrompts {
    return entryOf(this.#pinned, stage, () => new PinnedPrompts());
  }

  /** Resolves once the agent is ready for more of the stage's rows. */
  async pin(
    stage: number,
    rows: readonly { index: number; pinned: Pinned }[],
    floor: number,
  ): Promise<void> {
    const prompts = this.pinnedFor(stage);
    prompts.add(rows, floor, this.#uplink.clock.now());
    const run = this.get(stage);
    run?.resume();
    if (run) await prompts.caughtUp();
  }

  /**
   * The coordinator has finished with the stage. Once no stage is left, users who are resting are
   * woken.
   */
  forget(stage: number): void {
    this.get(stage)?.close();
    this.#pinned.delete(stage);
    this.#stages = this.#stages.filter(({ order }) => order.stage !== stage);
    if (this.#stages.length === 0) this.rests.wakeAll();
  }

  refill(except?: object): void {
    const stages = this.#stages;
    for (let at = 0; at < stages.length; at++) if (stages[at] !== except) stages[at]!.resume();
  }

  /** The lease has run out: what is open is cancelled, and what falls due is dropped. */
  beginOutage(): void {
    this.outageUntil = Infinity;
    for (const stage of this.#stages) stage.cutOff();
  }

  endOutage(): void {
    this.outageUntil = this.#uplink.clock.now();
  }

  leave(): Handover[] {
    return this.#stages.map((stage) => stage.leave());
  }

  /** Aborts whatever is open and reports it. */
  close(): void {
    for (const stage of this.#stages.splice(0)) stage.close();
    this.rests.wakeAll();
  }
}
