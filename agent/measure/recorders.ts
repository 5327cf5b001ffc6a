import { ServiceSpans } from "../../shared/metrics/service_spans.ts";
import { sumOf } from "../../shared/collections.ts";
import type { StageOrder } from "../../shared/protocol/messages.ts";
import { Breakers } from "./breakers.ts";
import { Recorder, type RecorderOptions, type RunMeasures } from "./recorder.ts";

/** Gives each of an agent's stages its recorder, and keeps what is measured across stages. */
export class Recorders implements RunMeasures {
  readonly breakers: Breakers;
  readonly spans: ServiceSpans = new ServiceSpans();
  readonly awake: Set<Recorder> = new Set();

  readonly #options: RecorderOptions;
  /** Connections opened ahead of the next stage. */
  readonly #ahead: [connectMs: number, tlsMs: number | null][] = [];

  constructor(options: RecorderOptions) {
    this.#options = options;
    this.breakers = new Breakers(options.plan);
  }

  get inFlight(): number {
    return sumOf([...this.awake], ({ inFlight }) => inFlight);
  }

  open(order: StageOrder): Recorder {
    const recorder = new Recorder(order, this.#options, this);
    for (const times of this.#ahead.splice(0)) recorder.connected(...times);
    return recorder;
  }

  /** A connection counts in the stage that began last. */
  connected(connectMs: number, tlsMs: number | null): void {
    const now = this.#options.clock.now();
    let owner: Recorder | undefined;
    for (const recorder of this.awake) {
      if (owner === undefined || recorder.order.startAt <= now) owner = recorder;
    }
    if (owner === undefined) this.#ahead.push([connectMs, tlsMs]);
    else owner.connected(connectMs, tlsMs, true);
  }
}
