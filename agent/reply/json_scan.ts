// Each function checks one piece of JSON and returns the offset after it, or −1.
import { hexValue, isDigit, LOWER_CASE_BIT, ZERO } from "../http/bytes.ts";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const MINUS = 0x2d;
const PLUS = 0x2b;
const POINT = 0x2e;
const LETTER_E = 0x65;
const LETTER_U = 0x75;
const FIRST_PRINTABLE = 0x20;
const SHORT_ESCAPES = new Set(Array.from('"\\/bfnrt', (letter) => letter.charCodeAt(0)));

function isContinuation(byte: number): boolean {
  return (byte & 0xc0) === 0x80;
}

function skipEscape(bytes: Uint8Array, at: number, end: number): number {
  if (at + 2 <= end && SHORT_ESCAPES.has(bytes[at + 1]!)) return at + 2;
  if (at + 6 > end || bytes[at + 1] !== LETTER_U) return -1;
  for (let digit = at + 2; digit < at + 6; digit++) if (hexValue(bytes[digit]!) < 0) return -1;
  return at + 6;
}

/**
 * Whether four bytes hold no quote, backslash or control character. For each of those, one of the
 * subtractions underflows and sets the byte's top bit.
 */
export function isPlainText(word: number): boolean {
  const quotes = (word ^ 0x22222222) - 0x01010101;
  const backslashes = (word ^ 0x5c5c5c5c) - 0x01010101;
  return ((quotes | backslashes | word - 0x20202020) & 0x80808080) === 0;
}

/** The inside of a string that is not empty; stops at its closing quote. */
export function skipText(bytes: Uint8Array, view: DataView, start: number, end: number): number {
  // Texts are joined as bytes, so one must not complete a character that another left broken.
  if (start < end && isContinuation(bytes[start]!)) return -1;
  let at = start;
  while (at + 4 <= end && isPlainText(view.getInt32(at, true))) at += 4;
  while (at < end) {
    const byte = bytes[at]!;
    if (byte === QUOTE) return at > start ? at : -1;
    if (byte < FIRST_PRINTABLE) return -1;
    if (byte !== BACKSLASH) at++;
    else if ((at = skipEscape(bytes, at, end)) < 0) return -1;
  }
  return -1;
}

function skipDigits(bytes: Uint8Array, start: number, end: number): number {
  let at = start;
  while (at < end && isDigit(bytes[at]!)) at++;
  return at > start ? at : -1;
}

/** A number without sign, fraction or exponent. */
export function skipWhole(bytes: Uint8Array, start: number, end: number): number {
  return start < end && bytes[start] === ZERO ? start + 1 : skipDigits(bytes, start, end);
}

export function skipNumber(bytes: Uint8Array, start: number, end: number): number {
  let at = skipWhole(bytes, start < end && bytes[start] === MINUS ? start + 1 : start, end);
  if (at >= 0 && at < end && bytes[at] === POINT) at = skipDigits(bytes, at + 1, end);
  if (at < 0 || at + 1 >= end || (bytes[at]! | LOWER_CASE_BIT) !== LETTER_E) return at;
  const signed = bytes[at + 1] === PLUS || bytes[at + 1] === MINUS;
  return skipDigits(bytes, at + (signed ? 2 : 1), end);
}
