import { Buffer } from "node:buffer";
import { ScratchFile } from "./random_access.ts";

/** Values stay in memory up to this size, so that a small file needs no disk. */
const PENDING_BYTES = 4_000_000;

/**
 * JSON values kept on disk and read back by number, in any order. The file that they came from may
 * be zipped, in UTF-16 or in Parquet, where reading cannot jump back to a record.
 */
export class Spool<Value> implements Disposable {
  #file: ScratchFile | null = null;
  /** The byte at which each value ends. */
  readonly #ends: number[] = [];
  /** The last values, which are not yet in the file. */
  #pending: string[] = [];

  [Symbol.dispose](): void {
    this.#file?.[Symbol.dispose]();
  }

  get count(): number {
    return this.#ends.length;
  }

  /** Returns the value's number. */
  add(value: Value): number {
    const json = JSON.stringify(value);
    const end = (this.#ends.at(-1) ?? 0) + Buffer.byteLength(json);
    this.#pending.push(json);
    if (end - (this.#file?.length ?? 0) >= PENDING_BYTES) {
      (this.#file ??= new ScratchFile()).append(Buffer.from(this.#pending.join("")));
      this.#pending = [];
    }
    return this.#ends.push(end) - 1;
  }

  read(number: number): Value {
    const written = this.count - this.#pending.length;
    if (number >= written) return JSON.parse(this.#pending[number - written]!);
    const start = this.#ends[number - 1] ?? 0;
    const bytes = this.#file!.read(start, this.#ends[number]! - start);
    return JSON.parse(new TextDecoder().decode(bytes));
  }
}
