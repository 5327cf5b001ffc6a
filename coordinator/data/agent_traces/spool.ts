import { Buffer } from "node:buffer";
import { ScratchFile } from "../../io/random_access.ts";

const BYTES_AT_ONCE = 64 * 1024;

/**
 * JSON values kept on disk and read back by number. A source may be zipped, in UTF-16 or in
 * Parquet, where a place in the file itself could not be gone back to.
 */
export class Spool<Value> {
  readonly #file = new ScratchFile();
  readonly #ends: number[] = [];
  #unwritten = "";

  [Symbol.dispose](): void {
    this.#file[Symbol.dispose]();
  }

  get count(): number {
    return this.#ends.length;
  }

  /** Returns the value's number. */
  add(value: Value): number {
    const json = JSON.stringify(value);
    this.#unwritten += json;
    if (this.#unwritten.length >= BYTES_AT_ONCE) this.#flush();
    return this.#ends.push((this.#ends.at(-1) ?? 0) + Buffer.byteLength(json)) - 1;
  }

  read(number: number): Value {
    if (this.#ends[number]! > this.#file.length) this.#flush();
    const start = this.#ends[number - 1] ?? 0;
    const bytes = this.#file.read(start, this.#ends[number]! - start);
    return JSON.parse(new TextDecoder().decode(bytes));
  }

  #flush(): void {
    this.#file.append(Buffer.from(this.#unwritten));
    this.#unwritten = "";
  }
}
