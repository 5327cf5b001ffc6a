// The prompts of sessions of blocks, judged by the tokens that a server makes of them.
import assert from "node:assert/strict";
import type { Prompt } from "../agent/prompts/prompt_source.ts";
import { Random } from "../shared/load/random.ts";
import type { Simulator } from "../simulator/server.ts";
import {
  agentTrace,
  assertArrived,
  BLOCK,
  commonLength,
  ids,
  readCorpus,
  request,
  SESSION_LOAD,
  wekaTrace,
} from "./support/block_traces.ts";
import { testFolder } from "./support/folder.ts";
import { instantServer, promptsFor } from "./support/prompts.ts";
import { sized } from "./support/size.ts";
import type { TokenizerName } from "./support/tokenizers.ts";
import { jsonLines } from "./support/traces.ts";

/** Sends a corpus call by call, `passes` times, and gives each session's prompts and tokens. */
async function play(server: Simulator, data: Record<string, unknown>, type = "chat", passes = 1) {
  const parts = { data, api: { type }, load: SESSION_LOAD };
  const { context, source, send } = await promptsFor(server.url, null, parts);
  const { sessions } = await readCorpus(context.plan);
  const played: { prompts: Prompt[]; tokens: number[][] }[] = [];
  for (let index = 0; index < passes * sessions.length; index++) {
    const [ordinal, pass] = [index % sessions.length, Math.floor(index / sessions.length)];
    const key = { stage: 0, index, ordinal, pass, name: `s${index}` };
    const open = await source.sessions!.open(sessions[ordinal]!, key);
    const [prompts, tokens]: [Prompt[], number[][]] = [[], []];
    for (const call of sessions[ordinal]!.calls.keys()) {
      prompts.push(open.prompt(call));
      open.replied(call, { ...await send(prompts[call]!), otherText: "", chunks: 0 });
      tokens.push(server.log.requests.at(-1)!.promptIds);
    }
    played.push({ prompts, tokens });
  }
  return played;
}

/** The ideal is what each prompt had in common with any before it, in whole blocks. */
function assertIdeal(played: Awaited<ReturnType<typeof play>>, block = BLOCK): void {
  const tokens = played.flatMap(({ tokens }) => tokens);
  const cached = tokens.map((own, at) =>
    Math.max(0, ...tokens.slice(0, at).map((other) => commonLength(own, other)))
  );
  assert.deepEqual(
    played.flatMap(({ prompts }) => prompts).map((it) => Math.floor(it.idealCachedTokens! / block)),
    cached.map((count) => Math.floor(count / block)),
  );
}

async function playWeka(server: Simulator, traces: object[], keys = {}, type = "chat", passes = 1) {
  await using folder = await testFolder();
  const trace_files = [await folder.write("traces.jsonl", jsonLines(traces))];
  return await play(server, { weka_trace_replay: { trace_files, ...keys } }, type, passes);
}

function sharedBlocks(one: { tokens: number[][] }, other: typeof one): number[] {
  return one.tokens.map((own, at) => Math.floor(commonLength(own, other.tokens[at]!) / BLOCK));
}

Deno.test("a trace arrives with its lengths and blocks, and sessions share just their openings", async () => {
  for (const tokenizer of sized<TokenizerName[]>({ quick: ["gpt2"], full: ["gpt2", "llama3"] })) {
    await using server = await instantServer(tokenizer);
    for (const type of ["chat", "completion"]) {
      const played = await playWeka(server, [agentTrace("a"), agentTrace("b")], {}, type, 2);
      for (const { tokens } of played) assertArrived(agentTrace("a"), tokens);
      for (const other of played.slice(1)) {
        assert.deepEqual(sharedBlocks(played[0]!, other), Array(9).fill(2));
      }
      assertIdeal(played);
      assert.deepEqual(played[0]!.prompts.map((it) => it.turnNumber), [1, 2, 3, 1, 1, 2, 2, 4, 5]);
    }
  }
});

