import assert from "node:assert/strict";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { runEntry } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";

Deno.test("three distant regions, one with its clock 30 s off, share one schedule by their shares", async () => {
  const roundTripsMs = { near: 10, mid: 50, far: 150 };
  await using resources = new AsyncDisposableStack();
  const server = resources.use(await startSimulator({ ttftMs: 20 }));
  const nats = resources.use(await startNats());
  const home = resources.use(await testFolder());
  const skew = await home.write(
    "skew.js",
    "const { now } = Date; Date.now = () => now() + 30_000;",
  );
  const regions: Record<string, object> = {};
  for (const [region, roundTripMs] of Object.entries(roundTripsMs)) {
    const via = async (url: string) =>
      resources.use(await startProxy(url, { delayMs: roundTripMs / 2 })).url;
    regions[region] = { share: region === "near" ? 2 : 1, base_url: await via(server.url) };
    const denoFlags = [
      "--allow-net",
      "--allow-read",
      "--allow-env",
      ...region === "mid" ? ["--preload", skew] : [],
    ];
    resources.use(
      await startAgents(nats, [{ name: region, region, url: await via(nats.url), denoFlags }]),
    );
  }
  const [unlisted] = resources.use(await startAgents(nats, [{ region: "unlisted" }]));
  const coordinator = resources.use(
    await startCoordinator(
      planFor(server.url, {
        load: { stages: [{ rate: 20, duration: 4 }] },
        fleet: { regions },
        report: { request_lifecycle: { per_request: true } },
      }),
      { nats, agents: 3 },
    ),
  );
  const { report } = await coordinator.finished(0);

  assert.deepEqual(Object.keys(report.regions).sort(), ["far", "mid", "near"]);
  assert.doesNotMatch(unlisted!.stdout, /joined/);
  for (const [region, roundTripMs] of Object.entries(roundTripsMs)) {
    const { requests, ttft, connect_time } = report.regions[region]!;
    const agent = report.agents.find((agent) => agent.region === region)!;
    assert.equal(requests.succeeded, region === "near" ? 40 : 20);
    assert.ok(ttft!.min * 1000 >= 20 + roundTripMs - 1 && connect_time!.count > 0);
    assert.ok(agent.clock_uncertainty! * 1000 >= roundTripMs / 2 - 1);
    // Both wall clocks are read to the millisecond.
    assert.ok(
      Math.abs(agent.clock_offset! - (region === "mid" ? 30 : 0)) <=
        agent.clock_uncertainty! + 0.05,
    );
  }
  assert.ok(report.regions.near!.ttft!.min < report.regions.far!.ttft!.min);
  for (const { index, due } of await coordinator.readLines("per_request.jsonl")) {
    assert.ok(Math.abs(due - index / 20) < 1e-6);
  }
});

Deno.test("two coordinators never share an agent, and one that joins mid-run waits for the next", async () => {
  await using first = await startSimulator();
  await using second = await startSimulator();
  await using nats = await startNats();
  await using _agents = await startAgents(nats, 4);
  const plan = (url: string, rate: number, duration: number) =>
    planFor(url, { load: { stages: [{ rate, duration }] } });
  await using a = await startCoordinator(plan(first.url, 10, 600), { nats, agents: 2 });
  await using b = await startCoordinator(plan(second.url, 20, 1), { nats, agents: 2 });
  const { report: short } = await b.finished(0);
  await first.log.arrived(1);

  await using late = await startAgents(nats, [{
    name: "late",
    region: "eu",
    args: ["--weight", "2"],
  }]);
  const listed = await runEntry("coordinator/main.ts", ["agents", "--nats", nats.url, "--json"]);
  const roll: { id: string; state: string; weight: number }[] = JSON.parse(listed.stdout);
  assert.deepEqual(roll.map(({ state }) => state).sort(), ["busy", "busy", "free", "free", "free"]);
  assert.doesNotMatch(late[0]!.stdout, /joined/);

  const { report: next } = await runPlan(plan(second.url, 40, 1), { nats, agents: 3 });
  a.process.signal("SIGINT");
  const { report: long } = await a.finished(130);
  const busy = roll.filter(({ state }) => state === "busy").map(({ id }) => id);
  assert.deepEqual(long.agents.map(({ id }) => id).sort(), busy);
  assert.ok(next.agents.every(({ id }) => !busy.includes(id)));
  assert.equal(next.regions.eu!.requests.succeeded, 20, "weight 2 of 4");
  assert.deepEqual([short.summary.requests.succeeded, second.log.arrivals], [20, 60]);
  assert.equal(
    long.summary.requests.succeeded + long.summary.requests.cancelled,
    first.log.arrivals,
  );
});

Deno.test("a listed region with no agent is exit 1, by name", async () => {
  await using nats = await startNats();
  await using _agents = await startAgents(nats, [{ region: "us" }]);
  await using coordinator = await startCoordinator(
    planFor("http://127.0.0.1:9", {
      load: { stages: [{ rate: 1, duration: 1 }] },
      fleet: { regions: { us: {}, eu: {} }, wait_seconds: 1 },
    }),
    { nats, agents: 2 },
  );
  const { code, stderr } = await coordinator.process.exited;
  assert.equal(code, 1);
  assert.match(stderr, /No free agent in region eu/);
});
