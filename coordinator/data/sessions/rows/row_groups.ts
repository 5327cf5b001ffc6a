// Gathers the rows of each session, which a file may interleave with those of any other.
import { entryOf } from "../../../../shared/collections.ts";
import { InputError } from "../../../../shared/errors.ts";
import { counted, printable } from "../../../../shared/text.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { Spool } from "../../../io/spool.ts";
import { placeOf, type SourceRecord } from "../../records/source_record.ts";

/** Data with no id and no second turn among this many rows is taken for single requests. */
export const OPENING_ROWS = 10_000;

/** Where a row is. */
export interface Located {
  readonly line: number;
  readonly place: string;
}

export function located(file: string, record: SourceRecord): Located {
  return { line: record.line, place: placeOf(file, record) };
}

/** The rows wait on disk, and only their numbers in memory. */
export class RowGroups<Row> implements Disposable {
  readonly #spool = new Spool<Row>();
  readonly #groups = new Map<string, { rank: number; rows: number[] }>();

  [Symbol.dispose](): void {
    this.#spool[Symbol.dispose]();
  }

  get size(): number {
    return this.#groups.size;
  }

  /** A session's `rank` is that of its first row. */
  add(session: string, row: Row, rank: number): void {
    entryOf(this.#groups, session, () => ({ rank, rows: [] })).rows.push(this.#spool.add(row));
  }

  rowsOf(session: string): Row[] | undefined {
    return this.#groups.get(session)?.rows.map((number) => this.#spool.read(number));
  }

  *sessions(): Generator<{ id: string; rank: number }> {
    for (const [id, { rank }] of this.#groups) yield { id, rank };
  }
}

/** The rows and sessions that cannot be sent. They are left out, as in any dataset. */
export class LeftOut {
  readonly #counts = { row: 0, session: 0 };
  #first = "";

  add(what: "row" | "session", place: string, problem: string): void {
    this.#counts[what]++;
    this.#first ||= `${place}: ${problem}.`;
  }

  /** It is an InputError if no session was `kept`. */
  finish(name: string, kept: number): Warning[] {
    if (kept === 0) {
      const problem = this.#first ? `${this.#first} No session is left.` : `${name}: has no rows.`;
      throw new InputError(printable(problem));
    }
    const amounts = Object.entries(this.#counts).filter(([, count]) => count > 0)
      .map(([what, count]) => counted(count, `unusable ${what}`));
    const message = `Skipped ${amounts.join(" and ")} of ${name}. The first: ${this.#first}`;
    return amounts.length > 0 ? [{ code: "rows_unusable", message: printable(message) }] : [];
  }
}
