import assert from "node:assert/strict";
import { join } from "node:path";
import { connectNats } from "../shared/bus/nats_bus.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, startAgents, startCoordinator } from "./support/fleet.ts";
import { startNats } from "./support/programs/nats.ts";
import { warning } from "./support/traffic.ts";

Deno.test("a search does not hold against the server what a leaving agent cancelled", async () => {
  await using server = await startSimulator({
    // One request of each agent outlasts the time that a leaving agent has.
    onRequest: ({ index }) => index < 2 ? { ttftMs: 6000 } : undefined,
  });
  await using nats = await startNats();
  await using agents = await startAgents(nats, 2);
  const search = { min_rate: 2, max_rate: 4, stage_duration: 2 };
  await using coordinator = await startCoordinator(
    planFor(server.url, { load: { search }, thresholds: ["request_latency.max < 60s"] }),
    { nats, agents: 2 },
  );
  await server.log.arrived(2);
  agents[0]!.signal("SIGTERM");
  const { report } = await coordinator.finished(4);
  const { rate, failed_rate, ended_by } = report.search!;
  assert.deepEqual([rate, failed_rate, ended_by], [null, null, "stopped"]);
});

Deno.test("a sweep whose probe lost an agent doubts its saturation", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ ownProcess: true }, {}]);
  const sweep = { type: "linear", num_requests: 40, timeout: 2, num_stages: 1, stage_duration: 1 };
  await using coordinator = await startCoordinator(
    planFor(server.url, { load: { sweep }, fleet: { lease_seconds: 4 } }),
    { nats, agents: 2 },
  );
  await server.log.arrived(1);
  agents[0]!.signal("SIGKILL");
  const { report } = await coordinator.finished(0);
  assert.match(warning(report, "sweep_understated")!, /an agent was lost/);
});

Deno.test("when the report cannot be written, its figures still reach the terminal", async () => {
  await using server = await startSimulator();
  const load = { stages: [{ rate: 10, duration: 2 }] };
  await using coordinator = await startCoordinator(planFor(server.url, { load }));
  await server.log.arrived(1);
  await Deno.mkdir(join(coordinator.folder, "report.json"));
  const { code, stdout, stderr } = await coordinator.process.exited;
  assert.equal(code, 1);
  assert.match(stderr, /Could not write .*report\.json/);
  assert.match(stdout, /TTFT/);
});

Deno.test("a broker whose max_payload leaves no room for data is refused by name", async () => {
  const configFile = await Deno.makeTempFile({ suffix: ".conf" });
  try {
    await Deno.writeTextFile(
      configFile,
      "max_payload: 2048\nwebsocket { port: 8080, no_tls: true }\n",
    );
    await using nats = await startNats({ configFile });
    const connected = connectNats({ url: nats.url }, () => {}).then((bus) => bus.close());
    await assert.rejects(connected, /max_payload of 2048/);
  } finally {
    await Deno.remove(configFile);
  }
});
