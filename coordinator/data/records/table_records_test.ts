import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { openData, promptsOf } from "../../../tests/support/datasets.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { assertRefused } from "../../../tests/support/refusal.ts";
import { largeTest } from "../../../tests/support/size.ts";
import { readTrace } from "../traces/trace.ts";

async function read(text: string) {
  await using folder = await testFolder();
  const dataset = await openData({ path: await folder.write("a.csv", text) });
  const rows = await dataset.take(Infinity, Infinity);
  return { rows, reasons: dataset.unusable.examples.map(({ reason }) => reason) };
}

async function lengths(separator: string, cells: string) {
  const lines = ["max_tokens", ...cells.split(" ")].map((cell, at) =>
    `${at ? "1.500" : "prompt"}${separator}${cell}\n`
  );
  const { rows, reasons } = await read(lines.join(""));
  assert.ok(rows.every((row) => row.prompt === "1.500"));
  return [...rows.map((row) => row.outputTokens), ...reasons];
}

Deno.test("a point in a length marks thousands where the table shows that it does", async () => {
  assert.deepEqual(await lengths(";", "1.500"), [1500]);
  assert.deepEqual(await lengths(";", "2.000 800 1.500,00"), [2000, 800, 1500]);
  assert.deepEqual(await lengths("\t", "2.000 800"), [2000, 800]);
  const doubt = /"(1.500|128.000)", where the point may mark decimals or thousands/;
  assert.match(String(await lengths(",", "800 1.500")), doubt);
  assert.match(String(await lengths(";", "800.0 1.500")), doubt);
  await assertRefused(lengths(";", "128.000 64.000"), doubt);
});

Deno.test("NaN in a table is no value, as in JSON Lines, unless it is the prompt", async () => {
  assert.deepEqual(await lengths(",", "NaN NA #N/A null 5"), [...Array(4).fill(undefined), 5]);
  const { rows } = await read("system,prompt,answer\nNaN,NaN,NaN\n");
  assert.deepEqual(rows, [{ line: 2, prompt: "NaN" }]);
});

Deno.test("a trace's table is spelled like a dataset's", async () => {
  await using folder = await testFolder();
  const header = "timestamp;input_length;output_length;hash_ids\n";
  const file = await folder.write("a.csv", `${header}0;1.500;20;NaN\n500;800;1.000;NaN\n`);
  const { trace } = await readTrace({ file }, { times: true, prompts: "rows" });
  assert.deepEqual([...trace.inputTokens, ...trace.outputTokens], [1500, 800, 20, 1000]);
});

Deno.test("a header is read whole, however many columns come before the prompt's", async () => {
  const names = Array.from({ length: 20_000 }, (_, at) => `feature_column_${at}`);
  for (const title of ["", "An export\n"]) {
    for (const count of [4400, names.length]) {
      const text = `${title}${names.slice(0, count)},prompt\n${"0,".repeat(count)}Hello\n`;
      assert.deepEqual((await read(text)).rows.map((row) => row.prompt), ["Hello"]);
    }
  }
});

largeTest("separators count towards a row's limit", async () => {
  await using folder = await testFolder();
  const commas = ",".repeat(70 * 2 ** 20);
  const prompts = async (text: string) =>
    promptsOf({ path: await folder.write("a.csv", gzipSync(text, { level: 1 })) });
  await assertRefused(prompts(`prompt,n\na,1\n${commas}\n`), /a.csv:3: .*limit of 64 MB/);
  await assertRefused(prompts(commas), /a.csv:1: .*limit of 2 MB for a table's header/);
});

Deno.test("spare separators are not held as cells", async () => {
  const some = ",".repeat(5000);
  const { rows, reasons } = await read(`prompt,n\na,1${some}\n${some}\nb,2${some}x\n`);
  assert.deepEqual(rows.map((row) => row.prompt), ["a"]);
  assert.match(
    String(reasons),
    /^at least 1,003 cells where the header has 2 \(the first is "b"\)$/,
  );
});
