import assert from "node:assert/strict";
import { agentMessageSchema, type ServerNotice } from "../../shared/protocol/messages.ts";
import { endpointFor, serverOf } from "../../tests/support/target.ts";
import { Endpoints } from "./endpoints.ts";

// A coordinator drops an agent that sends a message which it cannot read.
Deno.test("the notice of a slow count is valid, however long the route's URL is", async () => {
  const told = Promise.withResolvers<ServerNotice>();
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async () => {
    await told.promise;
    return Response.json({ input_tokens: 7 });
  });
  const url = `http://127.0.0.1:${server.addr.port}/${"gateway/".repeat(12)}v1/responses`;
  const { plan } = endpointFor(url, { api: { type: "responses" } });
  const home = { plan, baseUrl: plan.server.base_url!, clientCertificate: null };
  const endpoints = new Endpoints(home, [], new AbortController().signal, told.resolve);

  const wait = setTimeout;
  // A count is slow after 5 s.
  const hurried = (action: () => void, ms: number) => wait(action, ms === 5000 ? 0 : ms);
  globalThis.setTimeout = hurried as typeof setTimeout;
  try {
    const counter = endpoints.counterAt("home", serverOf("vllm", { apiCounts: "chats" }), 1);
    assert.equal(await counter.countPrompt([{ role: "user", content: "Hello" }]), 7);
  } finally {
    globalThis.setTimeout = wait;
    endpoints.close();
  }
  assert.equal(agentMessageSchema.parse(await told.promise).type, "slow_count");
});
