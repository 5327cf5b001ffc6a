import { Buffer } from "node:buffer";
import { entryOf } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import { countDue } from "../../../shared/load/schedule.ts";
import { countBelow, lowestIndices } from "../../../shared/load/stripe.ts";
import { sessionsAhead } from "../../../shared/sessions/ahead.ts";
import type { DealtSession } from "../../../shared/sessions/session.ts";
import { TOKENIZE_CALLS_AT_ONCE, unlessGone, withEach } from "../../fleet/calling.ts";
import type { Fleet, FleetObserver } from "../../fleet/fleet.ts";
import type { StageLedger } from "../../fleet/ledger/stage_ledger.ts";
import type { Address } from "../../fleet/ledger/terms.ts";
import { concerns, type Member, type Notice } from "../../fleet/member.ts";
import type { Deal } from "../../fleet/stage_parts.ts";
import type { SessionOrder } from "./session_order.ts";

interface DealerParts {
  readonly fleet: Fleet;
  readonly order: SessionOrder;
  readonly address: Address;
  readonly deal: Deal;
  onError(error: unknown): void;
}

// One call for each agent is all that is held here.
const SESSIONS_A_CALL = 500;
const CHARACTERS_A_CALL = 250_000;
const LARGEST_SESSION_BYTES = 300_000_000;

/** Sends each session of a stage to the agent that asks for it, shortly before it starts. */
export class SessionDealer implements FleetObserver {
  readonly #parts: DealerParts;
  /** Null in a loop that only time ends, where an index takes its position when it is asked for. */
  readonly #positionOf: ((index: number) => number) | null;
  /** In such a loop, the positions of the sessions that have been dealt and have not ended. */
  readonly #dealt = new Map<number, number>();
  /** For each agent, the last of its queued deliveries, so that they go in order. */
  readonly #sending = new Map<Member, Promise<unknown>>();
  #ledger: StageLedger | null = null;

  constructor(parts: DealerParts) {
    const { shape, schedule } = parts.deal;
    const count = schedule?.count ?? (shape.kind === "concurrent" ? shape.num_requests : null);
    this.#parts = parts;
    this.#positionOf = count === null ? null : parts.order.take(count);
  }

  /** Deals the first sessions before the stage, so that preparing them does not disturb it. */
  async prime(
    signal: AbortSignal,
    onProgress: (dealt: number, all: number) => void,
  ): Promise<void> {
    const { grants, schedule } = this.#parts.deal;
    const hands = new Map([...grants].map(([member, { stripes, slots: capped }]) => {
      const slots = capped ?? Infinity;
      const dueWithin = schedule && ((ms: number) => countBelow(stripes, countDue(schedule, ms)));
      const wanted = sessionsAhead({ slots, free: slots, endsPerSecond: 0, dueWithin });
      return [member, member.isGone ? [] : lowestIndices(stripes, wanted)];
    }));
    const all = [...hands.values()].flat().sort((a, b) => a - b);
    all.forEach((index) => this.#place(index));
    let dealt = 0;
    await withEach(
      [...hands.keys()],
      (member) =>
        this.#give(member, hands.get(member)!, (count) => {
          signal.throwIfAborted();
          onProgress(dealt += count, all.length);
        }),
      TOKENIZE_CALLS_AT_ONCE,
    );
  }

  follow(ledger: StageLedger): void {
    const { fleet, order } = this.#parts;
    this.#ledger = ledger;
    fleet.observers.add(this);
    ledger.ended.then(() => {
      fleet.observers.delete(this);
      // A lost agent may have played those that it held.
      if (!ledger.isUncounted) order.putBack(this.#dealt.values());
    });
  }

  onNotice(member: Member, notice: Notice): void {
    const { address: { stage, workload }, onError } = this.#parts;
    if (!concerns(notice, workload) || !("stage" in notice) || notice.stage !== stage) return;
    if (notice.type === "delta") notice.sessions?.forEach(({ index }) => this.#dealt.delete(index));
    if (notice.type !== "wants_sessions") return;
    notice.indices.forEach((index) => this.#place(index));
    const earlier = this.#sending.get(member) ?? Promise.resolve();
    const give = (): Promise<void> => unlessGone(this.#give(member, notice.indices));
    this.#sending.set(member, earlier.then(give).catch(onError));
  }

  get #isOver(): boolean {
    return (this.#ledger?.stoppedAt ?? this.#ledger?.endedAt ?? null) !== null;
  }

  #place(index: number): number {
    return this.#positionOf?.(index) ??
      entryOf(this.#dealt, index, () => this.#parts.order.take(1)(0));
  }

  async #give(
    member: Member,
    indices: readonly number[],
    onSent?: (count: number) => void,
  ): Promise<void> {
    const { order, address: { stage, workload } } = this.#parts;
    let [sessions, characters]: [DealtSession[], number] = [[], 0];
    for (const index of indices) {
      if (this.#isOver) return;
      sessions.push(await order.read(this.#place(index), stage, index));
      characters += sizeOf(sessions.at(-1)!);
      const isFull = sessions.length >= SESSIONS_A_CALL || characters >= CHARACTERS_A_CALL;
      if (this.#isOver || !(isFull || index === indices.at(-1))) continue;
      await member.call("pin_sessions", { stage, sessions }, { workload });
      onSent?.(sessions.length);
      [sessions, characters] = [[], 0];
    }
  }
}

function sizeOf({ session }: DealtSession): number {
  const bytes = Buffer.byteLength(JSON.stringify(session));
  if (bytes <= LARGEST_SESSION_BYTES) return bytes;
  throw new InputError(
    `${session.place}: the session takes ${Math.ceil(bytes / 1e6)} MB, and an agent is sent at ` +
      `most ${LARGEST_SESSION_BYTES / 1e6} MB at once. Split it, or leave it out.`,
  );
}
