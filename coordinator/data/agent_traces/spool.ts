import { ScratchFile } from "../../io/random_access.ts";

/**
 * JSON values kept on disk and read back by number. A source may be zipped, in UTF-16 or in
 * Parquet, where a place in the file itself could not be gone back to.
 */
export class Spool<Value> {
  readonly #file = new ScratchFile();
  readonly #ends: number[] = [];

  [Symbol.dispose](): void {
    this.#file[Symbol.dispose]();
  }

  get count(): number {
    return this.#ends.length;
  }

  /** Returns the value's number. */
  add(value: Value): number {
    this.#file.append(new TextEncoder().encode(JSON.stringify(value)));
    return this.#ends.push(this.#file.length) - 1;
  }

  read(number: number): Value {
    const start = this.#ends[number - 1] ?? 0;
    const bytes = this.#file.read(start, this.#ends[number]! - start);
    return JSON.parse(new TextDecoder().decode(bytes));
  }
}
