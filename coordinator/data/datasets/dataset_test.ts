import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { openData } from "../../../tests/support/datasets.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { assertRefused } from "../../../tests/support/refusal.ts";
import { shareGptRecord, writeShareGpt } from "../../../tests/support/sharegpt.ts";
import { startHub } from "../../../tests/support/stand_ins/hub.ts";

async function read(name: string, content: string | Uint8Array, data = {}, api?: string) {
  await using folder = await testFolder();
  const dataset = await openData({ path: await folder.write(name, content), ...data }, api);
  const rows = await dataset.take(Infinity, Infinity);
  assert.deepEqual(await dataset.take(1, 1), []);
  const plain = rows.map(({ line: _, ...row }) => row);
  return { rows: plain, lines: rows.map((row) => row.line), unusable: dataset.unusable };
}

const jsonl = (...records: unknown[]) => records.map((r) => `${JSON.stringify(r)}\n`).join("");
const turns = (...pairs: string[]) =>
  pairs.map((pair) => ({ from: pair.split(":")[0], value: pair.split(":")[1] }));

Deno.test("formats and the ways people save them give the same rows", async () => {
  const rows = [{ prompt: 'Say "é", twice', answer: "é é" }, { prompt: "Bye", answer: "Ok" }];
  const table = (s: string) => `prompt${s}answer\n"Say ""é"", twice"${s}é é\nBye${s}Ok\n`;
  const each = (shape: (prompt: string, answer: string) => unknown) =>
    jsonl(...rows.map(({ prompt, answer }) => shape(prompt, answer)));
  const messages = (prompt: unknown, answer: string) => [
    { role: "user", content: prompt },
    { role: "assistant", content: answer },
  ];
  const files: [string, string | Uint8Array, object?][] = [
    ["a.jsonl", jsonl(...rows)],
    ["a.json", `\n${jsonl(...rows).replaceAll("\n", "\r\n \r\n")}`],
    ["a.jsonl", JSON.stringify(rows, null, 2)],
    ["a.json", rows.map((row) => JSON.stringify(row, null, 2)).join("\n")],
    ["a.json", JSON.stringify(rows).replaceAll("}", ',"score":NaN,}')],
    ["a", gzipSync(JSON.stringify(rows))],
    ["a.CSV", table(",")],
    ["a.csv", table(", ")],
    ["a.csv", `sep=;\n${table(";")};\n`],
    ["a.csv", `Prompts\n\n${table(",").replace("prompt,answer", '" Prompt ","ANSWER"')}`],
    ["a.tsv", 'prompt\tanswer\nSay "é", twice\té é\nBye\tOk'],
    ["a.txt", table("\t")],
    ["a.csv", ',prompt,answer\n0,"Say ""é"", twice",é é\n1,Bye,Ok\n'],
    ["a.jsonl", each((instruction, output) => ({ instruction, input: "", output }))],
    ["a.json", each((article, highlights) => ({ article, highlights })), { type: "cnn_dailymail" }],
    ["a.jsonl", each(messages)],
    ["a.jsonl", each((text, a) => ({ messages: messages([{ type: "text", text }], a) }))],
    ["a.jsonl", each((q, a) => ({ conversation: messages(q, a).map((m) => JSON.stringify(m)) }))],
    ...["shareGPT", "billsum_conversations", "infinity_instruct"].map((type) =>
      [
        "a.json",
        each((q, a) => ({ conversations: turns("gpt:…", `human:${q}`, `bing:${a}`, "human:x") })),
        { type },
      ] as [string, string, object]
    ),
    ["a.jsonl", each((q, r) => ({ prompt: "no", call: { q }, r })), {
      columns: { prompt: "call.q", answer: "R" },
    }],
  ];
  for (const [name, content, data] of files) {
    const result = await read(name, content, data);
    assert.deepEqual([result.rows, result.unusable.count], [rows, 0], String(content));
  }
});

