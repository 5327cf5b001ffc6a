import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { gzipSync } from "node:zlib";
import { InputError } from "../../../shared/errors.ts";
import { openData, parquetFixture, promptsOf } from "../../../tests/support/datasets.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { assertRefused } from "../../../tests/support/refusal.ts";
import { sized } from "../../../tests/support/size.ts";
import { readTrace } from "../traces/trace.ts";
import { CODECS } from "./parquet_page.ts";
import { parquetRecords } from "./parquet_records.ts";

// pyarrow wrote the files, from tests/fixtures/parquet/write.py.

/** With `largePageBytes` 0, every page that can is unpacked to disk. */
async function valuesIn(path: string, largePageBytes?: number) {
  return (await Array.fromAsync(parquetRecords(path, largePageBytes))).flat().map((it) =>
    it.value ?? it.problem
  );
}

function bytesOf(name: string) {
  return Buffer.from(Deno.readFileSync(parquetFixture(name)));
}

const CHATS = Array.from({ length: 40 }, (_, at) => {
  const id = at + 1;
  const turns = Array.from({ length: id % 3 + 1 }, (_, turn) => [
    { role: "user", content: `Question ${id}.${turn} é数` },
    { role: "assistant", content: `Answer ${id}.${turn}` },
  ]).flat();
  return { id, messages: id === 7 ? null : id === 8 ? [] : turns };
});

Deno.test("chats are read across pages and row groups, in every compression", async () => {
  for (const kind of ["none", "snappy", "gzip", "zstd", "brotli", "lz4", "v2", "v2.snappy"]) {
    assert.deepEqual(await valuesIn(parquetFixture(`chats.${kind}`)), CHATS, kind);
    assert.deepEqual(await valuesIn(parquetFixture(`chats.${kind}`), 0), CHATS, kind);
  }
});

Deno.test("images keep their bytes, alone and in lists, beside a column of nulls", async () => {
  const image = (row: number) => ({ bytes: Uint8Array.from({ length: 256 }, (_, at) => at + row) });
  const rows = [0, 1, 2].map((row) => ({
    question: `What is in picture ${row}?`,
    image: row === 1 ? null : image(row),
    images: Array.from({ length: row }, (_, at) => image(at)),
    note: null,
  }));
  for (const kind of ["snappy", "lz4"]) {
    for (const largePageBytes of [undefined, 0]) {
      assert.deepEqual(await valuesIn(parquetFixture(`images.${kind}`), largePageBytes), rows);
    }
  }
});

Deno.test("a large page is read whole, with the compression's own stream", async () => {
  let row = 0;
  for await (const batch of parquetRecords(parquetFixture("documents"))) {
    for (const { value } of batch) assert.deepEqual(value, { text: `${row++} `.repeat(50_000) });
  }
  assert.equal(row, 140);
});

Deno.test("the older LZ4 is read with Hadoop's lengths, and without where data resembles them", () => {
  const literals = Uint8Array.of(1, 1, 0, 0, 0, 3, 0, 9, 0, 1, 2, 3, 4, 5, 6);
  const block = [0xf0, 0, ...literals];
  for (const lengths of [[], [0, 0, 0, literals.length, 0, 0, 0, block.length]]) {
    assert.deepEqual(CODECS.LZ4!(Uint8Array.of(...lengths, ...block), literals.length), literals);
  }
});

Deno.test("a file that is overwritten in mid-run is not read on", async () => {
  await using folder = await testFolder();
  const records = parquetRecords(await folder.write("a", bytesOf("chats.none")));
  await records.next();
  await folder.write("a", bytesOf("chats.v2"));
  await assertRefused(records.next(), /a: was overwritten during the run/);
});

Deno.test("values are those that JSON would hold, but for binary data", async () => {
  assert.deepEqual(await valuesIn(parquetFixture("values")), [{
    prompt: "One",
    untyped: "Two",
    image: { bytes: new Uint8Array([0x89, 0x50, 0x4e, 0x47, 13, 10, 26, 10]) },
    count: 1200,
    big: "18446744073709551615",
    ids: [791, 4062],
    score: 0.5,
    price: 0.3,
    flag: true,
    milli: "2023-11-14T22:13:20.123000000Z",
    nano: "2023-11-14T22:13:20.123456789Z",
    day: "2023-11-14",
    kind: "a",
    pairs: { k: 1 },
    json: { default: null },
    turns: [[{ role: "user" }], []],
  }, {
    ...{ prompt: null, untyped: null, image: null, count: null, big: 1, ids: [], score: null },
    ...{ price: 1500, flag: false, milli: null, nano: "1969-12-31T23:59:59.999999999Z", day: null },
    ...{ kind: "b", pairs: {}, json: "{", turns: [[{ name: "n" }]] },
  }]);
});

