import type { Warning } from "../../../shared/warning.ts";
import { BadRecord, isBlank, shown } from "../records/source_record.ts";
import { cell, type Columns, type Fields } from "./layouts.ts";
import { NotedRows } from "./noted_rows.ts";
import { NumberColumn } from "./number_column.ts";
import { type Offsets, TimestampColumn, type Units } from "./timestamp_column.ts";

/**
 * Past this many sessions the earlier ones are forgotten, since a Map holds no more than 16
 * million.
 */
const MAX_SESSIONS = 5_000_000;
const NO_ROW = -1;

export function delayOf(value: unknown, key = "delay", unit = "milliseconds"): number {
  const delay = typeof value === "string" ? Number(value.replace(/,(?!\d{3}\b)/, ".")) : value;
  if (typeof delay === "number" && delay >= 0 && delay < Infinity) return delay;
  throw new BadRecord(`${key} is ${shown(value)}; write a number of ${unit} in digits alone`);
}

/** Collects when each row arrives: at its timestamp, or a delay after its session's previous turn. */
export class ArrivalColumn {
  readonly #stamps = new TimestampColumn();
  /** Three numbers for each row without a timestamp: itself, the row it follows, and the delay. */
  readonly #followers = new NumberColumn(Float64Array);
  readonly #delayed = new NotedRows();
  readonly #lastTurns = new Map<string, number>();
  #hasForgotten = false;
  #rows = 0;
  /** Some row has a timestamp or a delay. */
  hasTimes = false;

  get hasFractions(): boolean {
    return this.#stamps.hasFractions;
  }

  get usesDelays(): boolean {
    return this.#delayed.count > 0 && this.hasTimes;
  }

  add(row: Fields, columns: Columns, line: number): void {
    const [time, delay] = [cell(row, columns.time), cell(row, columns.delay)];
    const id = cell(row, columns.session);
    const session = isBlank(id) ? null : JSON.stringify(id);
    if (!isBlank(time) || (session === null && isBlank(delay))) this.#stamps.add(time, line);
    else {
      this.#followers.push(this.#rows);
      this.#followers.push(session === null ? this.#rows - 1 : this.#lastTurnOf(session));
      this.#followers.push(isBlank(delay) ? 0 : delayOf(delay));
      this.#delayed.add(line);
    }
    this.hasTimes ||= !isBlank(time) || !isBlank(delay);
    if (session !== null) this.#remember(session);
    this.#rows++;
  }

  /** Seconds from the earliest row, in file order. */
  finish(path: string, units: Units, warnings: Warning[]): Offsets {
    const stamped = this.#stamps.offsets(path, units, warnings);
    const followers = this.#followers.finish();
    if (followers.length === 0) return stamped;
    const at = new Float64Array(this.#rows);
    for (let row = 0, next = 0; row < at.length; row++) {
      if (followers[3 * next] !== row) at[row] = stamped.at[row - next]!;
      else {
        const [, before, delay] = followers.subarray(3 * next, 3 * ++next);
        const seconds = (before === NO_ROW ? 0 : at[before!]!) + delay! * (units.given ?? 1e-3);
        at[row] = Math.round(seconds * 1e9) / 1e9;
      }
    }
    if (this.hasTimes) {
      warnings.push(...this.#delayed.warnings(
        "trace_times_assumed",
        "A row without a timestamp is sent its delay after its session's previous turn was due, " +
          "or after the start if it is the first. It does not wait for that turn's reply, or " +
          "carry its history",
        "To have it wait, use load.type trace_session_replay.",
      ));
    }
    return { ...stamped, at };
  }

  #lastTurnOf(session: string): number {
    const row = this.#lastTurns.get(session);
    if (row !== undefined || !this.#hasForgotten) return row ?? NO_ROW;
    const limit = MAX_SESSIONS.toLocaleString("en-US");
    throw new BadRecord(`in a trace of over ${limit} sessions, every row needs a timestamp`);
  }

  #remember(session: string): void {
    if (this.#lastTurns.size >= MAX_SESSIONS) {
      this.#lastTurns.clear();
      this.#hasForgotten = true;
    }
    this.#lastTurns.set(session, this.#rows);
  }
}
