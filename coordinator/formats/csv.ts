import { stringify } from "csv-stringify/sync";
import { printable } from "../../shared/text.ts";
import type { ReportFile } from "./report_file.ts";
import type { Cell } from "./stage_rows.ts";

/** Spreadsheets trim a cell before they look for a formula in it. */
function asText(text: string): string {
  return printable(text).trimStart();
}

/** The first row's keys name the columns. Outside text stays text in a spreadsheet. */
export function csvFile(name: string, rows: Record<string, Cell>[]): ReportFile {
  const text = stringify(rows, {
    header: true,
    escape_formulas: true,
    quoted_match: /;/,
    cast: { string: asText, boolean: String },
  });
  return { name, text };
}
