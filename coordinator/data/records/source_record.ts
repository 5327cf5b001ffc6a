import type { InputError } from "../../../shared/errors.ts";
import { clip } from "../../../shared/text.ts";
import { fileError } from "../../io/files.ts";
import { MEGABYTE } from "../../io/text_file.ts";

export const MAX_ROW_CHARACTERS = 64 * MEGABYTE;

/** One line, table row or array element of a file, before any meaning is given to it. */
export interface SourceRecord {
  line: number;
  /** Set where the file has no lines, and `line` counts its rows from 1. */
  unit?: "row";
  /** Its place in a JSON array, from 1: the whole array may be on one line. */
  number?: number;
  value?: unknown;
  /** The value as strict JSON, where the file holds it so. */
  text?: string;
  /** Why it has no value. */
  problem?: string;
}

/** Records in file order, in a batch for each piece read. */
export type Records = AsyncGenerator<SourceRecord[]>;

/** A fault confined to one record. The message reads on from the record's position. */
export class BadRecord extends Error {}

/** The file and the record's line or row, for messages. */
export function placeOf(file: string, { line, unit, number = 1 }: SourceRecord): string {
  if (unit) return `${file}, row ${line}`;
  return `${file}:${line}${number > 1 ? `, record ${number}` : ""}`;
}

/** The problem after the record's number, if it has one: a JSON array may be all on one line. */
export function numbered({ number }: SourceRecord, problem: string): string {
  return number === undefined ? problem : `record ${number}: ${problem}`;
}

export function rowTooLong(path: string, line: number): InputError {
  return fileError(
    path,
    line,
    `this row is over the limit of ${MAX_ROW_CHARACTERS / MEGABYTE} MB. ` +
      "If it is meant to be several rows, look for a missing quote or line break.",
  );
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === "string" && !/\S/.test(value));
}

/** A value from the file, short enough for a message. */
export function shown(value: unknown): string {
  if (value instanceof Uint8Array) return "binary data";
  if (typeof value === "object" && value !== null) {
    return Array.isArray(value) ? "a list" : "an object";
  }
  return typeof value === "string" ? JSON.stringify(clip(value, 60)) : String(value);
}

export function listed(names: readonly string[], most = 20): string {
  return names.slice(0, most).map(shown).join(", ") + (names.length > most ? ", …" : "") || "none";
}

/** "Output Tokens", "outputTokens" and "output_tokens" are one name. */
export function looseName(name: string): string {
  return name.normalize("NFKC").toLowerCase().replace(/[\s_\-\ufeff\u200b]/g, "");
}

/** The value under the first of `names` (loose ones) that the record has; else undefined. */
export function fieldOf(record: Record<string, unknown>, names: readonly string[]): unknown {
  let keys: string[] | undefined;
  let loose: string[] | undefined;
  for (const name of names) {
    if (Object.hasOwn(record, name)) return record[name];
    keys ??= Object.keys(record);
    loose ??= keys.map(rememberedLooseName);
    const key = keys[loose.indexOf(name)];
    if (key !== undefined) return record[key];
  }
  return undefined;
}

const looseNames = new Map<string, string>();

/** Millions of records repeat the same few keys. */
export function rememberedLooseName(key: string): string {
  let name = looseNames.get(key);
  if (name === undefined) {
    name = looseName(key);
    if (looseNames.size >= 100_000) looseNames.clear();
    if (key.length <= 100) looseNames.set(key, name);
  }
  return name;
}

/** A count, also as spreadsheets write it: "1200", "1200.0", "1,200", "1 200". */
export function wholeNumber(value: unknown, column: string): number {
  const text = String(typeof value === "object" ? null : value).normalize("NFKC").trim();
  const digits = /^(\d{1,10}|[1-9]\d{0,2}(?:[, '’]\d{3}){1,2})(?:[.,]0{1,2}|\.0{4,})?$/.exec(text);
  if (digits) return Number(digits[1]!.replace(/\D/g, ""));
  if (/^\d(\.\d+)?e\+?0?[0-8]$/i.test(text) && Number.isInteger(Number(text))) return Number(text);
  if (isBlank(value)) throw new BadRecord(`${column} is missing`);
  const doubt = /^[1-9]\d{0,2}\.\d{3}$/.test(text) && typeof value === "string"
    ? ", where the point may mark decimals or thousands"
    : "";
  throw new BadRecord(`${column} is ${shown(value)}${doubt}; write a whole number in digits alone`);
}
