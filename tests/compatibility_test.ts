import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import config from "../deno.json" with { type: "json" };
import manifest from "../package.json" with { type: "json" };
import { type Coordinator, planFor, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { freePort, PROJECT_ROOT, runEntry, spawnEntry } from "./support/process.ts";
import { eventually } from "./support/programs/service.ts";
import {
  assertKeepsReleased,
  librarySurface,
  namesInHelp,
  planSurface,
  readReleased,
  Surface,
} from "./support/surface.ts";
import { dashboardOf, startServe } from "./support/web.ts";

// What release 0.1.0 offered, which users' scripts rely on. Anything may be added to it. Nothing
// here or in tests/fixtures/released may be removed or renamed.

const ENTRY_POINTS = {
  coordinator: "coordinator/main.ts",
  agent: "agent/main.ts",
  simulator: "simulator/main.ts",
  nats: "coordinator/broker/main.ts",
  bundle: "coordinator/spawn/bundle_main.ts",
};
const SUBCOMMANDS = ["run", "check", "agents", "report", "compare", "upload", "serve"];
const BRIEF = { load: { stages: [{ rate: 4, duration: 1 }] } };
const LONG = { load: { stages: [{ rate: 4, duration: 300 }] } };
const TRIPPING = {
  load: { ...LONG.load, circuit_breakers: ["any"] },
  circuit_breakers: [
    {
      name: "any",
      metrics: { matches: ["end_time"] },
      triggers: [{ type: "consecutive", threshold: 2 }],
    },
  ],
};

async function startSimulator(...args: string[]) {
  const process = spawnEntry(ENTRY_POINTS.simulator, ["--port", "0", ...args]);
  const [url] = await process.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
  return { url, [Symbol.asyncDispose]: () => process.close() };
}

/** Each route is a method and a path, with the status it must give. */
async function assertRoutes(url: string, routes: Record<string, number>, init: RequestInit = {}) {
  const statuses: Record<string, number> = {};
  for (const route of Object.keys(routes)) {
    const [method, path] = route.split(" ");
    const response = await fetch(url + path, { ...init, method, redirect: "manual" });
    await response.body?.cancel();
    statuses[route] = response.status;
  }
  assert.deepEqual(statuses, routes);
}

function routesOfLiveRun(id: string) {
  return {
    "GET /": 200,
    "GET /healthz": 200,
    "GET /metrics": 200,
    "POST /login": 401,
    "GET /api/runs": 200,
    [`GET /runs/${id}`]: 200,
    [`GET /runs/${id}/views`]: 200,
    [`GET /api/runs/${id}`]: 200,
    [`GET /api/runs/${id}/events`]: 200,
    [`GET /api/runs/${id}/report`]: 409,
    "GET /no-such-route": 404,
  };
}

Deno.test("released tasks and entry points keep their names and paths", () => {
  const tasks: Record<string, string> = config.tasks;
  for (const task of ["demo", "schema", "bench", "test", "test:real"]) assert.ok(tasks[task], task);
  for (const [task, path] of Object.entries(ENTRY_POINTS)) {
    assert.equal(tasks[task]?.split(" ").at(-1), path);
  }
  assert.deepEqual([config.name, config.exports], ["@tokenfleet/tokenfleet", "./mod.ts"]);
  assert.deepEqual([manifest.name, manifest.bin.tokenfleet], ["tokenfleet", "bin/tokenfleet.js"]);
  const paths = readReleased("paths.txt").trimEnd().split("\n");
  assert.deepEqual(paths.filter((path) => !existsSync(join(PROJECT_ROOT, path))), []);
});

Deno.test("released commands keep their flags", async () => {
  const surface = new Surface();
  await Promise.all([
    ...Object.entries(ENTRY_POINTS).map(async ([task, path]) =>
      surface.add(task, await namesInHelp(path, []))
    ),
    ...SUBCOMMANDS.map(async (name) =>
      surface.add(`coordinator.${name}`, await namesInHelp(ENTRY_POINTS.coordinator, [name]))
    ),
  ]);
  assertKeepsReleased("commands.yaml", surface);
});

Deno.test("released plan keys and their choices remain", () => {
  assertKeepsReleased("plan.yaml", planSurface());
});

Deno.test("released exports remain", async () => {
  assertKeepsReleased("library.yaml", await librarySurface());
});

/** Adds the folder's file names, and the keys in each of its JSON files. */
async function addFolder(surface: Surface, run: Coordinator) {
  for (const { name } of Deno.readDirSync(run.folder)) {
    surface.add("folder", [name]);
    if (name.endsWith(".json")) surface.addKeys(name, JSON.parse(await run.read(name)));
    if (name.endsWith(".jsonl")) surface.addKeys(name, await run.readLines(name));
  }
}

Deno.test("released report files keep their names, keys and columns", async () => {
  const fault = JSON.stringify({ kind: "status", status: 429, every: 5 });
  await using faulty = await startSimulator("--adapters", "lora", "--fault", fault);
  await using sound = await startSimulator();
  await using home = await testFolder();
  const plans = [
    planFor(faulty.url, {
      load: {
        stages: [{ rate: 10, duration: 2 }],
        lora_traffic_split: [{ name: "lora", split: 1 }],
      },
      fleet: { regions: { local: {} } },
      metrics: { type: "scrape", scrape: { interval: 0.2 } },
      thresholds: ["error_rate < 90%"],
      report: {
        request_lifecycle: { per_request: true, per_adapter_stage: true },
        prometheus: { per_stage: true },
        goodput: { constraints: { ttft: 60 } },
        hourly_price: 2,
      },
    }),
    planFor(sound.url, {
      data: {
        type: "file",
        path: await home.write("rows.jsonl", '{"prompt": "One"}\n'.repeat(30) + '{"prompt": ""}\n'),
        output_distribution: 4,
      },
      load: { type: "batch", concurrency_level: 2 },
    }),
    planFor(sound.url, {
      load: { type: "concurrent", stages: [{ concurrency_level: 2, num_requests: 4 }] },
    }),
    planFor(sound.url, {
      load: { search: { min_rate: 2, max_rate: 3, stage_duration: 1 } },
      thresholds: ["error_rate < 90%"],
    }),
    planFor(sound.url, {
      load: { sweep: { type: "linear", num_requests: 20, num_stages: 1, stage_duration: 1 } },
    }),
    planFor(sound.url, TRIPPING),
  ];
  const surface = new Surface();
  const header = readReleased("summary_header.csv").trimEnd().split(",");
  await Promise.all(plans.map(async (plan) => {
    await using run = await startCoordinator(plan);
    await run.finished(plan.circuit_breakers ? 3 : 0);
    await addFolder(surface, run);
    const columns = (await run.read("summary.csv")).split("\n")[0]!.split(",");
    assert.deepEqual(columns.slice(0, header.length), header, "new columns go at the end");
  }));
  assertKeepsReleased("reports.yaml", surface);
});

Deno.test("released exit codes keep their meanings", async () => {
  await using sound = await startSimulator();
  await using failing = await startSimulator("--fault", "status");
  async function codeOf(url: string, changes: Record<string, unknown>, signal?: Deno.Signal) {
    await using run = await startCoordinator(planFor(url, changes), { args: ["--web", "0"] });
    if (signal) {
      await dashboardOf(run.process);
      run.process.signal(signal);
    }
    return (await run.process.exited).code;
  }
  // The stalled request is cancelled, so too little of the load has a known outcome.
  await using patchy = await startSimulator("--fault", '{"kind": "stall", "every": 4}');
  const codes = await Promise.all([
    codeOf(sound.url, BRIEF),
    codeOf(failing.url, BRIEF),
    codeOf(sound.url, { ...BRIEF, no_such_section: {} }),
    // A missed threshold also gives 3, but 4 on a machine so busy that the agent falls behind.
    codeOf(sound.url, TRIPPING),
    codeOf(patchy.url, { load: { ...BRIEF.load, stage_teardown_grace_seconds: 3 } }),
    codeOf(sound.url, LONG, "SIGINT"),
    codeOf(sound.url, LONG, "SIGTERM"),
  ]);
  assert.deepEqual(codes, [0, 1, 2, 3, 4, 130, 143]);
  for (const entry of Object.values(ENTRY_POINTS)) {
    assert.equal((await runEntry(entry, ["--no-such-flag"], { ownProcess: true })).code, 2, entry);
  }
});

Deno.test("released routes of the coordinator answer", async () => {
  await using simulator = await startSimulator();
  await using serve = await startServe();
  const plan = planFor(simulator.url, { ...LONG, fleet: { agents: 1 } });
  const submitted = await fetch(`${serve.url}/api/runs`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(plan),
  });
  assert.equal(submitted.status, 201);
  const status = await submitted.json();
  assertKeepsReleased("web.yaml", new Surface().addKeys("status", status));
  await assertRoutes(serve.url, {
    ...routesOfLiveRun(status.id),
    "GET /api/agents": 200,
    [`POST /api/runs/${status.id}/stop`]: 202,
  });

  await using run = await startCoordinator(plan, { args: ["--web", "0"] });
  const dashboard = await dashboardOf(run.process);
  const [{ id }] = await (await fetch(`${dashboard}/api/runs`)).json();
  await assertRoutes(dashboard, { ...routesOfLiveRun(id), [`POST /api/runs/${id}/stop`]: 202 });
});

