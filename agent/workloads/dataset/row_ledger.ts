import { tabulate } from "../../../shared/collections.ts";
import { ROW_COUNTS, type RowCounts } from "../../../shared/protocol/preparation.ts";
import { clip } from "../../../shared/text.ts";
import type { Warning, WarningCode } from "../../../shared/warning.ts";

/** What happened to the rows of one call. */
export class RowLedger {
  readonly counts: RowCounts = tabulate(ROW_COUNTS, () => 0);
  readonly warnings: Warning[] = [];

  /** Keeps the first warning of each kind. */
  warn(code: WarningCode, message: string): void {
    if (this.warnings.some((warning) => warning.code === code)) return;
    this.warnings.push({ code, message: clip(message, 1000) });
  }

  warnOfFullMemory(line: number): void {
    this.warn("rows_memory_full", `No memory was left for the row on line ${line}.`);
  }
}
