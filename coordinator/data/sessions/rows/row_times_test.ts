import assert from "node:assert/strict";
import { RowTimes } from "./row_times.ts";

function pausesOf(...timestamps: unknown[]): number[] {
  const paced = new RowTimes().paced(timestamps.map((timestamp) => ({ timestamp })));
  return paced.map(({ pauseMs }) => Math.round(pauseMs));
}

Deno.test("a spreadsheet's day numbers are told from milliseconds of the same size", () => {
  const day = (seconds: number) => String(45_000 + seconds / 86_400);
  assert.deepEqual(pausesOf(day(100), day(107), day(21_600)), [0, 7000, 21_493_000]);
  assert.deepEqual(pausesOf(45_000.125, 46_000.125, 80_000.125), [0, 1000, 34_000]);
  assert.throws(() => pausesOf(day(100), 12), /no spreadsheet's date/);
});
