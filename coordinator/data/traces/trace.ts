import { isMap } from "../../../shared/collections.ts";
import { counted } from "../../../shared/text.ts";
import { isParquet } from "../../io/parquet_signature.ts";
import { fileError, statOrNull } from "../../io/files.ts";
import { countLineEnds, type OnEncoding, streamText } from "../../io/text_file.ts";
import { readRecords } from "../records/records.ts";
import { BadRecord, listed, numbered, shown, type SourceRecord } from "../records/source_record.ts";
import { type Layout, layoutOf, LAYOUTS, TABLE } from "./layouts.ts";
import { type ReadTrace, TraceBuilder, type TraceFile, type TraceUse } from "./trace_builder.ts";

/** The whole trace is held in memory, at 16 bytes a row, and sent to every agent. */
export const MAX_TRACE_ROWS = 30_000_000;
const ROWS_BEFORE_COUNTING = 100_000;

export interface TraceOptions {
  readonly signal?: AbortSignal;
  readonly onEncoding?: OnEncoding;
  onProgress?(rows: number): void;
}

function checkSize(path: string, rows: number): void {
  if (rows <= MAX_TRACE_ROWS) return;
  const limit = counted(MAX_TRACE_ROWS, "row");
  throw fileError(path, null, `is over the limit of ${limit}. Keep a part of it, as with head -n.`);
}

/** Counting lines is so much faster than parsing them that it is the quick way to refuse. */
async function checkLineCount(path: string, signal?: AbortSignal): Promise<void> {
  // A pipe can be read only once.
  if (!(await statOrNull(path))?.isFile || await isParquet(path)) return;
  let lines = -1;
  for await (const piece of streamText(path)) {
    signal?.throwIfAborted();
    checkSize(path, lines += countLineEnds(piece));
  }
}

function layoutFor({ file, format }: TraceFile, columns: string[], use: TraceUse): Layout {
  const layout = layoutOf(columns);
  const found = `the columns found are ${listed(columns)}.`;
  const remedy = use.prompts === "dataset"
    ? "To be sent at its own time, each row needs the column timestamp."
    : TABLE.remedy;
  if (!layout) throw fileError(file, null, `${found} ${remedy}`);
  if (!format) return layout;
  // Layouts with the same columns differ in their units, on which the plan has the last word.
  if (LAYOUTS[format].input === layout.input || layout.format === null) return LAYOUTS[format];
  const choice = `Remove the trace's format from the plan, or set it to ${layout.format}.`;
  throw fileError(file, null, `${found} They are not those of ${format}. ${choice}`);
}

/**
 * Reads a whole trace. Skipping a malformed row would change the load in silence, so that is an
 * InputError, unless the file is the dataset too, whose reader counts and names such rows.
 */
export async function readTrace(
  source: TraceFile,
  use: TraceUse,
  { signal, onEncoding, onProgress }: TraceOptions = {},
): Promise<ReadTrace> {
  const { file } = source;
  let builder: TraceBuilder | undefined;
  let unreadable = 0;
  function add({ value, problem, line }: SourceRecord): void {
    if (problem !== undefined || !isMap(value)) {
      if (builder?.isDataset ?? use.prompts === "dataset") return void unreadable++;
      throw new BadRecord(problem ?? `the row is ${shown(value)}, not an object`);
    }
    builder ??= new TraceBuilder(source, use, layoutFor(source, Object.keys(value), use), value);
    builder.pass(unreadable);
    unreadable = 0;
    builder.add(value, line);
  }
  let rows = 0;
  let isCounted = false;
  for await (const batch of readRecords(file, { fallback: "csv", table: TABLE, onEncoding })) {
    signal?.throwIfAborted();
    checkSize(file, rows += batch.length);
    if (!isCounted && rows > ROWS_BEFORE_COUNTING) {
      isCounted = true;
      await checkLineCount(file, signal);
    }
    for (const record of batch) {
      try {
        add(record);
      } catch (error) {
        if (!(error instanceof BadRecord)) throw error;
        throw fileError(file, record.line, numbered(record, `${error.message}.`));
      }
    }
    onProgress?.(rows);
  }
  if (!builder) throw fileError(file, null, `has no rows${rows > 0 ? " with columns" : ""}.`);
  builder.pass(unreadable);
  return builder.finish();
}
