import { Buffer, isAscii } from "node:buffer";
import { pipeline, Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { sumOf } from "../../shared/collections.ts";
import { messageOf } from "../../shared/errors.ts";
import { decode, decoderFor, EncodingError } from "./encoding.ts";
import { fileError, readError } from "./files.ts";
import { FileChanged, watchForChange } from "./steady_file.ts";

export const MEGABYTE = 2 ** 20;
const PIECE_BYTES = 64 * 1024;
const SNIFFED_BYTES = 4096;
const LFS_POINTER = "version https://git-lfs.github.com/spec/";

/** Told a file's encoding, and told again if what began as ASCII turns out to be more. */
export type OnEncoding = (path: string, encoding: string) => void;

export function countLineEnds(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at !== -1; at = text.indexOf("\n", at + 1)) count++;
  return count;
}

/**
 * Reads ahead until `enough` accepts the pieces so far, and returns them with the unconsumed
 * stream. The caller must finish or end `source`.
 */
export async function peek<T>(
  source: AsyncGenerator<T>,
  enough: (head: T[]) => boolean,
): Promise<{ head: T[]; all: AsyncGenerator<T> }> {
  const head: T[] = [];
  while (!enough(head)) {
    const next = await source.next();
    if (next.done) break;
    head.push(next.value);
  }
  async function* replay(): AsyncGenerator<T> {
    yield* head;
    yield* source;
  }
  return { head, all: replay() };
}

export function totalLength(pieces: readonly { length: number }[]): number {
  return sumOf(pieces, (piece) => piece.length);
}

async function* fileBytes(path: string): AsyncGenerator<Uint8Array> {
  using file = await Deno.open(path);
  const checkUnchanged = watchForChange(file);
  while (true) {
    const buffer = new Uint8Array(PIECE_BYTES);
    const length = await file.read(buffer);
    checkUnchanged();
    if (length === null) return;
    yield buffer.subarray(0, length);
  }
}

async function* gunzip(packed: AsyncGenerator<Uint8Array>): AsyncGenerator<Uint8Array> {
  // Iterating receives the pipeline's error, so its callback has nothing to do.
  const unpacked = pipeline(
    Readable.from(packed, { highWaterMark: 1 }),
    createGunzip({ chunkSize: PIECE_BYTES }),
    (): void => {},
  );
  try {
    yield* unpacked;
  } catch (error) {
    if (error instanceof FileChanged) throw error;
    throw new EncodingError(
      `is a gzip file that is cut off or damaged (${messageOf(error)}). Copy or download it again.`,
    );
  }
}

async function* decoded(
  file: AsyncGenerator<Uint8Array>,
  onEncoding: (encoding: string) => void,
): AsyncGenerator<string> {
  const enough = (head: Uint8Array[]): boolean => totalLength(head) >= SNIFFED_BYTES;
  const raw = await peek(file, enough);
  const zipped = Buffer.concat(raw.head).toString("hex", 0, 2) === "1f8b";
  const source = zipped ? gunzip(raw.all) : raw.all;
  const next = async (): Promise<Buffer> => Buffer.concat((await peek(source, enough)).head);
  try {
    let bytes = await next();
    const start = bytes.toString("latin1", 0, SNIFFED_BYTES);
    if (start.startsWith(LFS_POINTER)) {
      throw new EncodingError("is a Git LFS pointer, not the data. Fetch that with git lfs pull.");
    }
    let decoder: TextDecoder | null = null;
    // UTF-16, archives and documents may consist of ASCII bytes too.
    let doubtful = /^%PDF|[^\t-\xff]/.test(start);
    onEncoding("ascii");
    for (; bytes.length > 0; bytes = await next(), doubtful = false) {
      if (decoder === null && (doubtful || !isAscii(bytes))) {
        // The first accent may be cut in two by the end of the piece.
        bytes = Buffer.concat([bytes, await next()]);
        decoder = await decoderFor(bytes);
        onEncoding(decoder.encoding);
      }
      yield decoder ? decode(decoder, bytes) : bytes.toString();
    }
    if (decoder) yield decode(decoder, bytes, true);
  } finally {
    await source.return(undefined);
  }
}

/**
 * A file's text in pieces, however it was saved: gzipped or not; UTF-8, UTF-16 or Windows-1252.
 * There is no byte-order mark and every line ends in "\n". Any fault is an InputError.
 */
export async function* streamText(
  path: string,
  onEncoding?: OnEncoding,
): AsyncGenerator<string> {
  const file = fileBytes(path);
  let line = 1;
  let redundant: string | null = "\ufeff";
  try {
    for await (const piece of decoded(file, (encoding) => onEncoding?.(path, encoding))) {
      if (piece === "") continue;
      const rest = piece[0] === redundant ? piece.slice(1) : piece;
      redundant = piece.endsWith("\r") ? "\n" : null;
      const text = rest.includes("\r") ? rest.replace(/\r\n?/g, "\n") : rest;
      line += countLineEnds(text);
      yield text;
      // Cached reads and unpacking can run on and on without giving timers a turn.
      await setImmediate();
    }
  } catch (error) {
    if (!(error instanceof EncodingError)) throw readError(path, error);
    const at = error.before === null ? null : line + countLineEnds(error.before);
    throw fileError(path, at, error.message);
  } finally {
    await file.return(undefined);
  }
}

/** The whole of `streamText`. A file of more than `maxMegabytes` of text is an InputError. */
export async function readText(
  path: string,
  maxMegabytes: number,
  onEncoding?: OnEncoding,
): Promise<string> {
  let text = "";
  for await (const piece of streamText(path, onEncoding)) {
    text += piece;
    if (text.length > maxMegabytes * MEGABYTE) {
      throw fileError(path, null, `is over the limit of ${maxMegabytes} MB for this kind of file.`);
    }
  }
  return text;
}
