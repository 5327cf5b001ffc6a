import assert from "node:assert/strict";
import { readContent } from "../../shared/content/forms/read.ts";
import { messagesOf, type ToolCall } from "../../shared/content/request.ts";
import { SESSION_LOAD } from "../support/block_traces.ts";
import { runPlan } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { startLlama } from "../support/programs/llama.ts";
import { toolSpans } from "../support/text_traces.ts";
import { tokenizerFolder } from "../support/tokenizers.ts";

/** Random weights call a tool only if they are led to Qwen's `<tool_call>`, a line break and the end. */
const STEERING = {
  logit_bias: { 151657: 100, 198: 60, 151645: 40 },
  presence_penalty: 90,
  repeat_last_n: 1,
  parallel_tool_calls: false,
};

/** Passes requests on to the server, and keeps those of sessions with their replies. */
function startRecorder(url: string) {
  const exchanges: { asked: string; said: string }[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const asked = await request.text();
    const reply = await fetch(url + new URL(request.url).pathname, {
      method: request.method,
      body: asked.includes('"tool_choice"')
        ? JSON.stringify({ ...JSON.parse(asked), ...STEERING })
        : asked || undefined,
    });
    const said = await reply.text();
    if (request.headers.has("x-session") && asked.includes("Oslo")) exchanges.push({ asked, said });
    const headers = { "content-type": reply.headers.get("content-type")!, server: "llama.cpp" };
    return new Response(said, { status: reply.status, headers });
  });
  const close = () => server.shutdown();
  return { url: `http://127.0.0.1:${server.addr.port}`, exchanges, [Symbol.asyncDispose]: close };
}

Deno.test("llama.cpp takes a traced session with its own replies and tool calls in it", async () => {
  await using llama = await startLlama({ slots: 1 });
  await using folder = await testFolder();
  const spans = toolSpans();
  spans[0]!.attributes["gen_ai.usage.output_tokens"] = 100;
  const trace_files = [await folder.write("trace.json", JSON.stringify({ spans }))];
  for (const type of ["chat", "responses", "anthropic_messages"]) {
    await using recorder = startRecorder(llama.url);
    const { report } = await runPlan({
      server: { base_url: recorder.url },
      api: { type, session_id_header_key: "x-session" },
      tokenizer: { pretrained_model_name_or_path: tokenizerFolder("qwen3") },
      data: { otel_trace_replay: { trace_files, override_tool_call_max_tokens: false } },
      load: SESSION_LOAD,
    }, { agents: 1 });
    const { summary, warnings } = report;
    assert.equal(summary.requests.succeeded, 3, JSON.stringify(summary.errors));
    assert.deepEqual([summary.prompts.compared, summary.prompts.differing], [1, 0], type);
    // Messages does not pass the steering on, so there the recorded call has to stay.
    const callsTool = type !== "anthropic_messages";
    assert.equal(warnings.some(({ code }) => code === "replies_recorded"), !callsTool, type);
    const [ask, tell, thank] = recorder.exchanges;
    const [, , call, result, answer] = messagesOf(readContent(JSON.parse(thank!.asked)));
    const [{ id, function: called }] = call!.tool_calls as [ToolCall];
    assert.equal(result!.tool_call_id, id);
    assert.ok(callsTool ? ask!.said.includes(`"${id}"`) : id === "recorded1", `${type}: ${id}`);
    assert.match(JSON.parse(called.arguments).city, /^(Oslo|Rome)$/);
    const words = answer!.content.trim().split(" ");
    assert.ok(words.length > 6 && words.every((word) => tell!.said.includes(word)), type);
    // With one slot, the server still holds the whole of the prompt before.
    assert.ok(Math.abs(summary.cache_hit_rate! - summary.ideal_cache_hit_rate!) < 0.15, type);
  }
});
