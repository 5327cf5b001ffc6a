import { type Options, parse } from "csv-parse";
import type { InputError } from "../../../shared/errors.ts";
import { counted } from "../../../shared/text.ts";
import { fileError } from "../../io/files.ts";
import { countLineEnds, MEGABYTE } from "../../io/text_file.ts";
import {
  isBlank,
  listed,
  MAX_ROW_CHARACTERS,
  type Records,
  rowTooLong,
  shown,
  type SourceRecord,
} from "./source_record.ts";
import { type ColumnKinds, TableNumbers } from "./table_numbers.ts";

/** What a reader expects of a table. */
export interface TableShape extends ColumnKinds {
  /** Column names for a table whose first line is these cells and already data. */
  impliedHeader?(cells: string[]): string[] | null;
  /** What to do when there is no such header. */
  remedy: string;
}

interface Header {
  names: string[];
  separator: string;
  /** A space follows each separator. */
  padded: boolean;
  /** The lines before the data: titles, notes and the header itself. */
  lines: number;
}

const SEPARATORS = [",", "\t", ";", "|"];
/** Splits nothing, so that a table of one column may hold commas without quotes. */
const NO_SEPARATOR = "\0\0";
export const MAX_TITLE_LINES = 30;
/** Some 100,000 columns. */
export const MAX_HEADER_CHARACTERS = 2 * MEGABYTE;
/** Past so many more cells than the header has, the rest of a row is held as one. */
const MAX_SURPLUS_CELLS = 1000;

function headerCells(line: string, separator: string): string[] {
  const cell = new RegExp(`(?:^|[${separator}])(?: *"((?:[^"]|"")*)"|([^${separator}]*))`, "g");
  // The padding keeps an empty first cell from matching as nothing and hiding the second.
  return [...` ${line}`.matchAll(cell)].map((match) =>
    (match[1]?.replaceAll('""', '"') ?? match[2]!).trim()
  );
}

/** The ways to split a line into cells, the one with most cells first. */
function readings(line: string, lines: number): Header[] {
  return SEPARATORS.map((separator): Header => {
    const names = headerCells(line, separator);
    const padded = line.includes(`${separator} `);
    return { names, separator: names.length > 1 ? separator : NO_SEPARATOR, padded, lines };
  }).sort((a, b) => b.names.length - a.names.length);
}

