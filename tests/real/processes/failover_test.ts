import assert from "node:assert/strict";
import { epochMs } from "../../../simulator/core/log.ts";
import { type Simulator, startSimulator } from "../../../simulator/server.ts";
import { planFor, type PlanText, startAgents, startCoordinator } from "../../support/fleet.ts";
import { runEntry } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { readExample, startRegions } from "../../support/regions.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";
import { tokenizerFolder } from "../../support/tokenizers.ts";

const keyOf = (region: string) => `sk-${region}-7f3a91c2`;
const settingsOf = (region: string) => ({ apiKey: keyOf(region), model: `m-${region}` });

function withKeys(regions: Record<string, object>) {
  return Object.fromEntries(
    Object.entries(regions).map(([name, region]) => [name, {
      ...region,
      api_key: keyOf(name),
      model_name: `m-${name}`,
    }]),
  );
}

function assertSawOnlyItsOwn(region: string, { log }: Simulator) {
  for (const { headers, body } of [...log.requests, ...log.preflights, ...log.calls]) {
    assert.equal(headers.authorization, `Bearer ${keyOf(region)}`);
    assert.equal(body?.model ?? `m-${region}`, `m-${region}`);
  }
}

function assertNoneSentTwice(...servers: Simulator[]) {
  const prompts = servers.flatMap(({ log }) => log.requests.map(({ prompt }) => prompt));
  assert.equal(new Set(prompts).size, prompts.length);
}

Deno.test("examples/failover.yaml: eu's load moves to us for an outage of 8 s, and returns", async () => {
  await using regions = await startRegions(settingsOf);
  const { us, eu, ap } = regions;
  const example = await readExample("failover.yaml");
  const fleet = example.fleet as { regions: Record<string, object> };
  await using coordinator = await regions.start({
    ...example,
    tokenizer: { pretrained_model_name_or_path: tokenizerFolder("gpt2") },
    fleet: { ...fleet, wait_seconds: 60, regions: withKeys(fleet.regions) },
    metrics: { type: "scrape" },
    report: { request_lifecycle: { per_request: true } },
  });
  // Each region sends 10 a second, so ap's log is the clock.
  await ap.server.log.arrived(50);
  eu.proxy.cut();
  const cutAt = epochMs();
  await ap.server.log.arrived(130);
  eu.proxy.restore();
  const { report, stdout, stderr } = await coordinator.finished(0);

  const moved = us.server.log.arrivals - 250;
  const { requests, failed_over } = report.regions.eu!;
  assert.deepEqual([failed_over, report.summary.failed_over], [moved, moved]);
  // From the third failure to the second trial, 10 s later.
  assert.ok(moved >= 90 && moved <= 125, `${moved} moved`);
  assert.ok(requests.failed >= 4 && requests.failed <= 20, `${requests.failed} failed`);
  const served = eu.server.log.requests.filter(({ outcome }) => outcome === "completed");
  // The cut may swallow the end of a reply that the server had finished.
  assert.ok([0, 1, 2].includes(served.length + moved - requests.succeeded));
  const back = served.filter(({ arrivedAt }) => arrivedAt > cutAt + 1000);
  assert.ok(back.length >= 50 && back[0]!.arrivedAt > cutAt + 9500);
  assert.deepEqual([ap.server.log.arrivals, report.regions.ap!.requests.succeeded], [250, 250]);
  assert.deepEqual([report.regions.us!.failed_over, report.regions.ap!.failed_over], [0, 0]);
  assertNoneSentTwice(us.server, eu.server, ap.server);
  for (const name of ["us", "eu", "ap"] as const) assertSawOnlyItsOwn(name, regions[name].server);
  assert.ok(eu.server.log.calls.some(({ path }) => path === "/metrics"));

  const lines = await coordinator.readLines("per_request.jsonl");
  assert.equal(lines.filter((line) => line.failed_over).length, moved);
  const inTimeline = report.timeline.map((point) => point.regions?.eu?.failed_over ?? 0);
  assert.equal(inTimeline.reduce((a, b) => a + b), moved);
  const events = report.events.filter(({ type }) => type.startsWith("fail"));
  assert.deepEqual(events.map(({ type }) => type), ["failover", "failback"]);
  assert.match(events[0]!.message, /^Region eu failed over to us: 3 failures in a row/);
  assert.match(stdout, new RegExp(`Failover +${moved} of eu's 250 requests went to us`));
  const written = await Array.fromAsync(
    Deno.readDir(coordinator.folder),
    ({ name }) => coordinator.read(name),
  );
  for (const text of [stdout, stderr, eu.agent.stdout, eu.agent.stderr, ...written]) {
    assert.doesNotMatch(text, /7f3a91c2/);
  }
});

