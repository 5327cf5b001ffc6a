import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { startSimulator } from "../../simulator/server.ts";
import { testFolder } from "../support/folder.ts";
import { freePort, PROJECT_ROOT, runEntry } from "../support/process.ts";
import { startService } from "../support/programs/service.ts";

const example = (name: string) => join(PROJECT_ROOT, "examples", name);

Deno.test("the gateway guide's nginx and plan name the slow replica, with ids from its log", async () => {
  await using work = await testFolder();
  await using first = await startSimulator();
  await using second = await startSimulator();
  await using slow = await startSimulator({ ttftMs: 1000 });
  const port = freePort();
  const ports = [port, ...[first, second, slow].map(({ url }) => new URL(url).port)];
  const configuration = (await Deno.readTextFile(example("data/gateway.conf")))
    .replace(/:810(\d)/g, (_, at) => `:${ports[at]}`);
  await work.write("gateway.conf", configuration);
  const close = await startService({
    program: "nginx",
    install: "apt-get install nginx-light",
    prepare: () => Promise.resolve(["-p", work.path, "-c", "gateway.conf"]),
    async ready() {
      using _connection = await Deno.connect({ hostname: "127.0.0.1", port });
      return true;
    },
  });
  await using _nginx = { [Symbol.asyncDispose]: close };

  const { code, stdout, stderr } = await runEntry(
    "coordinator/main.ts",
    [example("gateway.yaml"), `--url=http://127.0.0.1:${port}`, "--out=report"],
    { cwd: work.path },
  );
  assert.equal(code, 3, stdout + stderr);
  const report = JSON.parse(await Deno.readTextFile(join(work.path, "report/report.json")));
  assert.deepEqual(report.slow_replicas, [new URL(slow.url).host], stdout);
  const [{ request_id, replica }] = report.stages[0].exemplars.slowest;
  const log = await Deno.readTextFile(join(work.path, "gateway.log"));
  assert.ok(log.includes(`${request_id} ${replica} 200 `), log);
});

Deno.test("the guide to comparing deployments runs each variant within its simulated capacity", async () => {
  await using work = await testFolder();
  const { code, stdout, stderr } = await runEntry(
    "coordinator/main.ts",
    [example("deployments.yaml"), "--repeat=1", "--duration=2", "--out=report"],
    { cwd: work.path },
  );
  assert.equal(code, 0, stdout + stderr);
  const SECONDS_A_REPLY = 0.1 + 7 * 0.03;
  for (const [variant, slots] of Object.entries({ small: 2, large: 3 })) {
    const [file] = globSync(join(work.path, `report/run-*-${variant}-*/report.json`));
    const rate = JSON.parse(await Deno.readTextFile(file)).summary.requests_per_sec;
    assert.ok(rate > 0 && rate <= slots / SECONDS_A_REPLY, `${variant}: ${rate}`);
  }
});
