import assert from "node:assert/strict";
import { parse } from "csv-parse/sync";
import { sumOf } from "../../shared/collections.ts";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "../support/fleet.ts";
import { startNginx, STREAMING } from "../support/programs/nginx.ts";
import { FORCED_REPLIES, startVllm } from "../support/programs/vllm.ts";
import { tokenizerFolder } from "../support/tokenizers.ts";
import { textOf } from "../support/views.ts";

function conversations(count: number, turns: number) {
  const conversation_replay = {
    num_conversations: count,
    turns_per_conversation: turns,
    shared_system_prompt_len: 64,
    dynamic_system_prompt_len: 300,
    input_tokens_per_turn: 100,
    output_tokens_per_turn: 4,
  };
  return {
    data: { conversation_replay },
    load: {
      type: "concurrent",
      stages: [{ concurrency_level: count, num_requests: count * turns }],
    },
  };
}

Deno.test("real vLLM's prefix cache", async ({ step }) => {
  await using vllm = await startVllm({
    args: ["--enable-prefix-caching", "--enable-prompt-tokens-details", "--block-size", "16"],
  });
  const common = {
    server: { extra_body: FORCED_REPLIES.words },
    tokenizer: { pretrained_model_name_or_path: tokenizerFolder("qwen3") },
    // It reads /metrics just before and after the stage, and so leaves out the probes.
    metrics: { type: "scrape" },
    api: { type: "chat" },
  };

  await step("a multi-turn run's hit rate is the server's own", async () => {
    const before = await vllm.totals();
    const { report } = await runPlan(planFor(vllm.url, { ...common, ...conversations(4, 4) }), {
      agents: 2,
    });
    const { summary, server_metrics } = report;
    const { prefix_cache_hits, prefix_cache_queries } = server_metrics!.stages[0]!.totals;
    assert.equal(summary.cache_hit_rate, prefix_cache_hits! / prefix_cache_queries!);
    assert.equal(summary.tokens.cached, (await vllm.totals(before)).cacheHits);
    assert.ok(summary.cache_replies!.taken_as_misses > 0, "vLLM leaves the count out for a miss");
    assert.ok(Math.abs(summary.cache_hit_rate! - summary.ideal_cache_hit_rate!) < 0.05);
    assert.deepEqual(summary.by_turn!.map(({ count }) => count), [4, 4, 4, 4]);
  });

  for (const [type, tokens] of [["chat", 200], ["completion", 100]] as const) {
    await step(`prefix_hit_rate: 0.6 gives 57 to 63% of ${tokens} ${type} tokens`, async () => {
      const before = await vllm.totals();
      const plan = planFor(vllm.url, {
        ...common,
        api: { type },
        data: { input_distribution: tokens, output_distribution: 1, prefix_hit_rate: 0.6 },
        load: { type: "concurrent", stages: [{ concurrency_level: 2, num_requests: 80 }] },
      });
      const { summary, server_metrics } = (await runPlan(plan, { agents: 2 })).report;
      const served = (await vllm.totals(before)).cacheHits / (80 * tokens);
      assert.ok(served >= 0.57 && served <= 0.63, `${served}`);
      // A probe may repeat one of the run before, and hit.
      const { prefix_cache_hits } = server_metrics!.stages[0]!.totals;
      assert.equal(summary.cache_hit_rate, prefix_cache_hits! / (80 * tokens));
    });
  }
});

async function behindNginx(balancing: string) {
  const settings = { ttftMs: 1, tokenGapMs: 0, prefixCache: true };
  await using first = await startSimulator(settings);
  await using second = await startSimulator(settings);
  await using nginx = await startNginx([first.url, second.url], { lines: STREAMING, balancing });
  // One at a time, and an odd number, so that round robin sends each next turn to the other one.
  const { data } = conversations(15, 3);
  await using run = await startCoordinator(planFor(nginx.url, {
    data,
    load: { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 45 }] },
    api: { type: "chat", session_id_header_key: "x-session" },
    report: { request_lifecycle: { per_request: true } },
  }));
  const { report, stdout } = await run.finished(0);
  const lines = await run.readLines("per_request.jsonl");
  const served = [...first.log.requests, ...second.log.requests]
    .filter(({ promptTokens }) => promptTokens > 400);
  const cached = sumOf(served, (it) => it.cachedTokens);
  assert.equal(served.length, 45);
  assert.equal(report.summary.cache_hit_rate, cached / sumOf(served, (it) => it.promptTokens));
  assert.equal(sumOf(lines, (line) => line.cached_tokens), cached);
  assert.equal(sumOf(lines, (line) => line.turn), 15 * (1 + 2 + 3));

  assert.match(stdout, /^Turns +45 turns, 15 conversations at a time; turn 1: /m);
  assert.match(stdout, /^Cache +[\d.]+% of input tokens were cached; ideally [\d.]+%/m);
  assert.match(textOf(await run.read("report.html")), /Prefix cache.*By turn45 turns, 15 conv/s);
  const rowsOf = async (name: string) =>
    parse<Record<string, string>>(await run.read(name), { columns: true });
  assert.equal(
    Number((await rowsOf("summary.csv"))[0]!.cache_hit_rate),
    report.summary.cache_hit_rate,
  );
  const turns = (await rowsOf("by_turn.csv")).filter(({ scope }) => scope === "summary");
  assert.deepEqual(turns.map(({ from, count }) => `${from}:${count}`), ["1:15", "2:15", "3:15"]);
  const { cache_hit_rate, ideal_cache_hit_rate: ideal } = report.summary;
  const isWarned = report.warnings.some(({ code }) => code === "cache_gap");
  return { ideal, gap: ideal! - cache_hit_rate!, isWarned };
}

Deno.test("real nginx: round robin shows as a gap to the ideal, which session affinity closes", async () => {
  const [turning, sticky] = [await behindNginx(""), await behindNginx("hash $http_x_session;")];
  assert.ok(turning.gap > 0.25 && turning.isWarned, JSON.stringify(turning));
  assert.ok(Math.abs(sticky.gap) < 0.03 && !sticky.isWarned, JSON.stringify(sticky));
  assert.equal(turning.ideal, sticky.ideal);
});