/** Two regions on a real broker, with a server each. */
async function twoRegions(resources: AsyncDisposableStack) {
  const nats = resources.use(await startNats());
  const agents = resources.use(await startAgents(nats, [{ region: "us" }, { region: "eu" }]));
  const us = resources.use(await startSimulator({ ...settingsOf("us"), maxModelLen: 4096 }));
  const eu = resources.use(await startSimulator({ ...settingsOf("eu"), maxModelLen: 2048 }));
  const proxy = resources.use(await startProxy(eu.url));
  async function start(load: PlanText, changes: { us?: object; eu?: object } = {}) {
    const regions = withKeys({
      us: { base_url: us.url, ...changes.us },
      eu: { base_url: proxy.url, fallback_url: us.url, ...changes.eu },
    });
    const plan = planFor(us.url, { load, fleet: { regions } });
    return resources.use(await startCoordinator({ ...plan, server: {} }, { nats, agents: 2 }));
  }
  return { nats, agents, us, eu, proxy, start };
}

Deno.test("on fetch, a closed loop fails over after exactly three failures, and stays so in the next stage", async () => {
  await using resources = new AsyncDisposableStack();
  const { us, eu, start } = await twoRegions(resources);
  eu.configure({ fault: { kind: "status", status: 503, message: `bad ${keyOf("eu")}` } });
  const stage = { concurrency_level: 2, num_requests: 12 };
  const coordinator = await start({
    type: "concurrent",
    transport: "fetch",
    stages: [stage, stage],
  });
  const { report, stdout } = await coordinator.finished(0);

  // A busy machine may take long enough for trials.
  const [, , third, ...trials] = eu.log.requests.map(({ arrivedAt }) => arrivedAt);
  trials.forEach((at, nth) => assert.ok(at - third! >= 5000 * (nth + 1)));
  assert.equal(report.summary.requests.failed, 3 + trials.length);
  assert.equal(us.log.arrivals, 21 - trials.length);
  assert.equal(report.summary.failed_over, 9 - trials.length);
  assert.ok(report.stages[1]!.failed_over! >= 6 - trials.length);
  assertNoneSentTwice(us, eu);
  assertSawOnlyItsOwn("us", us);
  assert.doesNotMatch(stdout + JSON.stringify(report), /7f3a91c2/);
  const own = report.servers.map((it) => [it.regions, it.model, it.context_limit]).sort();
  assert.deepEqual(own, [[["eu"], "m-eu", 2048], [["us"], "m-us", 4096]]);
  const codes = report.warnings.map(({ code }) => code);
  assert.ok(["models_differ", "context_limits_differ"].every((code) => codes.includes(code)));
});

