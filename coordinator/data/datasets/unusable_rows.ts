import { printable } from "../../../shared/text.ts";
import { numbered, type SourceRecord } from "../records/source_record.ts";

const MAX_EXAMPLES = 5;
/** A file with no usable row among this many records is refused. */
export const OPENING_RECORDS = 10_000;

export interface UnusableRow {
  line: number;
  unit?: "row";
  reason: string;
}

export interface UnusableRows {
  count: number;
  /** The first few. */
  examples: UnusableRow[];
}

/** `file` goes before the problem, where the dataset has several files. */
export function unusableRow(record: SourceRecord, problem: string, file = ""): UnusableRow {
  const { line, unit } = record;
  return { line, ...unit && { unit }, reason: printable(file + numbered(record, problem)) };
}

export function countUnusable(rows: UnusableRows, row: UnusableRow): void {
  if (rows.count++ < MAX_EXAMPLES) rows.examples.push(row);
}
