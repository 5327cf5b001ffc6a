import assert from "node:assert/strict";
import { join } from "node:path";
import { agentSubject, ALL_AGENTS, coordinatorSubject } from "../../../shared/bus/bus.ts";
import { connectNats } from "../../../shared/bus/nats_bus.ts";
import { decodeFrame, encodeFrame, PROTOCOL } from "../../../shared/protocol/frames.ts";
import { pack } from "../../../shared/protocol/packet.ts";
import { startSimulator } from "../../../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { PROJECT_ROOT, runEntry } from "../../support/process.ts";
import { certificates } from "../../support/programs/certificates.ts";
import { startNats } from "../../support/programs/nats.ts";
import { credsLogin, nkeyLogin } from "../../support/programs/nats_credentials.ts";

const load = { stages: [{ rate: 10, duration: 0.5 }] };

Deno.test("each kind of credential works over wss://, and a wrong one is refused unprinted", async (t) => {
  const { server: tls, caFile } = await certificates();
  await using server = await startSimulator();
  await using home = await testFolder();
  const [nkey, creds] = [nkeyLogin(), await credsLogin()];
  const logins = {
    token: [{ token: "right-token" }, { TOKEN: "right-token" }, { TOKEN: "wrong-token" }],
    password: [
      { user: "u", password: "right-word" },
      { USER: "u", PASSWORD: "right-word" },
      { USER: "u", PASSWORD: "wrong-word" },
    ],
    nkey: [{ configFile: await home.write("nkey.conf", nkey.config) }, { NKEY: nkey.seed }, {
      NKEY: nkeyLogin().seed,
    }],
    creds: [
      { configFile: await home.write("operator.conf", creds.config) },
      { CREDS: await home.write("user.creds", `\ufeff${creds.creds.replaceAll("\n", "\r\n")}`) },
      { CREDS: (await credsLogin()).creds },
    ],
  } as const;
  const envOf = (login: Record<string, string>) => ({
    DENO_CERT: caFile,
    ...Object.fromEntries(
      Object.entries(login).map(([name, value]) => [`TOKENFLEET_NATS_${name}`, value]),
    ),
  });
  for (const [kind, [broker, right, wrong]] of Object.entries(logins)) {
    await t.step(kind, async () => {
      await using nats = await startNats({ ...broker, tls });
      assert.match(nats.url, /^wss:/);
      await using _agents = await startAgents(nats, [{ env: envOf(right) }]);
      const { report } = await runPlan(planFor(server.url, { load }), { nats, env: envOf(right) });
      assert.equal(report.summary.requests.succeeded, 5);

      const refused = await runEntry("agent/main.ts", ["--nats", nats.url], { env: envOf(wrong) });
      assert.equal(refused.code, 1);
      assert.match(refused.stderr, /refused the credentials/);
      assert.ok(!`${refused.stdout}${refused.stderr}`.includes(Object.values(wrong).at(-1)!));
    });
  }
});

Deno.test("the shipped agent role can neither start a run nor hear a coordinator's subjects", async () => {
  await using server = await startSimulator();
  await using nats = await startNats({
    configFile: join(PROJECT_ROOT, "deploy/nats/broker.conf"),
    env: { TOKENFLEET_COORDINATOR_PASSWORD: "one", TOKENFLEET_AGENT_PASSWORD: "two" },
  });
  const as = (user: string, password: string) => ({
    TOKENFLEET_NATS_USER: user,
    TOKENFLEET_NATS_PASSWORD: password,
  });
  await using agents = await startAgents(nats, [{ env: as("agent", "two") }]);
  const plan = planFor(server.url, { load, fleet: { wait_seconds: 3 } });

  await using impostor = await startCoordinator(plan, { nats, env: as("agent", "two") });
  const { code, stderr } = await impostor.process.exited;
  assert.equal(code, 1);
  assert.match(stderr, /denies this credential a publish on tokenfleet\.agents/);
  assert.doesNotMatch(agents[0]!.stdout, /joined/);

  const denied = Promise.withResolvers<string>();
  const listener = await connectNats(
    { url: nats.url, user: "agent", password: "two" },
    (_, message) => denied.resolve(message),
  );
  let overheard = 0;
  listener.subscribe(coordinatorSubject(">"), () => overheard++);
  assert.match(await denied.promise, /subscription on tokenfleet\.coordinators/);
  await runPlan(planFor(server.url, { load }), { nats, env: as("coordinator", "one") });
  await listener.close();
  assert.deepEqual([overheard, server.log.arrivals], [0, 5]);
});

