import assert from "node:assert/strict";
import { join } from "node:path";
import { InputError, type Progress, run, RunError } from "../../../mod.ts";
import { VERSION } from "../../../shared/version.ts";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, startAgents } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { freePort, PROJECT_ROOT, TestProcess } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";

const OFFLINE = { HF_HUB_OFFLINE: "1" };
const FEW = { type: "concurrent", stages: [{ concurrency_level: 2, num_requests: 6 }] };
const LONG = { type: "concurrent", stages: [{ concurrency_level: 1, num_requests: 5000 }] };
const read = (name: string) => Deno.readTextFile(join(PROJECT_ROOT, name));
const plan = (url: string, load: object) => planFor(url, { load, fleet: { agents: 1 } });

Deno.test("a program in another project runs a plan, prints nothing and ends by itself", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const { overrides } = JSON.parse(await read("package.json"));
  await folder.write("package.json", JSON.stringify({ overrides }));
  await folder.write(
    "deno.json",
    JSON.stringify({ links: [PROJECT_ROOT], nodeModulesDir: "none" }),
  );
  await folder.write(
    "main.ts",
    `import { run } from "@tokenfleet/tokenfleet";
     Deno.addSignalListener = Deno.exit = () => { throw new Error("the process is the caller's"); };
     const { report, folder } = await run(${JSON.stringify(plan(server.url, FEW))});
     console.log(JSON.stringify([report.summary.requests.succeeded, folder]));`,
  );
  const permissions = ["net", "read", "write", "env"].map((name) => `--allow-${name}`);
  await using program = new TestProcess(Deno.execPath(), ["run", "-q", ...permissions, "main.ts"], {
    cwd: folder.path,
  });
  const { code, stdout, stderr } = await program.exited;
  assert.deepEqual([code, stderr], [0, ""]);
  const [succeeded, reports] = JSON.parse(stdout);
  assert.deepEqual([succeeded, server.log.arrivals], [6, 6]);
  assert.ok(reports.startsWith(await Deno.realPath(folder.path)));
  assert.ok((await Deno.stat(join(reports, "report.json"))).isFile);
});

Deno.test("run uses a broker's agents, and an abort gives a partial report", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const env = { ...OFFLINE, TOKENFLEET_NATS_TOKEN: "t0ken" };
  await using nats = await startNats({ token: "t0ken" });
  await using _agents = await startAgents(nats, [{ region: "far", env }]);
  const stop = new AbortController();
  const seen: Progress[] = [];
  const { report } = await run(plan(server.url, LONG), {
    nats: nats.url,
    env,
    cwd: folder.path,
    signal: stop.signal,
    onProgress(progress) {
      seen.push(progress);
      if (progress.requests.succeeded > 0) stop.abort();
    },
  });
  assert.deepEqual([report.status, report.exit_code], ["interrupted", 130]);
  assert.match(report.verdict, /^Stopped by the program that started it;/);
  assert.deepEqual(Object.keys(report.regions), ["far"]);
  const { stage, requests } = seen.at(-1)!;
  assert.equal(stage, 0);
  assert.ok(requests.succeeded > 0 && requests.succeeded <= server.log.arrivals);
});

Deno.test("run rejects when no load can be sent", async (test) => {
  await using folder = await testFolder();
  const options = { cwd: folder.path, env: OFFLINE };
  const nowhere = plan(`http://127.0.0.1:${freePort()}`, FEW);

  await test.step("a bad plan", () =>
    assert.rejects(
      run({ ...nowhere, load: { stagse: [] } }, options),
      (error) => error instanceof InputError && /stagse/.test(error.message),
    ));

  await test.step("no server", () => assert.rejects(run(nowhere, options), RunError));

  await using nats = await startNats();
  const waiting = { ...options, nats: nats.url };
  const reason = new Error("enough");

  await test.step("an abort, before it starts or while it waits for agents", async () => {
    await assert.rejects(run(nowhere, { ...waiting, signal: AbortSignal.abort(reason) }), reason);
    const stop = new AbortController();
    const onProgress = () => stop.abort(reason);
    await assert.rejects(run(nowhere, { ...waiting, signal: stop.signal, onProgress }), reason);
  });

  await test.step("a progress callback that throws", async () => {
    const onProgress = () => {
      throw reason;
    };
    await assert.rejects(run(nowhere, { ...waiting, onProgress }), reason);
  });
});

Deno.test("the package, the program and CI agree on versions", async () => {
  const { version, optionalDependencies } = JSON.parse(await read("package.json"));
  assert.equal(version, VERSION);
  const tested = (await read(".ci/run")).match(/^DENO_VERSION=(.+)$/m)![1];
  assert.deepEqual(new Set(Object.values(optionalDependencies)), new Set([tested]));
});