Deno.test("released routes of the agents and the simulator answer", async () => {
  await using broker = spawnEntry(ENTRY_POINTS.nats, ["--port", "0"]);
  const [nats] = await broker.waitFor(/ws:\/\/127\.0\.0\.1:\d+/);
  await using agent = spawnEntry(ENTRY_POINTS.agent, ["--nats", nats, "--health", "0"]);
  const [, health] = await agent.waitFor(/Health: (\S+)\/healthz/);
  await agent.waitFor(/ready in region/);
  await assertRoutes(health!, { "GET /healthz": 200, "GET /metrics": 200, "GET /other": 404 });

  const address = `127.0.0.1:${freePort()}`;
  await using _edge = spawnEntry("agent/edge.ts", [], {
    denoFlags: ["--allow-net", "--allow-read", "--allow-env"],
    env: {
      DENO_SERVE_ADDRESS: `tcp:${address}`,
      TOKENFLEET_NATS_URL: nats,
      TOKENFLEET_WAKE_TOKEN: "wake-token",
    },
  });
  const isUp = () => fetch(`http://${address}`).then((reply) => reply.text()).then(Boolean);
  await eventually("the edge agent's port", isUp);
  await assertRoutes(`http://${address}`, { "GET /": 200, "POST /": 401 });
  const headers = { authorization: "Bearer wake-token" };
  await assertRoutes(`http://${address}`, { "POST /": 200 }, { headers });

  await using simulator = await startSimulator();
  await assertRoutes(simulator.url, { "GET /health": 200, "GET /v1/models": 200 });
  await assertRoutes(simulator.url, { "POST /simulator/settings": 200 }, { body: "{}" });
  await assertRoutes(simulator.url, { "POST /simulator/pause": 200 }, { body: '{"ms": 1}' });
});
