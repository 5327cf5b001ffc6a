import assert from "node:assert/strict";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { stringify } from "yaml";
import { pause } from "../shared/clock.ts";
import { startSimulator } from "../simulator/server.ts";
import { assertAddsUp, planFor, startAgents, startCoordinator } from "./support/fleet.ts";
import { runEntry } from "./support/process.ts";
import { startNats } from "./support/programs/nats.ts";
import { startHub } from "./support/stand_ins/hub.ts";
import { dashboardOf, startServe } from "./support/web.ts";

const TOKEN = "a-token-of-the-operator";
const SHORT = { load: { stages: [{ rate: 10, duration: 1 }] }, fleet: { agents: 1 } };
const LONG = { load: { stages: [{ rate: 5, duration: 300 }] }, fleet: { agents: 1 } };

interface Reply {
  status: number;
  headers: Record<string, unknown>;
  body: string;
}

/** Unlike `fetch`, this can send any Host header. */
function call(url: string, headers: Record<string, string> = {}, body?: string | Uint8Array) {
  return new Promise<Reply>((resolve, reject) => {
    const method = body === undefined ? "GET" : "POST";
    request(url, { method, headers, agent: false }, async (reply) => {
      resolve({ status: reply.statusCode!, headers: reply.headers, body: await text(reply) });
    }).on("error", reject).end(body);
  });
}

async function json(url: string) {
  return JSON.parse((await call(url)).body);
}

function submit(url: string, plan: object) {
  return call(`${url}/api/runs`, { "content-type": "application/json" }, JSON.stringify(plan));
}

/** The address of the run that a reply announces. */
function runOf(url: string, reply: Reply) {
  assert.equal(reply.status, 201, reply.body);
  return `${url}${reply.headers.location}`;
}

async function endOf(run: string) {
  const { body } = await call(`${run}/events`);
  return JSON.parse(body.match(/event: end\ndata: (.*)\n\n$/)![1]!);
}

