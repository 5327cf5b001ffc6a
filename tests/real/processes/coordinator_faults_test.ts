import assert from "node:assert/strict";
import { startSimulator } from "../../../simulator/server.ts";
import {
  assertAddsUp,
  planFor,
  runPlan,
  startAgents,
  startCoordinator,
} from "../../support/fleet.ts";
import { runEntry } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";

const LONG = {
  load: { stages: [{ rate: 20, duration: 120 }] },
  fleet: { lease_seconds: 4, outage_seconds: 1 },
};

Deno.test("a broker restart and a dropped link, each shorter than the lease, cost nothing", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using proxy = await startProxy(nats.url);
  await using _agents = await startAgents(nats, [{}, { url: proxy.url }]);
  await using coordinator = await startCoordinator(
    planFor(server.url, {
      load: { stages: [{ rate: 20, duration: 7 }] },
      fleet: { lease_seconds: 30 },
    }),
    { nats, agents: 2 },
  );
  // The load itself is the clock: it goes on throughout.
  await server.log.arrived(10);
  await nats.close();
  await server.log.arrived(50);
  await nats.restart();
  await server.log.arrived(80);
  proxy.cut();
  await server.log.arrived(120);
  proxy.restore();
  const { report } = await coordinator.finished(0);

  assert.deepEqual([
    report.summary.requests.succeeded,
    report.summary.ttft!.count,
    server.log.arrivals,
  ], [140, 140, 140]);
  assert.deepEqual(report.events.map(({ type }) => type), ["broker_down", "broker_back"]);
});

Deno.test("when the broker is gone for good, agents stop and the coordinator writes what it has", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, 2);
  await using coordinator = await startCoordinator(planFor(server.url, LONG), { nats, agents: 2 });
  await coordinator.process.waitFor(/[1-9]\d* succeeded/);
  await nats.close();
  const { report } = await coordinator.finished(4);
  await Promise.all(agents.map((agent) => agent.waitFor(/lease ran out/)));

  const { succeeded, lost, cancelled } = report.summary.requests;
  assert.equal(report.status, "degraded");
  assert.ok(succeeded > 0 && lost > 0);
  assert.ok(succeeded < server.log.arrivals && server.log.arrivals <= succeeded + cancelled + lost);
});

Deno.test("a killed coordinator leaves a checkpoint, and its agents serve the next run", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, 2);
  await using coordinator = await startCoordinator(planFor(server.url, LONG), {
    nats,
    agents: 2,
  });
  await server.log.arrived(20 * 6);
  coordinator.process.signal("SIGKILL");
  await Promise.all(agents.map((agent) => agent.waitFor(/lease ran out/)));

  const rebuilt = await runEntry("coordinator/main.ts", ["report", coordinator.folder]);
  assert.equal(rebuilt.code, 0, rebuilt.stderr);
  const report = JSON.parse(await coordinator.read("report.json"));
  assertAddsUp(report);
  assert.equal(report.status, "aborted");
  assert.ok(report.summary.requests.planned >= 20 && report.summary.requests.succeeded > 0);

  const before = server.log.arrivals;
  await runPlan(planFor(server.url, { load: { stages: [{ rate: 10, duration: 1 }] } }), {
    nats,
    agents: 2,
  });
  assert.equal(server.log.arrivals, before + 10);
});

for (const [signal, code] of [["SIGINT", 130], ["SIGTERM", 143]] as const) {
  Deno.test(`${signal} in stage 2 of 3 leaves stage 1 whole and stage 2 partial`, async () => {
    await using server = await startSimulator();
    await using nats = signal === "SIGTERM" ? await startNats() : undefined;
    await using _agents = nats && await startAgents(nats, 2);
    const stages = [1, 60, 60].map((duration) => ({ rate: 20, duration }));
    await using coordinator = await startCoordinator(planFor(server.url, { load: { stages } }), {
      nats,
      agents: 2,
    });
    await server.log.arrived(30);
    // One press can arrive twice.
    coordinator.process.signal(signal);
    coordinator.process.signal(signal);
    const { report } = await coordinator.finished(code);

    assert.equal(report.status, "interrupted");
    const [whole, partial, ...rest] = report.stages.map(({ requests }) => requests);
    assert.deepEqual([whole!.succeeded, rest], [20, []]);
    assert.ok(partial!.planned >= 10 && partial!.planned < 1200 && partial!.lost === 0);
    assert.equal(20 + partial!.succeeded + partial!.cancelled, server.log.arrivals);
  });
}

Deno.test("a later, second signal exits without waiting for a frozen agent", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{}]);
  await using coordinator = await startCoordinator(
    planFor(server.url, { ...LONG, fleet: { lease_seconds: 3000 } }),
    { nats },
  );
  await server.log.arrived(1);
  agents[0]!.signal("SIGSTOP");
  const presses = setInterval(() => coordinator.process.signal("SIGINT"), 300);
  const { code } = await coordinator.process.exited.finally(() => clearInterval(presses));
  assert.equal(code, 130);
});
