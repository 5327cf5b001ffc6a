import { HTTPException } from "hono/http-exception";
import { EXIT, messageOf, UserError } from "../../../shared/errors.ts";
import type { StopCause } from "../../../shared/process/stop_cause.ts";
import { printable } from "../../../shared/text.ts";
import type { View } from "../../page/elements/chart.ts";
import { Interrupted, Run } from "../../run/run.ts";
import { INTERNAL_ERROR } from "../http/reply.ts";
import { LiveRun } from "../live/live_run.ts";
import { BLANK_STATUS, noticeView, type RunStatus, type ShownRun } from "../runs/shown_run.ts";
import { type Note, removeNote, statusOfNote, writeNote } from "../stored/note.ts";
import { type Conductor, LiveExperiment } from "./live_experiment.ts";
import type { Outline } from "./planning.ts";
import type { Confined } from "./submitted.ts";

/** What the note says if nothing replaces it, as when the process is killed. */
const DROPPED = "The coordinator stopped before this run had any results. Submit it again.";

/** A run or an experiment that was submitted, from its place in the queue to its end. */
export class Submission implements ShownRun {
  /** 1 for the next to start, and null once it has left the queue. */
  position: number | null = null;

  readonly #ended = new AbortController();
  #note: Note;
  #hasFailed = false;
  #stoppedBy: StopCause | null = null;
  #going: LiveRun | LiveExperiment | null = null;

  constructor(
    readonly id: string,
    readonly folder: string,
    outline: Outline,
    /** Called for a run that is stopped while it waits in the queue. */
    readonly withdraw: () => void,
  ) {
    const submitted_at = new Date().toISOString();
    this.#note = { submitted_at, ...outline, message: DROPPED, exit_code: EXIT.couldNotRun };
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  get reusable(): Note["reusable"] {
    return this.#note.reusable;
  }

  /** The run of its experiment that is going, if it has this id. To stop that is to stop them all. */
  part(id: string): ShownRun | null {
    const live = this.#going instanceof LiveExperiment ? this.#going.current : null;
    if (live?.id !== id || live.ended.aborted) return null;
    return {
      ended: live.ended,
      status: () => live.status(),
      view: () => live.view(),
      mark: (label) => live.mark(label),
      stop: () => this.stop(),
    };
  }

  log(line: string): void {
    console.log(printable(`${this.id}: ${line}`));
  }

  /** Leaves a trace on disk, so that no restart makes it vanish. */
  async record(): Promise<void> {
    await writeNote(this.folder, this.#note).catch((error: unknown): never => {
      const message = printable(`The --reports folder cannot be written (${messageOf(error)}).`);
      throw new HTTPException(503, { message });
    });
  }

  /** Never throws: what goes wrong becomes its status. */
  async execute(read: () => Promise<Confined>, conductor: Conductor): Promise<void> {
    this.log("started");
    try {
      const confined = await read();
      if (this.#stoppedBy) throw new Interrupted(this.#stoppedBy);
      if (confined.kind === "run") {
        this.#going = new LiveRun(this.id, new Run(confined.plan, conductor));
        await conductor.execute(this.#going, confined.plan);
      } else {
        this.#going = new LiveExperiment(this.id, confined.planned);
        await this.#going.execute(conductor);
      }
      this.log(this.#going.status().message);
      await removeNote(this.folder);
      this.#ended.abort();
    } catch (error) {
      const isUsers = error instanceof UserError || error instanceof HTTPException;
      if (!isUsers) console.error(error);
      const message = isUsers ? error.message : INTERNAL_ERROR;
      await this.fail(message, error instanceof UserError ? error.exitCode : undefined);
    }
  }

  /** Ends it without a report. */
  async fail(message: string, exit_code: number = EXIT.couldNotRun): Promise<void> {
    this.log(message);
    this.#note = { ...this.#note, message, exit_code };
    await this.record().catch((error: unknown) => this.log(messageOf(error)));
    this.#hasFailed = true;
    this.#ended.abort();
  }

  interrupt(cause: StopCause): void {
    this.#stoppedBy = cause;
    if (this.#going instanceof LiveRun) this.#going.run.interrupt(cause);
    else this.#going?.interrupt(cause);
  }

  stop(): void {
    if (this.ended.aborted) return;
    this.interrupt("web");
    if (this.#going instanceof LiveRun) this.#going.stop();
    if (this.position !== null) this.withdraw();
  }

  mark(label: string): number | null {
    if (this.#going !== null) return this.#going.mark(label);
    throw new HTTPException(409, { message: "The run has not started." });
  }

  status(): RunStatus {
    const { id, position, folder } = this;
    if (this.#hasFailed) return statusOfNote(id, this.#note);
    const { submitted_at, kind, label, model } = this.#note;
    const own = this.#going?.status();
    const isOver = this.ended.aborted;
    const facts = { submitted_at, kind, label, model: own?.model ?? model, can_stop: !isOver };
    // It ends for those who watch only once its folder is in order and another run can start.
    if (own && (isOver || own.exit_code === null)) return { ...own, ...facts, folder };
    const waiting = { ...BLANK_STATUS, ...facts, id, started_at: own?.started_at ?? null };
    if (position !== null) {
      const message = position === 1 ? "Next in the queue" : `Number ${position} in the queue`;
      return { ...waiting, state: "queued", message, queue_position: position };
    }
    const state = this.#stoppedBy ? "stopping" : "running";
    return { ...waiting, state, message: own || this.#stoppedBy ? "Finishing" : "Starting" };
  }

  view(): View {
    if (this.#going === null || this.#hasFailed) return noticeView(this.status());
    const view = this.#going.view();
    return view.final && !this.ended.aborted ? { ...view, final: false } : view;
  }
}
