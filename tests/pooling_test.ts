// What only embeddings and rerank have. The suite of all APIs is apis_test.ts.
import assert from "node:assert/strict";
import { parse as parseCsv } from "csv-parse/sync";
import { parsePlan } from "../coordinator/plan/load.ts";
import type { Row } from "../shared/content/rows.ts";
import type { RequestRecord } from "../simulator/core/log.ts";
import { planFor, type PlanText, runPlan, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { runEntry } from "./support/process.ts";
import { agentFor, codesOf, dataset, instantServer, ROW_OPTIONS } from "./support/prompts.ts";
import { jsonLines } from "./support/traces.ts";
import { closedLoop, distinct, PER_REQUEST, warning } from "./support/traffic.ts";

const EMBEDDINGS = { type: "embeddings" };
const RERANK = { type: "rerank" };
/** The simulator puts them after the query and after the document. */
const SEPARATORS = 2;

function words(count: number, first = "one"): string {
  return first + " word".repeat(count - 1);
}

function listRow(line: number, texts: string[], rest: Partial<Row> = {}): Row {
  return { line, prompt: "", inputs: texts.map((prompt) => ({ line, prompt })), ...rest };
}

function inputsOf({ body }: RequestRecord): string[] {
  return (body.input ?? body.documents) as string[];
}

for (const api of [EMBEDDINGS, RERANK]) {
  const beside = api === RERANK ? 7 + SEPARATORS : 0;

  Deno.test(`${api.type}: each input of a batch has a length and a text of its own`, async () => {
    await using server = await instantServer("qwen3");
    const input_distribution = { type: "uniform", min: 20, max: 60 };
    const data = { type: "random", input_distribution, batch_size: 16, query_tokens: 7 };
    using agent = await agentFor(server.url, { api, data });
    const replies = await agent.sendFirst(4);
    const served = server.log.requests.slice(-4);
    const lengths = served.flatMap(({ inputTokens }) => inputTokens.map((it) => it - beside));
    assert.ok(lengths.every((it) => it >= 20 && it <= 60) && new Set(lengths).size > 16);
    assert.equal(new Set(served.flatMap(inputsOf)).size, 64);
    assert.deepEqual(
      replies.map((it, at) => [it.inputs, it.promptTokens, agent.source.take(0, at)!.inputTokens]),
      served.map(({ promptTokens }) => [16, promptTokens, promptTokens]),
    );
  });

  Deno.test(`${api.type}: the context limits each input, and not their sum`, async () => {
    await using server = await instantServer("qwen3", { maxModelLen: 101 });
    const data = { type: "random", input_distribution: 300, batch_size: 3, query_tokens: 7 };
    using agent = await agentFor(server.url, { api, data }, "qwen3");
    assert.deepEqual(codesOf(agent.calibration), ["lengths_cut"]);
    assert.equal((await agent.sendFirst(1))[0]!.failure, null);
    assert.deepEqual(server.log.requests.at(-1)!.inputTokens, [100, 100, 100]);
    await assert.rejects(
      agentFor(server.url, { api, data: { ...data, truncation: "error" } }),
      /An input of 300 tokens does not fit the context limit of 101/,
    );
  });

  Deno.test(`${api.type}: a fleet's report has inputs, and nulls for what is not generated`, async () => {
    await using server = await instantServer("gpt2");
    const plan = planFor(server.url, {
      data: { type: "random", input_distribution: 50, ...api === RERANK && { query_tokens: 7 } },
      load: closedLoop(20),
      report: {
        ...PER_REQUEST,
        hourly_price: 1,
        goodput: { constraints: { request_latency: 60 } },
      },
      thresholds: ["inputs_per_sec > 0.01"],
    });
    const args = ["--api", api.type, "--batch-size", "4"];
    await using coordinator = await startCoordinator(plan, { agents: 2, args });
    const { report, stdout } = await coordinator.finished(0);
    const tokens = 4 * (50 + beside);
    assert.deepEqual(
      server.log.requests.slice(-20).map((it) => it.promptTokens),
      Array(20).fill(tokens),
    );
    assert.deepEqual(report.warnings.filter(({ code }) => /prompt|output|key_/.test(code)), []);
    for (const results of [report.summary, report.stages[0]!, ...Object.values(report.regions)]) {
      const { ttft, tpot, ntpot, chunk_gap, output_tokens, output_tokens_per_sec } = results;
      assert.deepEqual(
        [ttft, tpot, ntpot, chunk_gap, output_tokens, output_tokens_per_sec, results.tokens.output],
        Array(7).fill(null),
      );
      assert.deepEqual([results.inputs, results.tokens.input, results.goodput], [
        80,
        20 * tokens,
        1,
      ]);
      assert.equal(results.inputs_per_sec, 80 / results.seconds!);
    }
    assert.equal(report.summary.cost!.per_million_output_tokens, null);
    assert.ok(report.timeline.every((point) => point.output_tokens === null));

    const [line] = await coordinator.readLines("per_request.jsonl");
    assert.deepEqual([line.inputs, line.input_tokens, line.output_tokens, line.ttft], [
      4,
      tokens,
      null,
      null,
    ]);
    const [{ response }] = JSON.parse(await coordinator.read("per_request_lifecycle_metrics.json"));
    const { data, results } = JSON.parse(response);
    if (api === RERANK) assert.equal(results.length, 4);
    else assert.deepEqual(data.map((it: { embedding: [] }) => it.embedding), Array(4).fill(["…"]));
    const [row] = parseCsv<Record<string, string>>(await coordinator.read("summary.csv"), {
      columns: true,
    });
    assert.deepEqual([row!.output_tokens_per_sec, Number(row!.inputs_per_sec) > 0], ["", true]);
    const file = `${coordinator.folder}/report.json`;
    const compared = await runEntry("coordinator/main.ts", ["compare", file, file]);
    const page = (await coordinator.read("report.html")).replace(
      /<(script|style)\b.*?<\/\1>/gs,
      "",
    );
    for (const text of [stdout, compared.stdout, page]) {
      assert.match(text, /inputs(\/s|_per_sec)/i);
      assert.doesNotMatch(text, /TTFT|TPOT|Out tok|Output tokens|NaN|undefined/);
    }
  });

  Deno.test(`${api.type}: a server that was started without it is told how to serve it`, async () => {
    await using server = await instantServer("gpt2", { dialect: "llamacpp", pooling: false });
    await using coordinator = await startCoordinator(
      planFor(server.url, { api, load: closedLoop(1) }),
    );
    const { code, stderr } = await coordinator.process.exited;
    assert.equal(code, 1, stderr);
    assert.match(stderr.replace(/\s+/g, " "), /Start llama-server with --(embeddings|reranking)/);
  });
}

Deno.test("an input that is cut leaves vLLM a token to spare, but a plan may ask for the whole context", async () => {
  await using server = await instantServer("gpt2", { maxModelLen: 512 });
  for (const [input_distribution, sent] of [[512, 512], [513, 511]]) {
    const data = { type: "random", input_distribution };
    using agent = await agentFor(server.url, { api: EMBEDDINGS, data });
    assert.equal((await agent.sendFirst(1))[0]!.promptTokens, sent);
  }
});

Deno.test("a generated query that leaves a document no room is refused", async () => {
  await using server = await instantServer("gpt2", { maxModelLen: 100 });
  await assert.rejects(
    agentFor(server.url, { api: RERANK, data: { type: "random", query_tokens: 200 } }),
    /beside 200 tokens of query and 2 of separators: no room is left for text/,
  );
});

Deno.test("a row's query leaves its documents less room, and is itself cut at half", async () => {
  await using server = await instantServer("qwen3", { maxModelLen: 103 });
  using agent = await agentFor(server.url, { api: RERANK, data: dataset() });
  const documents = [words(5), words(95), words(500)];
  const rows = [4, 45, 300].map((size, at) => listRow(at + 1, documents, { query: words(size) }));
  const { counts } = await agent.source.addRows(rows, ROW_OPTIONS);
  assert.deepEqual([counts.kept, counts.truncated], [9, 5]);
  const prompts = rows.map((_, at) => agent.source.take(0, at)!);
  for (const prompt of prompts) assert.equal((await agent.ask(prompt)).failure, null);
  const served = server.log.requests.slice(-3);
  assert.deepEqual(served.map((it) => it.inputTokens), [[11, 101, 102], [52, 102, 102], [
    57,
    102,
    102,
  ]]);
  assert.deepEqual(prompts.map((it) => it.inputTokens), served.map((it) => it.promptTokens));
});

Deno.test("inputs that a filter leaves out are replaced, and the last request is filled up", async () => {
  await using server = await instantServer("qwen3");
  const data = dataset({ batch_size: 3, input_distribution: { min: 2, max: 9 } });
  const packed = (...texts: string[]): Row => listRow(1, texts, { packed: true });
  const [a, b, c, d] = ["a", "b", "c", "d"].map((first) => words(3, first)) as [
    string,
    string,
    string,
    string,
  ];
  using agent = await agentFor(server.url, { api: EMBEDDINGS, data });
  await agent.source.addRows(
    [packed(a, words(50), b), packed(c, "x", "y"), packed(d)],
    ROW_OPTIONS,
  );
  const prompts = [agent.source.take(0, 0)!, agent.source.take(0, 1)!];
  for (const prompt of prompts) await agent.ask(prompt);
  assert.deepEqual(server.log.requests.slice(-2).map(inputsOf), [[a, b, c], [d, a, b]]);
  assert.deepEqual(prompts.map(({ reused }) => reused), [false, true]);

  const idle = await agent.another();
  const { held } = await idle.addRows([packed(a, "x", b)], { ...ROW_OPTIONS, copies: true });
  assert.equal(held, 1, "an agent that gets copies has a request to send");
});

Deno.test("lists move between agents whole, and are aligned again when the server is found to differ", async () => {
  await using server = await instantServer("gpt2");
  using agent = await agentFor(server.url, { api: RERANK, data: dataset({ cache_bust: true }) });
  const documents = Array.from({ length: 100 }, () => 'A "quoted"\nline, café.');
  await agent.source.addRows([listRow(1, documents, { query: 'why "so"?' })], ROW_OPTIONS);
  const heir = await agent.another();
  const first = await heir.addRows(await agent.source.returnRows(1), ROW_OPTIONS);
  const again = await heir.addRows([], { ...ROW_OPTIONS, alignAll: true });
  assert.ok(first.counts.verified < 100);
  assert.deepEqual([again.counts.kept, first.counts.verified + again.counts.verified], [0, 100]);
  const prompt = heir.take(0, 0)!;
  await agent.ask(prompt);
  const served = server.log.requests.at(-1)!;
  assert.deepEqual([served.body.query, served.promptTokens], ['why "so"?', prompt.inputTokens]);
  assert.ok(inputsOf(served).every((text) => text.endsWith(`\n\n${documents[0]}`)));
  assert.equal(distinct(inputsOf(served), (text) => text), 100);
});

Deno.test("a fleet sends each text of a file once, in batches", async () => {
  await using server = await instantServer("gpt2");
  await using folder = await testFolder();
  const texts = Array.from({ length: 48 }, (_, at) => `Passage number ${at}.`);
  const path = await folder.write(
    "rows.csv",
    ["id,passage", ...texts.map((it, at) => `${at},${it}`)].join("\n"),
  );
  const plan = planFor(server.url, {
    api: EMBEDDINGS,
    data: { path, batch_size: 4 },
    load: closedLoop(12),
  });
  const { report } = await runPlan(plan, { agents: 2 });
  const served = server.log.requests.slice(-12);
  assert.deepEqual(served.flatMap(inputsOf).sort(), texts.sort());
  assert.deepEqual([report.summary.inputs, report.summary.prompts.reused], [48, 0]);
  assert.equal(warning(report, "prompt_length_mismatch"), undefined);
});

Deno.test("a trace's rows keep their text or their length, in order", async () => {
  await using server = await instantServer("gpt2");
  await using folder = await testFolder();
  const file = await folder.write(
    "trace.jsonl",
    jsonLines([
      { timestamp: 0, text_input: words(5), output_length: 3 },
      { timestamp: 10, input_length: 40, output_length: 3 },
    ]),
  );
  const { report } = await runPlan(planFor(server.url, {
    api: RERANK,
    data: { type: "random", query_tokens: 7 },
    load: { type: "trace_replay", trace: { file } },
  }));
  const lengths = server.log.requests.slice(-2).map((it) => it.promptTokens - 7 - SEPARATORS);
  assert.deepEqual([lengths.sort((a, b) => a - b), report.summary.inputs], [[5, 40], 2]);
});

Deno.test("what needs generated tokens is refused, with what to use", () => {
  const load = { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 1 }] };
  const cases: [PlanText, RegExp][] = [
    [
      { thresholds: ["ttft.p99 < 1s"] },
      /needs ttft, which api.type embeddings lacks: use request_latency/,
    ],
    [{ thresholds: ["output_tokens_per_sec > 1"] }, /lacks: use request_latency or inputs_per_sec/],
    [{ thresholds: ["inputs_per_sec > 1"], api: { type: "chat" } }, /use requests_per_sec/],
    [
      { report: { goodput: { constraints: { ntpot: 1 } } } },
      /constraints\.ntpot.*use request_latency/,
    ],
    [{ load: { ...load, abandon: { share: 1, after_tokens: 1 } } }, /no stream to leave/],
    [{ data: { conversation_replay: {} } }, /no reply to talk on/],
    [{ server: { base_url: "http://127.0.0.1:1", extra_body: { input: "a" } } }, /is set by data/],
    [
      { data: { type: "random", input_distribution: 100_000, batch_size: 100_000 } },
      /batch_size.*lower it/,
    ],
  ];
  for (const [changes, message] of cases) {
    const plan = { server: { base_url: "http://127.0.0.1:1" }, api: EMBEDDINGS, load, ...changes };
    assert.throws(() => parsePlan(plan, { name: "plan", env: () => undefined, cwd: "." }), message);
  }
});
