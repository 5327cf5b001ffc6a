import assert from "node:assert/strict";
import { join } from "node:path";
import { type Simulator, startSimulator } from "../../../simulator/server.ts";
import { planFor, startAgents, startCoordinator } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { PROJECT_ROOT } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { startRegions } from "../../support/regions.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";

function promptsAt(...servers: Simulator[]) {
  return new Set(servers.flatMap(({ log }) => log.requests.map(({ prompt }) => prompt)));
}

function completedBy({ log }: Simulator) {
  return log.requests.filter(({ outcome }) => outcome === "completed").length;
}

Deno.test("every agent is replaced in turn, replacements first, and every request is sent once", async () => {
  await using regions = await startRegions();
  const names = ["us", "eu", "ap"] as const;
  const stage = { rate: 30, duration: 15 };
  await using coordinator = await regions.start(planFor(regions.us.url, {
    load: { drain: false, stages: [stage, stage] },
    fleet: { regions: regions.planRegions },
  }));
  await regions.us.server.log.arrived(1);
  await using _new = await startAgents(
    regions.nats,
    names.map((region) => ({ name: `new-${region}`, region })),
  );
  for (const name of names) {
    await coordinator.process.waitFor(new RegExp(`Agent new-${name}\\S* \\(${name}\\) is ready`));
    regions[name].agent.signal("SIGTERM");
    assert.equal((await regions[name].agent.exited).code, 0);
  }
  const { report, stdout } = await coordinator.finished(0);

  const servers = names.map((name) => regions[name].server);
  assert.deepEqual(servers.map(completedBy), [300, 300, 300]);
  assert.deepEqual([promptsAt(...servers).size, report.summary.requests.succeeded], [900, 900]);
  const joiners = report.agents.filter(({ replaced }) => replaced);
  assert.deepEqual(joiners.map(({ region }) => region), names);
  assert.ok(joiners.every(({ id, requests }) => id.startsWith("new-") && requests.succeeded > 0));
  assert.match(stdout, /3 agents, 3 replaced/);
});

Deno.test("survivors and joiners get new rows, and a joiner takes its part back from the survivor", async () => {
  await using server = await startSimulator({ fastTokenize: true });
  await using nats = await startNats();
  await using agents = await startAgents(nats, 2);
  await using folder = await testFolder();
  const lines = Array.from({ length: 10_000 }, (_, at) => `Row ${at} has six words here`);
  const data = { path: await folder.write("rows.txt", lines.join("\n")), output_distribution: 2 };
  const load = { stages: [{ rate: 40, duration: 20 }, { rate: 40, duration: 2 }] };
  await using coordinator = await startCoordinator(planFor(server.url, { data, load }), {
    nats,
    agents: 2,
  });
  await server.log.arrived(20);
  agents[0]!.signal("SIGTERM");
  await agents[0]!.exited;
  await using _new = await startAgents(nats, [{ name: "new" }]);
  const { report } = await coordinator.finished(0);

  assert.deepEqual([server.log.arrivals, promptsAt(server).size], [880, 880]);
  assert.equal(report.summary.prompts.reused, 0);
  const { joined_at, requests } = report.agents.find(({ replaced }) => replaced)!;
  // Half of what was left of the first stage, after a moment to hand over, and half of the second.
  const fair = 20 * (20 - joined_at! - 1) + 40;
  assert.ok(
    Math.abs(requests.succeeded - fair) < 0.15 * fair + 30,
    `${requests.succeeded} of ${fair}`,
  );
});

