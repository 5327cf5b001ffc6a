// Looks through a whole log before the run: its times, APIs and models must be known, and its bad
// rows named. It keeps a few numbers of each row, and the bodies are read again as they are dealt.
import { traceOfColumns } from "../../../shared/content/trace.ts";
import { InputError } from "../../../shared/errors.ts";
import { TIME_UNITS } from "../../../shared/plan/data_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { fileError, isPipe, rememberFile } from "../../io/files.ts";
import type { TraceReading } from "../../results/trace_reading.ts";
import {
  countUnusable,
  OPENING_RECORDS,
  unusableRow,
  type UnusableRows,
} from "../datasets/unusable_rows.ts";
import { BadRecord, isBlank, type SourceRecord } from "../records/source_record.ts";
import { NumberColumn } from "../traces/number_column.ts";
import { TimestampColumn } from "../traces/timestamp_column.ts";
import { MAX_TRACE_ROWS, type TraceOptions } from "../traces/trace.ts";
import { orderOf, type ReadTrace } from "../traces/trace_builder.ts";
import { LogCensus } from "./log_census.ts";
import { type LogContents, logRecords } from "./log_rows.ts";
import { loggedRequest } from "./logged_request.ts";

const NO_TIMESTAMP = "it has no timestamp";

export interface ReadLog {
  readonly contents: LogContents;
  /** Set where the load follows the log's own timestamps. */
  readonly timing: ReadTrace | undefined;
  readonly reading: TraceReading & Required<Pick<TraceReading, "routes">>;
  readonly warnings: Warning[];
}

class LogBuilder {
  requests = 0;
  readonly #plan: Plan;
  readonly #path: string;
  readonly #census: LogCensus;
  readonly #times: TimestampColumn | null;
  readonly #unusable: UnusableRows = { count: 0, examples: [] };
  readonly #skipped = new NumberColumn(Uint32Array);
  #lacksTimes = false;

  constructor(plan: Plan, isTimed: boolean) {
    this.#plan = plan;
    this.#path = plan.data.path!;
    this.#census = new LogCensus(plan);
    this.#times = isTimed ? new TimestampColumn() : null;
  }

  add(record: SourceRecord): void {
    const place = this.requests + this.#unusable.count;
    if (place === MAX_TRACE_ROWS) {
      const limit = counted(MAX_TRACE_ROWS, "row");
      throw fileError(
        this.#path,
        null,
        `is over the limit of ${limit}. Keep a part, as with head.`,
      );
    }
    try {
      const request = loggedRequest(record, this.#plan.api.type);
      if (this.#times && isBlank(request.timestamp)) throw new BadRecord(NO_TIMESTAMP);
      this.#times?.add(request.timestamp, record.line);
      this.#census.add(request, record.line);
      this.requests++;
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      this.#skipped.push(place);
      this.#noteUnusable(record, error.message);
    }
  }

  finish(requireSame: LogContents["requireSame"]): ReadLog {
    this.#requireAny();
    const [file, requests, unusable] = [this.#path, this.requests, this.#unusable];
    const { routes, unread, warnings } = this.#census;
    const unit = this.#plan.load.trace?.time_unit;
    const units = { given: unit ? TIME_UNITS[unit] : null, implied: null, isLog: true };
    const offsets = this.#times?.offsets(file, units, warnings);
    const order = offsets && orderOf(offsets.at);
    const at = offsets?.at.sort();
    const reading = {
      file,
      format: null,
      requests,
      seconds: at?.at(-1) ?? null,
      time_unit: offsets?.unit ?? null,
      block_size: null,
      with_text: 0,
      unused_columns: [...unread],
      routes,
    };
    const timing = at && {
      trace: { ...traceOfColumns(() => new ArrayBuffer(0), 0), at },
      places: { records: requests, ofIndex: order ? Int32Array.from(order) : null },
      reading,
      lacksOutputs: false,
      warnings: [],
    };
    const skipped = this.#skipped.finish();
    const contents = { plan: this.#plan, requests, skipped, unusable, requireSame };
    return { contents, timing, reading, warnings };
  }

  #noteUnusable(record: SourceRecord, problem: string): void {
    this.#lacksTimes ||= problem === NO_TIMESTAMP;
    countUnusable(this.#unusable, unusableRow(record, problem));
    if (this.#unusable.count === OPENING_RECORDS) this.#requireAny();
  }

  #requireAny(): void {
    if (this.requests > 0) return;
    const { count, examples: [first] } = this.#unusable;
    if (first === undefined) throw fileError(this.#path, null, "has no rows.");
    if (this.#lacksTimes) {
      throw fileError(
        this.#path,
        null,
        "its requests have no timestamp to be sent at. Give a load, such as --concurrency 8 or " +
          "--rate 5 (a load.type other than trace_replay). If they have times, call that field " +
          "timestamp.",
      );
    }
    throw fileError(
      this.#path,
      first.line,
      `${first.reason}. No request in ${counted(count, "record")} read. A log has a JSON body on ` +
        "each line; for a file of prompts, use --dataset (data.type: file).",
    );
  }
}

/** The JSON reader quotes what it stumbled on, which here may be a credential. */
export function withoutQuotation(error: unknown): unknown {
  if (!(error instanceof InputError)) return error;
  return new InputError(error.message.replace(/(not valid JSON)[ :].*/s, "$1."));
}

/** A bad row is left out, and no other row moves. An InputError says why a log cannot be used. */
export async function readLog(
  plan: Plan,
  isTimed: boolean,
  { signal, onEncoding, onProgress }: TraceOptions = {},
): Promise<ReadLog> {
  if (await isPipe(plan.data.path!)) {
    throw fileError(
      plan.data.path!,
      null,
      "is a pipe, and a log is read twice. Save it to a file.",
    );
  }
  const requireSame = await rememberFile(plan.data.path!);
  const builder = new LogBuilder(plan, isTimed);
  try {
    for await (const batch of logRecords(plan, onEncoding)) {
      signal?.throwIfAborted();
      for (const record of batch) builder.add(record);
      onProgress?.(builder.requests);
    }
  } catch (error) {
    throw withoutQuotation(error);
  }
  return builder.finish(requireSame);
}
