import { sumOf } from "../../shared/collections.ts";
import { readContent, readTokenIds } from "../../shared/content/forms/read.ts";
import { leftOut, type MediaFacts } from "../../shared/content/media.ts";
import type { Content, Fields } from "../../shared/content/request.ts";
import type { PromptBody } from "../api/target.ts";
import type { Prompt, Turn } from "./prompt_source.ts";

/** A stretch of a prompt's JSON. */
export interface Part {
  readonly maxBytes: number;
  write(buffer: Uint8Array, offset: number): number;
}

/** Below this, a loop is faster than the call of `set`. */
const SHORT_BYTES = 12;

export class Bytes implements Part {
  readonly #bytes: Uint8Array;
  readonly maxBytes: number;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.maxBytes = bytes.length;
  }

  write(buffer: Uint8Array, offset: number): number {
    const bytes = this.#bytes;
    if (bytes.length > SHORT_BYTES) buffer.set(bytes, offset);
    else for (let at = 0; at < bytes.length; at++) buffer[offset + at] = bytes[at]!;
    return offset + bytes.length;
  }
}

/** The base64 of one image, clip or video. Requests share its chunks. */
export class Payload implements Part {
  readonly maxBytes: number;

  constructor(readonly chunks: readonly Uint8Array[]) {
    this.maxBytes = sumOf(chunks, (chunk) => chunk.length);
  }

  write(buffer: Uint8Array, offset: number): number {
    return writeAll(this.chunks.map((chunk) => new Bytes(chunk)), buffer, offset);
  }
}

/** JSON with media in it. */
export class Illustrated implements Part {
  readonly parts: readonly Part[];
  readonly maxBytes: number;

  /** Each `mark` in the JSON gives way to the next payload. */
  constructor(json: string, mark: string, payloads: readonly Payload[]) {
    this.parts = json.split(mark)
      .flatMap((text, nth) => nth === 0 ? [literal(text)] : [payloads[nth - 1]!, literal(text)]);
    this.maxBytes = sizeOf(this.parts);
  }

  write(buffer: Uint8Array, offset: number): number {
    return writeAll(this.parts, buffer, offset);
  }
}

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export function literal(json: string): Bytes {
  return new Bytes(encoder.encode(json));
}

/** The inside of a JSON string. Servers refuse lone surrogates, so those become U+FFFD. */
export function escaped(text: string): string {
  return JSON.stringify(text.toWellFormed()).slice(1, -1);
}

export function utf8Length(text: string): number {
  return encoder.encode(text).length;
}

interface PromptFacts {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly exact: boolean;
  readonly truncated: boolean;
  readonly line?: number;
  readonly reused?: boolean;
  readonly keepsRecorded?: boolean;
  readonly session?: string;
  readonly turn?: Turn;
  readonly turnNumber?: number | undefined;
  readonly idealCachedTokens?: number | undefined;
  readonly inputs?: number;
  readonly hasGrammar?: boolean | undefined;
  readonly fields?: Fields | undefined;
  readonly media?: readonly MediaFacts[] | undefined;
}

export class JoinedPrompt implements Prompt {
  readonly #parts: readonly Part[];
  readonly maxBytes: number;
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly exact: boolean;
  readonly truncated: boolean;
  readonly line: number | null;
  readonly hasGrammar: boolean | undefined;
  readonly fields: Fields | undefined;
  readonly reused: boolean;
  readonly keepsRecorded: boolean | undefined;
  readonly session: string | null;
  readonly turn: Turn | null;
  readonly turnNumber: number | undefined;
  readonly idealCachedTokens: number | undefined;
  readonly inputs: number | undefined;
  readonly media: readonly MediaFacts[] | undefined;

  constructor(parts: readonly Part[], facts: PromptFacts) {
    this.#parts = facts.media
      ? parts.flatMap((part) => part instanceof Illustrated ? part.parts : part)
      : parts;
    this.maxBytes = sizeOf(parts);
    this.inputTokens = facts.inputTokens;
    this.outputTokens = facts.outputTokens;
    this.exact = facts.exact;
    this.truncated = facts.truncated;
    this.hasGrammar = facts.hasGrammar;
    this.fields = facts.fields;
    this.line = facts.line ?? null;
    this.reused = facts.reused ?? false;
    this.keepsRecorded = facts.keepsRecorded;
    this.session = facts.session ?? null;
    this.turn = facts.turn ?? null;
    this.turnNumber = facts.turnNumber;
    this.idealCachedTokens = facts.idealCachedTokens;
    this.inputs = facts.inputs;
    this.media = facts.media;
  }

  write(buffer: Uint8Array, offset: number): number {
    return writeAll(this.#parts, buffer, offset);
  }

  pieces(): Uint8Array[] {
    const pieces: Uint8Array[] = [];
    let from = 0;
    for (const [at, part] of this.#parts.entries()) {
      if (!(part instanceof Payload)) continue;
      pieces.push(bytesOf(this.#parts.slice(from, at)), ...part.chunks);
      from = at + 1;
    }
    return [...pieces, bytesOf(this.#parts.slice(from))];
  }

  brief(): PromptBody {
    if (this.media === undefined) return this;
    const parts = this.#parts.map((part) =>
      part instanceof Payload ? literal(leftOut(part.maxBytes)) : part
    );
    const write = (buffer: Uint8Array, offset: number): number => writeAll(parts, buffer, offset);
    return { ...this, maxBytes: sizeOf(parts), write };
  }
}

function sizeOf(parts: readonly Part[]): number {
  let size = 0;
  for (const part of parts) size += part.maxBytes;
  return size;
}

function writeAll(parts: readonly Part[], buffer: Uint8Array, offset: number): number {
  let end = offset;
  for (const part of parts) end = part.write(buffer, end);
  return end;
}

function bytesOf(parts: readonly Part[]): Uint8Array {
  const buffer = new Uint8Array(sizeOf(parts));
  return buffer.subarray(0, writeAll(parts, buffer, 0));
}

export function textOf(parts: readonly Part[]): string {
  return decoder.decode(bytesOf(parts));
}

/** The fields of a prompt's JSON. */
export function fieldsOf(...parts: Part[]): Fields {
  return JSON.parse(`{${textOf(parts)}}`);
}

/** Reads a prompt back from the bytes it would send, but for those of its media. */
export function contentOf(body: PromptBody): Content {
  return readContent(fieldsOf(body.brief?.() ?? body));
}

/** As `contentOf`, but token ids stay numbers. */
export function sentOf(body: PromptBody): Content | number[] {
  const fields = fieldsOf(body.brief?.() ?? body);
  return readTokenIds(fields) ?? readContent(fields);
}
