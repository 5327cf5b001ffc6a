import assert from "node:assert/strict";
import { Timing } from "./catalog.ts";
import { edgeBefore, Progress, sparseProgressSchema } from "./progress.ts";
import { ServiceSpans } from "./service_spans.ts";

function stream(startedAt: number, times: number[]) {
  const events = { count: times.length, times: Float64Array.from(times) };
  return { ...new Timing(), startedAt, firstTokenAt: times[0]!, endedAt: times.at(-1)!, events };
}

function paced(from: number, gapMs: number, count: number) {
  return Array.from({ length: count }, (_, at) => from + at * gapMs);
}

/** As the coordinator gets it. */
function credited(...streams: ReturnType<typeof stream>[]) {
  const [spans, own, merged] = [new ServiceSpans(), new Progress(), new Progress()];
  for (const one of streams) {
    spans.credit(own, 0, one, 7, one.events.count);
    merged.add(sparseProgressSchema.parse(own.toSparse()));
    own.clear();
  }
  return merged;
}

function assertNear(actual: number, expected: number) {
  assert.ok(Math.abs(actual - expected) <= expected * 0.02, `${actual} is not ${expected}`);
}

Deno.test("a stream is credited whole, and with nothing while it waits in a queue", () => {
  const progress = credited(stream(0, paced(20, 20, 50)), stream(0, paced(5000, 20, 200)));
  assertNear(progress.between("requests", 0, 20_000), 2);
  assertNear(progress.between("input", 0, 20_000), 14);
  assert.equal(progress.between("output", 1200, 4700), 0);
  assertNear(progress.between("output", 6000, 8000), 100);
});

Deno.test("a stream that speeds up in the drain is not credited early", () => {
  const progress = credited(stream(0, [...paced(40, 40, 256), ...paced(10_280, 10, 256)]));
  assertNear(progress.between("output", 0, edgeBefore(8000)), edgeBefore(8000) / 40);
});
