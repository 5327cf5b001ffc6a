import assert from "node:assert/strict";
import { Spool } from "./spool.ts";

Deno.test("a spool gives back each value, from its file or from memory, also between additions", () => {
  // 1.5 MB each in UTF-8, so the third and the sixth are written, with those before them.
  const values = Array.from({ length: 7 }, (_, at) => ({ at, text: "é\ud800😀".repeat(125_000) }));
  using spool = new Spool<unknown>();
  for (const [at, value] of values.entries()) {
    assert.equal(spool.add(value), at);
    assert.deepEqual(spool.read(at >> 1), values[at >> 1]);
  }
  assert.equal(spool.read(spool.add(null)), null);
  for (const at of [6, 0, 5, 3, 2]) assert.deepEqual(spool.read(at), values[at]);
});
