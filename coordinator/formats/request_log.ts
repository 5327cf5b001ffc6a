import { tabulate } from "../../shared/collections.ts";
import { messageOf, RunError } from "../../shared/errors.ts";
import { REQUEST_TIMES } from "../../shared/metrics/catalog.ts";
import { inferencePerfInfo, type RequestRecord } from "../../shared/metrics/request_record.ts";
import { counted, printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";

// Both files hold one record a line, so what a crash cut off ends at the last line break.
export const REQUEST_LOG_NAMES = {
  array: "per_request_lifecycle_metrics.json",
  lines: "per_request.jsonl",
} as const;

const OPENING = "[\n";
const CLOSING = "]\n";
const HUNG_UP = "The user hung up, as load.abandon asks";
const LINE_FEED = 10;
const SCAN_BYTES = 64 * 1024;
const encoder = new TextEncoder();

type PathOf = (name: string) => string;

interface Sender {
  readonly id: string;
  readonly region: string;
}

function arrayEntry(record: RequestRecord): string {
  const error = record.error ??
    (record.outcome === "cancelled"
      ? {
        error_type: "CancelledError",
        error_msg: record.abandoned ? HUNG_UP : "Cancelled before it ended",
      }
      : null);
  return JSON.stringify({
    start_time: record.start,
    end_time: record.end,
    request: record.request,
    response: record.response === "" ? null : record.response,
    info: inferencePerfInfo(record),
    error: error && { error_type: error.error_type, error_msg: error.error_msg },
  });
}

/** To the nanosecond, without the digits that subtraction invents. */
function between(from: number, to: number): number {
  return Math.round((to - from) * 1e9) / 1e9;
}

function metricsLine(record: RequestRecord, sender: Sender): string {
  const { start, end, due, chunk_times: times } = record;
  const gaps = record.has_gaps ? times.slice(1).map((time, at) => between(times[at]!, time)) : [];
  const hasOneOutput = record.outcome === "succeeded" && !record.interleaved &&
    record.output_tokens !== null;
  return JSON.stringify({
    stage: record.stage,
    index: record.index,
    agent: sender.id,
    region: sender.region,
    outcome: record.outcome,
    abandoned: record.abandoned ?? false,
    new_connection: record.new_connection ?? false,
    failed_over: record.failed_over ?? false,
    back_off: record.back_off ?? null,
    due,
    start,
    end,
    schedule_delay: due === null ? null : between(due, start),
    ...tabulate(REQUEST_TIMES, (name) => record.times[name] ?? null),
    chunk_gaps: hasOneOutput ? gaps : null,
    input_tokens: record.input_tokens,
    cached_tokens: record.cached_tokens ?? null,
    output_tokens: record.output_tokens,
    inputs: record.inputs ?? null,
    adapter: record.adapter,
    session: record.session,
    turn: record.turn ?? null,
    replica: record.replica ?? null,
    request_id: record.request_id ?? null,
    headers: record.headers ?? {},
    error: record.error?.label ?? null,
  });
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

/** Makes the files of a log that was never closed valid. Returns those that exist. */
export function repairRequestLog(pathOf: PathOf): string[] {
  return [
    ...mend(pathOf(REQUEST_LOG_NAMES.lines), trimToWholeLines),
    ...mend(pathOf(REQUEST_LOG_NAMES.array), closeArray),
  ];
}

/** Every request, written as it comes. Writing blocks, so a slow disk slows the senders' reports. */
export class RequestLog {
  readonly #pathOf: PathOf;
  readonly #array: Deno.FsFile;
  readonly #lines: Deno.FsFile;
  #written = 0;
  #dropped = 0;
  #failure: string | null = null;
  #closed = false;

  constructor(folder: { pathOf: PathOf }) {
    this.#pathOf = (name: string): string => folder.pathOf(name);
    const create = (name: string): Deno.FsFile =>
      Deno.openSync(folder.pathOf(name), { write: true, createNew: true });
    try {
      this.#array = create(REQUEST_LOG_NAMES.array);
      this.#lines = create(REQUEST_LOG_NAMES.lines);
      append(this.#array, OPENING);
    } catch (error) {
      throw new RunError(printable(`Could not start the per-request files: ${messageOf(error)}`));
    }
  }

  /** A full disk ends the log but not the run; `close` tells of it. */
  write(records: readonly RequestRecord[], agent: Sender): void {
    if (this.#closed) return;
    if (this.#failure === null) {
      try {
        return this.#append(records, agent);
      } catch (error) {
        this.#failure = messageOf(error);
      }
    }
    this.#dropped += records.length;
  }

  #append(records: readonly RequestRecord[], agent: Sender): void {
    const entries = records.map((record, at) =>
      `${this.#written + at === 0 ? " " : ","}${arrayEntry(record)}\n`
    );
    append(this.#array, entries.join(""));
    append(this.#lines, records.map((record) => `${metricsLine(record, agent)}\n`).join(""));
    this.#written += records.length;
  }

  /** Returns a warning for the report if the files are not complete. */
  close(): Warning | null {
    if (!this.#closed) {
      this.#closed = true;
      this.#array.close();
      this.#lines.close();
      try {
        repairRequestLog(this.#pathOf);
      } catch (error) {
        this.#failure ??= messageOf(error);
      }
    }
    if (this.#failure === null) return null;
    return {
      code: "per_request_incomplete",
      message: `The per-request files could not be finished and lack up to ${
        counted(this.#dropped, "request")
      }: ${this.#failure}`,
    };
  }
}
