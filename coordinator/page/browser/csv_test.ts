import assert from "node:assert/strict";
import { parse } from "csv-parse/sync";
import { tableCsv } from "./csv.ts";

function saved(isFigure: boolean, ...texts: string[]) {
  const rows: string[][] = parse(tableCsv([{ title: "T", isFigure, texts }]), { bom: true });
  return rows.flat();
}

Deno.test("a saved table's text is no formula, whatever the spreadsheet's separator", () => {
  const texts = ["=1+1", " +A1", "-2+3", "@SUM(A1)", "\t=1", "＝1"];
  assert.deepEqual(saved(false, ...texts).slice(1), texts.map((text) => `'${text.trim()}`));
  assert.deepEqual(saved(false, 'a,"b"', "1,000", "5 ms"), ["T", 'a,"b"', "1,000", "5 ms"]);
  assert.match(tableCsv([{ title: "a;=1", isFigure: false, texts: [] }]), /"a;=1"/);
});

Deno.test("a saved table's figures are numbers in one unit, or else as they were shown", () => {
  assert.deepEqual(saved(true, "42.7 ms", "", "1,200 s"), ["T (s)", "0.0427", "", "1200"]);
  assert.deepEqual(saved(true, "12,345", "-5.7%", "9.5*"), ["T", "12345", "-5.7%", "9.5*"]);
  assert.deepEqual(saved(true, "42.7 ms", "256"), ["T", "42.7 ms", "256"]);
});
