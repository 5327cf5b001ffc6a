import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import { characterStart } from "../../shared/text.ts";
import { runAtOnce } from "./time_slicer.ts";

/** Text that tokenizers tend to disagree on: digits, code, indentation and other scripts. */
export const PROBE_TEXT = "Benchmarking isn't hard: 1234567 requests, 89.5% done (so far). " +
  'She said "naïve café" twice!\n\n    if (x_1 >= y) { return items[0]; }\n\tÜber straße  wide ' +
  "привет мир, 数据中心的延迟 こんにちは 🙂🚀 end. Tokenization, internationally speaking, varies.";

/** A word that is one token everywhere. Text is counted after it, as if in mid-sentence. */
export const ANCHOR = "the";

/**
 * A multiple of 3 and of 128, so that a window's edge falls between tokens in a run of digits or of
 * one repeated character.
 */
const WINDOW = 1536;
const WINDOW_CONTEXT = WINDOW / 8;
const CACHE_CHARACTERS = 4_000_000;
const ENTRY_CHARACTERS = 24;
const PIECES_BETWEEN_PAUSES = 256;
/** The first texts, up to this much, are also encoded whole to check the cache against. */
const AUDIT_CHARACTERS = 8000;

const KIND = { unknown: 0, other: 1, word: 2, stop: 3, space: 4 } as const;
const kinds = new Uint8Array(2 ** 16);

function kindOf(code: number): number {
  if (kinds[code] !== KIND.unknown) return kinds[code]!;
  const character = String.fromCharCode(code);
  if (/[\p{L}\d]/u.test(character)) return kinds[code] = KIND.word;
  if (character === " ") return kinds[code] = KIND.space;
  return kinds[code] = ".,;:!?".includes(character) ? KIND.stop : KIND.other;
}

/** The next place that no token reaches across: before a word's space, or before its punctuation. */
function pieceEnd(text: string, start: number): number {
  let before = kindOf(text.charCodeAt(start));
  for (let at = start + 1; at < text.length - 1; at++) {
    const kind = kindOf(text.charCodeAt(at));
    if (kind === KIND.stop && before === KIND.word) return at;
    const follows = before === KIND.word || before === KIND.stop;
    if (kind === KIND.space && follows && kindOf(text.charCodeAt(at + 1)) === KIND.word) return at;
    before = kind;
  }
  return text.length;
}

/** Counts tokens piece by piece, remembering each piece: most words of a dataset repeat. */
export class PieceCounter {
  /** Rises whenever a long stretch without spaces was counted in windows, which can be off by one. */
  approximations = 0;
  readonly #tokenizer: Tokenizer;
  readonly #keepsEnd: boolean;
  readonly #cache = new Map<string, number>();
  /** What a piece is counted after: nothing, unless the tokenizer treats a text's start apart. */
  readonly #lead: string;
  readonly #leadTokens: number;
  #cachedCharacters = 0;
  #unaudited = AUDIT_CHARACTERS;
  #additive = true;

  /**
   * With `keepsEnd`, windows are aligned to the end of a text, so that they are still cached after
   * its start has been cut off.
   */
  constructor(tokenizer: Tokenizer, keepsEnd = false) {
    this.#tokenizer = tokenizer;
    this.#keepsEnd = keepsEnd;
    const standsAlone = [" of", " 1", ",", ".x"].every((piece) =>
      tokenizer.encode(ANCHOR + piece).join() ===
        [...tokenizer.encode(ANCHOR), ...tokenizer.encode(piece)].join()
    );
    this.#lead = standsAlone ? "" : ANCHOR;
    this.#leadTokens = this.#encode(this.#lead);
    runAtOnce(this.count(PROBE_TEXT));
  }

  *count(text: string): Generator<void, number> {
    if (!this.#additive) return this.#encode(text);
    const tokens = yield* this.#sum(text);
    if (text.length > Math.min(this.#unaudited, WINDOW)) return tokens;
    this.#unaudited -= text.length;
    const whole = this.#encode(text);
    this.#additive = whole === tokens;
    return whole;
  }

  *#sum(text: string): Generator<void, number> {
    let tokens = 0;
    for (let start = 0, pieces = 1; start < text.length; pieces++) {
      const end = pieceEnd(text, start);
      const piece = text.slice(start, end);
      if (piece.length > WINDOW) {
        tokens += yield* this.#windowed(start > 0 ? this.#lead : "", piece);
      } else tokens += start > 0 ? this.#following(piece) : this.#alone(piece);
      if (piece.length > WINDOW_CONTEXT || pieces % PIECES_BETWEEN_PAUSES === 0) yield;
      start = end;
    }
    return tokens;
  }

  /** Each window counts for what it adds to the text just before it. */
  *#windowed(lead: string, piece: string): Generator<void, number> {
    this.approximations++;
    let tokens = 0;
    let context = lead;
    let start = 0;
    let edge = this.#keepsEnd ? piece.length % WINDOW || WINDOW : WINDOW;
    for (; start < piece.length; edge += WINDOW) {
      const end = characterStart(piece, edge);
      tokens += this.#alone(context + piece.slice(start, end)) - this.#alone(context);
      context = piece.slice(characterStart(piece, Math.max(0, end - WINDOW_CONTEXT)), end);
      start = end;
      yield;
    }
    return tokens;
  }

  #following(piece: string): number {
    return this.#cache.get(piece) ??
      this.#remember(piece, this.#encode(this.#lead + piece) - this.#leadTokens);
  }

  /** Keyed apart from following pieces, which start with a space or punctuation. */
  #alone(text: string): number {
    const key = `^${text}`;
    return this.#cache.get(key) ?? this.#remember(key, this.#encode(text));
  }

  #remember(key: string, tokens: number): number {
    this.#cachedCharacters += key.length + ENTRY_CHARACTERS;
    if (this.#cachedCharacters > CACHE_CHARACTERS) {
      this.#cache.clear();
      this.#cachedCharacters = 0;
    }
    // A slice would keep its whole row alive; joining first makes a copy.
    this.#cache.set(` ${key}`.slice(1), tokens);
    return tokens;
  }

  #encode(text: string): number {
    return text === "" ? 0 : this.#tokenizer.encode(text).length;
  }
}
