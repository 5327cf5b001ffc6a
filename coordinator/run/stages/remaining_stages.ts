import { untilAborted } from "../../../shared/clock.ts";
import type { StageShape } from "../../../shared/load/stage.ts";
import type { StageRecord } from "../../results/record.ts";
import type { Place } from "../../resume/journal.ts";
import type { PlannedStage } from "./shapes.ts";
import type { Follow, StageDriver } from "./stage_driver.ts";
import type { ReadierOptions } from "./stage_readier.ts";

interface RemainingOptions extends ReadierOptions {
  readonly driver: StageDriver;
  /** How far each workload of a resumed run had read its rows and sessions. */
  readonly places: readonly Place[];
}

/** Runs the stages that are asked for, except those that a resumed run has already finished. */
export class RemainingStages {
  readonly #options: RemainingOptions;
  readonly #finished: StageRecord[];
  #places: readonly Place[];

  constructor(options: RemainingOptions) {
    this.#options = options;
    // A batch goes on in a new stage, so its earlier stages stand in for none.
    this.#finished = options.state.keptStages.filter(({ shape }) => shape.kind !== "batch");
    this.#places = options.places;
  }

  /** Returns the stage's earlier record if it has one, and otherwise runs it. */
  async run(shape: StageShape, follow?: Follow): Promise<StageRecord> {
    const { driver, signal } = this.#options;
    const finished = this.#finished.shift();
    if (finished) {
      driver.skip();
      return finished;
    }
    await untilAborted(signal, this.#goToPlaces());
    return driver.run(shape, follow);
  }

  /** Finished warm-ups run again, outside the report, because the server may have gone cold. */
  async runAll(stages: readonly PlannedStage[]): Promise<void> {
    const { driver, signal, prepared: { plan } } = this.#options;
    const finished = this.#finished.splice(0);
    if (finished.length >= stages.length) return;
    const grace = plan.load.stage_teardown_grace_seconds;
    for (const { warmup, shape } of finished) {
      if (warmup) await driver.probe(shape, grace, "Warming up again");
      else driver.skip();
    }
    await untilAborted(signal, this.#goToPlaces());
    await driver.runAll(stages.slice(finished.length));
  }

  async #goToPlaces(): Promise<void> {
    const { fleet, workloads } = this.#options.prepared;
    for (const [at, { rows, sessions }] of this.#places.entries()) {
      if (rows) await workloads[at]!.rows!.goTo(rows, fleet.active);
      if (sessions) workloads[at]!.sessions!.order.place = sessions;
    }
    this.#places = [];
  }
}