Deno.test("an agent refuses an origin its operator did not allow, and needs no file for a plan", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, [{
    args: ["--allow-target", "https://allowed.invalid"],
    // Even if the guard failed, this agent could reach nothing but loopback.
    denoFlags: ["--allow-net=127.0.0.1", "--allow-env", "--allow-read"],
    env: { SECRET: "of-the-agent" },
  }]);
  await using refused = await startCoordinator(planFor("https://other.invalid", { load }), {
    nats,
  });
  const { code, stderr } = await refused.process.exited;
  assert.equal(code, 1);
  assert.match(stderr, /--allow-target https:\/\/other\.invalid.*agent0/);
  await agents[0]!.waitFor(/left run/);

  await runPlan(planFor(server.url, { load, api: { headers: { "x-note": "$${SECRET}" } } }), {
    nats,
  });
  assert.equal(server.log.requests[0]!.headers["x-note"], "${SECRET}");
});

Deno.test("malformed, oversized, stale and wrong-version messages crash nothing", async () => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using agents = await startAgents(nats, 1);
  const [, agentId] = await agents[0]!.waitFor(/^(\S+): ready/);
  const bus = await connectNats({ url: nats.url }, () => {});
  const link = { type: "link", sentAt: 0, echo: null, held: 0, ack: 0, seq: 0 } as const;
  const rubbish = [
    new Uint8Array(),
    new Uint8Array(1_000_000).fill(91),
    pack(null),
    pack({ protocol: PROTOCOL, from: "no such > id", frame: { type: "roll_call" } }),
    pack({ protocol: PROTOCOL, from: "x", frame: { type: "invite", leaseMs: "long" } }),
    pack({ protocol: PROTOCOL + 1, from: "newer", frame: { type: "invite", leaseMs: 1e9 } }),
    encodeFrame("another-run", link, pack({ type: "stop", stage: 0 })),
    encodeFrame("another-run", { type: "dismiss" }),
    encodeFrame("another-agent", { type: "gone", reason: "" }),
  ];
  const scatter = (subject: string) => rubbish.forEach((data) => bus.publish(subject, data));
  bus.subscribe(ALL_AGENTS, (data) => {
    const received = decodeFrame(data);
    if (received?.frame?.type === "roll_call") scatter(coordinatorSubject(received.from));
  });
  scatter(ALL_AGENTS);
  // An open call listens for its whole time, so the stranger is surely heard.
  const listed = await runEntry("coordinator/main.ts", ["agents", "--nats", nats.url]);
  assert.match(listed.stdout, /newer\s+incompatible/);

  await using coordinator = await startCoordinator(
    planFor(server.url, { load: { stages: [{ rate: 10, duration: 2 }] } }),
    { nats },
  );
  const [, runId] = await agents[0]!.waitFor(/joined run (\S+)/);
  await server.log.arrived(1);
  [agentSubject(agentId!), coordinatorSubject(runId!)].forEach(scatter);
  const { report } = await coordinator.finished(0);
  assert.equal(report.summary.requests.succeeded, 20);

  const answer = Promise.withResolvers<string | undefined>();
  await agents[0]!.waitFor(/left run/);
  bus.subscribe(
    coordinatorSubject(runId!),
    (data) => answer.resolve(decodeFrame(data)?.frame?.type),
  );
  bus.publish(agentSubject(agentId!), encodeFrame(runId!, { type: "invite", leaseMs: 1e6 }));
  assert.equal(await answer.promise, "gone", "a finished run's invitation is stale");
  await bus.close();
  assert.equal(agents[0]!.stdout.match(/joined/g)!.length, 1);
});
