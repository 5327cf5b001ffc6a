import assert from "node:assert/strict";
import type { ChatMessage } from "../../../shared/content/request.ts";
import { InputError } from "../../../shared/errors.ts";
import { Random } from "../../../shared/load/random.ts";
import { sparseTallySchema, Tally } from "../../../shared/metrics/tally.ts";
import { UNUSABLE_ROW } from "../../../shared/protocol/preparation.ts";
import {
  codesOf,
  dataset,
  instantServer,
  offlineSource,
  promptsFor,
  ROW_OPTIONS,
  rowsOf,
} from "../../../tests/support/prompts.ts";
import { naturalText } from "../../../tests/support/sharegpt.ts";
import { sized } from "../../../tests/support/size.ts";
import { realTokenizer } from "../../../tests/support/tokenizers.ts";
import { contentOf, literal } from "../../prompts/parts.ts";
import type { Prompt } from "../../prompts/prompt_source.ts";
import { type HeldRow, RowStore } from "./row_store.ts";

const gpt2 = await realTokenizer("gpt2");

/** `tokens` tokens on GPT-2, given a `first` of one. */
function text(tokens: number, first = "one"): string {
  return first + " word".repeat(tokens - 1);
}

function prose(seed: number, words: number): string {
  return naturalText(new Random(seed), words);
}

Deno.test("rows that the server counts as 100, 130 and 90 all arrive as 100", async () => {
  const countTokens = (prompt: string, count: number) =>
    count + (prompt.startsWith("two") ? 30 : prompt.startsWith("six") ? -10 : 0);
  await using server = await instantServer("gpt2", { countTokens });
  const data = dataset({ input_distribution: 100, output_distribution: 1 });
  const { source, bill } = await promptsFor(server.url, "gpt2", { data });
  const rows = rowsOf([text(150), text(150, "two"), text(150, "six"), text(99)]);
  const outcome = await source.addRows(rows, ROW_OPTIONS);
  assert.deepEqual((await bill(3)).billed, [100, 100, 100]);
  const { kept, filtered, mismatched, missed } = outcome.counts;
  assert.deepEqual([kept, filtered, mismatched, missed], [3, 1, 2, 0]);
  assert.match(outcome.warnings[0]!.message, /as 100 tokens and the server as (130|90)/);
});

Deno.test("a length that cannot be reached ends the search and is counted", async () => {
  const countTokens = (prompt: string, count: number) =>
    prompt.startsWith("two") ? 2 * count : count;
  await using server = await instantServer("gpt2", { countTokens });
  const data = dataset({ input_distribution: 101, output_distribution: 1 });
  const { source, bill } = await promptsFor(server.url, "gpt2", { data });
  const { counts } = await source.addRows(rowsOf([text(500, "two")]), ROW_OPTIONS);
  const { billed, meant } = await bill(1);
  assert.deepEqual([billed, meant, counts.missed], [[100], [100], 1]);
  assert.ok(counts.tokenize_calls < 25);
});

Deno.test("limit 512, output 200: a 600-token row is cut, dropped or refused", async () => {
  await using server = await instantServer("gpt2", { maxModelLen: 512 });
  const rows = rowsOf([text(312), `${text(599)} end`]);
  const prepare = (truncation: string) =>
    promptsFor(server.url, "gpt2", { data: dataset({ truncation, output_distribution: 200 }) });
  for (const [side, kept] of [["right", /^one.*word$/], ["left", /^ ?word.*end$/]] as const) {
    const { source, bill } = await prepare(side);
    assert.equal((await source.addRows(rows, ROW_OPTIONS)).counts.truncated, 1);
    assert.deepEqual((await bill(2)).billed, [312, 312]);
    assert.match(server.log.requests.at(-1)!.prompt, kept);
  }
  const { prompts, outcome } = await (await prepare("drop")).source.prepareRows(rows);
  assert.deepEqual([outcome.counts.kept, outcome.counts.dropped, outcome.held], [1, 1, 0]);
  assert.match(prompts[1] as string, /line 2 .* 312 tokens/);
  await assert.rejects(
    (await prepare("error")).source.addRows(rows, ROW_OPTIONS),
    (error) => error instanceof InputError && /line 2 /.test(error.message),
  );
});

Deno.test("a cut inside an emoji leaves whole characters", async () => {
  await using server = await instantServer("gpt2", { maxModelLen: 256 });
  const data = dataset({ output_distribution: 5 });
  const { source, bill } = await promptsFor(server.url, "gpt2", { data });
  const rows = rowsOf([text(10), text(20), "👩‍🚀".repeat(700)]);
  assert.equal((await source.addRows(rows, ROW_OPTIONS)).counts.truncated, 1);
  const { billed, meant } = await bill(3);
  assert.deepEqual([billed.slice(0, 2), billed[2]! > 240, meant], [[10, 20], true, billed]);
  assert.match(server.log.requests[2]!.prompt, /^(👩‍🚀)+$/u);
});

