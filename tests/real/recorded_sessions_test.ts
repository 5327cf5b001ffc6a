import assert from "node:assert/strict";
import { join } from "node:path";
import { runPlan } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { startLlama } from "../support/programs/llama.ts";
import { SESSION_LOAD } from "../support/text_sessions.ts";
import { toolSpans } from "../support/text_traces.ts";
import { tokenizerFolder } from "../support/tokenizers.ts";

/** Passes requests on to the server, and keeps those of sessions with their replies. */
function startRecorder(url: string) {
  const exchanges: { asked: string; said: string }[] = [];
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const asked = await request.text();
    const reply = await fetch(join(url, new URL(request.url).pathname), {
      method: request.method,
      body: asked || undefined,
    });
    const said = await reply.text();
    if (request.headers.has("x-session")) exchanges.push({ asked, said });
    const headers = { "content-type": reply.headers.get("content-type")!, server: "llama.cpp" };
    return new Response(said, { status: reply.status, headers });
  });
  const close = () => server.shutdown();
  return { url: `http://127.0.0.1:${server.addr.port}`, exchanges, [Symbol.asyncDispose]: close };
}

Deno.test("llama.cpp takes a traced session with its own replies and tool calls in it", async () => {
  await using llama = await startLlama({ slots: 1 });
  await using folder = await testFolder();
  const trace_files = [await folder.write("trace.json", JSON.stringify({ spans: toolSpans() }))];
  for (const type of ["chat", "responses", "anthropic_messages"]) {
    await using recorder = startRecorder(llama.url);
    const { report } = await runPlan({
      server: { base_url: recorder.url },
      api: { type, session_id_header_key: "x-session" },
      tokenizer: { pretrained_model_name_or_path: tokenizerFolder("qwen3") },
      data: { otel_trace_replay: { trace_files } },
      load: SESSION_LOAD,
    }, { agents: 1 });
    console.log(
      type,
      JSON.stringify([
        report.summary.errors,
        report.warnings,
        report.summary.prompts,
        report.summary.cache_hit_rate,
        report.summary.ideal_cache_hit_rate,
      ]),
      recorder.exchanges.map((it) => [it.asked, it.said.length, it.said.slice(-700)]),
    );
    assert.equal(report.summary.sessions!.succeeded, 1);
  }
});
