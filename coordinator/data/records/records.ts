import { extname } from "node:path";
import { isParquet } from "../../io/parquet_signature.ts";
import { fileError } from "../../io/files.ts";
import {
  countLineEnds,
  type OnEncoding,
  peek,
  streamText,
  totalLength,
} from "../../io/text_file.ts";
import { jsonLine, jsonRecords } from "./json_records.ts";
import { lineRecords } from "./line_records.ts";
import { type Records, shown } from "./source_record.ts";
import {
  findHeader,
  headerTooLong,
  isListOfLabels,
  MAX_HEADER_CHARACTERS,
  MAX_TITLE_LINES,
  noHeaderError,
  tableRecords,
  type TableShape,
} from "./table_records.ts";

type FileFormat = "text" | "jsonl" | "json" | "csv" | "parquet";

const SNIFFED_CHARACTERS = 64 * 1024;

const FORMAT_OF_EXTENSION = new Map<string, FileFormat>([
  [".json", "json"],
  [".jsonl", "jsonl"],
  [".ndjson", "jsonl"],
  [".csv", "csv"],
  [".tsv", "csv"],
  [".txt", "text"],
  [".parquet", "parquet"],
  [".parq", "parquet"],
  [".pq", "parquet"],
]);

export function formatOfName(name: string): FileFormat | undefined {
  return FORMAT_OF_EXTENSION.get(extname(name.toLowerCase().replace(/\.gz$/, "")));
}

export interface RecordOptions {
  /** Skips detection. */
  format?: FileFormat;
  /** What the file is when neither its name nor its content says. */
  fallback: FileFormat;
  table: TableShape;
  onEncoding?: OnEncoding;
}

/** The start of a text, for telling what it is. */
interface Head {
  text: string;
  /** Without a last line that goes on after it. */
  wholeLines: string;
}

/** The line in which the sniffed part ends may be a table's header, so it is read to its end. */
function isEnough(pieces: string[]): boolean {
  const length = totalLength(pieces);
  const last = pieces.at(-1) ?? "";
  if (length < SNIFFED_CHARACTERS) return false;
  return length > MAX_HEADER_CHARACTERS ||
    last.includes("\n", SNIFFED_CHARACTERS - 1 - (length - last.length)) ||
    countLineEnds(last) >= MAX_TITLE_LINES;
}

function detectFormat(path: string, head: Head, options: RecordOptions): FileFormat {
  const named = formatOfName(path);
  if (named === "json" || named === "jsonl") return named;
  if (/^[\s[]*\{\s*"[^"\n]*"\s*:|^\s*\[\s*"[^\n]*"\s*[,\]]/.test(head.text)) return "json";
  if (named === "csv" || named === "parquet") return named;
  // A spreadsheet saves "Unicode text" as a tab-separated .txt.
  const header = findHeader(head.wholeLines, options.table);
  return header?.lines === 1 && isListOfLabels(header) ? "csv" : options.fallback;
}

/** People give JSON Lines and JSON each other's names, so the content decides. */
function isJsonLines(head: string, format: FileFormat): boolean {
  const [first = "", second = ""] = head.trimStart().split("\n").filter((line) => /\S/.test(line));
  const complete = jsonLine(first, 1, true).problem === undefined;
  if (first.startsWith("[")) {
    // A list of messages on each line, as against one array of records.
    return complete && second.startsWith("[") && /^\[\s*\{\s*"(role|from|content)"/i.test(first);
  }
  if (first.startsWith("{")) return complete || second === "" || second.startsWith("{");
  return format === "jsonl";
}

function tableOf(path: string, head: Head, all: AsyncIterable<string>, shape: TableShape): Records {
  const header = findHeader(head.wholeLines, shape);
  if (header !== null) return tableRecords(path, all, header, shape);
  const lines = countLineEnds(head.wholeLines);
  const isEndless = head.text.length > MAX_HEADER_CHARACTERS && head.wholeLines.trim() === "";
  throw isEndless ? headerTooLong(path, lines + 1) : noHeaderError(path, head.wholeLines, shape);
}

async function* textRecords(path: string, options: RecordOptions): Records {
  const source = streamText(path, options.onEncoding);
  try {
    const { head: pieces, all } = await peek(source, isEnough);
    const text = pieces.join("");
    const isAll = !isEnough(pieces);
    if (isAll && text.trim() === "") throw fileError(path, null, "is empty.");
    const head = { text, wholeLines: isAll ? text : text.slice(0, text.lastIndexOf("\n") + 1) };
    const format = options.format ?? detectFormat(path, head, options);
    if (format === "parquet") {
      const problem = `is not a Parquet file but text, which begins ${shown(text.trim())}.`;
      throw fileError(path, null, `${problem} Download it again, or set data.format.`);
    } else if (format === "text") {
      yield* lineRecords(path, all, (text, line) => ({ line, value: text.trim() }));
    } else if (format === "csv") {
      yield* tableOf(path, head, all, options.table);
    } else {
      yield* isJsonLines(text, format) ? lineRecords(path, all, jsonLine) : jsonRecords(path, all);
    }
  } finally {
    await source.return(undefined);
  }
}

/** Streams a file's records, whatever its format and encoding. A broken file is an InputError. */
export async function* readRecords(path: string, options: RecordOptions): Records {
  if (!await isParquet(path)) return yield* textRecords(path, options);
  if ((options.format ?? "parquet") !== "parquet") {
    throw fileError(path, null, `is a Parquet file, not ${options.format}. Remove data.format.`);
  }
  // Only a run that reads Parquet pays for loading its libraries.
  const { parquetRecords } = await import("./parquet_records.ts");
  options.onEncoding?.(path, "Parquet");
  yield* parquetRecords(path);
}