/** Whether a line is several short labels, as against a title or a sentence with a comma in it. */
export function isListOfLabels({ names }: Header): boolean {
  return names.length > 1 && names.every((name) => /^[^\s?!]*( [\w#]+)?$/.test(name)) &&
    !(names.length === 2 && names[0]!.includes(" "));
}

/** A line under a full row of the same width is data, even if a cell of it says "question". */
function followsFullRow(lines: string[], { names, separator, lines: line }: Header): boolean {
  if (line === 1 || separator === NO_SEPARATOR) return false;
  const above = headerCells(lines[line - 2]!, separator);
  return above.length === names.length && above.slice(1).every((cell) => cell !== "");
}

export function findHeader(head: string, shape: TableShape): Header | null {
  const lines = head.split("\n", MAX_TITLE_LINES);
  const all = lines.flatMap((line, index) => readings(line, index + 1));
  const implied = shape.impliedHeader?.(all[0]!.names);
  if (implied) return { ...all[0]!, names: implied, lines: 0 };
  const [first, ...later] = all.filter((header) =>
    shape.isHeader(header.names) && !followsFullRow(lines, header)
  );
  if (first === undefined) return null;
  // A title such as "Prompts" looks like the header of a single column.
  const mayBeTitle = first.names.filter((name) => name !== "").length === 1;
  const below = later.find((header) => header.lines <= first.lines + 3 && isListOfLabels(header));
  return mayBeTitle && below ? below : first;
}

export function noHeaderError(path: string, head: string, shape: TableShape): InputError {
  const line = head.split("\n", MAX_TITLE_LINES).find((text) => /^(?!sep=|#).*\S/.test(text));
  const names = readings(line ?? "", 0)[0]!.names;
  return fileError(path, null, `the columns found are ${listed(names)}. ${shape.remedy}`);
}

export function headerTooLong(path: string, line: number): InputError {
  return fileError(
    path,
    line,
    `this row is over the limit of ${MAX_HEADER_CHARACTERS / MEGABYTE} MB for a table's header, ` +
      "and none comes before it. If it is meant to be several rows, look for a missing line break.",
  );
}

function tableRecord(names: string[], cells: string[], line: number): SourceRecord {
  const filled = cells.findLastIndex((cell) => !isBlank(cell)) + 1;
  const needed = names.findLastIndex((name) => name !== "") + 1;
  if (cells.length < needed || filled > names.length) {
    const over = cells.length > names.length + MAX_SURPLUS_CELLS ? "at least " : "";
    const counts = `${over}${counted(cells.length, "cell")} where the header has ${needed}`;
    return { line, problem: `${counts} (the first is ${shown(cells[0])})` };
  }
  const value: Record<string, string> = {};
  for (let index = 0; index < needed; index++) value[names[index]!] = cells[index]!;
  return { line, value };
}

async function* afterLines(pieces: AsyncIterable<string>, lines: number): AsyncGenerator<string> {
  for await (let piece of pieces) {
    while (lines > 0 && piece !== "") {
      const end = piece.indexOf("\n");
      piece = end === -1 ? "" : piece.slice(end + 1);
      if (end !== -1) lines--;
    }
    if (piece !== "") yield piece;
  }
}

/**
 * A stray quote inside a line is kept as text. But one that opens a cell and is "closed" by
 * another stray quote on a later line has swallowed the rows between them.
 */
function swallowsRows(cells: string[], raw: string): boolean {
  return cells.some((cell) =>
    cell.startsWith('"') && cell.includes("\n") && !raw.includes(`"${cell.replaceAll('"', '""')}"`)
  );
}

export async function* tableRecords(
  path: string,
  pieces: AsyncIterable<string>,
  header: Header,
  shape: TableShape,
): Records {
  const seen = new Set<string>();
  const repeated = header.names.find((name) => name !== "" && seen.size === seen.add(name).size);
  if (repeated !== undefined) {
    throw fileError(path, header.lines, `two columns are named ${shown(repeated)}; rename one.`);
  }
  let line = header.lines + 1;
  let batch: SourceRecord[] = [];
  /** The parser's own limit leaves out separators, so a row of nothing else would pass it. */
  let unfinished = 0;
  let feeds = 0;
  const numbers = new TableNumbers(header.names, header.separator, shape);
  const mostCells = header.names.length + MAX_SURPLUS_CELLS + 1;
  const collect = ({ record: cells, raw }: { record: string[]; raw: string }): null => {
    if (swallowsRows(cells, raw)) throw new Error("unclosed quote");
    if (cells.length === mostCells && !/[^\s",;|]/.test(cells.at(-1)!)) cells.pop();
    unfinished = 0;
    if (!cells.every(isBlank)) batch.push(tableRecord(header.names, cells, line));
    line += countLineEnds(raw);
    return null;
  };
  const parser = parse({
    delimiter: header.separator,
    record_delimiter: "\n",
    ltrim: header.padded,
    relax_column_count: true,
    relax_quotes: true,
    ignore_last_delimiters: mostCells,
    raw: true,
    // The library's types leave out the shape that `raw` gives a record.
    on_record: collect as unknown as Options["on_record"],
  });
  // Errors arrive through the callbacks of write and end.
  parser.on("error", (): void => {});
  async function* feed(piece: string | null): Records {
    unfinished += piece?.length ?? 0;
    const error = await new Promise((done) => piece ? parser.write(piece, done) : parser.end(done));
    // The first batch waits for the row that the parser holds back, so that all rows of a short
    // table decide how its numbers are read.
    if (feeds++ === 0 && piece && !error) return;
    numbers.respell(batch);
    yield batch;
    batch = [];
    if (unfinished > MAX_ROW_CHARACTERS) throw rowTooLong(path, line);
    if (!error) return;
    throw fileError(
      path,
      line,
      "a quote that opens a cell in this row is not closed. The file is cut off, or the cell " +
        'needs quotes around it and each quote inside it doubled ("").',
    );
  }
  for await (const piece of afterLines(pieces, header.lines)) yield* feed(piece);
  yield* feed(null);
}
