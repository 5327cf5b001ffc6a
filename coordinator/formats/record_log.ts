import { messageOf, RunError } from "../../shared/errors.ts";
import { counted, printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";

// Each file holds one record a line, so what a crash cut off ends at the last line break.
export const LOG_NAMES = {
  lines: "per_request.jsonl",
  array: "per_request_lifecycle_metrics.json",
  sessions: "per_session_lifecycle_metrics.json",
} as const;

const OPENING = "[\n";
const CLOSING = "]\n";
const LINE_FEED = 10;
const SCAN_BYTES = 64 * 1024;
const encoder = new TextEncoder();

export interface LogFolder {
  pathOf(name: string): string;
  /** The files hold the records of a resumed run's earlier stages, and have not been closed. */
  readonly isResumed?: boolean;
}

type PathOf = (name: string) => string;
type Spelling<Item, Origin> = (record: Item, origin: Origin) => string;

function isArray(name: string): boolean {
  return name.endsWith(".json");
}

/** What a log holds before its first record. */
export function logOpening(name: string): string {
  return isArray(name) ? OPENING : "";
}

/** In an array, a line leads with its comma, so that it is complete without the next. */
export function logLine(name: string, record: string, isFirst: boolean): string {
  return `${!isArray(name) ? "" : isFirst ? " " : ","}${record}\n`;
}

/** The record in a line without its break. Empty for an array's brackets. */
export function recordIn(name: string, line: string): string {
  return isArray(name) ? line.slice(1) : line;
}

function append(file: Deno.FsFile, text: string): void {
  const bytes = encoder.encode(text);
  for (let at = 0; at < bytes.length;) at += file.writeSync(bytes.subarray(at));
}

function readAt(file: Deno.FsFile, from: number, to: number): Uint8Array {
  const bytes = new Uint8Array(to - from);
  file.seekSync(from, Deno.SeekMode.Start);
  return bytes.subarray(0, file.readSync(bytes) ?? 0);
}

/** Drops an unfinished last line, and returns the length that is left. */
function trimToWholeLines(file: Deno.FsFile): number {
  let length = file.statSync().size;
  while (length > 0) {
    const from = Math.max(0, length - SCAN_BYTES);
    const lineFeed = readAt(file, from, length).lastIndexOf(LINE_FEED);
    length = from + lineFeed + 1;
    if (lineFeed !== -1) break;
  }
  file.truncateSync(length);
  return length;
}

function closeArray(file: Deno.FsFile): void {
  const length = trimToWholeLines(file);
  const tail = readAt(file, Math.max(0, length - CLOSING.length), length);
  if (new TextDecoder().decode(tail) === CLOSING) return;
  file.seekSync(0, Deno.SeekMode.End);
  append(file, length === 0 ? OPENING + CLOSING : CLOSING);
}

function mend(path: string, repair: (file: Deno.FsFile) => unknown): string[] {
  try {
    if (!Deno.lstatSync(path).isFile) return [];
  } catch {
    return [];
  }
  using file = Deno.openSync(path, { read: true, write: true });
  repair(file);
  return [path];
}

/** Makes the files of logs that were never closed valid. Returns those that exist. */
export function repairLogs(
  pathOf: PathOf,
  names: readonly string[] = Object.values(LOG_NAMES),
): string[] {
  return names.flatMap((name) => mend(pathOf(name), isArray(name) ? closeArray : trimToWholeLines));
}

/** Records, written as they come. Writing blocks, so a slow disk slows the senders' reports. */
export class RecordLog<Item, Origin> {
  readonly #pathOf: PathOf;
  readonly #noun: "request" | "session";
  readonly #files: { name: string; file: Deno.FsFile; spell: Spelling<Item, Origin> }[];
  #hasRecords = false;
  #dropped = 0;
  #failure: string | null = null;
  #closed = false;

  constructor(
    folder: LogFolder,
    noun: "request" | "session",
    files: readonly (readonly [name: string, spell: Spelling<Item, Origin>])[],
  ) {
    this.#pathOf = (name: string): string => folder.pathOf(name);
    this.#noun = noun;
    try {
      this.#files = files.map(([name, spell]) => {
        const mode = folder.isResumed ? { append: true, create: true } : { createNew: true };
        const file = Deno.openSync(folder.pathOf(name), { write: true, ...mode });
        const { size } = file.statSync();
        if (size === 0) append(file, logOpening(name));
        this.#hasRecords ||= isArray(name) && size > OPENING.length;
        return { name, file, spell };
      });
    } catch (error) {
      throw new RunError(printable(`Could not start the per-${noun} files: ${messageOf(error)}`));
    }
  }

  /** A full disk ends the log but not the run; `close` tells of it. */
  write(records: readonly Item[], origin: Origin): void {
    if (this.#closed) return;
    if (this.#failure === null) {
      try {
        return this.#append(records, origin);
      } catch (error) {
        this.#failure = messageOf(error);
      }
    }
    this.#dropped += records.length;
  }

  #append(records: readonly Item[], origin: Origin): void {
    for (const { name, file, spell } of this.#files) {
      const lines = records.map((record, at) =>
        logLine(name, spell(record, origin), at === 0 && !this.#hasRecords)
      );
      append(file, lines.join(""));
    }
    this.#hasRecords ||= records.length > 0;
  }

  /** Returns a warning for the report if the files are not complete. */
  close(): Warning | null {
    if (!this.#closed) {
      this.#closed = true;
      for (const { file } of this.#files) file.close();
      try {
        repairLogs(this.#pathOf, this.#files.map(({ name }) => name));
      } catch (error) {
        this.#failure ??= messageOf(error);
      }
    }
    if (this.#failure === null) return null;
    return {
      code: this.#noun === "request" ? "per_request_incomplete" : "per_session_incomplete",
      message: `The per-${this.#noun} files could not be finished and lack up to ${
        counted(this.#dropped, this.#noun)
      }: ${this.#failure}`,
    };
  }
}
