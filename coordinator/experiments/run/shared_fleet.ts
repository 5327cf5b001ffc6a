import { targetsOf } from "../../../shared/plan/safety/allowed_targets.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { AgentSource, Connect, ConnectRequest } from "../../fleet/connection.ts";

/** After these, the agents that were started are no longer all there. */
const LOSSES: readonly string[] = ["agent_crashed", "host_lost"];

/** What decides which agents are started. A run that differs in it gets others. */
function needsOf({ fleet, load }: Plan): string {
  const { agents, regions, lease_seconds, outage_seconds, wake } = fleet;
  const places = Object.keys(regions ?? {});
  const { num_workers, timestamps } = load;
  return JSON.stringify([
    agents,
    places,
    lease_seconds,
    outage_seconds,
    wake,
    num_workers,
    timestamps,
  ]);
}

/** Lends one broker and its agents to one run after another. */
export class SharedFleet implements AsyncDisposable {
  readonly #open: Connect;
  readonly #origins: readonly string[];
  #held: { source: AgentSource; needs: string } | null = null;
  #isSpoiled = false;
  /** The one run that has it, so that nothing keeps an earlier one in memory. */
  #borrower: { onEvent: ConnectRequest["onEvent"]; onExhausted(): void } | null = null;

  /** It takes every cell, since agents are told at their start which origins they may send to. */
  constructor(open: Connect, cells: readonly { plan: Plan }[]) {
    this.#open = open;
    this.#origins = [...new Set(cells.flatMap(({ plan }) => targetsOf(plan)))];
  }

  readonly connect: Connect = async ({ plan, signal, onEvent }) => {
    const needs = needsOf(plan);
    if (this.#isSpoiled || this.#held?.needs !== needs) await this[Symbol.asyncDispose]();
    const { promise: exhausted, resolve: onExhausted } = Promise.withResolvers<void>();
    this.#borrower = { onEvent, onExhausted };
    this.#held ??= { source: await this.#start(plan, signal), needs };
    const giveBack = (): Promise<void> => Promise.resolve(void (this.#borrower = null));
    return { ...this.#held.source, exhausted, [Symbol.asyncDispose]: giveBack };
  };

  /** The next run starts its agents afresh. */
  spoil(): void {
    this.#isSpoiled = true;
  }

  async #start(plan: Plan, signal: AbortSignal): Promise<AgentSource> {
    // A run's signal also fires at its end, which must not reach what outlasts the run.
    const starting = new AbortController();
    const stop = (): void => starting.abort(signal.reason);
    signal.throwIfAborted();
    signal.addEventListener("abort", stop);
    this.#isSpoiled = false;
    const source = await this.#open({
      plan,
      origins: this.#origins,
      signal: starting.signal,
      onEvent: (type, message) => {
        if (LOSSES.includes(type)) this.spoil();
        this.#borrower?.onEvent(type, message);
      },
    }).finally(() => signal.removeEventListener("abort", stop));
    source.exhausted?.then(() => {
      if (this.#held?.source !== source) return;
      this.spoil();
      this.#borrower?.onExhausted();
    });
    return source;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const held = this.#held;
    this.#held = null;
    await held?.source[Symbol.asyncDispose]();
  }
}
