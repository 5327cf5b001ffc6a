import type { Load } from "../plan/load_section.ts";
import type { SessionCall } from "./session.ts";
import type { SessionOutcome } from "./session_record.ts";

export type GraphCall = Pick<SessionCall, "parents" | "pauseMs">;

/** A call whose parents have all been answered, and when it is to be sent. */
export interface DueCall {
  readonly call: number;
  readonly at: number;
}

/** A recorded pause, as `load.think_time` shapes it. */
export function shapedPauseMs(pauseMs: number, thinkTime: Load["think_time"]): number {
  if (thinkTime === undefined) return pauseMs;
  return Math.min(pauseMs * thinkTime.scale, (thinkTime.max ?? Infinity) * 1000);
}

const NEVER = -1;

/** One playing of a session: which calls fall due as others end. It is told the times, and reads no clock. */
export class SessionGraph {
  succeeded = 0;
  failed = 0;
  /** Calls that never fell due because one that they depend on failed. */
  skipped = 0;

  readonly #calls: readonly GraphCall[];
  readonly #thinkTime: Load["think_time"];
  readonly #children: (number[] | undefined)[];
  /** For each call, the parents that have yet to be answered, or NEVER. */
  readonly #awaited: number[];
  /** For each join that is under way, its parents' latest end. */
  #joins: Map<number, number> | null = null;
  #dropped = 0;

  constructor(calls: readonly GraphCall[], thinkTime?: Load["think_time"]) {
    this.#calls = calls;
    this.#thinkTime = thinkTime;
    this.#children = new Array(calls.length);
    this.#awaited = calls.map(({ parents }) => parents.length);
    calls.forEach(({ parents }, call) => {
      for (const parent of parents) (this.#children[parent] ??= []).push(call);
    });
  }

  get size(): number {
    return this.#calls.length;
  }

  /** Every call has ended, or never will begin. */
  get isOver(): boolean {
    return this.succeeded + this.failed + this.skipped + this.#dropped === this.size;
  }

  /** Also for a session that is ended before it is over. */
  get outcome(): SessionOutcome {
    if (this.failed > 0) return "failed";
    return this.succeeded === this.size ? "succeeded" : "cancelled";
  }

  start(at: number): DueCall[] {
    return this.#calls.flatMap(({ parents }, call) =>
      parents.length > 0 ? [] : this.#due(call, at)
    );
  }

  /** Replies may be told of in another order than they ended in. */
  succeed(call: number, endedAt: number): DueCall[] {
    this.succeeded++;
    const due: DueCall[] = [];
    for (const child of this.#children[call] ?? []) {
      if (this.#awaited[child] === NEVER) continue;
      const latest = Math.max(endedAt, this.#joins?.get(child) ?? endedAt);
      if (--this.#awaited[child]! === 0) due.push(this.#due(child, latest));
      else (this.#joins ??= new Map()).set(child, latest);
    }
    return due;
  }

  /** Returns how many calls that skips. Those that do not depend on it go on. */
  fail(call: number): number {
    const skipped = this.#ruleOutAfter(call);
    this.failed++;
    this.skipped += skipped;
    return skipped;
  }

  /** The sending side gave the call up, so neither it nor its dependants count against the server. */
  drop(call: number): void {
    this.#dropped += 1 + this.#ruleOutAfter(call);
  }

  #due(call: number, after: number): DueCall {
    return { call, at: after + shapedPauseMs(this.#calls[call]!.pauseMs, this.#thinkTime) };
  }

  #ruleOutAfter(call: number): number {
    const reached = [call];
    for (const parent of reached) {
      for (const child of this.#children[parent] ?? []) {
        if (this.#awaited[child] === NEVER) continue;
        this.#awaited[child] = NEVER;
        reached.push(child);
      }
    }
    return reached.length - 1;
  }
}
