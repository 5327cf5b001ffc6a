import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import { sumOf } from "../../../shared/collections.ts";
import { TRACE_COLUMNS } from "../../../shared/content/trace.ts";
import { testFolder } from "../../../tests/support/folder.ts";
import { assertRefused } from "../../../tests/support/refusal.ts";
import { largeTest, sized } from "../../../tests/support/size.ts";
import { jsonLines } from "../../../tests/support/traces.ts";
import { readTrace } from "./trace.ts";
import type { TraceFile, TraceUse } from "./trace_builder.ts";

type Keys = Omit<TraceFile, "file">;

async function read(content: string | Uint8Array, keys: Keys = {}, use: Partial<TraceUse> = {}) {
  await using folder = await testFolder();
  const file = await folder.write("trace", content);
  const { trace, warnings, reading, places } = await readTrace({ file, ...keys }, {
    times: true,
    prompts: "rows",
    ...use,
  });
  const { blockIds, blockEnds } = trace;
  return {
    ...reading,
    at: [...trace.at],
    inputTokens: [...trace.inputTokens],
    outputTokens: [...trace.outputTokens],
    blocks: [...blockEnds].map((end, row) => [...blockIds.subarray(blockEnds[row - 1] ?? 0, end)]),
    places: places.ofIndex && [...places.ofIndex],
    codes: warnings.map((warning) => warning.code),
    warnings,
  };
}

const azure = (...times: string[]) =>
  `TIMESTAMP,ContextTokens,GeneratedTokens\n${times.map((time) => `"${time}",900,40`).join("\n")}`;

Deno.test("offsets are exact below the millisecond", async () => {
  const fractions = ["001", "002", "009", "0110000", "0110001"];
  const { at, codes } = await read(azure(...fractions.map((f) => `2023-11-16 18:17:03.${f}`)));
  assert.deepEqual([at, codes], [[0, 0.001, 0.008, 0.01, 0.0100001], []]);
});

Deno.test("date spellings give the same offsets", async () => {
  const spellings = [
    ["2024-03-12 23:59:59.5", "2024-03-13 00:00:01"],
    ["2024-03-12T23:59:59.500Z", "2024-03-13 05:30:01+05:30"],
    ["2024/03/12 23:59:59,5", "2024/03/13 0:00:01"],
    ["3/12/2024 11:59:59.5 PM", "3/13/2024 12:00:01 AM"],
    ["12/03/24 23:59:59.5", "13/03/24 00:00:01"],
    ["04.03.2024 23:59:59.5", "05.03.2024 00:00:01"],
    ["12-Mar-2024 23:59:59.5", "March 13, 2024 00:00:01"],
    ["3/4/2024 10:00:00", "3/4/2024 10:00:01.5"],
    ["1710287999.5", "1710288001"],
    ["1710287999500", "1.710288001000E+12"],
    ["45363.9999942129630", "45364.0000115740741"],
  ];
  for (const times of spellings) {
    const { at, codes } = await read(azure(...times));
    assert.deepEqual(at, [0, 1.5], times[0]);
    assert.deepEqual(codes, times[0]!.includes(":") ? [] : ["trace_time_unit"]);
  }
  assert.deepEqual((await read(azure("3/14/2024 10:00"))).codes, ["trace_coarse_times"]);
});

Deno.test("Azure traces with gzip and images, or without a header", async () => {
  const { inputTokens, outputTokens, codes } = await read(gzipSync(
    "TIMESTAMP,NumImages,ContextTokens,GeneratedTokens\r\n2024-10-15 12:00:00+00:00,2,770,49",
  ));
  assert.deepEqual([inputTokens, outputTokens, codes], [[770], [49], ["trace_images_ignored"]]);
  assert.deepEqual((await read("2024-10-15 12:00:00,7,4\n2024-10-15 12:00:02,8,5")).at, [0, 2]);
});

Deno.test("BurstGPT is read by column name, sorted, without its failed requests", async () => {
  const trace = await read(
    "Export\n\nModel;Response tokens;Timestamp;Request tokens\n" +
      "GPT-4;18;45,5;1 472\nGPT-4;0;50;9\nChatGPT;7;5;1.2E+02\n",
  );
  assert.deepEqual([trace.at, trace.inputTokens, trace.outputTokens], [[0, 40.5], [120, 1472], [
    7,
    18,
  ]]);
  assert.deepEqual(trace.codes, ["trace_rows_skipped", "trace_unsorted"]);
  assert.match(trace.warnings[0]!.message, /1 row, the first on line 5/);
});

const MOONCAKE = '{"timestamp":1500,"input_length":700,"output_length":20,"hash_ids":[1,2]}\n';

