import { countDue } from "../../shared/load/schedule.ts";
import { ENDLESS } from "../../shared/load/stripe.ts";
import type { Cession, Handover } from "../../shared/protocol/messages.ts";
import type { WorkHost } from "./stage_context.ts";

/**
 * An agent that gives requests away keeps those that are due this soon, since the other agents need
 * time to get their orders.
 */
const HANDOVER_MS = 750;

type Stage = Pick<WorkHost, "order" | "load" | "uplink" | "schedule" | "queue" | "slots">;

/** Gives a stage's indices and slots to other agents. `orders` is how many orders it has had. */
export class HandingOver {
  #idleOrders = 0;

  constructor(private readonly stage: Stage) {}

  /** Gives up some indices that it has yet to start, for an agent that has run out. Tells if any. */
  share(part: number, most: number): boolean {
    const { order: { stage }, uplink, queue, slots } = this.stage;
    const withoutSlot = Math.max(0, queue.size - slots.free);
    const stripes = queue.takeLast(Math.min(most, Math.ceil(withoutSlot * part)));
    uplink.send({ type: "shared", stage, stripes });
    return stripes.length > 0;
  }

  /**
   * Gives an agent that has just joined its part of the schedule now, and its slots as they become
   * free.
   */
  cede({ id, part, slots: owed }: Cession, orders: number): void {
    const { order: { stage }, uplink, schedule, queue, slots } = this.stage;
    if (schedule !== null) {
      const cut = this.#cut();
      uplink.send({ type: "ceded", stage, id, orders, cut, ...queue.carve(cut, part) });
    }
    slots.owe(id, owed);
  }

  repaySlots(): void {
    const { order: { stage }, uplink, slots: own } = this.stage;
    own.repay((id, slots) => uplink.send({ type: "freed", stage, id, slots }));
  }

  /**
   * Tells the coordinator, once for each order, that this closed loop has a free slot and no
   * request left to start.
   */
  offerSlots(orders: number): void {
    const { order: { stage }, load, uplink, slots } = this.stage;
    if (slots.free <= 0 || this.#idleOrders === orders) return;
    this.#idleOrders = orders;
    const room = load.prompts.spare?.() ?? null;
    if (room !== 0) uplink.send({ type: "idle", stage, orders, room });
  }

  /** Gives up the rest of the stage. */
  leave(orders: number): Handover {
    const { order: { stage }, schedule, queue } = this.stage;
    const cut = this.#cut();
    const returned = schedule ? [] : queue.takeLast(queue.size);
    queue.keepBelow(cut);
    return { stage, orders, cut, returned };
  }

  /** The agent picks the first index that it gives up, so that none can be sent twice. */
  #cut(): number {
    const { order, uplink, schedule } = this.stage;
    return schedule
      ? countDue(schedule, uplink.clock.now() + HANDOVER_MS - order.startAt)
      : ENDLESS;
  }
}