Deno.test("a run waits for its only agent to be restarted, and names one that cannot join", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, 1);
  const load = { type: "concurrent", stages: [{ concurrency_level: 2, num_requests: 200 }] };
  const plan = planFor(server.url, { load, fleet: { lease_seconds: 60 } });
  await using coordinator = await startCoordinator(plan, { nats });
  await server.log.arrived(10);
  agents[0]!.signal("SIGTERM");
  await coordinator.process.waitFor(/No agent is left\. Waiting up to 60 s/);
  const preload = `--preload=${join(PROJECT_ROOT, "tests/support/scripts/other_library.ts")}`;
  const denoFlags = ["--allow-net", "--allow-read", "--allow-env", preload];
  await using _stale = await startAgents(nats, [{ name: "stale", denoFlags }]);
  await coordinator.process.waitFor(/Agent stale\S* \(\S+\) could not join the run.*3\.0\.0/);
  await using _new = await startAgents(nats, 1);
  const { report } = await coordinator.finished(0);
  assert.deepEqual([completedBy(server), promptsAt(server).size], [200, 200]);
  assert.deepEqual(report.agents.map(({ state }) => state), ["left", "active"]);
});

for (const fault of ["the broker is down", "the coordinator is suspended"]) {
  Deno.test(`when ${fault} for longer than the lease, all that finished is reported and the run goes on`, async () => {
    await using server = await startSimulator();
    await using nats = await startNats();
    await using proxy = await startProxy(nats.url, { delayMs: 10 });
    await using agents = await startAgents(proxy, 2);
    const stages = [{ rate: 20, duration: 18 }, { rate: 20, duration: 2 }];
    const plan = planFor(server.url, { load: { stages }, fleet: { lease_seconds: 5 } });
    await using coordinator = await startCoordinator(plan, { nats, agents: 2 });
    await server.log.arrived(20);
    if (fault === "the broker is down") await nats.close();
    else coordinator.process.signal("SIGSTOP");
    await Promise.all(agents.map((agent) => agent.waitFor(/stopped sending/)));
    if (fault === "the broker is down") await nats.restart();
    else coordinator.process.signal("SIGCONT");
    const { report } = await coordinator.finished(4);

    const [first, second] = report.stages.map(({ requests }) => requests);
    const { succeeded, cancelled } = report.summary.requests;
    assert.equal(succeeded + cancelled, server.log.arrivals);
    // A reply may be cancelled while its end is on the way.
    assert.ok(succeeded <= completedBy(server) && completedBy(server) <= succeeded + cancelled);
    assert.deepEqual([first!.lost, second!.succeeded], [0, 40]);
    assert.ok(first!.succeeded > 100 && first!.unsent === report.stages[0]!.held!.for_outage);
    assert.equal(promptsAt(server).size, server.log.arrivals);
    assert.deepEqual(report.agents.map(({ state }) => state), ["active", "active"]);
    assert.match(report.verdict, /in stage 0, the load stopped while the fleet was out of touch/);
  });
}

Deno.test("Ctrl-C ends the wait for a fleet that has fallen silent", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using _agents = await startAgents(nats, 1);
  const fleet = { lease_seconds: 4, outage_seconds: 3600 };
  const plan = planFor(server.url, { load: { stages: [{ rate: 20, duration: 600 }] }, fleet });
  await using coordinator = await startCoordinator(plan, { nats });
  await server.log.arrived(50);
  await nats.close();
  await coordinator.process.waitFor(/No agent can be heard/);
  coordinator.process.signal("SIGINT");
  const { report } = await coordinator.finished(130);
  assert.ok(report.summary.requests.succeeded > 0);
});

Deno.test("a /tokenize that hangs after the probe is named within seconds, with the way round it", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const lines = Array.from({ length: 50 }, (_, at) => `Row ${at} has six words here`);
  const stage = { rate: 10, duration: 1 };
  await using coordinator = await startCoordinator(planFor(server.url, {
    tokenizer: { align: "always" },
    data: { path: await folder.write("rows.txt", lines.join("\n")), output_distribution: 2 },
    load: { stages: [stage, stage] },
  }));
  await server.log.arrived(1);
  server.configure({ tokenizeFault: "hang" });
  await coordinator.process.waitFor(/slow to answer \/tokenize.*--tokenizer\.align off/);
  coordinator.process.signal("SIGINT");
  assert.equal((await coordinator.finished(130)).report.summary.requests.succeeded, 10);
});
