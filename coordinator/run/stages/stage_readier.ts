import { atMost, pause, systemClock, untilAborted } from "../../../shared/clock.ts";
import { countDue, type Schedule } from "../../../shared/load/schedule.ts";
import type { StageShape } from "../../../shared/load/stage.ts";
import { countBelow, ENDLESS } from "../../../shared/load/stripe.ts";
import { TICK_MS } from "../../../shared/protocol/lease.ts";
import type { Grant } from "../../../shared/protocol/messages.ts";
import { withEach } from "../../fleet/calling.ts";
import { dealParts, type Part } from "../../fleet/stage_parts.ts";
import type { RunState } from "../../results/run_state.ts";
import type { PreparedRun, PreparedWorkload } from "../prepare/prepare_run.ts";
import { inTurn } from "../prepare/workloads.ts";
import { ServerChanges } from "../servers/server_changes.ts";
import type { PinnedDealer } from "../supply/pinned_dealer.ts";

export interface ReadierOptions {
  readonly prepared: PreparedRun;
  readonly state: RunState;
  /** Aborts when the run must end. */
  readonly signal: AbortSignal;
}

/** An open loop starts with the connections that this much of its schedule will need. */
const CONNECT_AHEAD_MS = 250;
/** A stage waits this long to hear whether the server changed. A later answer still counts. */
const LONGEST_LOOK_MS = 100;

/** Does what comes before a stage: supplies its rows, opens connections and looks at the servers. */
export class StageReadier {
  readonly #options: ReadierOptions;
  /** By stage number: dealers that have sent their first rows, and wait for their stage to start. */
  readonly #pinned = new Map<number, PinnedDealer>();
  readonly #serverChanges: readonly ServerChanges[];

  constructor(options: ReadierOptions) {
    this.#options = options;
    this.#serverChanges = options.prepared.workloads
      .map(({ servers, state }) => new ServerChanges(servers, state));
  }

  /** All rows are prepared here, since that work would disturb a stage that is running. */
  async getReady(
    shapes: readonly StageShape[],
    sequence: number,
    restUntil: number,
  ): Promise<void> {
    const { prepared: { fleet, workloads }, state, signal } = this.#options;
    while (fleet.active.length === 0 && !fleet.isDeserted && !signal.aborted) {
      state.activity = "Waiting for an agent to join";
      await pause(TICK_MS, signal);
    }
    const hasRows = workloads.some(({ keeper }) => keeper !== null);
    const stages = (hasRows ? shapes : shapes.slice(0, 1))
      .map((shape, ahead) => dealParts(workloads, shape, sequence + ahead));
    if (hasRows && shapes[0]!.kind !== "batch") {
      await untilAborted(
        signal,
        inTurn(workloads, signal, (one) => this.#supply(one, stages, sequence)),
      );
    }
    await untilAborted(
      signal,
      inTurn(
        stages[0]!,
        signal,
        async (part) => await part.sessions?.prime(sequence, part, signal),
      ),
    );
    state.activity = sequence === 0 ? "Opening connections" : "Pausing between stages";
    await pause(restUntil - systemClock.now(), signal);
    const connecting = stages[0]!.map(({ workload, schedule, grants }) =>
      withEach(
        [...grants.keys()],
        (member) =>
          member.call("connect_ahead", connectionsFor(grants.get(member)!, schedule), { workload }),
      )
    );
    const looking = sequence > 0 ? this.look(`Before stage ${state.stagesDealt}`) : null;
    const looked = looking && atMost(LONGEST_LOOK_MS, looking, signal);
    await untilAborted(signal, Promise.all([...connecting, looked]));
  }

  async look(when: string): Promise<void> {
    await Promise.all(this.#serverChanges.map((changes) => changes.look(when)));
  }

  takePinned(stage: number): PinnedDealer | undefined {
    const pinned = this.#pinned.get(stage);
    this.#pinned.delete(stage);
    return pinned;
  }

  async #supply(
    { workload, keeper, ownRows }: PreparedWorkload,
    stages: readonly (readonly Part[])[],
    sequence: number,
  ): Promise<void> {
    const deals = stages.flat().filter((part) => part.workload === workload);
    if (keeper === null || deals.length === 0) return;
    if (ownRows === null) return await keeper.supply(deals);
    for (const [ahead, deal] of deals.entries()) {
      const stage = sequence + ahead;
      this.#pinned.set(stage, await keeper.pin(await ownRows(), stage, deal));
    }
  }
}

function connectionsFor({ stripes, slots }: Grant, schedule: Schedule | null): number {
  const owned = stripes.length === 0 && schedule === null ? Infinity : countBelow(stripes, ENDLESS);
  const soon = schedule ? countBelow(stripes, countDue(schedule, CONNECT_AHEAD_MS)) : Infinity;
  return Math.min(slots ?? Infinity, owned, Math.max(1, soon));
}