Deno.test("Mooncake is in milliseconds, and blocks stay with their rows", async () => {
  const { at, blocks } = await read(MOONCAKE + MOONCAKE.replace("1500", "499").replace("2]", "3]"));
  assert.deepEqual([at, blocks], [[0, 1.001], [[1, 3], [1, 2]]]);
});

const BAILIAN = [
  {
    chat_id: 8,
    parent_chat_id: -1,
    timestamp: 1,
    input_length: 40,
    output_length: 9,
    type: "text",
    turn: 1,
    hash_ids: [1, 2, 3],
  },
  {
    chat_id: 9,
    parent_chat_id: 8,
    timestamp: 2.5,
    input_length: 64,
    output_length: 4,
    type: "text",
    turn: 2,
    hash_ids: [1, 2, 4, 5],
  },
];

Deno.test("Bailian is in seconds and blocks of 16, and its other columns are named", async () => {
  const trace = await read(jsonLines(BAILIAN));
  assert.deepEqual([trace.format, trace.at, trace.block_size, trace.codes], [
    "Bailian",
    [0, 1.5],
    16,
    ["trace_turns_timed"],
  ]);
  assert.deepEqual(trace.unused_columns, ["chat_id", "parent_chat_id", "type", "turn"]);
  assert.deepEqual((await read(jsonLines(BAILIAN.map(({ hash_ids: _, ...row }) => row)))).at, [
    0,
    1.5,
  ]);
});

Deno.test("without its ids of chats, Bailian is told by its blocks, and the doubt is said", async () => {
  const rows = BAILIAN.map(({ chat_id: _, parent_chat_id: __, ...row }) => row);
  const { at, block_size, codes } = await read(jsonLines(rows));
  assert.deepEqual([at, block_size, codes], [[0, 1.5], 16, ["trace_time_unit"]]);
  const named = await read(jsonLines(rows), { format: "Bailian" });
  assert.deepEqual([named.at, named.codes], [[0, 1.5], []]);
});

Deno.test("time_unit and block_size override the layout, or are said to have no effect", async () => {
  const rows = (MOONCAKE + MOONCAKE.replace("1500", "1503")).replaceAll("700", "128");
  const trace = await read(rows, { time_unit: "s", block_size: 64 });
  assert.deepEqual([trace.at, trace.block_size, trace.time_unit, trace.codes], [
    [0, 3],
    64,
    "seconds",
    [],
  ]);
  assert.deepEqual((await read(azure("0", "2000"), { time_unit: "us" })).at, [0, 0.002]);
  const idle = await read(azure("2024-03-04 10:00:00"), { time_unit: "s", block_size: 64 });
  assert.deepEqual(idle.codes, ["key_ignored", "key_ignored"]);
});

Deno.test("a turn without a timestamp follows its session's last by its delay", async () => {
  const trace = await read(jsonLines([
    { session_id: "a", timestamp: 1000, input_length: 1, output_length: 1 },
    { session_id: "a", delay: 700, input_length: 2, output_length: 1 },
    { session_id: "b", timestamp: 1200, input_length: 3, output_length: 1 },
    { session_id: "a", delay: 50, input_length: 4 },
    { session_id: "b", delay: 100, input_length: 5, output_length: 1 },
    { session_id: "c", input_length: 6, output_length: 1 },
  ]));
  assert.deepEqual([trace.at, trace.inputTokens], [[0, 0, 0.2, 0.3, 0.7, 0.75], [
    1,
    6,
    3,
    5,
    2,
    4,
  ]]);
  assert.deepEqual(trace.codes, ["trace_outputs_assumed", "trace_times_assumed"]);
  assert.match(trace.warnings[1]!.message, /does not wait.*4 rows, the first on line 2/);
  assert.deepEqual(trace.unused_columns, []);
});

Deno.test("a table's times read as in JSON, however a spreadsheet spells them", async () => {
  const cases: [string, number[]][] = [
    ["timestamp;input_length\n0;5\n700;5\n1.400;5\n", [0, 0.7, 1.4]],
    ["timestamp;input_length\n1.400;1.500\n2.400;5\n", [0, 1]],
    ["session_id;delay;input_length\na;NaN;5\na;250;5\na;1.250;5\n", [0, 0.25, 1.5]],
    ["parent_chat_id;timestamp;input_length\n-1;61.114;40\n-1;62.364;50\n", [0, 1.25]],
    ["parent_chat_id;timestamp;input_length\n-1;100;40\n-1;100.125;50\n-1;100.5;9\n", [
      0,
      0.125,
      0.5,
    ]],
    ["parent_chat_id;timestamp;input_length\n-1;61,5;40\n-1;62,375;50\n", [0, 0.875]],
    ["\ufeffMy trace\r\n\r\nSession ID\tDelay\tInput Length\r\na\t\t5\r\na\t20\t5\r\n", [0, 0.02]],
  ];
  for (const [table, at] of cases) assert.deepEqual((await read(table)).at, at, table);
});