Deno.test("text has a prompt a line, whatever the lines look like", async () => {
  const { rows, lines } = await read("a.txt", "Answer my, question\n\n[1] a,b\r\n{x}");
  assert.deepEqual(rows.map((row) => row.prompt), ["Answer my, question", "[1] a,b", "{x}"]);
  assert.deepEqual(lines, [1, 3, 4]);
  assert.deepEqual((await read("a.json", '{"a":1}', { format: "text" })).rows, [
    { prompt: '{"a":1}' },
  ]);
  assert.deepEqual((await read("a.csv", "prompt\nOne, two\n")).rows, [{ prompt: "One, two" }]);
});

Deno.test("chat gets the turns up to the user's last, fit for strict templates", async () => {
  const conversations = turns(
    "system:S",
    "gpt:…",
    "human:A",
    "human:B",
    "gpt:C",
    "user:D",
    "gpt:E",
  );
  const { rows } = await read("a.json", jsonl({ conversations }), { type: "shareGPT" }, "chat");
  assert.deepEqual(rows, [{
    prompt: [
      { role: "system", content: "S" },
      { role: "user", content: "A\n\nB" },
      { role: "assistant", content: "C" },
      { role: "user", content: "D" },
    ],
    answer: "E",
  }]);
});

Deno.test("Alpaca inputs, batch bodies, system prompts and output lengths", async () => {
  const file = jsonl(
    { instruction: "Sum", input: "1 2", output: 3 },
    { custom_id: "a", body: { messages: [{ role: "user", content: "Hi\ud83d" }], max_tokens: 9 } },
    { system: "Be brief", prompt: "Why", "Output Tokens": "1,200" },
  );
  assert.deepEqual((await read("a.jsonl", file)).rows, [
    { prompt: "Sum\n\n1 2", answer: "3" },
    { prompt: "Hi\ufffd", outputTokens: 9 },
    { prompt: "Be brief\n\nWhy", outputTokens: 1200 },
  ]);
});

Deno.test("unusable rows are counted, and the first few can be found", async () => {
  const image = { messages: [{ role: "user", content: [{ type: "image_url" }] }] };
  const broken = await read(
    "a.jsonl",
    `{"prompt":\n${jsonl({ prompt: "ok" }, image)}{"prompt":"cu`,
  );
  assert.deepEqual(broken.lines, [2]);
  assert.deepEqual(broken.unusable.examples.map((example) => example.line), [1, 3, 4]);
  assert.match(broken.unusable.examples[1]!.reason, /image has no data/);
  assert.match(broken.unusable.examples[2]!.reason, /cut off/);

  const { unusable } = await read("a.json", JSON.stringify(["ok", ...Array(8).fill("")]));
  assert.deepEqual([unusable.count, unusable.examples.length], [8, 5]);
  assert.deepEqual(unusable.examples[0], { line: 1, reason: "record 2: the prompt is empty" });

  const table = await read("a.csv", 'prompt,output_len\n"a\nb",1\n\nc,d,2\ne,x\nf,3\n');
  assert.deepEqual(table.lines, [2, 7]);
  assert.deepEqual(table.unusable.examples.map((example) => example.line), [5, 6]);
});

Deno.test("a file that cannot be used is refused on opening, with the remedy", async () => {
  await using folder = await testFolder();
  const cases: [string, string, RegExp, object?][] = [
    ["a.txt", " \n", /is empty/],
    ["a.json", "[]", /has no rows/],
    ["a.json", '{"data":[{"prompt":"a"}]}', /"data".*unwrap it/],
    ["a.csv", "prompt,n\n", /has no rows/],
    ["a.csv", "kind;said\nquestion;Why\n", /are "kind", "said".*data.columns.prompt/],
    ["a.csv", "prompt,prompt\na,b\n", /two columns are named "prompt"/],
    ["a.jsonl", '{"id":1,"said":"Why"}\n', /:1: .*"id", "said".*data.columns.prompt/],
    ["a.csv", "prompt,n\na,1\n", /no column "len".*"prompt", "n"/, {
      columns: { output_tokens: "len" },
    }],
    ["a.json", jsonl({ conversations: turns("human:Hi") }), /one turn/, { type: "shareGPT" }],
  ];
  for (const [name, content, message, data] of cases) {
    await assertRefused(openData({ path: await folder.write(name, content), ...data }), message);
  }
});