Deno.test("a dataset is known by content, and its bad rows by file and row", async () => {
  await using folder = await testFolder();
  await folder.write("a.json", bytesOf("news"));
  const broken = bytesOf("chats.none");
  broken[broken.indexOf("Question 20.0")] = 0xff;
  await folder.write("b", broken);
  const dataset = await openData({ path: folder.path }, "chat");
  const rows = await dataset.take(Infinity, Infinity);
  assert.equal(rows.length, 2 + 37);
  assert.deepEqual([rows.at(-1)!.line, rows.at(-1)!.prompt, rows.at(-1)!.answer], [
    40,
    CHATS[39]!.messages!.slice(0, -1),
    "Answer 40.1",
  ]);
  const { examples } = dataset.unusable;
  assert.deepEqual(examples.map(({ unit, line }) => `${unit} ${line}`), [
    "row 7",
    "row 8",
    "row 20",
  ]);
  assert.equal(examples[2]!.reason, 'b: the text in "messages" is not valid UTF-8');
  const text = "PAR1 is a receptor. What binds it?";
  assert.deepEqual(await promptsOf({ path: await folder.write("c.txt", text) }), [text]);
});

Deno.test("a trace keeps its microseconds", async () => {
  for (const name of ["trace", "trace.int96"]) {
    const { trace } = await readTrace({ file: parquetFixture(name) }, {
      times: true,
      prompts: "rows",
    });
    assert.deepEqual([...trace.at].map((seconds) => Math.round(seconds * 1e6)), [
      0,
      250,
      1_500_000,
    ]);
    assert.deepEqual([...trace.inputTokens, ...trace.outputTokens], [1500, 20, 30, 4, 5, 6]);
  }
});

Deno.test("a file that cannot be read is refused with its cause", async () => {
  await using folder = await testFolder();
  const news = bytesOf("news");
  const flipped = bytesOf("chats.v2");
  flipped[flipped.indexOf("Question 20.0")] = 0x71;
  const cases: [string | Uint8Array, RegExp, object?][] = [
    [news.subarray(0, -100), /cut off/],
    ["PAR1", /cut off/],
    [Buffer.concat([news.subarray(0, 20), news.subarray(-30)]), /damaged.*its footer/],
    [flipped, /damaged.*row (1[7-9]|20) .*checksum/],
    [bytesOf("encrypted"), /encrypted/],
    [bytesOf("encrypted_column"), /encrypted/],
    [bytesOf("no_rows"), /has no rows/],
    [bytesOf("long_row"), /row 2 is over the limit of 64 MB/],
    [bytesOf("values"), /binary data/, { columns: { prompt: "image.bytes" } }],
    [gzipSync(news), /Parquet.*unpack it/],
    ["version https://git-lfs.github.com/spec/v1\noid sha256:ab\n", /git lfs pull/],
    ["<!doctype html>\n<title>Sign in</title>", /not a Parquet file.*doctype/],
    ["", /is empty/],
    [news, /is a Parquet file, not csv/, { format: "csv" }],
  ];
  for (const [content, message, data] of cases) {
    const path = await folder.write("a.parquet", content);
    await assertRefused(promptsOf({ path, ...data }), message);
  }
});

Deno.test("pages past the limit are refused by their headers, before they are unpacked", async () => {
  await using folder = await testFolder();
  const file = bytesOf("trace");
  // The first header, of a page of numbers, has its type in two bytes and then its unpacked size.
  const twoGigabytes = Buffer.of(0x15, 0xfe, 0xff, 0xff, 0xff, 0x0f);
  const changed = Buffer.concat([file.subarray(0, 6), twoGigabytes, file.subarray(8)]);
  const path = await folder.write("a", changed);
  await assertRefused(valuesIn(path), /pages that hold row 1 are over the limit of 1 GB of memory/);
});

Deno.test("a changed byte never gives more than an input error, or rows of another number", async () => {
  await using folder = await testFolder();
  let refused = 0;
  for (const kind of ["snappy", "lz4", "none"]) {
    const clean = bytesOf(`chats.${kind}`);
    for (let at = 4; at < clean.length; at += sized({ quick: 111, full: 37 })) {
      const path = await folder.write("a", clean.with(at, clean[at]! ^ 0x55));
      const rows = await valuesIn(path, at % 2 ? 0 : undefined).catch((error) => {
        assert.ok(error instanceof InputError, String(error));
        refused++;
      });
      if (rows) assert.equal(rows.length, 40);
    }
  }
  assert.ok(refused > 50);
});
