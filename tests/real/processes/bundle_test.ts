import assert from "node:assert/strict";
import { join } from "node:path";
import { cachedAgentBundle, sourceDigest } from "../../../coordinator/spawn/bundle.ts";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, runPlan } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { decoded, digest, filesIn } from "../../support/media.ts";
import { runEntry, TestProcess } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";

Deno.test("the bundle serves a run with Workers, from an empty folder and an empty cache", async () => {
  await using folder = await testFolder();
  await using cache = await testFolder();
  const built = await runEntry("coordinator/spawn/bundle_main.ts", ["--out", folder.path]);
  assert.equal(built.code, 0, built.stderr);
  assert.ok((await Deno.stat(join(folder.path, "agent.js"))).size < 2_000_000);

  await using nats = await startNats();
  await using simulator = await startSimulator();
  await using agent = new TestProcess(Deno.execPath(), [
    ...["run", "--cached-only", "--no-remote", "--no-npm", "--allow-net=127.0.0.1", "--allow-env"],
    ...["agent.js", "--nats", nats.url, "--workers", "2", "--region", "moon"],
  ], { cwd: folder.path, env: { DENO_DIR: cache.path } });
  await agent.waitFor(/ready in region[^]*ready in region/);
  const load = { type: "constant", stages: [{ rate: 20, duration: 1 }] };
  const { report } = await runPlan(planFor(simulator.url, { load }), { nats, agents: 2 });

  assert.deepEqual(
    report.agents.map(({ region, requests }) => [region, requests.succeeded]),
    [["moon", 10], ["moon", 10]],
  );
  assert.deepEqual(
    simulator.log.requests.map(({ promptTokens }) => promptTokens),
    Array(20).fill(16),
  );
  const data = {
    input_distribution: 40,
    output_distribution: 3,
    multimodal: { image: { resolutions: "64x64" } },
  };
  await runPlan(planFor(simulator.url, { api: { type: "chat" }, data, load }), { nats, agents: 2 });
  const images = simulator.log.requests.filter(({ outputTokens }) => outputTokens === 3)
    .flatMap(({ body }) => filesIn(body));
  assert.equal(new Set(images.map((file) => digest(decoded(file).data))).size, 20);
  agent.signal("SIGTERM");
  assert.equal((await agent.exited).code, 0, agent.stderr);
  assert.deepEqual([...Deno.readDirSync(folder.path)].map(({ name }) => name), ["agent.js"]);
});

Deno.test("a cached bundle is reused", async () => {
  await using cache = await testFolder();
  const { signal } = new AbortController();
  const built = await cachedAgentBundle(signal, cache.path);
  const [file, ...others] = Deno.readDirSync(cache.path);
  assert.deepEqual(others, []);
  assert.equal(await Deno.readTextFile(join(cache.path, file!.name)), built);
  await cache.write(file!.name, "// from the cache");
  assert.equal(await cachedAgentBundle(signal, cache.path), "// from the cache");
});

Deno.test("the cache's key follows the agent's source, and nothing else", async () => {
  await using root = await testFolder();
  const digests = new Set<string>();
  const changes = [["agent/a/b.ts", "1"], ["agent/a/b.ts", "2"], ["shared/c.ts", ""], [
    "deno.lock",
    "{}",
  ]];
  for (const [name, text] of changes) {
    await root.write(name!, text!);
    digests.add(await sourceDigest(root.path));
  }
  assert.equal(digests.size, changes.length);
  await root.write("docs/page.md", "text");
  assert.ok(digests.has(await sourceDigest(root.path)));
});
