import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { startSimulator } from "../../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "../support/fleet.ts";
import { type TestFolder, testFolder } from "../support/folder.ts";
import { freePort, requireProgram, runEntry } from "../support/process.ts";
import { allEnded, descendantsOf, processTable } from "../support/process_table.ts";
import { oldDeno } from "../support/programs/old_deno.ts";
import { startSshHosts } from "../support/programs/sshd.ts";
import { startProxy } from "../support/stand_ins/proxy.ts";

const deno = Deno.execPath();
const steady = (duration: number) => ({ type: "constant", stages: [{ rate: 30, duration }] });

async function script(folder: TestFolder, text: string) {
  const path = await folder.write("script", `#!/bin/sh\n${text}\n`);
  await Deno.chmod(path, 0o755);
  return path;
}

/** A long run on two hosts, returned once load flows. */
async function runningFleet(denoOfTwo = deno) {
  await using resources = new AsyncDisposableStack();
  const hosts = resources.use(await startSshHosts({ one: { deno }, two: { deno: denoOfTwo } }));
  const simulator = resources.use(await startSimulator());
  const temporary = resources.use(await testFolder());
  const coordinator = resources.use(
    await startCoordinator(planFor(simulator.url, { load: steady(60) }), {
      agents: 2,
      args: hosts.flags("one", "two"),
      env: { TMPDIR: temporary.path },
    }),
  );
  await Promise.race([
    simulator.log.finished(10),
    coordinator.process.exited.then(({ stderr }) => assert.fail(stderr)),
  ]);
  const started = await descendantsOf(coordinator.process.pid, ...hosts.pids);
  const named = (pattern: RegExp) => started.filter(({ commandLine }) => pattern.test(commandLine));
  assert.deepEqual([/nats-server/, /^\S*ssh /, /^\S*deno run/].map((name) => named(name).length), [
    1,
    2,
    2,
  ]);
  const kept = resources.move();
  const close = () => kept.disposeAsync();
  return { simulator, coordinator, temporary, started, named, [Symbol.asyncDispose]: close };
}

Deno.test("agents on two hosts complete a run, in regions that stay text", async () => {
  await using folder = await testFolder();
  await using hosts = await startSshHosts({
    new: {
      deno,
      client: `LogLevel QUIET\nRequestTTY force\nControlMaster auto\nControlPersist 60`,
    },
    old: { deno: await oldDeno() },
  });
  await using simulator = await startSimulator();
  const region = `é'"; $(echo >${join(folder.path, "ran")}) a=b`;
  const { report } = await runPlan(planFor(simulator.url, { load: steady(1) }), {
    agents: 3,
    args: hosts.flags(`${region}=new`, "eu=old"),
  });
  assert.deepEqual(
    report.agents.map(({ id, region, requests }) => [id.split("-")[0], region, requests.succeeded])
      .sort(),
    [["new", region, 10], ["new", region, 10], ["old", "eu", 10]],
  );
  assert.equal(simulator.log.requests.length, 30);
  assert.deepEqual([...Deno.readDirSync(folder.path)], []);
  await allEnded(await descendantsOf(...hosts.pids));
});

Deno.test("check starts an agent for each core, allowed to send to the plan's server", async () => {
  await using hosts = await startSshHosts({ one: { deno } });
  await using simulator = await startSimulator();
  await using folder = await testFolder();
  // The simulator, in a spelling that an agent must be told to allow.
  const plan = planFor(`http://[::ffff:0:0]:${simulator.port}`, { load: steady(1) });
  const file = await folder.write("plan.json", JSON.stringify(plan));
  const ended = await runEntry("coordinator/main.ts", ["check", file, ...hosts.flags("one")]);
  assert.equal(ended.code, 0, ended.stderr);
  assert.match(ended.stdout, new RegExp(`Agents +${navigator.hardwareConcurrency} in default`));
  assert.equal(simulator.log.requests.length, 0);
});

Deno.test("nothing survives a killed coordinator, and no process list shows the token", async () => {
  // The token is known only to the run, so one host keeps a copy of what it is sent.
  await using folder = await testFolder();
  const copy = join(folder.path, "input");
  const tee = await requireProgram("tee", "apt-get install coreutils");
  const copying = `[ $1 = run ] || exec "${deno}" "$@"\n${tee} "${copy}" | "${deno}" "$@"`;
  await using fleet = await runningFleet(await script(folder, copying));
  const token = JSON.parse(await Deno.readTextFile(copy)).env.TOKENFLEET_NATS_TOKEN;
  assert.ok(token.length > 30);
  assert.ok((await processTable()).every(({ commandLine }) => !commandLine.includes(token)));
  fleet.coordinator.process.signal("SIGKILL");
  await allEnded(fleet.started);
  assert.deepEqual([...Deno.readDirSync(fleet.temporary.path)], []);
});

Deno.test("Ctrl-C, which reaches the whole process group, leaves a whole report", async () => {
  await using fleet = await runningFleet();
  const { process } = fleet.coordinator;
  const { group } = (await processTable()).find(({ pid }) => pid === process.pid)!;
  for (const child of await descendantsOf(process.pid)) {
    if (child.group === group) Deno.kill(child.pid, "SIGINT");
  }
  process.signal("SIGINT");
  const { report } = await fleet.coordinator.finished(130);
  assert.equal(report.summary.requests.lost, 0);
  assert.ok(report.summary.requests.succeeded >= 10);
  assert.deepEqual(report.events.map(({ type }) => type), ["interrupted"]);
  await allEnded(fleet.started);
});

