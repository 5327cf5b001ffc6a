// The library's own readers hold a whole row group, and pyarrow puts a million rows in one. So its
// page decoder is driven from here, and memory follows the size of a page.
import type { ColumnMetaData, SchemaTree } from "hyparquet";
import { parquetHeader } from "hyparquet/src/column.js";
import { convert } from "hyparquet/src/convert.js";
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from "hyparquet/src/schema.js";
import { ScratchFile } from "../../io/random_access.ts";
import type { ParquetFile } from "./parquet_file.ts";
import {
  canGoToDisk,
  checkSum,
  CODECS,
  type Decoder,
  type PackedPage,
  type Page,
  type PageHeader,
  pageInMemory,
  pageOnDisk,
  StoredValue,
  valuesOf,
} from "./parquet_page.ts";
import { PARSERS, valueReading } from "./parquet_values.ts";

/** What a value takes in memory besides its bytes, roughly. */
const VALUE_BYTES = 16;
/** A page's header holds its smallest and largest value, so it has no fixed length. */
const HEADER_BYTES = [2 ** 10, 2 ** 16, 2 ** 25];

/** Rows of one column, in the form that the library assembles. */
interface ColumnRows {
  skipped: 0;
  data: [unknown[]];
  definitionLevels: Uint8Array;
  repetitionLevels: Uint8Array;
}

export type Place = "memory" | "disk";

/** Where the pages of a row group's columns are held. */
export interface PageRoom {
  /** A larger page goes to disk, if it is of a kind that can. */
  readonly largePageBytes: number;
  /** Takes room before a page is unpacked, until the result is disposed of. Throws to refuse it. */
  hold(place: Place, bytes: number): Disposable;
}

/** One leaf column of one row group, read a page at a time. */
export class ParquetColumn {
  readonly #file: ParquetFile;
  readonly #room: PageRoom;
  readonly #decoder: Decoder;
  readonly #finish: (value: unknown) => unknown;
  readonly #definedLevel: number;
  readonly #isRepeated: boolean;
  readonly #end: number;
  #position: number;
  #dictionary: Page["data"];
  readonly #heldForDictionary = new DisposableStack();
  #heldForPage = new DisposableStack();
  /** The page in hand, with the next of its entries and of its values. */
  #page: Page = { skipped: 0 };
  #entries = 0;
  #entry = 0;
  #value = 0;
  /** The values and levels of the rows that `passRow` has read since the last `take`. */
  #values: unknown[] = [];
  #definitions: number[] = [];
  #repetitions: number[] = [];
  /** The size of the row that is being passed. Set it to 0 to begin the next. */
  rowBytes = 0;

  constructor(file: ParquetFile, chunk: ColumnMetaData, schemaPath: SchemaTree[], room: PageRoom) {
    const { element, finish } = valueReading(schemaPath);
    const { type, codec, path_in_schema: pathInSchema } = chunk;
    this.#file = file;
    this.#room = room;
    this.#finish = finish;
    this.#decoder = {
      ...{ type, codec, pathInSchema, schemaPath, element },
      ...{ parsers: PARSERS, compressors: CODECS, utf8: false },
    };
    this.#definedLevel = getMaxDefinitionLevel(schemaPath);
    this.#isRepeated = getMaxRepetitionLevel(schemaPath) > 0;
    const starts = [chunk.dictionary_page_offset, chunk.data_page_offset].filter(Boolean);
    this.#position = Math.min(...starts.map(Number));
    this.#end = this.#position + Number(chunk.total_compressed_size);
  }

  [Symbol.dispose](): void {
    this.#heldForPage.dispose();
    this.#heldForDictionary.dispose();
  }

  async hasMore(): Promise<boolean> {
    while (this.#entry === this.#entries && this.#position < this.#end) await this.readPage();
    return this.#entry < this.#entries;
  }

  /** Passes the row, or stops once it is over `mostBytes`. False if it needs `readPage` to go on. */
  passRow(mostBytes: number): boolean {
    const { data, definitionLevels, repetitionLevels } = this.#page;
    while (this.#entry < this.#entries) {
      const repetition = repetitionLevels?.[this.#entry] ?? 0;
      if (this.rowBytes > 0 && repetition === 0) return true;
      const level = definitionLevels?.[this.#entry] ?? this.#definedLevel;
      if (definitionLevels) {
        this.#definitions.push(level);
        this.#repetitions.push(repetition);
      }
      this.#entry++;
      this.rowBytes += VALUE_BYTES;
      if (level === this.#definedLevel) this.#passValue(data![this.#value++], mostBytes);
      if (!this.#isRepeated || this.rowBytes > mostBytes) return true;
    }
    // A list may go on in the next page.
    if (this.#position < this.#end) return false;
    if (this.rowBytes === 0) throw new Error("a column has fewer rows than the footer says");
    return true;
  }

  #passValue(value: unknown, mostBytes: number): void {
    if (value === undefined) throw new Error("a page lacks a value");
    const isStored = value instanceof StoredValue;
    if (isStored || value instanceof Uint8Array) this.rowBytes += value.length;
    if (this.rowBytes > mostBytes) return;
    this.#values.push(isStored ? value.file.read(value.start, value.length) : value);
  }

  /** The rows passed since the last call. */
  take(): ColumnRows {
    const rows: ColumnRows = {
      skipped: 0,
      data: [this.#values.map((value) => value === null ? null : this.#finish(value))],
      definitionLevels: new Uint8Array(this.#definitions),
      repetitionLevels: new Uint8Array(this.#repetitions),
    };
    [this.#values, this.#definitions, this.#repetitions] = [[], [], []];
    return rows;
  }

  #readHeader(): PageHeader {
    const left = this.#end - this.#position;
    for (const length of HEADER_BYTES) {
      const { buffer } = this.#file.read(this.#position, Math.min(length, left));
      const reader = { view: new DataView(buffer), offset: 0 };
      try {
        const header = parquetHeader(reader);
        this.#position += reader.offset;
        return header;
      } catch {
        if (length >= left) break;
      }
    }
    throw new Error("a page has no valid header");
  }

  async readPage(): Promise<void> {
    const header = this.#readHeader();
    const { compressed_page_size: packedBytes, uncompressed_page_size: unpackedBytes } = header;
    const count = valuesOf(header)?.num_values ?? -1;
    const start = this.#position;
    this.#position += packedBytes;
    if (!(count >= 0 && unpackedBytes >= 0 && packedBytes >= 0 && this.#position <= this.#end)) {
      throw new Error("a page has no valid header");
    }
    this.#page = { skipped: 0 };
    this.#heldForPage.dispose();
    this.#heldForPage = new DisposableStack();

    const isDictionary = header.type === "DICTIONARY_PAGE";
    const held = isDictionary ? this.#heldForDictionary : this.#heldForPage;
    const bytes = Math.max(packedBytes, unpackedBytes);
    const goesToDisk = bytes > this.#room.largePageBytes && canGoToDisk(header, this.#decoder);
    held.use(this.#room.hold("memory", count * VALUE_BYTES));
    held.use(this.#room.hold(goesToDisk ? "disk" : "memory", bytes));
    const packed: PackedPage = {
      header,
      read: (at, length) => this.#file.read(start + at, length),
    };
    checkSum(packed);
    const page = goesToDisk
      ? await pageOnDisk(packed, this.#decoder, held.use(new ScratchFile()))
      : pageInMemory(packed, this.#decoder, this.#dictionary);
    if (isDictionary) this.#dictionary = convert(page.data!, this.#decoder);
    else [this.#page, this.#entries, this.#entry, this.#value] = [page, count, 0, 0];
  }
}
