import { TIME_UNITS } from "../../../shared/plan/data_section.ts";
import type { Warning } from "../../../shared/warning.ts";
import { fileError } from "../../io/files.ts";
import { BadRecord, shown } from "../records/source_record.ts";
import { NotedRows } from "./noted_rows.ts";
import { NumberColumn } from "./number_column.ts";
import { type Instant, type Timestamp, TimestampReader } from "./timestamp.ts";

const DAY_SECONDS = 86_400;

/**
 * The seconds in one unit of a plain number: as the plan gives it, and as the layout implies it.
 */
export interface Units {
  readonly given: number | null;
  readonly implied: number | null;
  /** The rows are recorded requests, whose times may be in any form. */
  readonly isLog: boolean;
}

export interface Offsets {
  readonly at: Float64Array;
  /** How the timestamps were read: "dates", "milliseconds", "seconds since 1970". */
  readonly unit: string;
}

/** One way to read a file's timestamps: each as its distance from the first. */
class Reading {
  origin: Instant | null = null;
  last = 0;
  hasFractions = false;
  readonly distances = new NumberColumn(Float64Array);
  readonly early = new NotedRows();

  /** Null if the row rules this reading out. */
  extend(instant: Instant | null, line: number): Reading | null {
    if (instant === null) return null;
    const origin = this.origin ??= instant;
    const distance = instant.whole - origin.whole + (instant.fraction - origin.fraction);
    if (distance < this.last) this.early.add(line);
    this.hasFractions ||= instant.fraction > 0;
    this.distances.push(this.last = distance);
    return this;
  }
}

/**
 * Collects a trace's timestamps. Whether 03/04/2024 is in March, or 1,500 is 1.5, is a property
 * of the whole file, so both readings are kept until some row rules one out.
 */
export class TimestampColumn {
  readonly #reader = new TimestampReader();
  #american: Reading | null = new Reading();
  #european: Reading | null = new Reading();
  #kind: Timestamp["kind"] | undefined;
  #coarse = true;
  /** The first row that the two readings put at different distances. */
  #ambiguous: { line: number; value: unknown } | undefined;

  get hasFractions(): boolean {
    return (this.#american ?? this.#european)!.hasFractions;
  }

  add(value: unknown, line: number): void {
    const { kind, american, european, coarse } = this.#reader.read(value);
    this.#kind ??= kind;
    if (kind !== this.#kind) {
      throw new BadRecord(
        `the timestamp ${shown(value)} is a ${kind}; the first is a ${this.#kind}`,
      );
    }
    if (!(this.#american && american) && !(this.#european && european)) {
      throw new BadRecord(`the timestamp ${shown(value)} is spelled differently from earlier ones`);
    }
    this.#coarse &&= coarse;
    this.#american = this.#american?.extend(american, line) ?? null;
    this.#european = this.#european?.extend(european, line) ?? null;
    if (this.#american?.last !== this.#european?.last) this.#ambiguous ??= { line, value };
  }

  /** Seconds from the earliest row, to the nanosecond, in file order. */
  offsets(path: string, units: Units, warnings: Warning[]): Offsets {
    if (this.#american && this.#european && this.#ambiguous) {
      const { line, value } = this.#ambiguous;
      const doubt = this.#kind === "number"
        ? "has a comma that may be decimal or separate thousands. Write numbers as 1500.25."
        : "may have the day or the month first. Write dates as YYYY-MM-DD.";
      throw fileError(path, line, `the timestamp ${shown(value)} ${doubt}`);
    }
    const reading = (this.#american ?? this.#european)!;
    const at = reading.distances.finish();
    if (at.length === 0) return { at, unit: nameOf(units.given ?? TIME_UNITS.ms) };
    if (this.#coarse) {
      warnings.push({
        code: "trace_coarse_times",
        message: "The trace's timestamps have no seconds, as when a spreadsheet has saved it, so " +
          "each minute's requests are sent at once.",
      });
    }
    if (this.#kind !== "number" && units.given !== null) {
      const message = "The trace's time_unit has no effect on its timestamps, which are dates.";
      warnings.push({ code: "key_ignored", message });
    }
    const [unit, seconds] = this.#kind === "number"
      ? unitOfNumbers(reading, units, warnings)
      : ["dates", 1];
    warnings.push(...reading.early.warnings(
      "trace_unsorted",
      "The trace was sorted by time, because rows are earlier than the row above",
    ));
    const earliest = at.reduce((least, distance) => Math.min(least, distance), 0);
    // A spreadsheet's day number is good to about a microsecond; the rest is rounding noise.
    const steps = seconds === DAY_SECONDS ? 1e6 : 1e9;
    for (let row = 0; row < at.length; row++) {
      at[row] = Math.round((at[row]! - earliest) * seconds * steps) / steps;
    }
    return { at, unit };
  }
}

type Unit = [name: string, seconds: number];

function nameOf(seconds: number): string {
  return ["seconds", "milliseconds", "microseconds", "nanoseconds"][
    Math.round(-Math.log10(seconds) / 3)
  ]!;
}

/** Epochs from 2001 to 2100 in each unit, and the day numbers of spreadsheets up to then. */
export function epochOf(whole: number, mayBeDays: boolean): Unit | null {
  const seconds = Object.values(TIME_UNITS)
    .find((unit) => whole * unit >= 1e9 - 1 && whole * unit < 4.1e9);
  if (seconds !== undefined) return [`${nameOf(seconds)} since 1970`, seconds];
  const isDay = mayBeDays && whole >= 36_900 && whole < 73_000;
  return isDay ? ["a spreadsheet's days", DAY_SECONDS] : null;
}

function unitOfNumbers(
  { origin, hasFractions }: Reading,
  { given, implied, isLog }: Units,
  warnings: Warning[],
): Unit {
  if (given !== null) return [nameOf(given), given];
  const epoch = epochOf(origin!.whole, !isLog);
  if (epoch !== null && (isLog || epoch[1] === implied)) return epoch;
  // A number under a trillion is a plausible offset in the format's own unit.
  if (implied !== null && origin!.whole < 1e12) return [nameOf(implied), implied];
  const guess = isLog && !hasFractions ? TIME_UNITS.ms : TIME_UNITS.s;
  const unit = epoch ?? [nameOf(guess), guess];
  const doubt = isLog ? "do not show their unit" : "are not in its format's usual form";
  warnings.push({
    code: "trace_time_unit",
    message: `The trace's timestamps ${doubt}; they are read as ${unit[0]}. ` +
      "If that is wrong, set the trace's time_unit (s, ms, us or ns).",
  });
  return unit;
}
