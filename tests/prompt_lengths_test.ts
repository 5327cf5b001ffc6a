import assert from "node:assert/strict";
import { startSimulator } from "../simulator/server.ts";
import { planFor, type PlanText, runPlan } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { codesOf } from "./support/prompts.ts";
import { startHub } from "./support/stand_ins/hub.ts";
import { startWordServer, type WordRequest } from "./support/stand_ins/word_server.ts";
import { tokenizerFiles } from "./support/tokenizers.ts";
import { closedLoop, warning } from "./support/traffic.ts";

const TWENTY = { input_distribution: 20, output_distribution: 2 };

function plan(url: string, changes: PlanText = {}) {
  const tokenizer = { pretrained_model_name_or_path: null };
  return planFor(url, { tokenizer, data: TWENTY, load: closedLoop(4), ...changes });
}

/** The codes of warnings about prompts and tokenizers. */
function lengthCodes(report: Parameters<typeof codesOf>[0]) {
  return codesOf(report).filter((code) => /token|prompt|length|probe|cache|row/.test(code));
}

function rowsOf(count: number, text: string) {
  return Array.from({ length: count }, (_, at) => `${at} ${text}`).join("\n");
}

Deno.test("the Hub is asked only for a tokenizer that is of use, and by the model's root", async () => {
  const { tokenizer, config } = await tokenizerFiles("gpt2");
  const main = { "tokenizer.json": tokenizer, "tokenizer_config.json": config };
  await using hub = startHub({ "acme/base": { revisions: { main } } });
  await using home = await testFolder();
  const env = { HF_ENDPOINT: hub.url, HF_HOME: home.path, HF_HUB_OFFLINE: "0" };
  const rows = {
    ...TWENTY,
    input_distribution: undefined,
    path: await home.write("a.txt", rowsOf(4, "a")),
  };
  const missing = () => new Response("Not Found", { status: 404 });
  const cases = [
    [{ root: "acme/base" }, TWENTY, []],
    [{ root: "/models/base" }, rows, []],
    [{}, rows, []],
    [{ root: "acme/gone" }, rows, ["acme/gone"]],
    [{ root: "acme/base", refuseTokenize: missing }, TWENTY, ["acme/base"]],
  ] as const;
  for (const [options, data, asked] of cases) {
    await using server = startWordServer({ model: "team/secret", ...options });
    const { report } = await runPlan(plan(server.url, { data }), { env });
    const paths = hub.requests.splice(0).filter(({ host }) => host === "hub");
    assert.deepEqual(
      [...new Set(paths.map(({ path }) => path.slice(1).split("/resolve")[0]))],
      asked,
    );
    assert.deepEqual([lengthCodes(report), report.summary.prompts.compared], [[], 4]);
  }
});

Deno.test("under a limit on /tokenize, a fleet backs off and its lengths stay exact", async () => {
  const calls = { answered: 0, refused: 0 };
  let [windowEnd, left] = [0, 0];
  await using server = startWordServer({
    refuseTokenize() {
      if (Date.now() >= windowEnd) [windowEnd, left] = [Date.now() + 1000, 5];
      calls[--left < 0 ? "refused" : "answered"]++;
      if (left >= 0) return null;
      return new Response("Slow down", { status: 429, headers: { "retry-after": "1" } });
    },
  });
  await using folder = await testFolder();
  const path = await folder.write("rows.txt", rowsOf(12, "word ".repeat(9)));
  const changes = { data: { path, output_distribution: 2 }, load: closedLoop(12, 3) };
  const { report } = await runPlan(plan(server.url, changes), { agents: 3 });
  const { verified, missed } = report.dataset!.rows;
  assert.deepEqual([verified, missed, report.summary.prompts.compared], [12, 0, 12]);
  assert.deepEqual([lengthCodes(report), report.servers[0]!.alignment.basis], [[], "server"]);
  assert.ok(calls.refused > 0 && calls.refused < calls.answered, JSON.stringify(calls));
});

Deno.test("tokens that only a completion is billed for are found, and lengths corrected", async () => {
  await using folder = await testFolder();
  const user = { role: "user", content: "word ".repeat(30) };
  const chats = [[user], [{ role: "system", content: "Be brief" }, user]];
  const lines = chats.map((messages) => JSON.stringify({ messages })).join("\n");
  const path = await folder.write("rows.jsonl", lines);
  // The field needs a system message, and 3 more tokens if the chat has none.
  const surcharge = ({ reasoning_effort, future_field, messages }: WordRequest) =>
    !reasoning_effort && !future_field ? 0 : messages?.[0]?.role === "system" ? 4 : 7;
  const cases = [
    ["chat", { reasoning_effort: "low" }, TWENTY, 1],
    ["completion", { future_field: true }, TWENTY, 1],
    ["chat", { reasoning_effort: "low" }, { ...TWENTY, path }, 3],
    ["chat", { temperature: 0 }, TWENTY, 0],
  ] as const;
  for (const [type, extra_body, data, probes] of cases) {
    await using server = startWordServer({ surcharge });
    const changes = { api: { type }, server: { extra_body }, data, load: closedLoop(2) };
    const { report } = await runPlan(plan(server.url, changes));
    assert.deepEqual([server.billed(), report.summary.prompts.differing], [[20, 20], 0]);
    assert.equal(report.servers[0]!.alignment.probe_completions, probes);
  }
});

