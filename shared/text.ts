import { findSecrets } from "./secret_search.ts";

const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out control characters, so outside text cannot steer a terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Shortens to at most `length` UTF-16 units, never inside a character. */
export function clip(text: string, length: number): string {
  if (text.length <= length) return text;
  return `${text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "")}…`;
}

export const REDACTED = "[redacted]";

/** Removes secrets from pieces that are read as one text. The piece where one starts marks it. */
export function redactPieces(pieces: readonly string[], secrets: readonly string[]): string[] {
  const text = pieces.join("");
  const spans = findSecrets(text, secrets);
  let [next, done, pieceEnd] = [0, 0, 0];
  return pieces.map((piece) => {
    pieceEnd += piece.length;
    let kept = "";
    for (let span = spans[next]; span && span[0] < pieceEnd; span = spans[++next]) {
      kept += text.slice(done, span[0]) + REDACTED;
      done = span[1];
    }
    kept += text.slice(done, pieceEnd);
    done = Math.max(done, pieceEnd);
    return kept;
  });
}

/** Removes each secret, also in the forms a server may echo it in. Call it before `clip`. */
export function redact(text: string, secrets: readonly string[]): string {
  return redactPieces([text], secrets)[0]!;
}

/** "1 agent", "1,200 agents". */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** `at`, or one less where `at` is inside a surrogate pair. */
export function characterStart(text: string, at: number): number {
  return at > 0 && (text.codePointAt(at - 1) ?? 0) > 0xffff ? at - 1 : at;
}

/** Between two letters, where no token reaches across a space. */
const WORD_BREAK = /(?<=\p{L}) (?=\p{L})/gu;

/** The first space between two words from `offset` on, or else the end of the text. */
export function nextWordBreak(text: string, offset: number): number {
  WORD_BREAK.lastIndex = offset;
  return WORD_BREAK.exec(text)?.index ?? text.length;
}
