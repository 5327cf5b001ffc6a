import { join } from "node:path";
import { HTTPException } from "hono/http-exception";
import type { BrokerSettings } from "../../../shared/bus/broker_settings.ts";
import { randomId } from "../../../shared/bus/bus.ts";
import { messageOf, UserError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { StopSignal } from "../../../shared/process/signals.ts";
import { printable } from "../../../shared/text.ts";
import { agentsAt } from "../../fleet/agents_at.ts";
import { agentsAtBroker, localAgents } from "../../fleet/connection.ts";
import type { ListedAgent } from "../../fleet/roll_call.ts";
import { compactTime } from "../../report/numbers.ts";
import { Run } from "../../run/run.ts";
import { uploadReport } from "../../sinks/upload.ts";
import { Archive } from "./archive.ts";
import { confinedEnvironment, confinedPlan, type Limits } from "./confine.ts";
import { LiveRun } from "../live/live_run.ts";
import { failedRun, type RunStatus, type ShownRun } from "../runs/shown_run.ts";

const REMEMBERED_FAILURES = 20;

function newRunId(): string {
  return `reports-${compactTime(new Date().toISOString())}-${randomId(4)}`;
}

/** Runs submitted plans one at a time, since two would measure each other. */
export class Service {
  latest: LiveRun | null = null;

  readonly #limits: Limits;
  readonly #broker: BrokerSettings | null;
  readonly #archive: Archive;
  /** Runs that left no report, the latest first. */
  #failures: ShownRun[] = [];
  #work: Promise<unknown> = Promise.resolve();
  #roll: Promise<ListedAgent[]> | null = null;
  #closing = false;

  constructor(limits: Limits, broker: BrokerSettings | null) {
    this.#limits = limits;
    this.#broker = broker;
    this.#archive = new Archive(limits.reports);
  }

  /** Without a broker there are none between runs. Callers at the same time share one call. */
  agents(): Promise<ListedAgent[]> {
    if (this.#broker === null) return Promise.resolve([]);
    return this.#roll ??= agentsAt(this.#broker).finally(() => this.#roll = null);
  }

  async find(id: string): Promise<ShownRun | null> {
    if (this.latest?.id === id) return this.latest;
    return await this.#archive.find(id) ??
      this.#failures.find((run) => run.status().id === id) ?? null;
  }

  /** The latest first. */
  async list(): Promise<RunStatus[]> {
    const stored = await this.#archive.list();
    const own = [this.latest ?? [], this.#failures].flat().map((run) => run.status());
    // A live run's checkpoint is in the archive too.
    return [...Map.groupBy([...own, ...stored], ({ id }) => id).values()].map(([first]) => first!);
  }

  async submit(text: string): Promise<LiveRun> {
    const id = newRunId();
    const { reports, origins } = this.#limits;
    const plan = await confinedPlan(text, join(reports, id), this.#limits);
    if (this.#closing) throw new HTTPException(503, { message: "The coordinator is stopping." });
    if (this.latest?.ended.aborted === false) {
      const message = `Run ${this.latest.id} is still going. Wait for it, or stop it.`;
      throw new HTTPException(409, { message });
    }
    const connect = this.#broker ? agentsAtBroker(this.#broker) : localAgents(origins);
    const run = new Run(plan, { connect, cwd: reports, env: confinedEnvironment(this.#limits) });
    const live = this.latest = new LiveRun(id, run);
    this.#work = Promise.all([this.#work, this.#conduct(live, plan)]).then(() => null);
    return live;
  }

  /** Resolves once any live run has stopped and written its report. */
  async close(signal: StopSignal): Promise<void> {
    this.#closing = true;
    this.latest?.run.interrupt(signal);
    await this.#work;
  }

  async #conduct(live: LiveRun, { storage }: Plan): Promise<void> {
    const log = (line: string): void => console.log(printable(`${live.id}: ${line}`));
    log("started");
    try {
      const outcome = await live.execute();
      log(outcome.report.verdict);
      const signal = live.run.interrupted;
      const uploads = await uploadReport({ ...outcome, storage, env: {}, signal });
      for (const { message } of uploads) log(message);
    } catch (error) {
      if (!(error instanceof UserError)) console.error(error);
      log(messageOf(error));
      const failure = failedRun(live.id, messageOf(error), live.status().exit_code!);
      this.#failures = [failure, ...this.#failures].slice(0, REMEMBERED_FAILURES);
    }
  }
}
