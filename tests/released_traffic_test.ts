import assert from "node:assert/strict";
import { sha256 } from "../shared/sha256.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, type PlanText, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { serveLocally } from "./support/stand_ins/http_server.ts";
import { anyEnding, closedLoop } from "./support/traffic.ts";

// A seed repeats a run's traffic, from one release to the next. The digests are of what the last
// release sent for these plans.

/** Of the load's routes and bodies as they were on the wire, in any order. */
async function digestOf(changes: PlanText): Promise<string> {
  await using server = await startSimulator({ adapters: ["x", "y"], ttftMs: 0, tokenGapMs: 0 });
  const sent: string[] = [];
  await using tap = serveLocally(async (request) => {
    const [{ pathname }, text] = [new URL(request.url), await request.text()];
    if (pathname.endsWith("completions")) sent.push(`${pathname} ${text}`);
    return fetch(server.url + pathname, { method: request.method, body: text || null });
  });
  await using coordinator = await startCoordinator(planFor(tap.url, changes), { agents: 1 });
  const { report } = await anyEnding(coordinator);
  assert.equal(report.summary.requests.succeeded, 40);
  return (await sha256(new TextEncoder().encode(sent.slice(-40).sort().join("\n")))).slice(0, 16);
}

Deno.test("a plan without workloads sends what the last release sent, byte for byte", async () => {
  await using folder = await testFolder();
  const rows = Array.from({ length: 30 }, (_, at) => JSON.stringify({ prompt: `Row ${at} asks.` }));
  const lengths = { type: "uniform", min: 8, max: 40 };
  const plans: PlanText[] = [
    {
      data: { type: "random", input_distribution: lengths, output_distribution: lengths },
      load: {
        base_seed: 3,
        type: "poisson",
        stages: [{ rate: 40, duration: 0.5 }, { rate: 40, duration: 0.5 }],
        lora_traffic_split: [{ name: "x", split: 0.7 }, { name: "y", split: 0.3 }],
      },
    },
    {
      api: { type: "chat" },
      data: {
        type: "file",
        path: await folder.write("rows.jsonl", rows.join("\n")),
        output_distribution: 4,
      },
      load: { base_seed: 4, ...closedLoop(40) },
    },
  ];
  assert.deepEqual(await Promise.all(plans.map(digestOf)), [
    "218318f1bc1108f4",
    "679ec1b17941e9c2",
  ]);
});