Deno.test("a session that breaks in a run is named, and its agent ends", async () => {
  await using fleet = await runningFleet();
  Deno.kill(fleet.named(/^\S*ssh .* -- two /)[0]!.pid, "SIGKILL");
  await fleet.coordinator.process.waitFor(/SSH host two: the session ended/);
  await allEnded(fleet.named(/^\S*deno run.*--name=two/));
});

Deno.test("a host without a Deno of its own uses the one that its tokenfleet ships", async () => {
  await using folder = await testFolder();
  // As npm lays out a global install and a project's.
  const layouts = {
    global: ["bin", "lib/node_modules/tokenfleet", "lib/node_modules/tokenfleet/node_modules"],
    project: ["node_modules/.bin", "node_modules/tokenfleet", "node_modules"],
  };
  const options: Record<string, { path: string[] }> = {};
  for (const [name, layout] of Object.entries(layouts)) {
    const [bin, root, modules] = layout.map((part) => join(folder.path, name, part));
    const launcher = join(root!, "bin", "tokenfleet.js");
    const shipped = join(modules!, "@deno", "linux-x64-glibc", "deno");
    for (const path of [bin!, dirname(launcher), dirname(shipped)]) {
      await Deno.mkdir(path, { recursive: true });
    }
    await Deno.writeTextFile(launcher, "", { mode: 0o755 });
    await Deno.symlink(launcher, join(bin!, "tokenfleet"));
    await Deno.symlink(deno, shipped);
    options[name] = { path: [bin!] };
  }
  await using hosts = await startSshHosts(options);
  await using simulator = await startSimulator();
  const args = hosts.flags("global", "project");
  await runPlan(planFor(simulator.url, { load: steady(1) }), { agents: 2, args });
  assert.equal(simulator.log.requests.length, 30);
});

for (const [count, limit] of [[20, "10:30:100"], [4, "1"]] as const) {
  Deno.test(`${count} hosts behind a distant bastion with MaxStartups ${limit} all take part`, async () => {
    await using hosts = await startSshHosts({
      bastion: { server: `MaxStartups ${limit}` },
      inner: { deno, server: "MaxStartups 100" },
    });
    await using distance = await startProxy(`tcp://127.0.0.1:${hosts.ports.bastion}`, {
      delayMs: 25,
    });
    await hosts.configure(
      `Host bastion\nPort ${new URL(distance.url).port}\n` +
        `Host node*\nPort ${hosts.ports.inner}\n` +
        `ProxyCommand ssh -F "${hosts.config}" -W %h:%p bastion`,
    );
    await using simulator = await startSimulator();
    const names = Array.from({ length: count }, (_, at) => `node${at}`);
    // Without a tokenizer, twenty agents fit on a small machine.
    const plan = {
      ...planFor(simulator.url, { load: { stages: [{ rate: count, duration: 1 }] } }),
      tokenizer: undefined,
    };
    const { report } = await runPlan(plan, { agents: count, args: hosts.flags(...names) });
    assert.deepEqual(report.agents.map(({ id }) => id.split("-")[0]).sort(), names.sort());
    assert.equal(simulator.log.requests.length, count);
  });
}

Deno.test("every host that cannot take part is named, with its remedy", async () => {
  await using folder = await testFolder();
  const ancient = await script(folder, "echo 'deno 1.46.3 (stable)'");
  await using hosts = await startSshHosts({
    fine: { deno },
    bare: {},
    ancient: { deno: ancient },
    down: { client: `Port ${freePort()}` },
    stranger: { deno, client: "HostKeyAlias never-seen" },
    locked: { deno, server: "AuthorizedKeysFile none" },
    walled: { deno, server: "AllowTcpForwarding no" },
  });
  const remedies = {
    bare: "no working Deno. Install Deno",
    ancient: "Deno 1.46.3 is too old. Install Deno",
    down: "Connection refused.*Check that `ssh down` works",
    stranger: "host key is unknown. Run `ssh stranger` once",
    locked: "Permission denied.*ssh-add",
    walled: "refuses port forwarding.*AllowTcpForwarding",
  };
  await using simulator = await startSimulator();
  await using coordinator = await startCoordinator(planFor(simulator.url, { load: steady(1) }), {
    agents: 7,
    args: hosts.flags("fine", ...Object.keys(remedies)),
  });
  const { code, stderr } = await coordinator.process.exited;
  assert.equal(code, 1);
  for (const [host, remedy] of Object.entries(remedies)) {
    assert.match(stderr, new RegExp(`^SSH host ${host}: .*${remedy}`, "m"));
  }
  assert.doesNotMatch(stderr, /SSH host fine/);
  assert.equal(simulator.log.requests.length, 0);
  await allEnded(await descendantsOf(...hosts.pids));
});

Deno.test("an experiment starts its broker and its agents once", async () => {
  await using folder = await testFolder();
  const starts = join(folder.path, "starts");
  const noting = await script(folder, `[ "$1" = run ] && echo run >> ${starts}\nexec ${deno} "$@"`);
  await using hosts = await startSshHosts({ one: { deno: noting } });
  await using first = await startSimulator();
  await using second = await startSimulator();
  const experiment = { repeats: 2, matrix: { "server.base_url": [first.url, second.url] } };
  await using coordinator = await startCoordinator(
    planFor(first.url, { load: steady(0.5), experiment }),
    { args: hosts.flags("one") },
  );
  const { code, stdout, stderr } = await coordinator.process.exited;
  assert.equal(code, 0, stdout + stderr);
  assert.deepEqual([first.log.finishes, second.log.finishes], [30, 30]);
  assert.equal(await Deno.readTextFile(starts), "run\n");
});
