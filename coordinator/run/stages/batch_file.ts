import { closeSync, ftruncateSync, openSync, writeFileSync } from "node:fs";
import type { Row } from "../../../shared/content/rows.ts";
import { messageOf, RunError } from "../../../shared/errors.ts";
import type { BatchResult } from "../../../shared/protocol/messages.ts";
import { redact } from "../../../shared/text.ts";
import type { EndedRows } from "../../resume/cut_batch.ts";
import type { BatchLine } from "../../resume/journal.ts";

/** A batch's prompts and completions as JSON Lines, in input order whatever order they end in. */
export class BatchFile {
  written = 0;
  /** The size of the lines that wait for an earlier one. */
  waitingCharacters = 0;

  readonly #descriptor: number;
  readonly #secrets: readonly string[];
  readonly #waiting = new Map<number, string>();

  constructor(path: string, secrets: readonly string[], earlier: EndedRows | null = null) {
    this.#secrets = secrets;
    this.#descriptor = openSync(path, "a");
    ftruncateSync(this.#descriptor, earlier?.bytes ?? 0);
    this.written = earlier?.written ?? 0;
    for (const [index, line] of earlier?.waiting ?? []) this.#hold(index, line);
    this.#writeReady();
  }

  /** Whether this row has ended. */
  has(index: number): boolean {
    return index < this.written || this.#waiting.has(index);
  }

  waiting(): BatchLine[] {
    return [...this.#waiting];
  }

  /** `note` gets the new lines before any of them is written. */
  add(
    finished: readonly { row: Row; result: BatchResult }[],
    note?: (lines: BatchLine[]) => void,
  ): void {
    const lines = finished.map(({ row, result }): BatchLine => {
      const line = JSON.stringify({
        index: result.index,
        line: row.line,
        prompt: result.sent ?? row.tokenIds ?? row.prompt,
        truncated: result.sent !== undefined,
        completion: result.completion && redact(result.completion, this.#secrets),
        other_text: result.otherText && redact(result.otherText, this.#secrets),
        input_tokens: result.inputTokens,
        output_tokens: result.outputTokens,
        error: result.error,
      });
      this.#hold(result.index, line);
      return [result.index, line];
    });
    note?.(lines);
    this.#writeReady();
  }

  #hold(index: number, line: string): void {
    this.#waiting.set(index, line);
    this.waitingCharacters += line.length;
  }

  #writeReady(): void {
    const ready: number[] = [];
    while (this.#waiting.has(this.written + ready.length)) ready.push(this.written + ready.length);
    this.#write(ready);
  }

  /** After an early stop, the rows that ended are still written, with gaps in `index`. */
  close(): void {
    try {
      this.#write([...this.#waiting.keys()].sort((a, b) => a - b));
    } finally {
      closeSync(this.#descriptor);
    }
  }

  #write(indices: readonly number[]): void {
    if (indices.length === 0) return;
    const text = indices.map((index) => `${this.#waiting.get(index)}\n`).join("");
    try {
      writeFileSync(this.#descriptor, text);
    } catch (error) {
      throw new RunError(`Could not write the batch's completions: ${messageOf(error)}`);
    }
    for (const index of indices) this.#waiting.delete(index);
    this.written += indices.length;
    this.waitingCharacters -= text.length - indices.length;
  }
}
