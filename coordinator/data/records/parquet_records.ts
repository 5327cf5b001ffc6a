import { setImmediate } from "node:timers/promises";
import { parquetSchema, type RowGroup, type SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { getPhysicalColumns, getTreePath, isFlatColumn } from "hyparquet/src/schema.js";
import { fileError } from "../../io/files.ts";
import { MEGABYTE } from "../../io/text_file.ts";
import { type PageRoom, ParquetColumn, type Place } from "./parquet_column.ts";
import { ParquetFile } from "./parquet_file.ts";
import { InvalidText, PARSERS, tidied } from "./parquet_values.ts";
import { MAX_ROW_CHARACTERS, type Records, shown, type SourceRecord } from "./source_record.ts";

/** Of a row group, one page of each column is held at a time, with the column's dictionary. */
const MAX_HELD_GIGABYTES: Record<Place, number> = { memory: 1, disk: 16 };
const LARGE_PAGE_BYTES = 16 * MEGABYTE;
const BATCH_BYTES = 128 * 1024;

class RowGroupReader implements PageRoom {
  readonly #path: string;
  readonly #schema: SchemaTree;
  readonly #columns = new Map<string, ParquetColumn>();
  readonly #heldBytes: Record<Place, number> = { memory: 0, disk: 0 };
  readonly #end: number;

  /** `row` is the number of the row that is read next, from 1. */
  constructor(
    file: ParquetFile,
    schema: SchemaTree,
    group: RowGroup,
    public row: number,
    readonly largePageBytes: number,
  ) {
    this.#path = file.path;
    this.#schema = schema;
    this.#end = row + Number(group.num_rows);
    for (const { meta_data: chunk } of group.columns) {
      const names = chunk!.path_in_schema;
      const name = names.join(".");
      if (this.#columns.has(name)) {
        throw fileError(file.path, null, `two columns are named ${shown(name)}; rename one.`);
      }
      const path = getTreePath(schema, names);
      this.#columns.set(name, new ParquetColumn(file, chunk!, path, this));
    }
    if (this.#columns.size === 0 || this.#columns.size !== getPhysicalColumns(schema).length) {
      throw new Error("a row group lacks a column");
    }
  }

  [Symbol.dispose](): void {
    for (const column of this.#columns.values()) column[Symbol.dispose]();
  }

  async *batches(): Records {
    while (this.row < this.#end) {
      const first = this.row;
      try {
        for (let bytes = 0; bytes < BATCH_BYTES && this.row < this.#end; this.row++) {
          bytes += await this.#passRow();
        }
      } catch (error) {
        if (this.row > first) yield this.#records(first);
        throw error;
      }
      yield this.#records(first);
    }
    for (const column of this.#columns.values()) {
      if (await column.hasMore()) throw new Error("a column has more rows than the footer says");
    }
  }

  hold(place: Place, bytes: number): Disposable {
    const limit = MAX_HELD_GIGABYTES[place];
    if ((this.#heldBytes[place] += bytes) <= limit * 1024 * MEGABYTE) {
      return { [Symbol.dispose]: (): void => void (this.#heldBytes[place] -= bytes) };
    }
    throw fileError(
      this.#path,
      null,
      `the pages that hold row ${this.row} are over the limit of ${limit} GB of ${place}, ` +
        "unpacked. Write the file with smaller row groups, as with pyarrow's row_group_size=100.",
    );
  }

  async #passRow(): Promise<number> {
    let bytes = 0;
    for (const column of this.#columns.values()) {
      column.rowBytes = 0;
      while (!column.passRow(MAX_ROW_CHARACTERS - bytes)) await column.readPage();
      bytes += column.rowBytes;
      if (bytes <= MAX_ROW_CHARACTERS) continue;
      const limit = `${MAX_ROW_CHARACTERS / MEGABYTE} MB`;
      const remedy = "Write the file without it, or without the columns that are not sent.";
      throw fileError(this.#path, null, `row ${this.row} is over the limit of ${limit}. ${remedy}`);
    }
    return bytes;
  }

  /** The rows from `first` up to the one that is read next. */
  #records(first: number): SourceRecord[] {
    const count = this.row - first;
    const leaves = new Map(this.#columns.entries().map(([name, column]) => [name, column.take()]));
    const { children } = this.#schema;
    const cells = children.map((column): unknown[] =>
      isFlatColumn([this.#schema, column])
        ? leaves.get(column.element.name)!.data[0]
        : assembleColumn(column, leaves, PARSERS, 0, count)
    );
    return Array.from({ length: count }, (_, index): SourceRecord => {
      const value: Record<string, unknown> = {};
      const line = first + index;
      for (let at = 0; at < children.length; at++) {
        const { name } = children[at]!.element;
        try {
          value[name] = tidied(cells[at]![index]);
        } catch (error) {
          if (!(error instanceof InvalidText)) throw error;
          return { line, unit: "row", problem: `the text in ${shown(name)} is not valid UTF-8` };
        }
      }
      return { line, unit: "row", value };
    });
  }
}

/**
 * A Parquet file's rows, with the values that JSON would hold: a time as ISO 8601 text, and an
 * integer that no double holds as its digits. Only binary data differs, which is a Uint8Array.
 */
export async function* parquetRecords(
  path: string,
  largePageBytes: number = LARGE_PAGE_BYTES,
): Records {
  using file = new ParquetFile(path);
  let reader: RowGroupReader | undefined;
  try {
    const footer = file.footer();
    const schema = parquetSchema(footer);
    for (const group of footer.row_groups.filter(({ num_rows }) => num_rows > 0)) {
      using own: RowGroupReader = new RowGroupReader(
        file,
        schema,
        group,
        reader?.row ?? 1,
        largePageBytes,
      );
      reader = own;
      for await (const batch of own.batches()) {
        yield batch;
        // Reading waits for no event, so timers get their turn here.
        await setImmediate();
      }
    }
    if ((reader?.row ?? 1) - 1 !== Number(footer.num_rows)) {
      throw new Error("the row groups do not add up to the file's rows");
    }
  } catch (error) {
    throw file.fault(error, reader?.row ?? null);
  }
}
