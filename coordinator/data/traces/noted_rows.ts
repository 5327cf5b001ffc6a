import { counted } from "../../../shared/text.ts";
import type { Warning, WarningCode } from "../../../shared/warning.ts";

/** Rows that need a warning: how many, and where the first is. */
export class NotedRows {
  count = 0;
  #firstLine = 0;

  add(line: number): void {
    if (this.count++ === 0) this.#firstLine = line;
  }

  warnings(code: WarningCode, what: string, remedy?: string): Warning[] {
    const rows = `${counted(this.count, "row")}, the first on line ${this.#firstLine}`;
    const message = `${what}: ${rows}.${remedy ? ` ${remedy}` : ""}`;
    return this.count === 0 ? [] : [{ code, message }];
  }
}
