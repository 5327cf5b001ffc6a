// The order of a session's rows, and the pauses between them.
import { LIMITS } from "../../../../shared/plan/values/fields.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { BadRecord, isBlank, shown } from "../../records/source_record.ts";
import { InstantReader } from "../text/instants.ts";

/** As a row gives them. */
export interface Timing {
  readonly turn?: unknown;
  readonly timestamp?: unknown;
  readonly delay?: unknown;
}

export function delayOf(value: unknown, name = "delay"): number {
  const ms = typeof value === "object" || typeof value === "boolean" ? NaN : Number(value);
  if (ms >= 0 && ms <= LIMITS.seconds * 1000) return ms;
  throw new BadRecord(`its ${name} is ${shown(value)}, not a number of milliseconds from 0`);
}

export class RowTimes {
  readonly #instants = new InstantReader();
  #usedGaps = false;

  /** By their turn or their time, if all have one. A `delay` outranks the gap between two times. */
  paced<Row extends Timing>(rows: readonly Row[]): { row: Row; pauseMs: number }[] {
    const timed = rows.map((row) => ({
      row,
      turn: isBlank(row.turn) ? NaN : Number(row.turn),
      at: isBlank(row.timestamp) || rows.length === 1
        ? NaN
        : this.#instants.milliseconds(row.timestamp),
    }));
    const key = (["turn", "at"] as const).find((it) => timed.every((row) => row[it] >= 0));
    if (key) timed.sort((a, b) => a[key] - b[key]);
    return timed.map(({ row, at }, nth) => {
      if (!isBlank(row.delay)) return { row, pauseMs: delayOf(row.delay) };
      const gap = at - (timed[nth - 1]?.at ?? NaN);
      this.#usedGaps ||= gap > 0;
      return { row, pauseMs: gap > 0 ? Math.round(gap * 1000) / 1000 : 0 };
    });
  }

  get warnings(): Warning[] {
    const unit = this.#instants.hasGuessed
      ? " The timestamps do not show their unit, and are read as milliseconds."
      : this.#instants.areDays
      ? " The timestamps are read as a spreadsheet's days."
      : "";
    const message =
      "Pauses are the gaps between a session's timestamps, so they include the time " +
      `that each recorded reply took.${unit} To change them, set load.think_time.`;
    return this.#usedGaps ? [{ code: "session_pauses_from_timestamps", message }] : [];
  }
}