Deno.test("serve takes plans, and lets runs be watched, stopped, listed and fetched", async () => {
  await using sim = await startSimulator();
  await using serve = await startServe();
  const { url } = serve;
  // As Windows saves it.
  const yaml = `\ufeff${stringify(planFor(sim.url, SHORT))}`.replaceAll("\n", "\r\n");
  const first = runOf(url, await call(`${url}/api/runs`, { "content-type": "text/yaml" }, yaml));
  const ended = await endOf(first);
  assert.deepEqual([ended.state, ended.exit_code, ended.succeeded], ["finished", 0, 10]);
  assert.equal(sim.log.arrivals, 10);
  const metrics = (await call(`${url}/metrics`)).body;
  assert.match(metrics, /^tokenfleet_requests_total\{run="[^"]+",outcome="succeeded"\} 10$/m);
  assert.match(metrics, /^tokenfleet_tokens_total\{run="[^"]+",kind="output"\} 40$/m);

  const second = runOf(url, await submit(url, planFor(sim.url, LONG)));
  await sim.log.arrived(11);
  assert.equal((await submit(url, planFor(sim.url, SHORT))).status, 409);
  assert.equal((await call(`${second}/report`)).status, 409);
  assert.equal((await call(`${second}/stop`, { origin: "http://127.0.0.1:1" }, "")).status, 403);
  assert.equal((await json(second)).state, "running");
  assert.equal((await call(`${second}/stop`, {}, "")).status, 202);
  assert.equal((await endOf(second)).status, "interrupted");

  const listed = await json(`${url}/api/runs`);
  assert.deepEqual(listed.map((run: typeof ended) => run.status), ["interrupted", "complete"]);
  const report = await json(`${first}/report`);
  assertAddsUp(report);
  assert.equal(report.summary.tokens.input, 160);
  const outside = `${url}/api/runs/..%2Freports%2F${ended.id}/report`;
  assert.equal((await call(outside)).status, 404);

  const arrivals = sim.log.arrivals;
  const third = JSON.parse((await submit(url, planFor(sim.url, LONG))).body);
  await sim.log.arrived(arrivals + 1);
  serve.process.signal("SIGTERM");
  assert.equal((await serve.process.exited).code, 0);
  const stored = await Deno.readTextFile(join(serve.reports, third.id, "report.json"));
  assert.equal(JSON.parse(stored).exit_code, 143);
});

Deno.test("serve refuses other sites, bad bodies and plans that reach too far", async () => {
  await using sim = await startSimulator({ apiKey: "not-in-the-plan" });
  await using hub = startHub({
    "org/private": { revisions: { main: { "tokenizer.json": "{}" } } },
  });
  const env = { HF_ENDPOINT: hub.url, HF_HUB_OFFLINE: "0", HF_TOKEN: "hf_secret" };
  await using serve = await startServe([], env);
  const runs = `${serve.url}/api/runs`;
  const plan = JSON.stringify(planFor(sim.url, SHORT));
  const type = { "content-type": "application/json" };
  const refusals: [number, Record<string, string>, string?][] = [
    ...["a b", "[", "localhost:99999", "localhost/healthz?", "me@localhost"]
      .map((host): [number, Record<string, string>] => [400, { host }]),
    [403, { host: "rebound.example" }],
    [403, { "sec-fetch-site": "cross-site", "sec-fetch-dest": "script" }],
    [403, { ...type, host: "rebound.example", origin: "http://rebound.example" }, plan],
    [403, { ...type, origin: "null" }, plan],
    [415, { "content-type": "text/plain" }, plan],
    [415, {}, plan],
    [413, type, plan.padEnd(1_000_001)],
    [400, type, ""],
    [400, type, plan.replace("random", "${HF_TOKEN}")],
    [400, type, JSON.stringify(planFor(sim.url, { ...SHORT, metrics: { type: "scrape" } }))],
  ];
  for (const [status, headers, body] of refusals) {
    const reply = await call(runs, headers, body);
    assert.equal(reply.status, status, `${JSON.stringify(headers)}: ${reply.body}`);
    assert.doesNotMatch(JSON.parse(reply.body).error, /hf_secret/);
  }
  assert.deepEqual([await json(runs), sim.log.connections], [[], 0]);

  // This run looks for its tokenizer, and then the server turns it away.
  const tokenizer = { pretrained_model_name_or_path: "org/private" };
  const run = runOf(serve.url, await submit(serve.url, planFor(sim.url, { ...SHORT, tokenizer })));
  const { state, exit_code } = await endOf(run);
  assert.deepEqual([state, exit_code, hub.requests], ["failed", 1, []]);
  assert.equal((await call(`${run}/report`)).status, 404);
});

Deno.test("an address off loopback needs a token", async () => {
  const { code, stderr } = await runEntry("coordinator/main.ts", ["serve", "--web", "0.0.0.0:0"]);
  assert.equal(code, 2);
  assert.match(stderr, /Set TOKENFLEET_WEB_TOKEN/);
});

Deno.test("with a token, a run's dashboard opens only /healthz to strangers", async () => {
  await using sim = await startSimulator();
  await using coordinator = await startCoordinator(planFor(sim.url, LONG), {
    args: ["--web", "0"],
    env: { TOKENFLEET_WEB_TOKEN: TOKEN },
  });
  const url = await dashboardOf(coordinator.process);
  assert.equal((await call(`${url}/healthz`)).status, 200);
  const bearer = { authorization: `Bearer ${TOKEN}`, host: "perf.example" };
  const [{ id }] = JSON.parse((await call(`${url}/api/runs`, bearer)).body);
  for (const path of ["/", "/metrics", "/api/runs", `/runs/${id}/views`]) {
    assert.equal((await call(url + path, { authorization: "Bearer wrong" })).status, 401, path);
  }
  const stop = `${url}/api/runs/${id}/stop`;
  assert.equal((await call(stop, {}, "")).status, 401);
  assert.equal((await call(`${url}/login`, {}, "token=wrong")).status, 401);
  const cookie = String((await call(`${url}/login`, {}, `token=${TOKEN}`)).headers["set-cookie"]);
  assert.ok(cookie.includes("HttpOnly") && !cookie.includes(TOKEN), cookie);
  await sim.log.arrived(1);
  assert.equal((await call(stop, { cookie: cookie.split(";")[0]! }, "")).status, 202);
  await coordinator.finished(130);
  assert.match(await coordinator.read("report.html"), /Stopped from its page or the API/);
});

Deno.test("agents are listed, and are healthy only while they reach the broker", async () => {
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{
    args: ["--workers", "2", "--health", "0"],
    ownProcess: true,
  }]);
  const [, health] = await agents[0]!.waitFor(/Health: (\S+)\/healthz/);
  async function until(status: number) {
    const deadline = Date.now() + 60_000;
    while ((await call(`${health}/healthz`)).status !== status) {
      assert.ok(Date.now() < deadline, `/healthz never gave ${status}`);
      await pause(50);
    }
  }
  await until(200);
  const metrics = (await call(`${health}/metrics`)).body;
  assert.equal(metrics.match(/^tokenfleet_agent_connected\{.*\} 1$/gm)?.length, 2);
  await using serve = await startServe(["--nats", nats.url]);
  const listed: { state: string }[] = await json(`${serve.url}/api/agents`);
  assert.deepEqual(listed.map(({ state }) => state), ["free", "free"]);
  await nats.close();
  await until(503);
  assert.equal((await call(`${serve.url}/api/agents`)).status, 502);
  await nats.restart();
  await until(200);
});
