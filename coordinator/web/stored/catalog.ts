// The list of stored runs. Each report is read once, and what the list shows of it is kept in an
// index file, which is only a cache: without it the list is the same, and slower at first.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import pLimit from "p-limit";
import { z } from "zod";
import { isMap } from "../../../shared/collections.ts";
import { VERSION } from "../../../shared/version.ts";
import { writeToCache } from "../../io/atomic_write.ts";
import { BLANK_STATUS, type RunStatus } from "../runs/shown_run.ts";
import { type Place, placeIn, runFoldersIn, startOf } from "./place.ts";
import type { Reader } from "./reading.ts";

export const INDEX_NAME = ".tokenfleet-index.json";
const FOLDERS_AT_ONCE = 64;

/** Another version may conclude otherwise from a report, or keep other fields of it. */
const EDITION = [VERSION, ...Object.keys(BLANK_STATUS)].join();

const indexSchema = z.object({
  edition: z.literal(EDITION),
  entries: z.array(z.object({
    stamp: z.string(),
    start: z.number(),
    status: z.custom<RunStatus>((status) => isMap(status) && status.state === "finished"),
  })),
});
type Indexed = z.infer<typeof indexSchema>["entries"][number];

/** A run whose status is read only if it is asked for. */
export interface Listed {
  readonly id: string;
  readonly start: number;
  readonly isGoing: boolean;
  status(): Promise<RunStatus>;
}

interface Entry {
  readonly place: Place;
  readonly start: number;
  status?: RunStatus | undefined;
  reading?: Promise<RunStatus> | undefined;
}

export class Catalog implements AsyncDisposable {
  readonly #folder: string;
  readonly #reader: Reader;
  #entries: Map<string, Entry> | null = null;
  #scanning: Promise<unknown> = Promise.resolve();
  #nextScan: Promise<Entry[]> | null = null;
  #completing: Promise<void> | null = null;
  #isSaved = true;

  constructor(folder: string, reader: Reader) {
    this.#folder = folder;
    this.#reader = reader;
  }

  /** In no order. Callers share a look at the folder, but never one that began before they came. */
  async list(): Promise<Listed[]> {
    this.#nextScan ??= this.#scanning.then(() => {
      this.#nextScan = null;
      return this.#scan();
    });
    this.#scanning = this.#nextScan.catch((): void => {});
    return (await this.#nextScan).map((entry) => {
      const { start, place: { id, isGoing } } = entry;
      return { id, start, isGoing, status: () => this.#statusOf(entry) };
    });
  }

  /** Reads, in the background, what no list has shown yet, and brings the index up to date. */
  complete(): void {
    this.#completing ??= this.#readRest().finally(() => this.#completing = null);
  }

  async #readRest(): Promise<void> {
    const entries = [...this.#entries?.values() ?? []].sort((a, b) => b.start - a.start);
    try {
      // One by one, so that a request never waits behind more than one of these.
      for (const entry of entries) if (!entry.status) await this.#statusOf(entry);
    } catch {
      // The coordinator is stopping, or the next request will meet the same error.
    }
    if (this.#isSaved) return;
    this.#isSaved = true;
    const finished = entries.flatMap(({ place: { stamp }, start, status }): Indexed[] =>
      status?.state === "finished" ? [{ stamp, start, status }] : []
    );
    const text = JSON.stringify({ edition: EDITION, entries: finished });
    // The folder may be read-only.
    await writeToCache(join(this.#folder, INDEX_NAME), text).catch((): void => {});
  }

  #statusOf(entry: Entry): Promise<RunStatus> {
    if (entry.status) return Promise.resolve(entry.status);
    return entry.reading ??= this.#reader.call("status", entry.place).then((status) => {
      if (status.state === "finished") this.#isSaved = false;
      return entry.status = status;
    }).finally(() => entry.reading = undefined);
  }

  async #indexed(): Promise<Map<string, Indexed>> {
    try {
      const text = await readFile(join(this.#folder, INDEX_NAME), "utf8");
      return new Map(indexSchema.parse(JSON.parse(text)).entries.map((it) => [it.status.id, it]));
    } catch {
      return new Map();
    }
  }

  async #scan(): Promise<Entry[]> {
    const indexed = this.#entries === null ? await this.#indexed() : null;
    const found = await pLimit(FOLDERS_AT_ONCE).map(
      await runFoldersIn(this.#folder),
      async (id) => {
        const place = await placeIn(join(this.#folder, id), id);
        if (place === null) return [];
        const [known, saved] = [this.#entries?.get(id), indexed?.get(id)];
        if (known?.place.stamp === place.stamp) return [known];
        if (saved?.stamp !== place.stamp) {
          this.#reader.start();
          return [{ place, start: await startOf(place) }];
        }
        // The whole folder may have been moved since.
        return [{ place, start: saved.start, status: { ...saved.status, folder: place.folder } }];
      },
    );
    const entries: Entry[] = found.flat();
    this.#entries = new Map(entries.map((entry) => [entry.place.id, entry]));
    return entries;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#scanning;
    await this.#completing;
  }
}
