import { NO_BYTES } from "../../shared/protocol/packet.ts";

export const LF = 0x0a;
export const CR = 0x0d;
export const ZERO = 0x30;
export const LOWER_CASE_BIT = 0x20;

export const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function decode(bytes: Uint8Array, start: number, end: number): string {
  return decoder.decode(bytes.subarray(start, end));
}

/** The first line feed in the range, or −1. `indexOf` would run on past `end`. */
export function findLineFeed(bytes: Uint8Array, start: number, end: number): number {
  for (let at = start; at < end; at++) if (bytes[at] === LF) return at;
  return -1;
}

let viewed: Uint8Array = new Uint8Array(0);
let view: DataView = new DataView(viewed.buffer);

/** Sockets share one read buffer, so the last view is nearly always the one wanted. */
export function viewOf(bytes: Uint8Array): DataView {
  if (bytes !== viewed) {
    viewed = bytes;
    view = new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  }
  return view;
}

const WORD_BYTES = 8;

/** A run of bytes to look for, compared eight at a time as the floats that they spell. */
export class Literal {
  readonly length: number;
  readonly #bytes: number[];
  /** The last overlaps the one before it. Null where bytes must be compared one by one. */
  readonly #words: number[] | null;

  constructor(bytes: Uint8Array) {
    this.length = bytes.length;
    this.#bytes = Array.from(bytes);
    const source = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const lastStart = bytes.length - WORD_BYTES;
    const words: number[] = [];
    for (let at = 0; lastStart >= 0 && at < bytes.length; at += WORD_BYTES) {
      words.push(source.getFloat64(Math.min(at, lastStart), true));
    }
    // Only for zero and NaN does equality differ from that of the bytes.
    const isExact = words.every((word) => word !== 0 && !Number.isNaN(word));
    this.#words = lastStart >= 0 && isExact ? words : null;
  }

  static of(text: string): Literal {
    return new Literal(encoder.encode(text));
  }

  isAt(input: DataView, start: number, end: number): boolean {
    const { length } = this;
    const words = this.#words;
    if (start + length > end) return false;
    if (words === null) {
      const bytes = this.#bytes;
      for (let i = 0; i < length; i++) if (input.getUint8(start + i) !== bytes[i]) return false;
      return true;
    }
    const last = words.length - 1;
    for (let i = 0; i < last; i++) {
      if (input.getFloat64(start + i * WORD_BYTES, true) !== words[i]) return false;
    }
    return input.getFloat64(start + length - WORD_BYTES, true) === words[last];
  }
}

/** Below this, a loop is quicker than making a view to copy from. */
const SHORT_COPY = 48;
const KEPT_CAPACITY = 16 * 1024;

/** A growing run of bytes that takes no memory until it is used. */
export class ByteBuffer {
  length = 0;
  #bytes: Uint8Array = NO_BYTES;

  append(source: Uint8Array, start: number, end: number): void {
    const length = this.length + end - start;
    if (length > this.#bytes.length) this.#grow(length);
    const bytes = this.#bytes;
    if (end - start > SHORT_COPY) bytes.set(source.subarray(start, end), this.length);
    else for (let from = start, to = this.length; from < end;) bytes[to++] = source[from++]!;
    this.length = length;
  }

  at(index: number): number {
    return this.#bytes[index]!;
  }

  text(): string {
    return decode(this.#bytes, 0, this.length);
  }

  /** Valid until the next change. */
  view(): Uint8Array {
    return this.#bytes.subarray(0, this.length);
  }

  clear(keptCapacity: number = KEPT_CAPACITY): void {
    this.length = 0;
    if (this.#bytes.length > keptCapacity) this.#bytes = NO_BYTES;
  }

  #grow(needed: number): void {
    const larger = new Uint8Array(Math.max(needed, this.#bytes.length * 2, 64));
    larger.set(this.#bytes);
    this.#bytes = larger;
  }
}

export function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= ZERO + 9;
}

/** The value of a hexadecimal digit, or −1. */
export function hexValue(byte: number): number {
  if (isDigit(byte)) return byte - ZERO;
  const letter = (byte | LOWER_CASE_BIT) - 0x61;
  return letter >= 0 && letter < 6 ? letter + 10 : -1;
}
