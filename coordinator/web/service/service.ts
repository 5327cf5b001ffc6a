import { join } from "node:path";
import { HTTPException } from "hono/http-exception";
import type { BrokerSettings } from "../../../shared/bus/broker_settings.ts";
import { randomId } from "../../../shared/bus/bus.ts";
import { EXIT, UserError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { StopSignal } from "../../../shared/process/signals.ts";
import { printable } from "../../../shared/text.ts";
import { checkCells } from "../../check/experiment.ts";
import { checkOnePlan } from "../../check/plan.ts";
import { agentsAt } from "../../fleet/agents_at.ts";
import { agentsAtBroker, localAgents } from "../../fleet/connection.ts";
import type { ListedAgent } from "../../fleet/roll_call.ts";
import { compactTime } from "../../report/numbers.ts";
import type { RunOptions, RunOutcome } from "../../run/run.ts";
import { uploadReport } from "../../sinks/upload.ts";
import { stopping } from "../background/thread.ts";
import type { LiveRun } from "../live/live_run.ts";
import type { RunStatus, ShownRun } from "../runs/shown_run.ts";
import { Archive } from "../stored/archive.ts";
import type { Listed } from "../stored/catalog.ts";
import type { ReusablePlan } from "../stored/note.ts";
import { confinedEnvironment, type Limits } from "./confine.ts";
import { type ListQuery, selectRuns } from "./listing.ts";
import { Planner } from "./planner.ts";
import type { PlanBody } from "./planning.ts";
import { Submission } from "./submission.ts";

const MAX_QUEUED = 50;
/** Wide, since whoever shows the text knows best where to wrap it. */
const SCREEN = { columns: 2000, color: false };

export interface CheckResult {
  readonly ready: boolean;
  readonly text: string;
}

/** A plan waits as its text, which is small, and is held to the limits again when it starts. */
interface Waiting {
  readonly submission: Submission;
  readonly body: PlanBody;
}

function newRunId(): string {
  return `reports-${compactTime(new Date().toISOString())}-${randomId(4)}`;
}

function listed(submission: Submission): Listed {
  const status = submission.status();
  const start = Date.parse(status.started_at ?? status.submitted_at!);
  return { id: status.id, start, isGoing: true, status: () => Promise.resolve(status) };
}

/** Runs submitted plans one at a time, since two would measure each other. */
export class Service {
  /** The run that is sending load, or that last did. */
  latest: LiveRun | null = null;
  readonly archive: Archive;
  readonly planner: Planner;

  readonly #options: RunOptions;
  #current: Submission | null = null;
  #queue: Waiting[] = [];
  /** Those that have left the queue without starting, until their folders say so. */
  readonly #leaving = new Set<Submission>();
  #check: { stop: AbortController; done: Promise<unknown> } | null = null;
  #admissions: Promise<unknown> = Promise.resolve();
  #work: Promise<unknown> = Promise.resolve();
  #roll: Promise<ListedAgent[]> | null = null;
  #closing = false;

  constructor(readonly limits: Limits, readonly broker: BrokerSettings | null) {
    this.archive = new Archive(limits.reports);
    this.planner = new Planner(limits);
    const connect = broker ? agentsAtBroker(broker) : localAgents(limits.origins);
    this.#options = { connect, cwd: limits.reports, env: confinedEnvironment(limits) };
  }

  /** Without a broker there are none between runs. Callers at the same time share one call. */
  agents(): Promise<ListedAgent[]> {
    if (this.broker === null) return Promise.resolve([]);
    return this.#roll ??= agentsAt(this.broker).finally(() => this.#roll = null);
  }

  get #going(): Submission | null {
    return this.#current?.ended.aborted === false ? this.#current : null;
  }

  /** Those that have not ended. What has ended is read from its folder, like any other run. */
  #own(): Submission[] {
    const queued = this.#queue.map(({ submission }) => submission);
    return [this.#going ?? [], queued, [...this.#leaving]].flat();
  }

  async find(id: string): Promise<ShownRun | null> {
    return this.#own().find((own) => own.id === id) ?? this.#going?.part(id) ??
      await this.archive.find(id);
  }

  reportOf(id: string): Promise<string> {
    return this.archive.report(id);
  }

  async planOf(id: string): Promise<ReusablePlan> {
    return this.#own().find((own) => own.id === id)?.reusable ?? await this.archive.plan(id);
  }

  async list(query: ListQuery): Promise<{ runs: RunStatus[]; total: number }> {
    // One that ends during the look at the folder may be seen there as it was before.
    const before = this.#own();
    const stored = await this.archive.catalog.list();
    const own = [...new Set([...before, ...this.#own()])];
    const others = stored.filter(({ id }) => !own.some((one) => one.id === id));
    return await selectRuns(own.map(listed), others, query)
      .finally(() => this.archive.catalog.complete());
  }

  #refuseIfBusy(remedy: string): void {
    if (this.#closing) throw stopping();
    if (this.#going === null) return;
    throw new HTTPException(409, { message: `Run ${this.#going.id} is still going. ${remedy}` });
  }

  /** Starts the plan. If a run is going, it waits in the queue if `mayWait`. */
  async submit(body: PlanBody, mayWait: boolean): Promise<Submission> {
    const outline = await this.planner.outline(body);
    // In turn, so that two cannot both be given the one free place.
    const admitted = this.#admissions.then(async () => {
      if (this.#closing || !mayWait) {
        this.#refuseIfBusy("Wait for it, stop it, or add ?queue=true to join the queue.");
      }
      if (this.#queue.length >= MAX_QUEUED) {
        throw new HTTPException(429, { message: `The queue is full, with ${MAX_QUEUED} runs.` });
      }
      const id = newRunId();
      const withdraw = (): void => this.#drop(submission, "Taken out of the queue.", "SIGINT");
      const submission = new Submission(id, join(this.limits.reports, id), outline, withdraw);
      this.#leaving.add(submission);
      await submission.record().finally(() => this.#leaving.delete(submission));
      this.#queue.push({ submission, body });
      this.#advance();
      return submission;
    });
    this.#admissions = admitted.catch((): void => {});
    return await admitted;
  }

  #track(work: Promise<unknown>): void {
    this.#work = Promise.all([this.#work, work]).then(() => null);
  }

  #drop(submission: Submission, why: string, signal: StopSignal): void {
    this.#queue = this.#queue.filter((waiting) => waiting.submission !== submission);
    submission.position = null;
    this.#leaving.add(submission);
    this.#track(submission.fail(why, EXIT[signal]).then(() => this.#leaving.delete(submission)));
    this.#advance();
  }

  /** Starts the first in the queue if nothing is going, and numbers the others. */
  #advance(): void {
    const next = this.#going === null && !this.#closing && this.#queue.shift();
    this.#queue.forEach(({ submission }, at) => submission.position = at + 1);
    if (!next) return;
    const { submission, body } = next;
    [this.#current, submission.position] = [submission, null];
    submission.ended.addEventListener("abort", () => this.#advance());
    const check = this.#check;
    check?.stop.abort(
      new HTTPException(409, { message: "A run has started, so the check was ended." }),
    );
    this.#track(submission.execute(async () => {
      await check?.done;
      return await this.planner.read(body, submission.folder);
    }, { ...this.#options, execute: (live, plan) => this.#execute(live, plan) }));
  }

  async #execute(live: LiveRun, { storage }: Plan): Promise<RunOutcome> {
    this.latest = live;
    const outcome = await live.execute();
    const sending = { ...outcome, storage, env: {}, signal: live.run.interrupted };
    this.#track(
      uploadReport(sending).then((uploads) => {
        for (const { message } of uploads) console.log(printable(`${live.id}: ${message}`));
      }, console.error),
    );
    return outcome;
  }

  async validate(body: PlanBody): Promise<CheckResult> {
    return { ready: true, text: await this.planner.validate(body, SCREEN) };
  }

  /** The preflight needs the agents and sends requests, so it gives way to any run. */
  async check(body: PlanBody): Promise<CheckResult> {
    const remedy = "Until it ends, a plan can only be validated, with ?offline=true.";
    this.#refuseIfBusy(remedy);
    const confined = await this.planner.read(body);
    // The latest check is the one that someone is waiting for.
    while (this.#check !== null) {
      const message = "Another check has started, so this one was ended.";
      this.#check.stop.abort(new HTTPException(409, { message }));
      await this.#check.done;
    }
    this.#refuseIfBusy(remedy);
    const [stop, pieces] = [new AbortController(), [] as string[]];
    const print = (text: string): void => void pieces.push(text);
    const options = { ...this.#options, signal: stop.signal, screen: SCREEN, print };
    const checking = confined.kind === "run"
      ? checkOnePlan(confined.plan, options)
      : checkCells(confined.planned, options);
    const done = checking.catch((): void => {}).then(() => this.#check = null);
    this.#check = { stop, done };
    const ready = await checking.catch((error: unknown) => {
      stop.signal.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      print(error.message);
      return false;
    });
    return { ready, text: pieces.join("\n") };
  }

  /** Resolves once any live run has stopped and written its report. */
  async close(signal: StopSignal): Promise<void> {
    this.#closing = true;
    this.#current?.interrupt(signal);
    this.#check?.stop.abort(stopping());
    await this.#admissions;
    for (const { submission } of this.#queue) {
      this.#drop(submission, "The coordinator stopped while this run was in the queue.", signal);
    }
    await this.#check?.done;
    // A run that ends adds its uploads.
    for (let work; work !== this.#work;) await (work = this.#work);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.planner[Symbol.dispose]();
    await this.archive[Symbol.asyncDispose]();
  }
}
