import assert from "node:assert/strict";
import { sum, sumOf } from "../../../shared/collections.ts";
import { Random } from "../../../shared/load/random.ts";
import {
  instantServer,
  offlineContext,
  offlineSource,
  promptsFor,
} from "../../../tests/support/prompts.ts";
import { realTokenizer } from "../../../tests/support/tokenizers.ts";
import { traceOf } from "../../../tests/support/traces.ts";
import { contentOf } from "../../prompts/parts.ts";
import type { Prompt, PromptSource } from "../../prompts/prompt_source.ts";
import { calibrate } from "../calibrate.ts";
import { createPromptSource } from "../create_source.ts";

const gpt2 = await realTokenizer("gpt2");

/** For each prompt, the longest opening that it shares with an earlier one. */
function overlapsOf(prompts: readonly (readonly number[])[]): number[] {
  const common = (a: readonly number[], b: readonly number[]) => {
    const at = a.findIndex((id, place) => id !== b[place]);
    return at < 0 ? a.length : at;
  };
  return prompts.map((ids, at) =>
    Math.max(0, ...prompts.slice(0, at).map((it) => common(ids, it)))
  );
}

/** Two texts can go on alike for a word by chance. */
function assertIdeal(prompts: readonly Prompt[]) {
  const ids = prompts.map((it) => gpt2.encode(contentOf(it) as string));
  const overlaps = overlapsOf(ids);
  for (const [at, { idealCachedTokens }] of prompts.entries()) {
    const excess = overlaps[at]! - idealCachedTokens!;
    assert.ok(excess === 0 || excess === 1, `${at}: ${idealCachedTokens}, not ${overlaps[at]}`);
  }
  return ids;
}

/** The stages' prompts in order, made by three agents that go through their shares backwards. */
async function dealt(create: () => Promise<PromptSource>, ...stages: number[]): Promise<Prompt[]> {
  const agents = [await create(), await create(), await create()];
  return stages.flatMap((count, stage) => {
    for (const agent of agents) agent.followEarlier!(stage, Math.max(0, ...stages.slice(0, stage)));
    return [...Array(count).keys()].reverse().map((at) => agents[at % 3]!.take(stage, at)!)
      .reverse();
  });
}

Deno.test("random prompts share nothing, or what prefix_hit_rate asks, also after whole blocks", async () => {
  const varied = { type: "uniform", min: 100, max: 400 };
  for (const [rate, lengths] of [[0, varied], [0.6, varied], [0.6, 50], [0.9, 200]] as const) {
    const data = { input_distribution: lengths, prefix_hit_rate: rate };
    const prompts = await dealt(() => offlineSource({ data }, gpt2), 150, 50);
    const ids = assertIdeal(prompts);
    const blocks = sumOf(prompts, (it) => it.idealCachedTokens! - it.idealCachedTokens! % 16);
    const reached = blocks / sumOf(prompts, (it) => it.inputTokens);
    assert.ok(Math.abs(reached - rate) < 0.012, `${reached} for ${rate}`);
    assert.deepEqual(ids.map(({ length }) => length), prompts.map((it) => it.inputTokens));
  }
});

Deno.test("shared_prefix: groups, repeated prompts and later stages", async () => {
  const shared_prefix = {
    num_groups: 3,
    num_prompts_per_group: 4,
    system_prompt_len: { type: "uniform", min: 20, max: 60 },
  };
  for (const cache_bust of [false, true]) {
    const plan = { data: { shared_prefix, cache_bust } };
    assertIdeal(await dealt(() => offlineSource(plan, gpt2), 2, 7, 30, 5));
  }
});

Deno.test("a trace's rows share their blocks, whole or in part, and only from the start", async () => {
  for (let seed = 0; seed < 5; seed++) {
    const random = new Random(seed);
    const rows = Array.from({ length: 60 }, () => {
      const input = 1 + random.below(70);
      const count = (random.below(2) ? Math.ceil : Math.floor)(input / 16);
      return { input, output: 1, blocks: Array.from({ length: count }, () => random.below(2)) };
    });
    const plan = { data: { trace: { file: "trace.jsonl" } } };
    const context = { ...offlineContext(plan, gpt2), trace: traceOf(rows, 16) };
    const calibration = await calibrate(context);
    assertIdeal(await dealt(() => createPromptSource(context, calibration), 90, 10));
  }
});

Deno.test("a turn opens with the one before it, until its history is cut or made new", async () => {
  const conversation_replay = {
    num_conversations: 3,
    shared_system_prompt_len: 40,
    dynamic_system_prompt_len: 10,
    input_tokens_per_turn: 20,
    output_tokens_per_turn: 10,
    turns_per_conversation: 5,
    max_model_len: 160,
  };
  const shared_prefix = { num_groups: 2, num_prompts_per_group: 2, enable_multi_turn_chat: true };
  for (const own of [{ conversation_replay }, { shared_prefix }]) {
    for (const cache_bust of [false, true]) {
      await using server = await instantServer("gpt2");
      const { source, send } = await promptsFor(server.url, "gpt2", {
        data: { ...own, cache_bust },
      });
      source.adoptConversations([0, 1, 2], false);
      const ideal: number[] = [];
      for (let index = 0; index < 21; index++) {
        const prompt = source.take(0, index)!;
        const reply = await send(prompt);
        prompt.turn!.finish({ ...reply, otherText: "", chunks: reply.outputTokens });
        ideal.push(prompt.idealCachedTokens!);
        const turn = Math.floor(index / 3);
        assert.equal(prompt.turnNumber, 1 + (own.shared_prefix ? turn : turn % 5));
      }
      const overlaps = overlapsOf(server.log.requests.slice(-21).map((it) => it.promptIds));
      assert.ok(Math.abs(sum(overlaps) - sum(ideal)) <= 2, `${ideal}\n${overlaps}`);
    }
  }
});
