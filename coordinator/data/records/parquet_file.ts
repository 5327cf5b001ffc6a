import { Buffer } from "node:buffer";
import { type FileMetaData, parquetMetadata } from "hyparquet";
import { InputError, messageOf, RunError } from "../../../shared/errors.ts";
import { clip } from "../../../shared/text.ts";
import { readAt } from "../../io/random_access.ts";
import { FileChanged, watchForChange } from "../../io/steady_file.ts";
import { fileError, readError } from "../../io/files.ts";
import { MEGABYTE } from "../../io/text_file.ts";

const MAX_FOOTER_BYTES = 64 * MEGABYTE;
/** The footer's length, and the signature again. */
const TAIL_BYTES = 8;
const ENCRYPTED = "is an encrypted Parquet file. Write it again without encryption, with a " +
  "program that has its key.";

/** An open Parquet file. */
export class ParquetFile {
  readonly #file: Deno.FsFile;
  readonly #size: number;
  readonly #checkUnchanged: () => void;

  constructor(readonly path: string) {
    try {
      this.#file = Deno.openSync(path);
    } catch (error) {
      throw readError(path, error);
    }
    this.#size = this.#file.statSync().size;
    this.#checkUnchanged = watchForChange(this.#file);
  }

  [Symbol.dispose](): void {
    this.#file.close();
  }

  read(start: number, length: number): Uint8Array<ArrayBuffer> {
    if (start < 0 || length < 0 || !(start + length <= this.#size)) {
      throw new Error("a part of it lies outside the file");
    }
    try {
      return readAt(this.#file, start, length);
    } finally {
      this.#checkUnchanged();
    }
  }

  /** The schema, and where each column of each row group lies. */
  footer(): FileMetaData {
    const size = this.#size;
    const tail = Buffer.from(size > TAIL_BYTES ? this.read(size - TAIL_BYTES, TAIL_BYTES) : []);
    const signature = tail.toString("latin1", 4);
    if (signature === "PARE") throw this.#refusal(ENCRYPTED);
    if (signature !== "PAR1") {
      throw this.#refusal(
        "is a Parquet file that is cut off, or still being written: it has no footer. " +
          "Copy or download it again.",
      );
    }
    const length = tail.readUInt32LE(0) + TAIL_BYTES;
    if (length > MAX_FOOTER_BYTES && length < size) {
      throw this.#refusal(
        `its footer is over the limit of ${MAX_FOOTER_BYTES / MEGABYTE} MB. ` +
          "Write it with fewer columns, or with larger row groups.",
      );
    }
    const footer = parquetMetadata(this.read(size - length, length).buffer, { geoparquet: false });
    const chunks = footer.row_groups.flatMap((group) => group.columns);
    if (chunks.some((chunk) => chunk.crypto_metadata)) throw this.#refusal(ENCRYPTED);
    if (chunks.some((chunk) => chunk.file_path)) {
      throw this.#refusal("only describes other Parquet files. Name their folder.");
    }
    return footer;
  }

  /** What to say of an error in reading `row`, or the footer. */
  fault(error: unknown, row: number | null): Error {
    if (error instanceof InputError || error instanceof RunError) return error;
    if (error instanceof FileChanged) return readError(this.path, error);
    const cause = clip(messageOf(error).replace(/^parquet /, ""), 200);
    const where = row === null ? "its footer" : `row ${row}`;
    return this.#refusal(
      cause.startsWith("unsupported compression")
        ? `has an ${cause}. Write it with Snappy, gzip, zstd, Brotli or LZ4.`
        : `is a damaged Parquet file: ${where} cannot be read (${cause}). Copy or download it again.`,
    );
  }

  #refusal(problem: string): InputError {
    return fileError(this.path, null, problem);
  }
}