Deno.test("BurstGPT's largest file has 5.3 million rows, which are held in 16 bytes each", async () => {
  await using folder = await testFolder();
  const count = sized({ quick: 153_400, full: 5_340_000 });
  const rows = "7,9,3\n".repeat(count - 1);
  const file = await folder.write(
    "burst.csv",
    `Timestamp,Request tokens,Response tokens\n${rows}9,8,2`,
  );
  const { trace } = await readTrace({ file }, { times: true, prompts: "rows" });
  const { at, inputTokens, outputTokens } = trace;
  assert.deepEqual([at.length, at.at(-1), inputTokens.at(-1), outputTokens.at(-1)], [
    count,
    2,
    8,
    2,
  ]);
  assert.equal(sumOf(TRACE_COLUMNS, (name) => trace[name].buffer.byteLength), 16 * count);
});

Deno.test("a trace that gives only lengths needs no times", async () => {
  const { inputTokens } = await read("input_length,output_length\n7,1\n5,2\n", {}, {
    times: false,
  });
  assert.deepEqual(inputTokens, [7, 5]);
});

Deno.test("each arrival knows its record, past failed, unreadable and unsorted rows", async () => {
  const log = jsonLines(['{"timestamp": 1', { timestamp: 1.7e9 + 2, prompt: "b" }, "{cut", {
    timestamp: 1.7e9,
    prompt: "a",
  }]);
  const own = await read(log, {}, { prompts: "dataset" });
  assert.deepEqual([own.at, own.places, own.codes], [[0, 2], [3, 1], ["trace_unsorted"]]);
  const beside = await read(azure("1", "2", "3").replace('"2",900', '"2",0'), {}, {
    prompts: "none",
  });
  assert.deepEqual([beside.places, beside.unused_columns], [[0, 2], [
    "ContextTokens",
    "GeneratedTokens",
  ]]);
});

Deno.test("text that the plan does not send is named, with the key that would", async () => {
  const { warnings } = await read(jsonLines([{ timestamp: 0, text_input: "a" }]), {}, {
    prompts: "none",
  });
  assert.match(warnings[0]!.message, /"text_input" are not sent: 1 row.*data\.path/);
});

Deno.test("a bad or ambiguous row is named by line", async () => {
  const cases: [string | Uint8Array, RegExp, Keys?][] = [
    [MOONCAKE + MOONCAKE.replace('"input_length":700,', ""), /:2: input_length is missing/],
    [MOONCAKE + MOONCAKE.replace('"timestamp":1500,', ""), /:2: the timestamp is missing/],
    [
      MOONCAKE + MOONCAKE.replace('"input_length":700', '"text_input":""'),
      /:2: input_length is missing/,
    ],
    ["type,timestamp,input_length\ntext,1,5\nTotal,1,5\n", /:3: .*row of totals/],
    [azure("1").replace(",40", ","), /:2: GeneratedTokens is missing/],
    [MOONCAKE.replace("700", "128"), /:1: 128 input tokens .* block_size \(64 fits this row\)/],
    [jsonLines([{ session_id: 1, input_length: 5 }]), /no row has a timestamp or a delay/],
    [jsonLines([{ delay: "soon", input_length: 5 }]), /:1: delay is "soon"/],
    [MOONCAKE.replace("2]", "2,3,4]"), /:1: 700 input tokens need 2 hash_ids/],
    [MOONCAKE + MOONCAKE.slice(0, 30), /:2: .*cut off/],
    [MOONCAKE, /not those of BurstGPT.*set it to Mooncake/, { format: "BurstGPT" }],
    [azure("3/4/2024 23:59:59", "3/5/2024 00:00:01"), /:3: .*day or the month first/],
    [azure("13/4/2024 10:00:00", "4/14/2024 10:00:00"), /:3: .*spelled differently/],
    [azure("2024-03-04 10:00:00", "2024-03-04 10:00:01Z"), /:3: .*time zone/],
    [azure("5", "1,185"), /:3: .*comma/],
    ...["2023-02-30 10:00:00", "17:04.0", "1.7E+09"].map((time): [string, RegExp] => [
      azure(time),
      /:2: the timestamp/,
    ]),
    [azure("1").replace("900", "-9"), /:2: ContextTokens is "-9"/],
    [azure(), /has no rows/],
    ["when,size\n1,2\n", /"when", "size".*ContextTokens/],
  ];
  for (const [content, message, keys] of cases) {
    await assertRefused(read(content, keys), message);
  }
});

largeTest("a trace of more than 30,000,000 rows is refused", async () => {
  const content = gzipSync(`${azure()}${"1,1,1\n".repeat(30_000_001)}`);
  await assertRefused(read(content), /limit of 30,000,000 rows/);
});
