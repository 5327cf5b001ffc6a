import { type Row, rowCharacters } from "../../../shared/content/rows.ts";
import { Spool } from "../../io/spool.ts";

/** The rows that a resumed run skips. They are sent after all if the dataset runs out. */
export class SkippedRows implements Disposable {
  readonly #spool = new Spool<Row>();
  #next = 0;

  [Symbol.dispose](): void {
    this.#spool[Symbol.dispose]();
  }

  /** Keeps what `next` gives, until it gives nothing. */
  async addAll(next: () => Promise<Row[] | null | undefined>): Promise<void> {
    for (let rows = await next(); rows?.length; rows = await next()) {
      for (const row of rows) this.#spool.add(row);
    }
  }

  /** Up to `count` rows. The last is the one that reaches `characters`. */
  take(count: number, characters: number): Row[] {
    const rows: Row[] = [];
    while (this.#next < this.#spool.count && rows.length < count && characters > 0) {
      rows.push(this.#spool.read(this.#next++));
      characters -= rowCharacters(rows.at(-1)!);
    }
    return rows;
  }
}