Deno.test("seeded traces of any shape keep their blocks", async () => {
  await using server = await instantServer("gpt2");
  for (let seed = 0; seed < sized({ quick: 2, full: 5 }); seed++) {
    const random = new Random(seed);
    const requests = [request(0, [0], 0)];
    for (let turn = 1; turn < 14; turn++) {
      const earlier = requests[random.below(turn)]!.hash_ids;
      const kept = random.below(3) > 0 ? earlier : earlier.slice(0, random.below(earlier.length));
      const added = ids(10 * turn, 10 * turn + random.below(3));
      requests.push(request(2 * turn, [...kept, ...added], turn));
    }
    const played = await playWeka(server, [wekaTrace("t", requests)]);
    assertArrived({ requests }, played[0]!.tokens);
    assertIdeal(played);
  }
});

Deno.test("copies share an opening, injected sessions nothing, and global ids all", async () => {
  await using server = await instantServer("gpt2");
  const short = wekaTrace("t", [request(0, ids(1, 4))], { system_tokens: 2 * BLOCK + 63 });
  const global = { ...short, hash_id_scope: "global" };
  const cases: [object[], object, number][] = [
    [[short], { duplicate_sessions_target: 2 }, 2],
    [[short, short], { inject_random_session_id: true }, 0],
    [[global, global], {}, 4],
    [[global], { duplicate_sessions_target: 2 }, 0],
  ];
  for (const [traces, keys, shared] of cases) {
    const played = await playWeka(server, traces, keys);
    assert.deepEqual(sharedBlocks(played[0]!, played[1]!), [shared]);
    assertIdeal(played);
  }
});

Deno.test("a context over the server's limit is cut to fit, and marked", async () => {
  await using server = await instantServer("gpt2", { maxModelLen: 300 });
  const requests = [request(0, ids(1, 2)), request(2, ids(1, 9)), request(4, ids(1, 12))];
  const played = await playWeka(server, [wekaTrace("t", requests)]);
  assert.deepEqual(played[0]!.tokens.map(({ length }) => length), [148, 298, 298]);
  assert.deepEqual(played[0]!.prompts.map((it) => it.truncated), [false, true, true]);
  assertIdeal(played);
});

Deno.test("flat traces arrive with their lengths, and share what their ideal says", async () => {
  await using server = await instantServer("gpt2");
  await using folder = await testFolder();
  const row = (session_id: string, input_length: number, hash_ids?: number[]) => (
    { session_id, input_length, output_length: 2, hash_ids }
  );
  const withIds = [row("a", 600, [1, 2]), row("b", 1030, [1, 3, 4]), row("a", 1200, [1, 5, 6])];
  const without = [row("a", 96, []), row("b", 70), row("a", 98), row("a", 300), row("a", 40)];
  for (const [rows, block] of [[withIds, 512], [without, 16]] as const) {
    const file = await folder.write("trace.jsonl", jsonLines(rows));
    const played = await play(server, { trace: { file } }, "chat", 2);
    const recorded = (id: string) =>
      rows.filter(({ session_id }) => session_id === id).map((it) => it.input_length);
    assert.deepEqual(
      played.map(({ tokens }) => tokens.map(({ length }) => length)),
      ["a", "b", "a", "b"].map(recorded),
    );
    assertIdeal(played, block);
  }
});

Deno.test("a generated conversation carries its live replies from turn to turn", async () => {
  await using server = await instantServer("gpt2");
  const conversation_replay = {
    num_conversations: 2,
    shared_system_prompt_len: 128,
    turns_per_conversation: 3,
    input_tokens_per_turn: 20,
    output_tokens_per_turn: 5,
  };
  const shared_prefix = {
    enable_multi_turn_chat: true,
    num_groups: 1,
    num_prompts_per_group: 2,
    system_prompt_len: 128,
    turns_per_conversation: 3,
  };
  for (const data of [{ conversation_replay }, { shared_prefix }]) {
    const played = await play(server, data);
    const [first, second, third] = server.log.requests.slice(-3);
    assert.ok(second!.prompt.startsWith(first!.prompt) && third!.prompt.includes(second!.output));
    assert.deepEqual(sharedBlocks(played[0]!, played[1]!), [2, 2, 2]);
    assert.deepEqual(played[1]!.prompts.map((it) => [it.session, it.turnNumber, it.turn]), [
      ["s1", 1, null],
      ["s1", 2, null],
      ["s1", 3, null],
    ]);
    assertIdeal(played);
  }
});
