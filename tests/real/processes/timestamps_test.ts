import assert from "node:assert/strict";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "../../support/fleet.ts";
import { runEntry } from "../../support/process.ts";
import { certificates } from "../../support/programs/certificates.ts";
import { startNats } from "../../support/programs/nats.ts";
import { ENDING, EVENT_STREAM, startRawServer, TOKEN } from "../../support/raw_server.ts";

const closedLoop = (num_requests: number) => ({
  type: "concurrent",
  stages: [{ concurrency_level: num_requests, num_requests }],
});

for (const scheme of ["http", "https"]) {
  Deno.test(`over ${scheme}, a token that comes while the agent is frozen keeps its time`, async () => {
    const { server: tls, caFile } = await certificates();
    await using nats = await startNats();
    await using agents = await startAgents(nats, 1);
    const seen = { sentAfterMs: NaN, thawedAfterMs: NaN };
    using server = await startRawServer(async (reply) => {
      reply.writeHead(200, EVENT_STREAM);
      if (!/tokens":4\b/.test(server.requests.at(-1)!.body)) return reply.end(TOKEN + ENDING);
      const arrivedAt = performance.now();
      agents[0]!.signal("SIGSTOP");
      await new Promise((done) => reply.end(TOKEN.repeat(4) + ENDING, () => done(null)));
      seen.sentAfterMs = performance.now() - arrivedAt;
      // The freeze is the input here, not a wait for something.
      setTimeout(() => {
        seen.thawedAfterMs = performance.now() - arrivedAt;
        agents[0]!.signal("SIGCONT");
      }, 2000);
    }, scheme === "https" ? { tls } : {});
    const latencyMs = async (timestamps: string) => {
      const plan = planFor(server.url, {
        server: scheme === "https" ? { ca_path: caFile } : {},
        load: { ...closedLoop(1), timestamps },
      });
      const { report } = await runPlan(plan, { nats });
      return [report.agents[0]!.timestamps, 1000 * report.summary.request_latency!.max] as const;
    };
    const [kernel, stampedMs] = await latencyMs("auto");
    assert.ok(stampedMs < seen.sentAfterMs + 1000, `${stampedMs} ms`);
    const [user, readMs] = await latencyMs("user");
    assert.ok(readMs > 0.99 * seen.thawedAfterMs, `${readMs} ms`);
    assert.deepEqual([kernel, user], ["kernel", "user"]);
  });
}

Deno.test("each agent says which times it takes and why, and none is asked for a permission", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [
    { name: "a" },
    { name: "b", denoFlags: ["--allow-net", "--allow-env"] },
    { name: "c", args: ["--no-ffi", "--workers", "2"] },
  ]);
  const plan = planFor(server.url, { load: closedLoop(8) });
  await using coordinator = await startCoordinator(plan, { nats, agents: 4 });
  const { report, stdout } = await coordinator.finished(0);
  assert.deepEqual(
    report.agents.map((it) => [it.timestamps, it.timestamps_reason, it.requests.succeeded]),
    [["kernel", null, 2], ...Array(3).fill(["user", "FFI is not allowed", 2])],
  );
  const words = /Timestamps +kernel on 1 agent; user on 3 agents \(FFI is not allowed\)/;
  assert.match(stdout, /4 agents, user timestamps on 3/);
  assert.match(await coordinator.read("report.html"), /user: FFI is not allowed/);
  for (const agent of agents) assert.doesNotMatch(agent.stderr, /ffi|permission/i);

  const check = async (...args: string[]) =>
    (await runEntry("coordinator/main.ts", ["check", coordinator.planFile, ...args])).stdout;
  assert.match(await check("--nats", nats.url, "--agents=4"), words);
  assert.match(await check("--agents=1"), /Timestamps +kernel\n/);
  assert.match(await check("--agents=1", "--no-ffi"), /Timestamps +user \(load.timestamps is user/);
});

Deno.test("a server that only Deno trusts is loaded through Deno's sockets, and the report says so", async () => {
  const { server: tls, caFile } = await certificates();
  await using server = await startSimulator({ tls });
  const denoFlags = ["--allow-all", "--cert", caFile];
  const { report } = await runPlan(planFor(server.url, { load: closedLoop(2) }), { denoFlags });
  assert.equal(report.summary.requests.succeeded, 2);
  assert.match(report.agents[0]!.timestamps_reason!, /^OpenSSL refuses .*local issuer/);
});