const LONG_LIMIT = sized({ quick: 2048, full: 8192 });

for (
  const [client, dialect, type] of [
    ["gpt2", "vllm", "completion"],
    ["gpt2", "sglang", "chat"],
    ["gpt2", "tgi", "completion"],
    [null, "llamacpp", "chat"],
  ] as const
) {
  Deno.test(`long rows fit ${LONG_LIMIT} with ${client} here and Qwen3 on ${dialect}`, async () => {
    const settings = { dialect, maxModelLen: LONG_LIMIT, fastTokenize: true };
    await using server = await instantServer("qwen3", settings);
    const plan = { api: { type }, data: dataset({ output_distribution: 10 }) };
    const { source, bill } = await promptsFor(server.url, client, plan);
    const rows = rowsOf(
      [14_000, 7500, 6500, 50].map((words) => prose(1, Math.ceil(words * LONG_LIMIT / 8192))),
    );
    const { counts } = await source.addRows(rows, ROW_OPTIONS);
    assert.deepEqual([counts.kept, counts.truncated, counts.verified], [4, 3, 4]);
    const { billed, meant } = await bill(4);
    assert.deepEqual(billed, meant);
    assert.ok(billed.slice(0, 3).every((tokens) => tokens > LONG_LIMIT - 22), `${billed}`);
    assert.deepEqual(server.log.requests.map((it) => it.outputTokens), [10, 10, 10, 10]);
  });
}

Deno.test("a chat loses its oldest turns and keeps its system prompt", async () => {
  await using server = await instantServer("qwen3", { maxModelLen: 200 });
  const plan = { api: { type: "chat" }, data: dataset({ output_distribution: 10 }) };
  const { source, bill } = await promptsFor(server.url, "qwen3", plan);
  const system: ChatMessage = { role: "system", content: text(20) };
  const turns = Array.from({ length: 9 }, (_, at): ChatMessage => (
    { role: at % 2 ? "assistant" : "user", content: text(40, `${at}`) }
  ));
  const question: ChatMessage = { role: "user", content: text(500) };
  const outcome = await source.addRows(
    rowsOf([
      [system, ...turns],
      [system, ...turns.slice(0, 2), question],
      [{ role: "system", content: text(300) }, question],
    ]),
    ROW_OPTIONS,
  );
  assert.deepEqual([outcome.counts.dropped, codesOf(outcome)], [1, ["row_unusable"]]);
  const { prompts, billed, meant } = await bill(2);
  assert.deepEqual([billed, billed[1]], [meant, 190]);
  assert.deepEqual(contentOf(prompts[0]!), [system, ...turns.slice(-3)]);
  assert.deepEqual(contentOf(prompts[1]!).slice(0, -1), [system]);
});

Deno.test("auto checks a sample; one mismatch aligns every row, held ones too", async () => {
  const countTokens = (prompt: string, count: number) =>
    prompt.startsWith("two") ? count + 3 : count;
  await using server = await instantServer("gpt2", { countTokens });
  const plan = { data: dataset({ output_distribution: 1 }) };
  const { source, another, bill } = await promptsFor(server.url, "gpt2", plan);
  const rows = rowsOf(Array.from({ length: 64 }, (_, at) => text(10, at === 1 ? "two" : "one")));
  const first = await source.addRows(rows, ROW_OPTIONS);
  assert.deepEqual([first.counts.verified, first.counts.tokenize_calls], [16, 16]);
  const second = await source.addRows(rowsOf([text(10, "two")]), ROW_OPTIONS);
  const { kept, verified, mismatched } = second.counts;
  assert.deepEqual([kept, verified, mismatched, second.held], [1, 49, 2, 65]);
  const { billed, meant } = await bill(3);
  assert.deepEqual([billed, meant], [[10, 13, 10], [10, 13, 10]]);

  const told = await another();
  await told.addRows(rows, ROW_OPTIONS);
  assert.equal((await told.addRows([], { alignAll: true, copies: false })).counts.mismatched, 1);
});

Deno.test("when /tokenize fails midway, the cause is given and the misses counted", async () => {
  await using server = await instantServer("gpt2");
  const plan = { data: dataset(), tokenizer: { align: "always" } };
  const { source } = await promptsFor(server.url, "gpt2", plan);
  const rows = rowsOf(Array(40).fill(text(10)));
  assert.equal((await source.addRows(rows, ROW_OPTIONS)).counts.verified, 40);
  server.configure({ tokenizeFault: "unauthorized" });
  const { counts, warnings } = await source.addRows(rows, ROW_OPTIONS);
  assert.deepEqual([counts.kept, counts.missed, counts.verified], [40, 40, 0]);
  assert.ok(counts.tokenize_calls < 10);
  assert.match(warnings[0]!.message, /401/);
});

