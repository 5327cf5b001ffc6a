import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { VERSION } from "../../shared/version.ts";
import { startSimulator } from "../../simulator/server.ts";
import { planFor } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { TestProcess } from "../support/process.ts";
import {
  installCommand,
  outputOf,
  packRepository,
  packTarball,
} from "../support/programs/install.ts";
import { startSshHosts } from "../support/programs/sshd.ts";

const closedLoop = (num_requests: number) => ({
  load: { type: "concurrent", stages: [{ concurrency_level: 2, num_requests }] },
  fleet: { agents: 1 },
});

const reportIn = async (...path: string[]) =>
  JSON.parse(await Deno.readTextFile(join(...path, "report.json")));

Deno.test("the command installed from a tarball", async (test) => {
  await using home = await testFolder();
  await using work = await testFolder();
  const command = await installCommand(home.path, await packTarball(home.path));
  const installed = join(dirname(command), "..", "lib", "node_modules", "tokenfleet");
  // Neither the user's own project nor what another tool left in the environment may matter.
  await work.write("deno.json", '{ "imports": { "zod": "./missing.ts" } }');
  await work.write("package.json", '{ "dependencies": { "./missing": "0" } }');
  const options = { cwd: work.path, env: { INIT_CWD: home.path, npm_config_user_agent: "npm" } };
  const output = (...args: string[]) => outputOf(command, args, options);
  const start = (...args: string[]) => new TestProcess(command, args, options);

  await test.step("has its version and the schema, and no tests", async () => {
    assert.equal(await output("--version"), `${VERSION}\n`);
    const files = await outputOf("find", [installed, "-type", "f"]);
    assert.match(files, /plan\.schema\.json/);
    assert.doesNotMatch(files, /_test\.ts|testdata/);
  });

  await test.step("names itself in help and remedies, and passes exit codes on", async () => {
    for (const task of ["run", "agent", "nats", "simulator", "bundle"]) {
      const help = await output(task, "--help");
      assert.match(help, new RegExp(`^Usage: tokenfleet ${task} `));
      assert.doesNotMatch(help, /deno task/);
    }
    assert.doesNotMatch(await output("--help"), /deno task/);
    const { code, stderr } = await start("agents", "--nats", "nats://127.0.0.1").exited;
    assert.equal(code, 2);
    assert.match(stderr, /`tokenfleet nats` starts a broker/);
  });

  await test.step("runs a plan on its own simulator, broker and agent Workers", async () => {
    await using simulator = start("simulator", "--port", "0", "--log", "seen.jsonl");
    await using broker = start("nats", "--port", "0");
    const [url] = await simulator.waitFor(/http:\S+/);
    const [nats] = await broker.waitFor(/ws:\/\/[\d.]+:\d+/);
    await using agent = start("agent", "--nats", nats, "--workers", "2");
    await work.write("my plan.json", JSON.stringify(planFor(url, closedLoop(8))));
    try {
      await output("my plan.json", "--nats", nats, "--agents", "2", "--out", "remote");
    } finally {
      for (const each of [agent, simulator, broker]) each.signal("SIGTERM");
    }
    for (const each of [agent, simulator, broker]) assert.equal((await each.exited).code, 0);
    const seen = await Deno.readTextFile(join(work.path, "seen.jsonl"));
    assert.equal(seen.trimEnd().split("\n").length, 8);
    const report = await reportIn(work.path, "remote");
    assert.deepEqual([report.summary.requests.succeeded, report.agents.length], [8, 2]);
  });

  for (const [signal, target, code] of [["TERM", "", 143], ["INT", "-", 130]] as const) {
    const name = `SIG${signal} to ${
      target ? "its whole group" : "it alone"
    } gives a partial report`;
    await test.step(name, async () => {
      await using server = await startSimulator();
      await work.write("long.json", JSON.stringify(planFor(server.url, closedLoop(2000))));
      await using run = new TestProcess("setsid", [command, "long.json", "--out", signal], options);
      await Promise.race([server.log.finished(4), run.exited]);
      await outputOf("kill", ["-s", signal, "--", `${target}${run.pid}`]);
      assert.equal((await run.exited).code, code, run.stderr);
      assert.equal((await reportIn(work.path, signal)).status, "interrupted");
    });
  }

  await test.step("bundles the agent into the user's folder, and sends it over SSH", async () => {
    await output("bundle");
    const bundle = ["run", "--no-config", "--allow-env", "dist/agent.js", "--version"];
    assert.equal(await outputOf(Deno.execPath(), bundle, options), `${VERSION}\n`);
    await using server = await startSimulator();
    await using hosts = await startSshHosts({ far: { deno: Deno.execPath() } });
    await work.write("ssh.json", JSON.stringify(planFor(server.url, closedLoop(6))));
    await output("ssh.json", "--out", "ssh", ...hosts.flags("eu=far"));
    assert.equal((await reportIn(work.path, "ssh")).regions.eu.requests.succeeded, 6);
    assert.equal(server.log.arrivals, 6);
  });
});

Deno.test("the command installed from a git URL runs the demo from an empty cache", async () => {
  await using home = await testFolder();
  const command = await installCommand(home.path, await packRepository(home.path));
  const cache = join(home.path, "cache");
  const args = ["demo", "--agents", "1", "--out", "demo", "--web", "0"];
  await using demo = new TestProcess(command, args, { cwd: home.path, env: { DENO_DIR: cache } });
  const [dashboard] = await demo.waitFor(/http:\/\/127\S+/);
  assert.match(await (await fetch(dashboard)).text(), /uPlot/);
  assert.equal((await demo.exited).code, 0, demo.stderr);
  assert.equal((await reportIn(home.path, "demo")).stages.length, 3);
  assert.match(await Deno.readTextFile(join(home.path, "demo", "report.html")), /uPlot/);
  const packages = await outputOf("find", [join(cache, "npm"), "-maxdepth", "3"]);
  assert.match(packages, /tokenizer-gpt2/);
  assert.doesNotMatch(packages, /playwright|fast-check|onnxruntime-(node|web)|tokenizer-qwen/);
  assert.match(demo.stderr, /Fetching packages/);
  const again = await new TestProcess(command, ["--version"], { env: { DENO_DIR: cache } }).exited;
  assert.deepEqual([again.code, again.stderr], [0, ""]);
});