Deno.test("a file broken midway gives its earlier rows, then fails every time", async () => {
  await using folder = await testFolder();
  const cases: [string, string, RegExp][] = [
    ["a.json", '["a",\n{"prompt":"b', /:2: the file ends inside record 2/],
    ["a.json", '["a",\n{"prompt":"b},\n{"prompt":"c},"d"]', /:2: record 2 is not valid JSON/],
    ["a.csv", 'prompt,n\na,1\n"b,2\nc,3\n', /:3: a quote/],
    ["a.csv", 'prompt,n\na,1\n"b,2\nsay "c",3\n', /:3: a quote/],
  ];
  for (const [name, content, message] of cases) {
    const dataset = await openData({ path: await folder.write(name, content) });
    assert.deepEqual((await dataset.take(9, 99)).map((row) => row.prompt), ["a"]);
    await assertRefused(dataset.take(9, 99), message);
    await assertRefused(dataset.take(9, 99), message);
  }
});

Deno.test("concurrent takes get consecutive rows within their limits", async () => {
  await using folder = await testFolder();
  const path = `${folder.path}/chats.json`;
  await writeShareGpt(path, { seed: 7, records: 300 });
  const dataset = await openData({ type: "shareGPT", path });
  const shards = await Promise.all(
    [[100, Infinity], [9, 1], [999, 20_000], [999, Infinity]].map(([rows, characters]) =>
      dataset.take(rows!, characters!)
    ),
  );
  assert.deepEqual([shards[0]!.length, shards[1]!.length], [100, 1]);
  assert.ok(shards[2]!.map((row) => `${row.prompt}${row.answer}`).join("").length <= 20_000);
  assert.deepEqual(
    shards.flat().map((row) => row.prompt),
    Array.from({ length: 300 }, (_, index) => shareGptRecord(7, index).conversations[0]!.value),
  );
});

Deno.test("a 10 MB row is read whole; an endless one is refused when it is reached", async () => {
  await using folder = await testFolder();
  const prompt = "long text ".repeat(2 ** 20);
  for (
    const [name, content] of [["a.json", JSON.stringify([{ prompt }])], ["a.jsonl", jsonl(prompt)]]
  ) {
    assert.ok((await read(name!, content!)).rows[0]!.prompt === prompt);
  }
  const path = await folder.write("a.txt", gzipSync(`one\n${"x".repeat(65 * 2 ** 20)}`));
  const dataset = await openData({ path });
  assert.deepEqual(await dataset.take(1, 99), [{ line: 1, prompt: "one" }]);
  await assertRefused(dataset.take(1, 99), /:2: .*limit of 64 MB/);
});

Deno.test("a folder's data files are read in natural order", async () => {
  await using folder = await testFolder();
  await folder.write("part10.jsonl", jsonl("c", ""));
  await folder.write("part2.json", '["a","b"]');
  await folder.write("README.txt", "About");
  const dataset = await openData({ path: folder.path });
  assert.deepEqual((await dataset.take(9, 99)).map((row) => row.prompt), ["a", "b", "c"]);
  assert.match(dataset.unusable.examples[0]!.reason, /^part10.jsonl: /);
});

Deno.test("shareGPT without a path is the Hub's usual file; hf:// names any other", async () => {
  await using folder = await testFolder();
  const record = shareGptRecord(1, 0);
  await using hub = startHub({
    "datasets/anon8231489123/ShareGPT_Vicuna_unfiltered": {
      revisions: {
        main: { "ShareGPT_V3_unfiltered_cleaned_split.json": JSON.stringify([record]) },
      },
    },
    "datasets/org/set": { revisions: { v2: { "data/a b.csv": "prompt\nHello\n" } } },
  });
  const env = { HF_ENDPOINT: hub.url, HF_HOME: folder.path };
  const first = async (data: object) =>
    (await (await openData(data, "completion", env)).take(9, 1e6))[0];
  assert.equal((await first({ type: "shareGPT" }))!.prompt, record.conversations[0]!.value);
  assert.equal((await first({ path: "hf://datasets/org/set@v2/data/a b.csv" }))!.prompt, "Hello");
  await assertRefused(first({ path: "hf://datasets/org/set@v2/none.csv" }), /has no such file/);
  await assertRefused(first({ path: "hf://datasets/org/set/../../x" }), /not a valid file name/);
});
