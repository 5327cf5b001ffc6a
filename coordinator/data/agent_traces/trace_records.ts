import { compile, type JSONValue, TreeInterpreter } from "@jmespath-community/jmespath";
import { isMap } from "../../../shared/collections.ts";
import { InputError, messageOf } from "../../../shared/errors.ts";
import type { CommonTraceKeys } from "../../../shared/plan/agent_traces/common_keys.ts";
import { clip, counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { fileError } from "../../io/files.ts";
import type { HubOptions } from "../hub/settings.ts";
import { readRecords, type RecordOptions } from "../records/records.ts";
import { BadRecord, placeOf, shown, type SourceRecord } from "../records/source_record.ts";
import { traceFiles } from "./trace_files.ts";

/** One JSON object, or Parquet row, of a trace file. */
export interface TraceRecord {
  readonly value: Record<string, unknown>;
  readonly file: string;
  readonly line: number;
  /** The file and line or row, for messages. */
  readonly place: string;
}

const RECORDS: RecordOptions = {
  fallback: "json",
  table: { isHeader: () => false, remedy: "A trace is JSON, JSON Lines or Parquet." },
};

/** JMESPath counts what is empty as false, and 0 as true. */
function isTrue(result: JSONValue): boolean {
  if (typeof result === "object" && result !== null) return Object.keys(result).length > 0;
  return result !== null && result !== false && result !== "";
}

/** Goes through a plan's trace files once, and keeps count of what it leaves out. */
export class TraceReader {
  /** The files, folder or dataset. Known once reading has begun. */
  name = "";
  readonly #keys: CommonTraceKeys;
  readonly #hub: HubOptions;
  readonly #filter: ReturnType<typeof compile> | undefined;
  #filtered = 0;
  #invalid = 0;
  #firstInvalid = "";

  constructor(keys: CommonTraceKeys, hub: HubOptions) {
    this.#keys = keys;
    this.#hub = hub;
    this.#filter = keys.filter === undefined ? undefined : compile(keys.filter);
  }

  /** Every object in order. A file of the Hub is downloaded when reading gets to it. */
  async *records(usualOnHub?: string): AsyncGenerator<TraceRecord> {
    const { name, files } = await traceFiles(this.#keys, this.#hub, usualOnHub);
    this.name = name;
    for (const { name: file, fetch } of files) {
      for await (const record of this.#recordsIn(await fetch())) {
        this.#hub.signal?.throwIfAborted();
        const { value, line, problem } = record;
        const place = placeOf(file, record);
        if (isMap(value)) yield { value, file, line, place };
        else this.#refuse(fileError(place, null, `${problem ?? `${shown(value)} is no trace`}.`));
      }
    }
  }

  /** Whether the plan's filter keeps this trace. */
  keeps({ value, place }: Pick<TraceRecord, "value" | "place">): boolean {
    if (!this.#filter) return true;
    try {
      if (isTrue(TreeInterpreter.search(this.#filter, value as JSONValue))) return true;
    } catch (error) {
      throw fileError(place, null, `the filter fails on this trace: ${messageOf(error)}`);
    }
    this.#filtered++;
    return false;
  }

  /**
   * The result of `read`, which throws a BadRecord or an InputError for a malformed trace. That
   * stops the run, or under `skip_invalid_files` is counted and gives undefined.
   */
  attempt<Result>(place: string, read: () => Result): Result | undefined {
    try {
      return read();
    } catch (error) {
      this.reject(place, error);
    }
  }

  /** Treats an error as `attempt` does, for reading that is asynchronous. */
  reject(place: string, error: unknown): void {
    this.#refuse(error instanceof BadRecord ? fileError(place, null, `${error.message}.`) : error);
  }

  /** What was left out, once all is read. It is an InputError if no session was `kept`. */
  finish(kept: number): Warning[] {
    const warnings: Warning[] = [];
    if (this.#invalid > 0) {
      const what = counted(this.#invalid, "malformed trace");
      const message = `Left out ${what}. The first: ${this.#firstInvalid}`;
      warnings.push({ code: "traces_skipped", message });
    }
    if (kept > 0) return warnings;
    const causes = warnings.map(({ message }) => message);
    if (this.#filtered > 0) {
      causes.unshift(`The filter is false for ${counted(this.#filtered, "trace")}.`);
    }
    throw fileError(this.name, null, ["has no session to replay.", ...causes].join(" "));
  }

  /** How many traces the filter left out. */
  get filtered(): number {
    return this.#filtered;
  }

  async *#recordsIn(path: string): AsyncGenerator<SourceRecord> {
    try {
      for await (const batch of readRecords(path, RECORDS)) yield* batch;
    } catch (error) {
      this.#refuse(error);
    }
  }

  #refuse(error: unknown): void {
    if (!(error instanceof InputError)) throw error;
    if (!this.#keys.skip_invalid_files) {
      throw new InputError(`${error.message} Mend it, or set skip_invalid_files: true.`);
    }
    if (this.#invalid++ === 0) this.#firstInvalid = clip(error.message, 1000);
  }
}
