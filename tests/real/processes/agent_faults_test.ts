import assert from "node:assert/strict";
import { type Simulator, startSimulator } from "../../../simulator/server.ts";
import { type Finished, planFor, startAgents, startCoordinator } from "../../support/fleet.ts";
import { startNats } from "../../support/programs/nats.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";

const RATE = 30;
const SECONDS = 12;

function planOn(server: Simulator) {
  return planFor(server.url, {
    load: { stages: [{ rate: RATE, duration: SECONDS }] },
    fleet: { lease_seconds: 4 },
  });
}

/** The server saw no request twice, and none that the report does not allow for. */
function assertAgrees(server: Simulator, { report }: Finished) {
  const { planned, succeeded, cancelled, lost } = report.summary.requests;
  const { arrivals, requests } = server.log;
  assert.equal(planned, RATE * SECONDS);
  assert.equal(new Set(requests.map(({ prompt }) => prompt)).size, arrivals);
  assert.ok(succeeded <= arrivals && arrivals <= succeeded + cancelled + lost);
}

Deno.test("agents that are killed, frozen or cut off are named, and the survivor takes their shares", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using proxy = await startProxy(nats.url);
  await using agents = await startAgents(nats, [
    { name: "killed" },
    { name: "frozen" },
    { name: "severed", url: proxy.url },
    { name: "survivor" },
  ]);
  await using coordinator = await startCoordinator(planOn(server), { nats, agents: 4 });
  await server.log.arrived(RATE);
  agents[0]!.signal("SIGKILL");
  agents[1]!.signal("SIGSTOP");
  proxy.blackHole("up");
  await coordinator.process.waitFor(/frozen-\w+ \(default\) was lost/);
  agents[1]!.signal("SIGCONT");
  const finished = await coordinator.finished(4);
  const { report } = finished;

  assertAgrees(server, finished);
  assert.equal(report.status, "degraded");
  const [founders, joiners] = [report.agents.slice(0, 4), report.agents.slice(4)];
  assert.deepEqual(founders.map(({ state }) => state), ["lost", "lost", "lost", "active"]);
  // Once it thaws it is free, and takes a vacant place under a name of its own.
  assert.match(joiners.map(({ id }) => id).join(), /^frozen-\w+~2$/);
  assert.equal(report.events.filter(({ type }) => type === "agent_lost").length, 3);
  for (const { id, requests } of report.agents.slice(0, 3)) {
    assert.ok(requests.lost > 0 && finished.stderr.includes(id));
  }
  const taken = founders[3]!.requests.succeeded + joiners[0]!.requests.succeeded;
  assert.ok(taken > RATE * SECONDS / 4 + RATE);
  await agents[1]!.waitFor(/left run/);
  // It can still hear, so its dismissal and the end of its own lease race.
  await agents[2]!.waitFor(/left run .*(lease ran out|released it)/);
});

Deno.test("agents that get SIGINT or SIGTERM hand over, and nothing is lost", async () => {
  await using server = await startSimulator({ ttftMs: 300 });
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{}, {
    args: ["--workers", "2"],
  }, {}]);
  await using coordinator = await startCoordinator(
    planFor(server.url, { load: { stages: [{ rate: 40, duration: 5 }] } }),
    { nats, agents: 4 },
  );
  await server.log.arrived(40);
  agents[0]!.signal("SIGINT");
  agents[1]!.signal("SIGTERM");
  const { report } = await coordinator.finished(0);

  assert.deepEqual([(await agents[0]!.exited).code, (await agents[1]!.exited).code], [0, 0]);
  assert.deepEqual([report.summary.requests.succeeded, server.log.arrivals], [200, 200]);
  assert.deepEqual(report.agents.map(({ state }) => state), ["left", "left", "left", "active"]);
});

Deno.test("an agent that is blocked, and one out of sockets, mark the stage as client-limited", async () => {
  await using server = await startSimulator({ ttftMs: 1000 });
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{ name: "blocked" }, {
    name: "starved",
    maxOpenFiles: 64,
  }]);
  await using coordinator = await startCoordinator(
    planFor(server.url, {
      load: { stages: [{ rate: 200, duration: 3 }] },
      thresholds: ["error_rate < 1%"],
    }),
    { nats, agents: 2 },
  );
  await server.log.arrived(20);
  agents[0]!.signal("SIGSTOP");
  // Meanwhile only the other agent sends, at 100 a second.
  await server.log.arrived(server.log.arrivals + 30);
  agents[0]!.signal("SIGCONT");
  const { report, stdout } = await coordinator.finished(4);
  const { client_limited, client_limits } = report.stages[0]!;

  assert.ok(client_limited);
  const messageOf = (name: string, cause: string) =>
    client_limits.find((limit) => limit.agent.startsWith(name) && limit.cause === cause)?.message ??
      "";
  assert.match(messageOf("blocked", "event_loop_lag"), /Add agents/);
  assert.match(messageOf("starved", "out_of_sockets"), /ulimit -n/);
  assert.match(stdout, /client-limited/);
});