Deno.test("a region that is down at the start runs on its fallback, until its server is up", async (test) => {
  await using resources = new AsyncDisposableStack();
  const { nats, us, eu, proxy, start } = await twoRegions(resources);
  proxy.cut();
  const load = { stages: [{ rate: 10, duration: 8 }] };

  await test.step("without a fallback, or with one that is down too, the run is refused", async () => {
    const alone = await (await start(load, { eu: { fallback_url: undefined } })).process.exited;
    assert.deepEqual([alone.code, /Cannot reach the server/.test(alone.stderr)], [1, true]);
    const both = await (await start(load, {
      us: { base_url: `${proxy.url}/us`, fallback_url: proxy.url },
      eu: { fallback_url: `${proxy.url}/us` },
    })).process.exited;
    assert.deepEqual([both.code, /can reach neither/.test(both.stderr)], [1, true]);
  });

  await test.step("a fallback that agents may not reach, or that is not there, is exit 2", async () => {
    const cases = [
      ["https://spare.invalid", /fallback_url.*--allow-target https:\/\/spare.invalid/s],
      [`${proxy.url}/spare`, /fallback_url.*Cannot reach/s],
    ] as const;
    for (const [fallback_url, words] of cases) {
      const changes = { us: { fallback_url } };
      const { code, stderr } = await (await start(load, changes)).process.exited;
      assert.equal(code, 2, stderr);
      assert.match(stderr, words);
    }
    assert.equal(us.log.arrivals, 0);
  });

  // Each falls back to the other, so us's fallback is down as well.
  const coordinator = await start(load, { us: { fallback_url: proxy.url } });
  await us.log.arrived(5);
  proxy.restore();
  const { report } = await coordinator.finished(0);
  assert.deepEqual([report.summary.requests.succeeded, us.log.arrivals + eu.log.arrivals], [
    80,
    80,
  ]);
  assert.ok(eu.log.arrivals > 0 && eu.log.arrivals < 40);
  assert.equal(report.regions.eu!.failed_over, us.log.arrivals - 40);
  assert.equal(report.regions.eu!.http_rtt, null);
  assert.deepEqual(report.servers.map(({ model }) => model).sort(), ["m-eu", "m-us"]);
  assertSawOnlyItsOwn("eu", eu);

  proxy.cut();
  const args = ["check", coordinator.planFile, "--nats", nats.url, "--agents=2"];
  const { code, stdout } = await runEntry("coordinator/main.ts", args);
  assert.equal(code, 0, stdout);
  assert.match(stdout.replace(/\s+/g, " "), /eu sends to \S+, which is down.*falls back to us/);
});

Deno.test("an agent can be replaced while its region is on the fallback, and the joiner returns", async () => {
  await using resources = new AsyncDisposableStack();
  const { nats, agents, us, eu, proxy, start } = await twoRegions(resources);
  const coordinator = await start({ stages: [{ rate: 10, duration: 600 }] });
  await eu.log.arrived(5);
  proxy.cut();
  await coordinator.process.waitFor(/Region eu failed over/);
  resources.use(await startAgents(nats, [{ name: "new", region: "eu" }]));
  await coordinator.process.waitFor(/Agent new\S* \(eu\) is ready/);
  agents[1]!.signal("SIGTERM");
  await coordinator.process.waitFor(/took the place of/);
  await us.log.arrived(us.log.arrivals + 20);
  proxy.restore();
  await coordinator.process.waitFor(/Region eu returned/);
  coordinator.process.signal("SIGINT");
  const { report } = await coordinator.finished(130);
  assert.ok(report.agents[2]!.requests.succeeded > 5 && report.summary.requests.unsent <= 2);
  assertNoneSentTwice(us, eu);
});

Deno.test("http_rtt shows the distance behind proxies that end TCP near the agent", async () => {
  const roundTripsMs = { near: 10, mid: 80, far: 200 };
  await using resources = new AsyncDisposableStack();
  const server = resources.use(await startSimulator({ ttftMs: 300 }));
  const nats = resources.use(await startNats());
  const regions: Record<string, object> = {};
  for (const [region, ms] of Object.entries(roundTripsMs)) {
    const proxy = resources.use(await startProxy(server.url, { delayMs: ms / 2 }));
    regions[region] = { base_url: proxy.url };
  }
  resources.use(await startAgents(nats, Object.keys(regions).map((region) => ({ region }))));
  const plan = planFor(server.url, {
    load: { stages: [{ rate: 6, duration: 1 }] },
    fleet: { regions },
  });
  const coordinator = resources.use(await startCoordinator(plan, { nats, agents: 3 }));
  const { report, stdout } = await coordinator.finished(0);

  for (const [region, ms] of Object.entries(roundTripsMs)) {
    const least = report.regions[region]!.http_rtt!.min * 1000;
    // One round trip, not two, and none of the server's 300 ms. A busy machine adds a little.
    assert.ok(least >= ms - 1 && least < ms + 70, `${region}: ${least} ms`);
  }
  assert.match(stdout, /HTTP RTT/);
  assert.match(await coordinator.read("report.html"), /HTTP RTT/);
});
