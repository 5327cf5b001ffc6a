// pyarrow ends a page only after 1,024 values, so one of documents or images takes hundreds of
// megabytes. Such a page is unpacked to disk, and each of its values is read when its row is.
import { Buffer } from "node:buffer";
import { pipeline, Readable, type Transform } from "node:stream";
import { setImmediate } from "node:timers/promises";
import zlib from "node:zlib";
import type { CompressionCodec, Compressors } from "hyparquet";
import { compressors, decompressLz4, decompressLz4Raw } from "hyparquet-compressors";
import { type parquetHeader, readPage } from "hyparquet/src/column.js";
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from "hyparquet/src/schema.js";
import type { RandomAccess, ScratchFile } from "../../io/random_access.ts";
import { MEGABYTE } from "../../io/text_file.ts";
import { snappyPieces } from "./snappy_pieces.ts";

export type Decoder = Parameters<typeof readPage>[2];
export type Page = ReturnType<typeof readPage>;
export type PageHeader = ReturnType<typeof parquetHeader>;

/** A page as the file holds it, after its header. */
export interface PackedPage extends RandomAccess {
  readonly header: PageHeader;
}

/** Stands for a value that is on disk. */
export class StoredValue {
  constructor(readonly file: RandomAccess, readonly start: number, readonly length: number) {}
}

/** What comes before each value of text or bytes, and before each kind of level. */
const LENGTH_BYTES = 4;

function native(
  unpack: (packed: Uint8Array, options: { maxOutputLength: number }) => Uint8Array,
): Compressors["GZIP"] {
  return (packed, length) => unpack(packed, { maxOutputLength: Math.max(1, length) });
}

/** The library fails on an empty page, such as the dictionary of a column of nulls. */
function bareLz4(packed: Uint8Array, length: number): Uint8Array {
  return length === 0 ? new Uint8Array() : decompressLz4Raw(packed, length);
}

/** Hadoop puts lengths before the block and fastparquet does not. The library can mistake the two. */
function olderLz4(packed: Uint8Array, length: number): Uint8Array {
  try {
    return decompressLz4(packed, length);
  } catch {
    return bareLz4(packed, length);
  }
}

/**
 * The runtime's codecs are faster than the library's, verify checksums, and stop at the stated
 * length.
 */
export const CODECS: Compressors = {
  ...compressors,
  GZIP: native(zlib.gunzipSync),
  BROTLI: native(zlib.brotliDecompressSync),
  ZSTD: native(zlib.zstdDecompressSync),
  LZ4: olderLz4,
  LZ4_RAW: bareLz4,
};

const STREAMS: Partial<Record<CompressionCodec, (options: { chunkSize: number }) => Transform>> = {
  GZIP: zlib.createGunzip,
  BROTLI: zlib.createBrotliDecompress,
  ZSTD: zlib.createZstdDecompress,
};

function* piecesOf(bytes: RandomAccess, length: number): Generator<Uint8Array> {
  for (let at = 0; at < length; at += MEGABYTE) {
    yield bytes.read(at, Math.min(MEGABYTE, length - at));
  }
}

export function checkSum(page: PackedPage): void {
  const { crc, compressed_page_size: length } = page.header;
  if (crc === undefined) return;
  const found = piecesOf(page, length).reduce((sum, piece) => zlib.crc32(piece, sum), 0);
  if (found !== crc >>> 0) throw new Error("a page's checksum is wrong");
}

/** The parts of a header that its three kinds have in common. */
export function valuesOf(header: PageHeader): { num_values: number; encoding: string } | undefined {
  return header.data_page_header ?? header.data_page_header_v2 ?? header.dictionary_page_header;
}

export function canGoToDisk(header: PageHeader, { type, codec, element }: Decoder): boolean {
  const isPlain = header.type === "DICTIONARY_PAGE" || valuesOf(header)?.encoding === "PLAIN";
  const isStreamed = codec === "UNCOMPRESSED" || codec === "SNAPPY" || codec in STREAMS;
  const needsConverting = (element.logical_type ?? element.converted_type) !== undefined;
  return type === "BYTE_ARRAY" && isPlain && isStreamed && !needsConverting;
}

