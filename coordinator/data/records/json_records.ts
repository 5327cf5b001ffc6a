import { type InputError, messageOf } from "../../../shared/errors.ts";
import { fileError } from "../../io/files.ts";
import { countLineEnds } from "../../io/text_file.ts";
import {
  MAX_ROW_CHARACTERS,
  type Records,
  rowTooLong,
  shown,
  type SourceRecord,
} from "./source_record.ts";

/** A string, to be kept as it is; else Python's spellings of "no number", or a trailing comma. */
const LAXITY = /("[^"\\]*(?:\\.[^"\\]*)*"?)|(NaN|-?Infinity)|,(?=\s*(?:[\]}]|$))/g;

/** The record for some JSON text, which may have what Python and hand editing leave in it. */
function parsed(text: string, line: number): SourceRecord {
  try {
    return { line, value: JSON.parse(text), text };
  } catch (error) {
    try {
      const strict = text.trim().replace(
        LAXITY,
        (_: string, string?: string, noNumber?: string): string =>
          string ?? (noNumber ? "null" : ""),
      );
      return { line, value: JSON.parse(strict), text: strict };
    } catch {
      // The position counts from the record's start, so it would mislead next to the file's line.
      const cause = messageOf(error).replace(/ (in JSON )?at position.*| is not valid JSON$/s, "");
      return { line, problem: `not valid JSON (${cause})` };
    }
  }
}

export function jsonLine(text: string, line: number, ended: boolean): SourceRecord {
  const record = parsed(text, line);
  if (record.problem === undefined || ended) return record;
  return { line, problem: `${record.problem}; the file seems to be cut off here` };
}

const [QUOTE, BACKSLASH, COMMA, SPACE] = [0x22, 0x5c, 0x2c, 0x20];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/**
 * Finds where the elements of an array, or objects that follow one another, begin and end, and
 * leaves the parsing to JSON.parse. That is far faster than a streaming parser, and knows lines.
 */
class JsonSplitter {
  readonly #path: string;
  #line = 1;
  #count = 0;
  #inArray = false;
  #inRecord = false;
  #inString = false;
  /** The last piece ended in a backslash that applies to the first character of the next. */
  #escaped = false;
  #depth = 0;
  #record = "";

  constructor(path: string) {
    this.#path = path;
  }

  /** Appends to `batch` the records that end in this piece. */
  read(piece: string, batch: SourceRecord[]): void {
    let at = 0;
    while (at < piece.length) {
      if (!this.#inRecord) at = this.#findStart(piece, at);
      if (!this.#inRecord) return;
      const end = this.#findEnd(piece, at);
      this.#record += piece.slice(at, end);
      if (this.#record.length > MAX_ROW_CHARACTERS) throw rowTooLong(this.#path, this.#line);
      if (!this.#inRecord) batch.push(this.#finishRecord());
      at = end;
    }
  }

  end(): void {
    if (!this.#inRecord && !this.#inArray) return;
    const where = this.#inRecord
      ? `inside record ${this.#count}`
      : `after record ${this.#count} with no closing "]"`;
    throw this.#error(`the file ends ${where}: it is cut off, or a quote or bracket is missing.`);
  }

  #findStart(piece: string, from: number): number {
    for (let at = from; at < piece.length; at++) {
      const character = piece[at]!;
      if (character === "\n") this.#line++;
      else if (character === (this.#inArray ? "]" : "[")) this.#inArray = !this.#inArray;
      else if (character === "{" || (this.#inArray && /["[\w-]/.test(character))) {
        this.#inRecord = true;
        this.#count++;
        return at;
      } else if (!/[\s,]/.test(character)) {
        const found = shown(piece.slice(at, at + 20));
        throw this.#error(
          `not valid JSON: found ${found} where record ${this.#count + 1} belongs.`,
        );
      }
    }
    return piece.length;
  }

  /** The index after the record, or the piece's length while the record goes on. */
  #findEnd(piece: string, from: number): number {
    for (let at = from; at < piece.length;) {
      if (this.#inString) {
        at = this.#skipString(piece, at);
        continue;
      }
      const code = piece.charCodeAt(at);
      const closes = code === CLOSE_LIST || code === CLOSE_OBJECT;
      if (this.#depth === 0 && (closes || code === COMMA || code <= SPACE)) {
        this.#inRecord = false;
        return at;
      }
      at++;
      if (code === QUOTE) this.#inString = true;
      else if (code === OPEN_LIST || code === OPEN_OBJECT) this.#depth++;
      else if (closes && --this.#depth === 0) {
        this.#inRecord = false;
        return at;
      }
    }
    return piece.length;
  }

  /** The index after the next quote, which ends the string unless it is escaped. */
  #skipString(piece: string, from: number): number {
    const start = this.#escaped ? from + 1 : from;
    const quote = piece.indexOf('"', start);
    const stop = quote === -1 ? piece.length : quote;
    let run = stop;
    while (run > start && piece.charCodeAt(run - 1) === BACKSLASH) run--;
    const escaped = (stop - run) % 2 === 1;
    this.#escaped = escaped && quote === -1;
    if (quote === -1) return piece.length;
    this.#inString = escaped;
    return quote + 1;
  }

  #finishRecord(): SourceRecord {
    const record = parsed(this.#record, this.#line);
    // One lost quote makes many records look like one, so skipping it could hide any number.
    if (record.problem !== undefined) {
      throw this.#error(`record ${this.#count} is ${record.problem}.`);
    }
    this.#line += countLineEnds(this.#record);
    this.#record = "";
    record.number = this.#count;
    return record;
  }

  #error(problem: string): InputError {
    return fileError(this.#path, this.#line, problem);
  }
}

export async function* jsonRecords(path: string, pieces: AsyncIterable<string>): Records {
  const splitter = new JsonSplitter(path);
  for await (const piece of pieces) {
    const batch: SourceRecord[] = [];
    try {
      splitter.read(piece, batch);
    } catch (error) {
      yield batch;
      throw error;
    }
    yield batch;
  }
  splitter.end();
}
