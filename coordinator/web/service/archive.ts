import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../../../shared/errors.ts";
import { changesOf } from "../../formats/report_file.ts";
import { locateReport, readReport } from "../../store/read.ts";
import { failedRun, finishedRun, type RunStatus, type ShownRun } from "../runs/shown_run.ts";

const MAX_LISTED = 200;
/** One name that is not hidden: never a path. */
const FOLDER_NAME = /^[^./\\:\p{Cc}][^/\\:\p{Cc}]*$/u;

interface Stored {
  readonly id: string;
  readonly file: string;
  readonly modified: number;
}

/** The reports in the operator's folder. A run's id is the name of its own folder. */
export class Archive {
  /** Reports are large, so each is read once for the list. */
  #known = new Map<string, RunStatus>();

  constructor(readonly folder: string) {}

  async find(id: string): Promise<ShownRun | null> {
    const stored = await this.#locate(id);
    return stored && await read(stored);
  }

  /** The latest first. */
  async list(): Promise<RunStatus[]> {
    const located = await Array.fromAsync(await readdir(this.folder), (id) => this.#locate(id));
    const found = located.filter((stored) => stored !== null);
    const listed = new Map<string, RunStatus>();
    for (const stored of found.sort((a, b) => b.modified - a.modified).slice(0, MAX_LISTED)) {
      const key = `${stored.modified} ${stored.file}`;
      listed.set(key, this.#known.get(key) ?? (await read(stored)).status());
    }
    this.#known = listed;
    return [...listed.values()];
  }

  /** Links are not followed. */
  async #locate(id: string): Promise<Stored | null> {
    if (!FOLDER_NAME.test(id)) return null;
    try {
      const folder = join(this.folder, id);
      if (!(await lstat(folder)).isDirectory()) return null;
      const { file } = await locateReport(folder);
      const info = await lstat(file);
      const changes = await lstat(changesOf(file)).catch(() => info);
      const modified = Math.max(info.mtimeMs, changes.mtimeMs);
      return info.isFile() && changes.isFile() ? { id, file, modified } : null;
    } catch {
      return null;
    }
  }
}

async function read({ id, file }: Stored): Promise<ShownRun> {
  try {
    return finishedRun(id, await readReport(file));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    // The reader's message may quote a file that is no report.
    return failedRun(id, "Unreadable: the `report` command says why.", error.exitCode);
  }
}
