import { fileError } from "../../../io/files.ts";
import { BadRecord, isBlank, shown } from "../../records/source_record.ts";
import { delayOf } from "../../traces/arrival_column.ts";
import { cell, type Columns, type Fields } from "../../traces/layouts.ts";
import { NumberColumn } from "../../traces/number_column.ts";
import type { TurnObserver } from "../../traces/trace_builder.ts";

export const NO_ROW = -1;
/** Below what a Map can hold. */
const MOST_IDS = 10_000_000;

/** By row. A delay or an elapsed time that is not recorded is NaN. */
export interface Links {
  readonly parents: Int32Array;
  readonly lines: Uint32Array;
  readonly delays: Float64Array;
  readonly elapsed: Float64Array;
  /** A first turn and all that follow from it, level by level. */
  treeOf(root: number): number[];
  idOf(root: number): string;
}

function idIn(row: Fields, key: string | undefined): string | null {
  const value = cell(row, key);
  if (isBlank(value)) return null;
  if (typeof value !== "object") return String(value).trim();
  throw new BadRecord(`${key} is ${shown(value)}; write a number or a text`);
}

/** Finds which row of a trace each row follows: by its session's id, or by its parent's. */
export class TurnLinks implements TurnObserver {
  hasSessions = false;
  readonly #file: string;
  readonly #lines = new NumberColumn(Uint32Array);
  readonly #delays = new NumberColumn(Float64Array);
  readonly #elapsed = new NumberColumn(Float64Array);
  /** For each row, the number of its session or chat, and of its parent chat. */
  readonly #owns = new NumberColumn(Int32Array);
  readonly #parentChats = new NumberColumn(Int32Array);
  readonly #numbers = new Map<string, number>();
  /** The parent of each chat that is recorded as failed, and so is no row. */
  readonly #failed = new Map<number, number>();
  #isByParent = false;

  constructor(file: string) {
    this.#file = file;
  }

  add(row: Fields, columns: Columns, line: number, isFailed: boolean): void {
    this.#isByParent ||= columns.parent !== undefined;
    const id = idIn(row, this.#isByParent ? columns.chat : columns.turnOf);
    const parentId = idIn(row, columns.parent);
    const own = this.#numberOf(id);
    const parent = this.#numberOf(Number(parentId) < 0 ? null : parentId);
    this.hasSessions ||= id !== null || parent !== NO_ROW;
    if (isFailed) return void (this.#isByParent && this.#failed.set(own, parent));
    const [delay, elapsed] = [cell(row, columns.delay), cell(row, columns.elapsed)];
    this.#lines.push(line);
    this.#delays.push(isBlank(delay) ? NaN : delayOf(delay));
    this.#elapsed.push(isBlank(elapsed) ? NaN : delayOf(elapsed, columns.elapsed, "seconds"));
    this.#owns.push(own);
    this.#parentChats.push(parent);
  }

  /** `order` lists the rows by time. Refuses a missing parent and a cycle. */
  finish(order: Uint32Array | null): Links {
    const [lines, owns, delays] = [
      this.#lines.finish(),
      this.#owns.finish(),
      this.#delays.finish(),
    ];
    const ids = [...this.#numbers.keys()];
    const parents = this.#isByParent
      ? this.#byParent(owns, lines, ids)
      : previousTurns(owns, ids.length, order);
    const firstChild = new Int32Array(parents.length).fill(NO_ROW);
    const sibling = new Int32Array(parents.length);
    for (let rank = parents.length - 1; rank >= 0; rank--) {
      const row = order?.[rank] ?? rank;
      const parent = parents[row]!;
      if (parent === NO_ROW) continue;
      sibling[row] = firstChild[parent]!;
      firstChild[parent] = row;
    }
    function treeOf(root: number): number[] {
      const rows = [root];
      for (const row of rows) {
        for (let child = firstChild[row]!; child !== NO_ROW; child = sibling[child]!) {
          rows.push(child);
        }
      }
      return rows;
    }
    const isReached = new Uint8Array(parents.length);
    for (const [root, parent] of parents.entries()) {
      if (parent === NO_ROW) { for (const row of treeOf(root)) isReached[row] = 1; }
    }
    const stranded = isReached.indexOf(0);
    if (stranded >= 0) throw this.#cycleError(lines[stranded]!);
    const idOf = (root: number): string => ids[owns[root]!] ?? `line-${lines[root]}`;
    return { parents, lines, delays, elapsed: this.#elapsed.finish(), treeOf, idOf };
  }

  #numberOf(id: string | null): number {
    if (id === null) return NO_ROW;
    const known = this.#numbers.get(id);
    if (known !== undefined) return known;
    if (this.#numbers.size >= MOST_IDS) {
      const limit = MOST_IDS.toLocaleString("en-US");
      throw new BadRecord(`the trace is over the limit of ${limit} sessions; keep the rows above`);
    }
    return this.#numbers.set(id, this.#numbers.size).size - 1;
  }

  #byParent(owns: Int32Array, lines: Uint32Array, ids: readonly string[]): Int32Array {
    const rowOf = new Int32Array(ids.length).fill(NO_ROW);
    for (const [row, chat] of owns.entries()) {
      if (chat === NO_ROW) continue;
      if (rowOf[chat] !== NO_ROW) {
        const problem = `chat_id ${shown(ids[chat])} is already on line ${lines[rowOf[chat]!]}.`;
        throw fileError(this.#file, lines[row]!, `${problem} Give each row its own.`);
      }
      rowOf[chat] = row;
    }
    return this.#parentChats.finish().map((named, row) => {
      let chat = named;
      for (let steps = 0; chat !== NO_ROW && rowOf[chat] === NO_ROW; steps++) {
        if (steps > this.#failed.size) throw this.#cycleError(lines[row]!);
        if (!this.#failed.has(chat)) {
          const problem = `parent_chat_id ${shown(ids[chat])} is the chat_id of no row.`;
          throw fileError(this.#file, lines[row]!, `${problem} Add that row, or write -1.`);
        }
        chat = this.#failed.get(chat)!;
      }
      return chat === NO_ROW ? NO_ROW : rowOf[chat]!;
    });
  }

  #cycleError(line: number): Error {
    const problem = "following parent_chat_id from this row leads into a cycle.";
    return fileError(this.#file, line, `${problem} Write -1 for the first turn.`);
  }
}

function previousTurns(owns: Int32Array, sessions: number, order: Uint32Array | null): Int32Array {
  const latest = new Int32Array(sessions).fill(NO_ROW);
  const parents = new Int32Array(owns.length);
  for (let rank = 0; rank < owns.length; rank++) {
    const row = order?.[rank] ?? rank;
    parents[row] = latest[owns[row]!] ?? NO_ROW;
    if (owns[row] !== NO_ROW) latest[owns[row]!] = row;
  }
  return parents;
}
