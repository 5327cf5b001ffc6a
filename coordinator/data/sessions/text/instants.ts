import { BadRecord, shown } from "../../records/source_record.ts";
import { TimestampReader } from "../../traces/timestamp.ts";
import { epochOf } from "../../traces/timestamp_column.ts";

/** Reads the times of sessions, of which only the differences matter. */
export class InstantReader {
  /** Some plain number was too small to show its unit, and was taken for milliseconds. */
  hasGuessed = false;
  /** The first plain number decides, as in a trace. */
  areDays: boolean | undefined;
  readonly #reader = new TimestampReader();

  milliseconds(value: unknown): number {
    const { kind, american, european } = this.#reader.read(value);
    const { whole, fraction } = (american ?? european)!;
    if (european && (european.whole !== whole || european.fraction !== fraction)) {
      throw new BadRecord(
        `the time ${shown(value)} can be read in two ways; write it as 2026-03-04T18:17:03.5`,
      );
    }
    // A time of day has many decimals, where an offset in milliseconds has three at most.
    if (kind === "number") {
      this.areDays ??= !epochOf(whole, false) && epochOf(whole, true) !== null &&
        Math.abs(fraction * 1000 - Math.round(fraction * 1000)) > 1e-6;
    }
    const seconds = kind === "number" ? epochOf(whole, this.areDays!)?.[1] : 1;
    if (this.areDays && seconds === undefined) {
      throw new BadRecord(`the time ${shown(value)} is no spreadsheet's date, as the first one is`);
    }
    this.hasGuessed ||= seconds === undefined;
    return (whole + fraction) * (seconds === undefined ? 1 : seconds * 1000);
  }
}
