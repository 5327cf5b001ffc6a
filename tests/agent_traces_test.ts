import assert from "node:assert/strict";
import { startSimulator } from "../simulator/server.ts";
import { agentTrace, assertArrived, requestsOf } from "./support/block_traces.ts";
import { planFor, runPlan } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { startHub } from "./support/stand_ins/hub.ts";
import { jsonLines } from "./support/traces.ts";

Deno.test("a fleet replays Weka traces from the Hub, each with its blocks and in its order", async () => {
  const main = { "traces.jsonl": jsonLines(["a", "b", "c", "d"].map(agentTrace)) };
  await using hub = startHub({ "datasets/org/agents": { revisions: { main } } });
  await using server = await startSimulator();
  await using home = await testFolder();
  const keys = { hf_dataset_path: "org/agents", num_dataset_entries: 3, max_wait_ms: 20 };
  const plan = planFor(server.url, {
    api: { type: "chat", session_id_header_key: "x-session" },
    data: { type: "weka_trace_replay", weka_trace_replay: keys },
    load: { type: "trace_session_replay", stages: [{ concurrent_sessions: 2 }] },
  });
  const env = { HF_ENDPOINT: hub.url, HF_HOME: home.path, HF_HUB_OFFLINE: "0" };
  const { report } = await runPlan(plan, { agents: 2, env });

  const sessions = Map.groupBy(server.log.requests, ({ headers }) => headers["x-session"]);
  assert.deepEqual([sessions.size, report.summary.sessions?.succeeded], [3, 3]);
  const recorded = requestsOf(agentTrace("a"));
  for (const requests of sessions.values()) {
    assertArrived(agentTrace("a"), requests.map(({ promptIds }) => promptIds));
    const sent = recorded.map((it) => requests.find(({ promptTokens }) => promptTokens === it.in)!);
    // The third turn starts both sub-agents, and the fourth waits for their second requests.
    for (const [before, after] of [[0, 1], [1, 2], [2, 3], [2, 5], [4, 7], [6, 7], [7, 8]]) {
      assert.ok(sent[before!]!.chunkTimes.at(-1)! < sent[after!]!.arrivedAt, `${before}, ${after}`);
    }
  }
});
