import { HTTPException } from "hono/http-exception";
import { EXIT, InputError } from "../../../shared/errors.ts";
import { clip, printable } from "../../../shared/text.ts";
import type { View } from "../../page/elements/chart.ts";
import { Thread } from "../background/thread.ts";
import { noReport } from "../runs/routes.ts";
import { failedRun, type RunStatus, type ShownRun } from "../runs/shown_run.ts";
import { Catalog } from "./catalog.ts";
import type { ReusablePlan } from "./note.ts";
import { type Place, placeOf } from "./place.ts";
import type { CompareRequest, Reader } from "./reading.ts";

interface Shown {
  readonly status: RunStatus;
  readonly view: View;
}

export interface CompareQuery extends Omit<CompareRequest, "folders"> {
  readonly ids: readonly string[];
}

const KEPT_PAGES = 4;
const LOOK_AGAIN_MS = 1000;

function reader(mostWaiting: number): Reader {
  return new Thread(new URL("reading_thread.ts", import.meta.url), { seconds: 300, mostWaiting });
}

/** While another process runs it, being looked at makes it read the folder again. */
function storedRun(first: Shown, read: () => Promise<Shown>): ShownRun {
  const ended = new AbortController();
  let [shown, due] = [first, performance.now() + LOOK_AGAIN_MS];
  if (shown.view.final) ended.abort();
  function latest(): Shown {
    if (ended.signal.aborted || performance.now() < due) return shown;
    due = Infinity;
    read().then((next) => {
      shown = next;
      if (next.view.final) ended.abort();
    }, (): void => {}).finally(() => due = performance.now() + LOOK_AGAIN_MS);
    return shown;
  }
  return {
    ended: ended.signal,
    status: () => latest().status,
    view: () => latest().view,
    stop(): void {},
    mark: (): null => null,
  };
}

/** What is stored was asked for rightly, so a fault in it is not the request's. */
function unusable(error: unknown): never {
  throw error instanceof InputError ? new HTTPException(422, { message: error.message }) : error;
}

/** The runs and experiments in the operator's folder, whoever ran them. */
export class Archive implements AsyncDisposable {
  readonly catalog: Catalog;

  readonly #folder: string;
  /** Three, so that neither a long list nor a long comparison holds up a run's page. */
  readonly #readers = { list: reader(Infinity), run: reader(64), compare: reader(8) };
  /** By id, the one last asked for last. */
  readonly #pages = new Map<string, { stamp: string; shown: Promise<Shown> }>();

  constructor(folder: string) {
    this.#folder = folder;
    this.catalog = new Catalog(folder, this.#readers.list);
  }

  async find(id: string): Promise<ShownRun | null> {
    const place = await placeOf(this.#folder, id);
    return place && storedRun(await this.#shown(place), async () => {
      const now = await placeOf(this.#folder, id);
      if (now !== null) return await this.#shown(now);
      const gone = failedRun(id, "Its folder has been removed.", EXIT.couldNotRun);
      return { status: gone.status(), view: gone.view() };
    });
  }

  /** Its report.json, or its experiment.json. */
  async report(id: string): Promise<string> {
    const place = await this.#require(id);
    if (place.kind === "note") throw noReport();
    return await this.#readers.run.call("report", place).catch(unusable);
  }

  async plan(id: string): Promise<ReusablePlan> {
    return await this.#readers.run.call("plan", await this.#require(id)).catch(unusable);
  }

  /** As JSON. */
  async comparison(query: CompareQuery): Promise<string> {
    return await this.#readers.compare.call("comparison", await this.#located(query));
  }

  async comparisonView(query: CompareQuery): Promise<View> {
    return await this.#readers.compare.call("comparisonView", await this.#located(query));
  }

  async #located({ ids, ...options }: CompareQuery): Promise<CompareRequest> {
    const folders: string[] = [];
    for (const id of ids) {
      const place = await this.#require(id);
      const { state, message } = await this.#readers.compare.call("status", place);
      if (state !== "finished") {
        const why = state === "failed" ? message : "It is still going.";
        const problem = `${printable(id)} cannot be compared. ${why}`;
        throw new HTTPException(state === "failed" ? 422 : 409, { message: problem });
      }
      folders.push(place.folder);
    }
    return { folders, ...options };
  }

  async #require(id: string): Promise<Place> {
    const place = await placeOf(this.#folder, id);
    if (place !== null) return place;
    throw new HTTPException(404, { message: `There is no run ${printable(clip(id, 200))}.` });
  }

  #shown(place: Place): Promise<Shown> {
    const { id, stamp } = place;
    const kept = this.#pages.get(id);
    const shown = kept?.stamp === stamp ? kept.shown : this.#readers.run.call("page", place);
    this.#pages.delete(id);
    this.#pages.set(id, { stamp, shown });
    shown.catch(() => this.#pages.delete(id));
    if (this.#pages.size > KEPT_PAGES) this.#pages.delete(this.#pages.keys().next().value!);
    return shown;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const thread of Object.values(this.#readers)) thread[Symbol.dispose]();
    await this.catalog[Symbol.asyncDispose]();
  }
}
