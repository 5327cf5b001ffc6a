import assert from "node:assert/strict";
import { readContent } from "../../../shared/content/forms/read.ts";
import type { ChatMessage } from "../../../shared/content/request.ts";
import type { Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import {
  codesOf,
  dataset,
  instantServer,
  offlineSource,
  promptsFor,
  ROW_OPTIONS,
} from "../../../tests/support/prompts.ts";
import { sized } from "../../../tests/support/size.ts";
import { realTokenizer } from "../../../tests/support/tokenizers.ts";
import { toolLoop, TOOLS, words } from "../../../tests/support/tool_rows.ts";
import { BodyWriter } from "../../api/request_body.ts";
import { contentOf, fieldsOf } from "../../prompts/parts.ts";

const [gpt2, qwen3] = [await realTokenizer("gpt2"), await realTokenizer("qwen3")];
const CHAT = { type: "chat" };
const PNG = "data:image/png;base64,AAAA";

function toolRows(...chats: ChatMessage[][]): Row[] {
  return chats.map((prompt, at) => ({ line: at + 1, prompt, options: TOOLS }));
}

Deno.test("tools are counted as they are billed, by whoever can count them", async () => {
  const rows = toolRows(toolLoop(0, 0), toolLoop(2, 10), toolLoop(9, 60));
  // SGLang's imitation ignores tools in /tokenize, and Ollama has no such route.
  const setups = [["vllm", null], ["llamacpp", "gpt2"], ["sglang", "qwen3"], [
    "ollama",
    "qwen3",
  ]] as const;
  for (const [dialect, tokenizer] of setups) {
    await using server = await instantServer("qwen3", { dialect, maxModelLen: 700 });
    const parts = {
      api: CHAT,
      data: dataset({ output_distribution: 1 }),
      server: { max_model_len: 700 },
    };
    const { source, bill } = await promptsFor(server.url, tokenizer, parts, { toolUse: "auto" });
    const outcome = await source.addRows(rows, ROW_OPTIONS);
    const { billed, meant, prompts } = await bill(3);
    assert.deepEqual(meant, billed, dialect);
    assert.ok(billed[0]! > 100, "the definition is billed");
    assert.deepEqual(prompts.map(({ exact }) => exact), [true, true, true]);
    assert.deepEqual([outcome.counts.truncated, codesOf(outcome)], [1, []]);
  }
});

Deno.test("tools that nothing can count are estimated, and said to be", async () => {
  await using server = await instantServer("qwen3", { dialect: "sglang" });
  const parts = { api: CHAT, data: dataset() };
  const { source } = await promptsFor(server.url, "gpt2", parts, { toolUse: "auto" });
  const rows = [...toolRows(toolLoop(1, 5)), { line: 2, prompt: "Plain" }];
  assert.ok(codesOf(await source.addRows(rows, ROW_OPTIONS)).includes("tools_estimated"));
  assert.deepEqual([source.take(0, 0)!.exact, source.take(0, 1)!.exact], [false, true]);
});

Deno.test("a server that refuses tools is found before any load", async () => {
  const fault = { kind: "status", status: 400, message: "auto needs a parser" } as const;
  await using server = await instantServer("gpt2", {
    onRequest: ({ body }) => body.tools ? { fault } : undefined,
  });
  await assert.rejects(
    promptsFor(server.url, null, { api: CHAT, data: dataset() }, { toolUse: "auto" }),
    /auto needs a parser.*server.omit_fields/,
  );
});

Deno.test("no cut parts a call from its result or touches its arguments", async () => {
  const system: ChatMessage = { role: "system", content: "Be brief" };
  const interrupted = toolLoop(1, 30, "b").toSpliced(3, 0, { role: "user", content: "Hurry" });
  const chat = [system, ...toolLoop(3, 30), ...interrupted, ...toolLoop(4, 30, "c")];
  const calls = new Map(chat.flatMap((it) => it.tool_calls ?? []).map((call) => [call.id, call]));
  for (const type of ["chat", "responses", "anthropic_messages"]) {
    for (let length = 280; length < 1170; length += sized({ quick: 305, full: 61 })) {
      const exactly = length % 2 === 0;
      const data = dataset({
        output_distribution: 1,
        truncation: length % 3 ? "right" : "left",
        ...(exactly && { input_distribution: length }),
      });
      const source = await offlineSource({ api: { type }, data }, qwen3, {
        contextLimit: length + 1,
      });
      await source.addRows(toolRows(chat), ROW_OPTIONS);
      const prompt = source.take(0, 0)!;
      const sent = contentOf(prompt) as ChatMessage[];
      const made = sent.flatMap((message) => message.tool_calls ?? []);
      assert.deepEqual(made, made.map(({ id }) => calls.get(id)));
      assert.deepEqual(sent.flatMap((it) => it.tool_call_id ?? []), made.map(({ id }) => id));
      assert.deepEqual([sent[0], sent[1]!.role, sent.at(-1)!.tool_call_id], [
        system,
        "user",
        "c3y",
      ]);
      assert.ok(
        prompt.truncated &&
          (exactly ? prompt.inputTokens === length : prompt.inputTokens <= length),
        `${type}: ${prompt.inputTokens} tokens for ${length}`,
      );
    }
  }
});

Deno.test("a row whose tools alone do not fit is left out", async () => {
  const parts = { api: CHAT, data: dataset({ output_distribution: 1 }) };
  const source = await offlineSource(parts, qwen3, { contextLimit: 60 });
  const { counts, warnings } = await source.addRows(toolRows(toolLoop(0, 0)), ROW_OPTIONS);
  assert.equal(counts.dropped, 1);
  assert.match(warnings[0]!.message, /tools and template leave no room/);
});

Deno.test("tools and media survive a cut, an opening and a move to another agent", async () => {
  const media = [0, 3, 2000].map((at) => ({ kind: "image" as const, url: PNG, at }));
  const chat = toolLoop(1, 5).with(0, { role: "user", content: words(600), media });
  for (const type of ["chat", "responses", "anthropic_messages"]) {
    for (const cache_bust of [false, true]) {
      const parts = { api: { type }, data: dataset({ cache_bust, output_distribution: 1 }) };
      const start = () => offlineSource(parts, qwen3, { contextLimit: 400 });
      const [first, second] = [await start(), await start()];
      await first.addRows(toolRows(chat, chat), ROW_OPTIONS);
      await second.addRows(await first.returnRows(1), ROW_OPTIONS);
      const [kept, moved] = [first.take(0, 0)!, second.take(0, 0)!];
      const fields = fieldsOf(kept);
      assert.deepEqual([fieldsOf(moved), moved.inputTokens], [fields, kept.inputTokens]);
      assert.equal((readContent(fields)[0] as ChatMessage).media!.length, 3);
      assert.ok(kept.truncated && fields.tools && !JSON.stringify(fields).includes('"text":""'));
    }
  }
});

Deno.test("a row's format is spelled as the server takes it, or said to be ignored", async () => {
  const schema = { type: "object", required: ["a"] };
  const response_format = { type: "json_schema", json_schema: { name: "n", schema } };
  const row = { line: 1, prompt: "Hi", options: { response_format } };
  const wanted = [
    ["chat", "vllm", { response_format }, []],
    ["chat", "tgi", { response_format: { type: "json", value: schema } }, []],
    ["responses", "vllm", { text: { format: { type: "json_schema", name: "n", schema } } }, []],
    ["responses", "llamacpp", { response_format }, []],
    ["anthropic_messages", "llamacpp", {
      output_config: { format: { type: "json_schema", schema } },
    }, ["row_format_ignored"]],
  ] as const;
  for (const [type, dialect, fields, codes] of wanted) {
    const source = await offlineSource({ api: { type }, data: dataset() }, qwen3, { dialect });
    const outcome = await source.addRows([row], ROW_OPTIONS);
    const { messages: _, input: __, ...sent } = fieldsOf(source.take(0, 0)!);
    assert.deepEqual([sent, codesOf(outcome)], [fields, codes]);
  }
});

Deno.test("llama.cpp gets no ignore_eos beside a grammar, and other servers do", async () => {
  const options = [undefined, TOOLS, { ...TOOLS, tool_choice: "none" }, {
    response_format: { type: "json_object" },
  }];
  const rows = options.map((options) => ({ line: 1, prompt: "Hi", options }));
  const forced = { vllm: [true, true, true, true], llamacpp: [true, false, true, false] };
  for (const [dialect, wanted] of Object.entries(forced)) {
    await using server = await instantServer("qwen3", { dialect: dialect as "vllm" });
    const { source, context } = await promptsFor(server.url, "qwen3", {
      api: CHAT,
      data: dataset(),
    });
    await source.addRows(rows, ROW_OPTIONS);
    const writer = new BodyWriter(context.plan, context.server);
    const sent = rows.map((_, at) => {
      const bytes = writer.toBytes({ adapter: null, prompt: source.take(0, at)! } as never);
      return "ignore_eos" in JSON.parse(new TextDecoder().decode(bytes));
    });
    assert.deepEqual(sent, wanted, dialect);
  }
});

const IDS = Array.from({ length: 100 }, (_, at) => 500 + at);
const ID_ROWS: Row[] = [IDS.slice(0, 2), IDS].map((tokenIds) => ({
  line: 1,
  prompt: "",
  tokenIds,
}));

Deno.test("token ids are sent as ids, cut to the token, and never counted by the server", async () => {
  await using server = await instantServer("llama3", { maxModelLen: 41 });
  for (
    const [truncation, kept] of [["right", IDS.slice(0, 40)], ["left", IDS.slice(60)]] as const
  ) {
    const data = dataset({ truncation, output_distribution: 1 });
    const { source, bill, another } = await promptsFor(server.url, null, { data });
    const { counts } = await source.addRows([...ID_ROWS, ...ID_ROWS], ROW_OPTIONS);
    assert.equal(counts.tokenize_calls, 0);
    const { prompts, billed, meant } = await bill(2);
    assert.deepEqual(prompts.map((it) => fieldsOf(it)), [{ prompt: [500, 501] }, { prompt: kept }]);
    assert.deepEqual([billed, meant], [[2, 40], [2, 40]]);
    const heir = await another();
    await heir.addRows(await source.returnRows(1), ROW_OPTIONS);
    assert.deepEqual(fieldsOf(heir.take(0, 0)!), { prompt: kept });
  }
});

Deno.test("under cache_bust, token ids open differently and keep their length", async () => {
  const data = dataset({ cache_bust: true, input_distribution: 30 });
  const source = await offlineSource({ data }, gpt2);
  assert.equal((await source.addRows(ID_ROWS, ROW_OPTIONS)).counts.filtered, 1);
  const [first, second] = [0, 1].map((at) => fieldsOf(source.take(0, at)!).prompt as number[]);
  assert.deepEqual([first!.length, second!.length, first!.at(-1)], [30, 30, IDS[21]]);
  assert.notEqual(first![0], second![0]);
});

Deno.test("a server that takes no token ids is refused", async () => {
  const source = await offlineSource({ data: dataset() }, gpt2, { dialect: "ollama" });
  await assert.rejects(source.addRows(ID_ROWS, ROW_OPTIONS), InputError);
});