Deno.test("output lengths and filters", async () => {
  const rows = [
    { line: 1, prompt: text(10), answer: text(30), outputTokens: 7 },
    { line: 2, prompt: text(20), answer: text(30) },
    { line: 3, prompt: text(30) },
  ];
  async function outputs(data: Record<string, unknown>) {
    const source = await offlineSource({ data: dataset(data) }, gpt2);
    return (await source.prepareRows(rows)).prompts.map((it) =>
      (it as Prompt).outputTokens ?? null
    );
  }
  assert.deepEqual(await outputs({}), [7, 30, 128]);
  assert.deepEqual(await outputs({ output_distribution: 5 }), [5, 5, 5]);
  assert.deepEqual(await outputs({ output_distribution: { min: 9, max: 9 } }), [9, 9, 9]);
  const narrow = { min: 8, max: 29, mean: 12, std_dev: 0 };
  assert.deepEqual(await outputs({ output_distribution: narrow }), [null, null, 12]);
  assert.deepEqual(await outputs({ input_distribution: { min: 11, max: 20 } }), [null, 30, null]);
});

Deno.test("5 rows and 20 requests: reuse is flagged, and cache_bust opens each anew", async () => {
  await using server = await instantServer("qwen3", { maxModelLen: 128 });
  const rows = rowsOf([prose(1, 300), "\n\n lead", " space", "lone \ud800", "数据"]);
  for (const [type, cache_bust] of [["completion", false], ["completion", true], ["chat", true]]) {
    const plan = { api: { type }, data: dataset({ cache_bust, output_distribution: 1 }) };
    const { source, bill } = await promptsFor(server.url, "qwen3", plan);
    await source.addRows(rows, ROW_OPTIONS);
    const { prompts, billed, meant } = await bill(20);
    assert.deepEqual(billed, meant);
    assert.deepEqual(prompts.map((it) => it.reused), prompts.map((_, at) => at >= 5));
    const openings = server.log.requests.slice(-20).map((it) => it.promptIds.slice(0, 4).join());
    assert.equal(new Set(openings).size, cache_bust ? 20 : 5);
  }
});

Deno.test("rows that another agent holds too count as reused at once", async () => {
  const source = await offlineSource({ data: dataset() }, null);
  await source.addRows(rowsOf(["a b"]), { alignAll: false, copies: true });
  const { reused, exact } = source.take(0, 0)!;
  assert.deepEqual({ reused, exact }, { reused: true, exact: false });
});

Deno.test("only as much of a huge row is tokenized as can fit", async () => {
  let characters = 0;
  const counting: typeof gpt2 = {
    ...gpt2,
    encode: (text, options) => (characters += text.length, gpt2.encode(text, options)),
  };
  const unspaced = prose(1, 20_000).replace(/\s/g, "").repeat(100);
  for (const truncation of ["right", "left"]) {
    const plan = { data: dataset({ truncation }) };
    const source = await offlineSource(plan, counting, { contextLimit: 2048 });
    characters = 0;
    await source.addRows([{ line: 1, prompt: unspaced, answer: unspaced }], ROW_OPTIONS);
    assert.ok(characters < 60_000, `${characters} of ${unspaced.length}`);
    const prompt = source.take(0, 0)!;
    assert.equal(gpt2.encode(contentOf(prompt) as string).length, prompt.inputTokens);
    assert.ok(prompt.inputTokens > 1020 && prompt.inputTokens <= 1024);
  }
});

Deno.test("used rows make way for new ones, and unused ones never do", () => {
  const store = new RowStore(32_000);
  const rest = literal("x".repeat(9600));
  const add = (line: number) => store.add({ line, head: literal(""), rest } as unknown as HeldRow);
  assert.deepEqual([[1, 2, 3, 4].map(add), store.full], [[true, true, true, false], true]);
  assert.deepEqual([store.next()!.line, store.full, add(5), add(6)], [1, false, true, false]);
  assert.deepEqual([1, 2, 3, 4].map(() => store.next()!.line), [2, 3, 5, 2]);
});

Deno.test("a template's refusal that quotes a long row still fits an agent's results", async () => {
  const renderChat = (messages: readonly { content: string }[]) => {
    const { content } = messages.at(-1)!;
    if (content.startsWith("two")) throw new Error(`Cannot render ${content}`);
    return content;
  };
  const plan = { api: { type: "chat" }, data: dataset({}) };
  const source = await offlineSource(plan, { ...gpt2, renderChat });
  const [reason] = (await source.prepareRows(rowsOf([text(1000, "two")]))).prompts as string[];
  assert.match(reason!, /line 1 is left out: the chat template refuses it: Cannot render two word/);
  const tally = new Tally();
  tally.addFailures(UNUSABLE_ROW, 1, [[reason!, 1]]);
  assert.equal(sparseTallySchema.parse(tally.toSparse()).failures[0]!.count, 1);
});
