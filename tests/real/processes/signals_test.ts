import assert from "node:assert/strict";
import { join } from "node:path";
import { connectNats } from "../../../shared/bus/nats_bus.ts";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, startAgents, startCoordinator } from "../../support/fleet.ts";
import { type TestFolder, testFolder } from "../../support/folder.ts";
import { PROJECT_ROOT, TestProcess } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";

const steady = (duration: number) => ({ load: { stages: [{ rate: 20, duration }] } });

/** Runs a shell line in which `"$@"` is one of the programs. */
function inShell(line: string, entry: string, args: string[]) {
  const program = [Deno.execPath(), "run", "-qA", join(PROJECT_ROOT, entry), ...args];
  return new TestProcess("sh", ["-c", line, "sh", ...program]);
}

async function runFlags(folder: TestFolder, plan: object) {
  const file = await folder.write("plan.json", JSON.stringify(plan));
  return [file, "--out", join(folder.path, "out"), "--agents", "1"];
}

async function reportIn(folder: TestFolder) {
  return JSON.parse(await Deno.readTextFile(join(folder.path, "out", "report.json")));
}

Deno.test("SIGHUP makes an agent hand over, and a coordinator write a partial report", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{}, {}]);
  await using coordinator = await startCoordinator(planFor(server.url, steady(120)), {
    nats,
    agents: 2,
  });
  await server.log.arrived(10);
  agents[0]!.signal("SIGHUP");
  assert.equal((await agents[0]!.exited).code, 0);
  coordinator.process.signal("SIGHUP");
  const { report } = await coordinator.finished(129);

  const { succeeded, cancelled, lost } = report.summary.requests;
  assert.deepEqual([report.status, succeeded + cancelled, lost], [
    "interrupted",
    server.log.arrivals,
    0,
  ]);
  assert.match(report.verdict, /^Stopped by SIGHUP/);
});

Deno.test("under nohup, SIGHUP does not stop a run", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const flags = await runFlags(folder, planFor(server.url, steady(3)));
  await using coordinator = inShell('exec nohup "$@"', "coordinator/main.ts", flags);
  await server.log.arrived(1);
  coordinator.signal("SIGHUP");

  assert.equal((await coordinator.exited).code, 0);
  assert.equal((await reportIn(folder)).summary.requests.succeeded, 60);
});

Deno.test("a run goes on when nobody reads the coordinator's output, or the agent's", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using folder = await testFolder();
  const flags = [...await runFlags(folder, planFor(server.url, steady(1))), "--nats", nats.url];
  const pipe = join(folder.path, "pipe");
  const unread = (name: string) =>
    `mkfifo "${pipe}${name}"; true <"${pipe}${name}" & exec "$@" >"${pipe}${name}" 2>&1`;
  await using _agent = inShell(unread("1"), "agent/main.ts", ["--nats", nats.url]);
  await using coordinator = inShell(unread("2"), "coordinator/main.ts", flags);

  assert.equal((await coordinator.exited).code, 0);
  assert.equal((await reportIn(folder)).summary.requests.succeeded, 20);
});

Deno.test("a link that falls silent with megabytes queued is redialled, and can be closed", async () => {
  await using nats = await startNats();
  const events = { broker_down: Promise.withResolvers(), broker_back: Promise.withResolvers() };
  const redialled = await connectNats(nats, (event) => {
    if (event !== "broker_denied") events[event].resolve(null);
  });
  const closed = await connectNats(nats, () => {});
  Deno.kill(nats.pid, "SIGSTOP");
  for (const bus of [redialled, closed]) {
    for (let count = 0; count < 32; count++) bus.publish("nobody", new Uint8Array(1_000_000));
  }
  await closed.close();
  await events.broker_down.promise;
  Deno.kill(nats.pid, "SIGCONT");
  await events.broker_back.promise;

  const echo = Promise.withResolvers<Uint8Array>();
  redialled.subscribe("echo", echo.resolve);
  redialled.publish("echo", Uint8Array.of(7));
  assert.deepEqual([...await echo.promise], [7]);
  await redialled.close();
});
