// Parquet's values as JSON would hold them, so that a row reads the same in either format.
import { Buffer, isUtf8 } from "node:buffer";
import type { SchemaElement, SchemaTree } from "hyparquet";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";

/** A date loses what is finer than a millisecond, and a trace's times may be. */
function isoTime(nanoseconds: bigint): string | null {
  const fraction = (nanoseconds % 1_000_000_000n + 1_000_000_000n) % 1_000_000_000n;
  const second = new Date(Number((nanoseconds - fraction) / 1_000_000n)).toJSON();
  return second && `${second.slice(0, -4)}${String(fraction).padStart(9, "0")}Z`;
}

export const PARSERS: typeof DEFAULT_PARSERS = {
  ...DEFAULT_PARSERS,
  timestampFromMilliseconds: (count: bigint) => isoTime(count * 1_000_000n),
  timestampFromMicroseconds: (count: bigint) => isoTime(count * 1000n),
  timestampFromNanoseconds: isoTime,
  dateFromDays: (days: number) => isoTime(BigInt(days) * 86_400_000_000_000n)?.split("T")[0],
};

/** A value of a JSON column. Its nulls were written, where a struct's stand for missing fields. */
class Written {
  constructor(readonly value: unknown) {}
}

function bufferOf(value: unknown): Buffer {
  const { buffer, byteOffset, length } = value as Uint8Array;
  return Buffer.from(buffer, byteOffset, length);
}

/** Half a character would be sent as another, so the row is a bad one. */
export class InvalidText {}

function text(value: unknown): string | InvalidText {
  const bytes = bufferOf(value);
  return isUtf8(bytes) ? bytes.toString() : new InvalidText();
}

function json(value: unknown): unknown {
  const written = text(value);
  try {
    return typeof written === "string" ? new Written(JSON.parse(written)) : written;
  } catch {
    return written;
  }
}

/** A copy, since a view would keep its whole page in memory. */
function bytes(value: unknown): Uint8Array {
  return new Uint8Array(value as Uint8Array);
}

/** Older writers, such as Impala, do not mark their text as text. */
function textOrBytes(value: unknown): unknown {
  const found = bufferOf(value);
  return isUtf8(found) && !found.includes(0) ? found.toString() : bytes(value);
}

function plain(value: unknown): unknown {
  if (typeof value === "number") return Number.isFinite(value) ? value : null;
  if (typeof value !== "bigint") return value instanceof Uint8Array ? bytes(value) : value;
  return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
}

/** How one column's values are read. */
interface ValueReading {
  /** What the library is told that the column is. */
  readonly element: SchemaElement;
  /** Finishes a value, once its row is wanted. */
  finish(value: unknown): unknown;
}

export function valueReading(path: readonly SchemaTree[]): ValueReading {
  const { element } = path.at(-1)!;
  const kind = element.logical_type?.type ?? element.converted_type;
  const isBytes = element.type === "BYTE_ARRAY" ? kind !== "DECIMAL" : kind === "INTERVAL";
  if (!isBytes) return { element, finish: plain };
  // A page of text stays bytes, so that it is not in memory twice.
  const bare = { ...element, logical_type: undefined, converted_type: undefined };
  if (kind === "JSON") return { element: bare, finish: json };
  if (kind === "STRING" || kind === "UTF8" || kind === "ENUM") {
    return { element: bare, finish: text };
  }
  const isVariant = path.some((node) => node.element.logical_type?.type === "VARIANT");
  const isUnmarked = kind === undefined && element.name !== "bytes" && !isVariant;
  return { element: bare, finish: isUnmarked ? textOrBytes : bytes };
}

/**
 * An assembled cell without its structs' nulls. A struct has every field that any row has, so a
 * turn or a tool's definition would otherwise gain those of all the others.
 */
export function tidied(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return plain(value ?? null);
  if (Array.isArray(value)) return value.map(tidied);
  if (value instanceof Uint8Array) return value;
  if (value instanceof Written) return value.value;
  if (value instanceof InvalidText) throw value;
  const fields = Object.entries(value).filter(([, item]) => item !== null && item !== undefined);
  return Object.fromEntries(fields.map(([name, item]) => [name, tidied(item)]));
}