export function pageInMemory(page: PackedPage, decoder: Decoder, dictionary?: Page["data"]): Page {
  const { buffer, byteOffset, length } = page.read(0, page.header.compressed_page_size);
  const reader = { view: new DataView(buffer, byteOffset, length), offset: 0 };
  return readPage(reader, page.header, decoder, dictionary, 0);
}

function unpackedPieces(
  packed: RandomAccess,
  length: number,
  codec: CompressionCodec,
  unpacked: RandomAccess,
): Iterable<Uint8Array> | AsyncIterable<Uint8Array> {
  if (codec === "SNAPPY") return snappyPieces(packed, length, unpacked);
  const stream = STREAMS[codec]?.({ chunkSize: MEGABYTE });
  if (!stream) return piecesOf(packed, length);
  // Iterating receives the pipeline's error, so its callback has nothing to do.
  const source = Readable.from(piecesOf(packed, length), { highWaterMark: 1 });
  return pipeline(source, stream, (): void => {});
}

/** Unpacks all but the first `skipped` bytes. */
async function unpack(
  page: PackedPage,
  skipped: number,
  codec: CompressionCodec,
  to: ScratchFile,
): Promise<void> {
  const { compressed_page_size: packedBytes, uncompressed_page_size: unpackedBytes } = page.header;
  const rest: RandomAccess = { read: (start, length) => page.read(skipped + start, length) };
  for await (const piece of unpackedPieces(rest, packedBytes - skipped, codec, to)) {
    to.append(piece);
    if (skipped + to.length > unpackedBytes) break;
    await setImmediate();
  }
  if (skipped + to.length !== unpackedBytes) {
    throw new Error("a page is not as long as its header says");
  }
}

/** The next `count` of the values that follow each other from `start`, or as many as there are. */
function storedValues(file: ScratchFile, start: number, count: number): StoredValue[] {
  const values: StoredValue[] = [];
  for (let at = start; values.length < count && at < file.length;) {
    const { buffer, byteOffset } = file.read(at, LENGTH_BYTES);
    const length = new DataView(buffer).getUint32(byteOffset, true);
    values.push(new StoredValue(file, at + LENGTH_BYTES, length));
    at += LENGTH_BYTES + length;
  }
  return values;
}

/** The page with a StoredValue for each value. They last as long as `file`. */
export async function pageOnDisk(
  page: PackedPage,
  decoder: Decoder,
  file: ScratchFile,
): Promise<Page> {
  const { header } = page;
  const { schemaPath } = decoder;
  const count = valuesOf(header)!.num_values;
  // A page of version 2 has its levels before the packed part, and one of version 1 inside it.
  const second = header.data_page_header_v2;
  const outside = second
    ? second.repetition_levels_byte_length + second.definition_levels_byte_length
    : 0;
  const codec = second?.is_compressed === false ? "UNCOMPRESSED" : decoder.codec;
  if (header.uncompressed_page_size > outside) await unpack(page, outside, codec, file);
  if (header.type === "DICTIONARY_PAGE") return { skipped: 0, data: storedValues(file, 0, count) };

  const levelKinds = [getMaxRepetitionLevel(schemaPath), getMaxDefinitionLevel(schemaPath)];
  const last = storedValues(file, 0, second ? 0 : levelKinds.filter(Boolean).length).at(-1);
  const inside = last ? last.start + last.length : 0;
  const values = storedValues(file, inside, count);
  // The library reads the levels, from a page that holds each value's number in place of the value.
  const numbers = new Uint8Array(Int32Array.from(values.keys()).buffer);
  const small = Buffer.concat([page.read(0, outside), file.read(0, inside), numbers]);
  const sizes = { compressed_page_size: small.length, uncompressed_page_size: small.length };
  const { data, ...levels } = pageInMemory(
    { header: { ...header, ...sizes }, read: () => new Uint8Array(small) },
    { ...decoder, type: "INT32", codec: "UNCOMPRESSED" },
  );
  const numbered = data as ArrayLike<number | null>;
  return { ...levels, data: Array.from(numbered, (at) => at === null ? null : values[at]) };
}
