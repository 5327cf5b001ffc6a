import assert from "node:assert/strict";
import { join } from "node:path";
import { sum } from "../../../shared/collections.ts";
import { type Simulator, startSimulator } from "../../../simulator/server.ts";
import { planFor, type PlanText, startAgents, startCoordinator } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { runEntry } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";
import { anyEnding, PER_REQUEST } from "../../support/traffic.ts";

const KEYS = { chat: "sk-chat-51c0ffee", rag: "sk-rag-7b00c5ab" };
const ROWS = Array.from({ length: 60 }, (_, at) => `What does document ${at} say of the weather?`);

/** Each takes only its own key, and knows only its own model. */
async function startTenants() {
  await using resources = new AsyncDisposableStack();
  const chat = resources.use(await startSimulator({ apiKey: KEYS.chat, model: "small" }));
  const rag = resources.use(await startSimulator({ apiKey: KEYS.rag, model: "big" }));
  const folder = resources.use(await testFolder());
  const lines = ROWS.map((prompt) => JSON.stringify({ prompt, output_tokens: 3 }));
  const path = await folder.write("rag.jsonl", lines.join("\n"));
  const plan = (changes: PlanText) =>
    planFor(chat.url, {
      workloads: [
        { name: "chat", share: 7, server: { model_name: "small", api_key: KEYS.chat } },
        {
          name: "rag",
          share: 3,
          server: { base_url: rag.url, model_name: "big", api_key: KEYS.rag },
          api: { type: "chat" },
          data: { type: "file", path },
        },
      ],
      ...changes,
    });
  const owned = resources.move();
  return { chat, rag, folder, plan, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

function takeTraffic({ log }: Simulator): string[] {
  return log.requests.splice(0)
    .map(({ path, headers, body }) => `${path} ${headers.authorization} ${JSON.stringify(body)}`)
    .sort();
}

type Tenants = Awaited<ReturnType<typeof startTenants>>;

// Starting agents is most of the cost, so both steps use the same three.
Deno.test("a 70/30 mix on a fleet", async ({ step }) => {
  await using tenants = await startTenants();
  await using nats = await startNats();
  await using agents = await startAgents(nats, 3);
  await step(
    "sends the same from 3 agents as from one, and its keys reach no file",
    () => assertSameTraffic(tenants, nats),
  );
  await step(
    "has counts that add up in each workload when an agent is killed",
    () => assertCountsAddUp(tenants, nats, () => agents[0]!.signal("SIGKILL")),
  );
});

async function assertSameTraffic(tenants: Tenants, nats: { url: string }) {
  const plan = tenants.plan({
    load: { base_seed: 11, stages: [{ rate: 100, duration: 1 }] },
    metrics: { type: "scrape" },
    report: PER_REQUEST,
  });
  const runs = [];
  for (const agents of [3, 1]) {
    await using coordinator = await startCoordinator(plan, { nats, agents });
    const { report, stdout, stderr } = await anyEnding(coordinator);
    assert.equal(report.agents.filter(({ requests }) => requests.succeeded > 30).length, agents);
    const files = [...Deno.readDirSync(coordinator.folder)].map(({ name }) => name);
    assert.ok(files.some((name) => name.includes("request")));
    const texts = files.map((name) => Deno.readTextFileSync(join(coordinator.folder, name)));
    for (const text of [stdout, stderr, ...texts]) {
      assert.ok(!text.includes(KEYS.chat) && !text.includes(KEYS.rag));
    }
    runs.push({ chat: takeTraffic(tenants.chat), rag: takeTraffic(tenants.rag) });
  }

  const { chat, rag } = runs[0]!;
  assert.deepEqual(runs[1], runs[0]);
  assert.deepEqual([new Set(chat).size, new Set(rag).size], [70, 30]);
  for (const sent of chat) assert.match(sent, /^\/v1\/completions Bearer sk-chat.*"model":"small"/);
  for (const sent of rag) {
    assert.match(sent, /^\/v1\/chat\/completions Bearer sk-rag.*"model":"big"/);
  }
  for (const name of ["chat", "rag"] as const) {
    const { calls } = tenants[name].log;
    assert.ok(calls.some(({ path }) => path === "/metrics"));
    for (const { headers } of calls) assert.equal(headers.authorization, `Bearer ${KEYS[name]}`);
  }
}

async function assertCountsAddUp(tenants: Tenants, nats: { url: string }, kill: () => void) {
  const before = { chat: tenants.chat.log.arrivals, rag: tenants.rag.log.arrivals };
  await using coordinator = await startCoordinator(
    tenants.plan({ load: { stages: [{ rate: 40, duration: 4 }] }, fleet: { lease_seconds: 4 } }),
    { nats, agents: 3 },
  );
  await Promise.race([tenants.chat.log.arrived(before.chat + 10), coordinator.process.exited]);
  kill();
  const { report } = await coordinator.finished(4);

  for (const [name, size] of [["chat", 112], ["rag", 48]] as const) {
    const { planned, abandoned: _, ...fates } = report.workloads![name]!.requests;
    const { requests } = tenants[name].log;
    const arrivals = tenants[name].log.arrivals - before[name];
    assert.deepEqual([planned, sum(Object.values(fates))], [size, size]);
    assert.ok(fates.lost > 0 && fates.succeeded <= arrivals);
    assert.ok(arrivals <= fates.succeeded + fates.cancelled + fates.lost);
    assert.equal(fates.failed, 0);
    if (name === "chat") assert.equal(new Set(requests.map((it) => it.prompt)).size, arrivals);
  }
  assert.deepEqual(report.agents.map(({ state }) => state).sort(), ["active", "active", "lost"]);
}

Deno.test("workloads of every kind share a server, whose own metrics count once", async () => {
  await using server = await startSimulator({ ttftMs: 1, tokenGapMs: 0 });
  await using folder = await testFolder();
  const log = await folder.write(
    "log.jsonl",
    ROWS.map((prompt) => JSON.stringify({ model: "mock-model", prompt, max_tokens: 2 })).join("\n"),
  );
  const random = { type: "random", input_distribution: 16, output_distribution: 4 };
  const shared_prefix = {
    num_groups: 1,
    num_prompts_per_group: 2,
    system_prompt_len: 40,
    question_len: 5,
    output_len: 5,
    enable_multi_turn_chat: true,
  };
  const workloads = [
    { name: "one", data: random },
    { name: "twin", data: random },
    { name: "talk", api: { type: "chat" }, data: { type: "shared_prefix", shared_prefix } },
    { name: "log", data: { type: "requests", path: log } },
    {
      name: "search",
      api: { type: "embeddings" },
      data: { type: "random", input_distribution: 8 },
    },
  ].map((workload) => ({ share: 1, ...workload }));
  const { data: _, ...plan } = planFor(server.url, {
    workloads,
    load: { type: "concurrent", stages: [{ concurrency_level: 10, num_requests: 50 }] },
    metrics: { type: "scrape" },
  });
  await using coordinator = await startCoordinator(plan, { agents: 2 });
  const { report } = await anyEnding(coordinator);

  const kindOf = ({ path, body }: typeof server.log.requests[number]) =>
    `${path} ${body.max_tokens ?? body.max_completion_tokens}`;
  // Calibration sent some before.
  const load = server.log.requests.filter((it) =>
    it.arrivedAt > Date.parse(report.started_at!) - 50
  );
  const kinds = [...Map.groupBy(load, kindOf)];
  assert.deepEqual(Object.fromEntries(kinds.map(([kind, all]) => [kind, all.length])), {
    "/v1/completions 4": 20,
    "/v1/completions 2": 10,
    "/v1/chat/completions 5": 10,
    "/v1/embeddings undefined": 10,
  });
  const twins = server.log.requests.filter(({ body }) => body.max_tokens === 4);
  assert.equal(new Set(twins.map(({ prompt }) => prompt)).size, 20);
  assert.equal(report.summary.requests.succeeded, 50);
  const { replicas, summary } = report.server_metrics!;
  assert.deepEqual([replicas, summary!.totals.requests], [1, 50]);
});

Deno.test("each workload fails over by itself, under its own key", async () => {
  await using home = await startSimulator({ adapters: ["big"] });
  await using spare = await startSimulator({ adapters: ["big"] });
  await using proxy = await startProxy(home.url);
  await using coordinator = await startCoordinator(
    planFor(proxy.url, {
      workloads: [
        { name: "chat", share: 1, server: { api_key: KEYS.chat } },
        { name: "rag", share: 1, server: { api_key: KEYS.rag, model_name: "big" } },
      ],
      load: { stages: [{ rate: 30, duration: 2 }] },
      fleet: { regions: { local: { fallback_url: spare.url } } },
    }),
  );
  await Promise.race([home.log.arrived(4), coordinator.process.exited]);
  proxy.cut();
  const { report } = await anyEnding(coordinator);

  const moved = spare.log.requests.map((it) => `${it.body.model} ${it.headers.authorization}`);
  assert.deepEqual(
    [...new Set(moved)].sort(),
    [`big Bearer ${KEYS.rag}`, `mock-model Bearer ${KEYS.chat}`],
  );
  assert.equal(report.summary.failed_over, moved.length);
  const told = report.events.filter(({ type }) => type === "failover");
  assert.deepEqual(
    told.map(({ message }) => message.split(":")[0]).sort(),
    ["Workload chat", "Workload rag"],
  );
});

Deno.test("check tries and samples each workload, and names the one that is refused", async () => {
  await using tenants = await startTenants();
  const plan = tenants.plan({
    load: { type: "concurrent", stages: [{ concurrency_level: 2, duration: 1 }] },
  });
  const check = async (text: string) =>
    runEntry("coordinator/main.ts", [
      "check",
      await tenants.folder.write("plan.json", text),
      "--agents",
      "1",
    ]);
  const { code, stdout, stderr } = await check(JSON.stringify(plan));
  assert.equal(code, 0, stderr);
  assert.match(stdout, /Workload +chat, 70%[^]*model small[^]*Prompt 3[^]*Workload +rag, 30%/);
  assert.match(stdout, /rag, 30%[^]*model big[^]*chat\/completions[^]*What does document 0/);
  assert.match(stdout, /Stage 0 .*: chat 1, rag 1/);
  assert.match(stderr, /has 2 slots/);
  for (const { log } of [tenants.chat, tenants.rag]) {
    assert.deepEqual([log.preflights.length > 0, log.arrivals], [true, 0]);
  }

  const refused = await check(JSON.stringify(plan).replace(KEYS.rag, "sk-wrong-12345678"));
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /Workload rag: .*401/s);
});