Deno.test("a model with only tiktoken.model is counted by the server, and said to be", async () => {
  await using folder = await testFolder();
  await folder.write("tiktoken.model", "IQ== 0\n");
  const main = { "tiktoken.model": "IQ== 0\n" };
  await using hub = startHub({ "acme/tik": { revisions: { main } } });
  const env = { HF_ENDPOINT: hub.url, HF_HOME: `${folder.path}/home`, HF_HUB_OFFLINE: "0" };
  for (const pretrained_model_name_or_path of [folder.path, "acme/tik"]) {
    await using server = startWordServer();
    const tokenizer = { pretrained_model_name_or_path };
    const { report } = await runPlan(plan(server.url, { tokenizer }), { env });
    assert.deepEqual([server.billed(), lengthCodes(report)], [[20, 20, 20, 20], [
      "tokenizer_unavailable",
    ]]);
    assert.match(warning(report, "tokenizer_unavailable")!, /only tiktoken\.model.*cannot read/);
  }
});

Deno.test("chat templates get their arguments, and content in the form they want", async () => {
  const { tokenizer } = await tokenizerFiles("gpt2");
  const ending = "{% if enable_thinking is false %} quick{% endif %} reply";
  const templates = [
    "{% for it in messages[0].content | selectattr('type', 'equalto', 'text') %}{{ it.text }}{% endfor %}",
    "{{ messages[0].content[0].text }}",
    "{{ messages[0].content }}",
  ];
  for (const template of templates) {
    await using folder = await testFolder();
    await folder.write("tokenizer.json", tokenizer);
    await folder.write("chat_template.jinja", template + ending);
    await using server = startWordServer();
    await runPlan(plan(server.url, {
      server: { extra_body: { chat_template_kwargs: { enable_thinking: false } } },
      tokenizer: { pretrained_model_name_or_path: folder.path },
      data: { ...TWENTY, type: "random", use_chat_template: true },
    }));
    assert.deepEqual(server.billed(), [20, 20, 20, 20]);
    assert.match(server.load[0]!.prompt!, /^[a-z ]+ quick reply$/);
  }
});

Deno.test("estimated lengths that the plan asked for are still compared with the server's", async () => {
  const refuseTokenize = () => new Response("Busy", { status: 503 });
  await using folder = await testFolder();
  // The estimate takes each of these words for two tokens.
  const path = await folder.write("rows.txt", rowsOf(4, "conversational ".repeat(30)));
  await using server = startWordServer({ refuseTokenize });
  const { report } = await runPlan(plan(server.url, { data: { ...TWENTY, path } }));
  assert.deepEqual(server.billed(), [11, 11, 11, 11]);
  assert.match(
    warning(report, "prompt_length_mismatch")!,
    /44 tokens in all, where 80 .*were estimates.*--tokenizer.*line 1 \(11 for 20\)/,
  );

  const surcharge = ({ max_tokens }: WordRequest) => max_tokens > 1 ? 3 : 0;
  await using other = startWordServer({ refuseTokenize, surcharge });
  const { report: generated } = await runPlan(plan(other.url));
  assert.match(warning(generated, "prompt_length_mismatch")!, /92 tokens in all, where 80 /);
});

Deno.test("cache hits are warned of only beyond the common opening, with a remedy that is new", async () => {
  await using server = await startSimulator({ prefixCache: true, ttftMs: 0, tokenGapMs: 0 });
  await using folder = await testFolder();
  const path = await folder.write("rows.txt", rowsOf(4, "word ".repeat(200)));
  const advice = async (data: object, salt?: number) => {
    const changes = { data, load: { ...closedLoop(4, 1), base_seed: 5, salt } };
    return warning((await runPlan(plan(server.url, changes))).report, "unexpected_cache_hits");
  };
  const rows = { path, output_distribution: 2 };
  assert.equal(await advice(rows), undefined);
  assert.match((await advice(rows))!, /set data\.cache_bust\.$/);
  const busted = { ...rows, cache_bust: true };
  assert.equal(await advice(busted, 7), undefined);
  assert.match((await advice(busted, 7))!, /base_seed 5 too, use another\.$/);
  assert.equal(await advice(busted), undefined, "without a salt of the plan's, each run draws one");
});

Deno.test("a template that wants parts, or cannot be rendered here, leaves chats to the server", async () => {
  const { tokenizer } = await tokenizerFiles("gpt2");
  const templates = [
    "{% for it in messages[0].content | selectattr('type', 'equalto', 'text') %}{{ it.text }}{% endfor %}",
    "{{ messages | no_such_filter }}",
  ];
  for (const template of templates) {
    await using folder = await testFolder();
    await folder.write("tokenizer.json", tokenizer);
    await folder.write("chat_template.jinja", template);
    const path = await folder.write("rows.txt", rowsOf(4, "word ".repeat(30)));
    await using server = startWordServer();
    const { report } = await runPlan(plan(server.url, {
      api: { type: "chat" },
      tokenizer: { pretrained_model_name_or_path: folder.path },
      data: { ...TWENTY, path },
    }));
    assert.deepEqual([server.billed(), report.servers[0]!.alignment.basis], [
      [20, 20, 20, 20],
      "server",
    ]);
  }
});
