import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Histogram, sparseHistogramSchema } from "./histogram.ts";

Deno.test("merged histograms give the percentiles of all samples, not of the agents' percentiles", () => {
  const [fast, slow, merged] = [new Histogram(), new Histogram(), new Histogram()];
  fast.record(10e6, 9900);
  slow.record(1000e6, 100);
  merged.add(fast.toSparse()!);
  merged.add(slow.toSparse()!);
  assert.equal(merged.count, 10_000);
  assert.equal(merged.sum / merged.count, 19.9e6);
  assert.ok(Math.abs(merged.percentile(95)! / 10e6 - 1) < 0.001);
  assert.ok(Math.abs(merged.percentile(99.9)! / 1000e6 - 1) < 0.001);
});

Deno.test("percentiles are within 0.1% of the sorted samples', however the samples are split", async () => {
  const value = fc.integer({ min: 0, max: 4600 }).map((power) =>
    Math.floor(2 ** (power / 100)) - 1
  );
  const parts = fc.array(fc.array(value, { minLength: 1, maxLength: 40 }), { minLength: 1 });
  await fc.assert(
    fc.property(parts, fc.integer({ min: 0, max: 1000 }), (parts, permille) => {
      const merged = new Histogram();
      const part = new Histogram();
      for (const values of parts) {
        values.forEach((value) => part.record(value));
        merged.add(sparseHistogramSchema.parse(JSON.parse(JSON.stringify(part.toSparse()))));
        part.clear();
      }
      const sorted = parts.flat().sort((a, b) => a - b);
      const position = (sorted.length - 1) * permille / 1000;
      const [below, above] = [sorted[Math.floor(position)]!, sorted[Math.ceil(position)]!];
      const exact = below + (above - below) * (position % 1);
      assert.ok(Math.abs(merged.percentile(permille / 10)! - exact) <= exact / 1000 + 1e-6);
      assert.deepEqual([merged.count, merged.min, merged.max], [
        sorted.length,
        sorted[0],
        sorted.at(-1),
      ]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

Deno.test("an empty histogram has no percentile, and impossible buckets are refused", () => {
  assert.equal(new Histogram().percentile(50), null);
  for (const counts of [[1], [-1, 1], [1, 0.5], [1e9, 1], ["1", 1]]) {
    assert.ok(!sparseHistogramSchema.safeParse({ sum: 1, min: 1, max: 1, counts }).success);
  }
});
