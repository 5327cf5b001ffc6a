import assert from "node:assert/strict";
import { parse } from "yaml";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { freePort, runEntry } from "./support/process.ts";
import { certificates } from "./support/programs/certificates.ts";
import { startNats } from "./support/programs/nats.ts";
import { tokenizerFolder } from "./support/tokenizers.ts";

const ONE_SECOND = { stages: [{ rate: 10, duration: 1 }] };

for (const bus of ["the in-process bus", "a real broker"]) {
  Deno.test(`over ${bus}, 3 agents send 210 different prompts on one even schedule`, async () => {
    await using server = await startSimulator();
    await using nats = bus === "a real broker" ? await startNats() : undefined;
    await using _agents = nats && await startAgents(nats, Array(3).fill({ ownProcess: true }));
    await using coordinator = await startCoordinator(
      planFor(server.url, {
        load: { stages: [{ rate: 20, duration: 3 }, { rate: 50, duration: 3 }] },
        report: { request_lifecycle: { per_request: true } },
      }),
      { ownProcess: true, nats, agents: 3 },
    );
    const { report, stdout, stderr } = await coordinator.finished(0);
    const { requests } = server.log;

    assert.equal(new Set(requests.map(({ prompt }) => prompt)).size, 210);
    assert.ok(
      requests.every(({ promptTokens, outputTokens }) => promptTokens === 16 && outputTokens === 4),
    );
    assert.deepEqual(report.stages.map(({ requests }) => requests.succeeded), [60, 150]);
    assert.deepEqual(report.agents.map(({ requests }) => requests.succeeded), [70, 70, 70]);
    assert.equal(report.timeline.reduce((sum, { started }) => sum + started, 0), 210);
    // A busy machine reads a few replies at once, and those have no gaps.
    const { at_once, read_late } = report.summary.streams!.no_tpot;
    assert.equal(report.summary.chunk_gap!.count, (210 - at_once - read_late) * 3);
    for (const { stage, index, due, start } of await coordinator.readLines("per_request.jsonl")) {
      assert.ok(Math.abs(due - report.stages[stage]!.start - index / [20, 50][stage]!) < 1e-6);
      assert.ok(start >= due);
    }
    // A client can see a token late, but never before the server wrote it.
    const served = requests.map(({ chunkTimes, arrivedAt }) => chunkTimes[0]! - arrivedAt);
    assert.ok(report.summary.ttft!.min * 1000 >= Math.min(...served) - 0.5);

    assert.ok(stdout.split("\n").length <= 40 && stdout.includes("210 succeeded"), stdout);
    assert.ok(!`${stdout}${stderr}`.includes("\x1b"), "a pipe gets plain lines");
    const summary = JSON.parse(await coordinator.read("summary_lifecycle_metrics.json"));
    assert.deepEqual([summary.successes.count, summary.successes.prompt_tokens.total], [
      210,
      210 * 16,
    ]);
  });
}

for (const transport of ["socket", "fetch"]) {
  Deno.test(`${transport}: unstreamed chat over https, with secrets sent but never written`, async () => {
    const { server: tls, caFile } = await certificates();
    const secrets = ["sk-very-secret-key", "tenant-secret-value"];
    const message = `bad ${secrets.join(" and ")} \x1b[2J`;
    await using server = await startSimulator({
      tls,
      apiKey: secrets[0],
      fault: { kind: "status", status: 500, every: 5, message },
    });
    await using coordinator = await startCoordinator(
      planFor(server.url, {
        api: { type: "chat", streaming: false, headers: { "x-tenant": secrets[1] } },
        server: { api_key: "${KEY}", extra_body: { top_k: 3 } },
        load: { ...ONE_SECOND, transport },
        report: { request_lifecycle: { per_request: true } },
      }),
      { env: { KEY: secrets[0]!, DENO_CERT: caFile } },
    );
    const { report, stdout, stderr } = await coordinator.finished(0);

    assert.deepEqual([report.summary.requests.succeeded, report.summary.requests.failed], [8, 2]);
    assert.deepEqual([report.summary.ttft, report.summary.request_latency!.count], [null, 8]);
    assert.equal(report.agents[0]!.transport, transport);
    assert.equal(report.summary.tls_time !== null, transport === "socket");
    assert.equal(report.summary.retried, 0);
    for (const { headers, body, path } of server.log.requests) {
      assert.deepEqual([path, headers["x-tenant"], body.top_k, body.ignore_eos], [
        "/v1/chat/completions",
        secrets[1],
        3,
        true,
      ]);
    }
    const files = await Array.fromAsync(
      Deno.readDir(coordinator.folder),
      ({ name }) => coordinator.read(name),
    );
    for (const text of [stdout, stderr, ...files]) {
      for (const secret of [...secrets, "\x1b"]) {
        assert.ok(!text.includes(secret), text.slice(0, 300));
      }
    }
    assert.match(stdout, /bad \[redacted\] and \[redacted\]/);
    assert.equal(parse(await coordinator.read("config.yaml")).server.api_key, "[redacted]");
  });
}

Deno.test("the short flags run from the user's folder, and a report is never overwritten", async () => {
  await using server = await startSimulator();
  await using home = await testFolder();
  const flags =
    `--url ${server.url}/v1 --model mock-model --rate 5 --duration 1 --input-tokens 100 --output-tokens 3 --agents 1 --out out`;
  const run = () =>
    runEntry("coordinator/main.ts", [...flags.split(" "), "--tokenizer", tokenizerFolder("gpt2")], {
      cwd: home.path,
    });
  const first = await run();
  assert.equal(first.code, 0, first.stderr);
  const written = await Deno.readTextFile(`${home.path}/out/report.json`);
  const second = await run();
  assert.equal(second.code, 2);
  assert.match(second.stderr, /never overwritten/);
  assert.equal(await Deno.readTextFile(`${home.path}/out/report.json`), written);
  assert.deepEqual(
    server.log.requests.map((it) => [it.promptTokens, it.outputTokens]),
    Array(5).fill([100, 3]),
  );
});

Deno.test("a run in which no request succeeds is exit 1, with the cause", async () => {
  await using server = await startSimulator({
    fault: { kind: "error_event", message: "engine dead" },
  });
  const { report, stdout } = await runPlan(planFor(server.url, { load: ONE_SECOND }), { code: 1 });
  assert.deepEqual([report.summary.requests.failed, report.summary.ttft], [10, null]);
  assert.match(stdout, /engine dead/);
});

Deno.test("what keeps a run from starting is said in one line, with no load and no folder", async (t) => {
  await using server = await startSimulator();
  await using nats = await startNats();
  await using home = await testFolder();
  const closed = `127.0.0.1:${await freePort()}`;
  const plan = ["--url", server.url, "--tokenizer", tokenizerFolder("gpt2")];
  await home.write(
    "plan.yaml",
    `server: {base_url: "${server.url}"}\nload:\n  stages:\n    - {rate: 1, duraton: 2}\n`,
  );
  const cases: [string, string[], number, RegExp][] = [
    ["a bad plan", ["plan.yaml"], 2, /plan\.yaml:4.*duraton.*duration/],
    [
      "an unwritable folder",
      [...plan, "--out", "plan.yaml/out"],
      2,
      /report folder .* cannot be written/,
    ],
    ["a missing dataset", [...plan, "--dataset", "none.csv"], 2, /none\.csv/],
    ["a broker's plain address", [...plan, "--nats", "nats://127.0.0.1:4222"], 2, /WebSocket/],
    ["no server", [...plan, "--url", `http://${closed}`], 1, new RegExp(`server.*${closed}`, "i")],
    ["no broker", [...plan, "--nats", `ws://${closed}`], 1, /Cannot reach the NATS broker/],
    ["no agents", [...plan, "--nats", nats.url], 1, /No free agent at ws:/],
  ];
  for (const [name, args, code, message] of cases) {
    await t.step(name, async () => {
      const ended = await runEntry("coordinator/main.ts", args, { cwd: home.path });
      assert.equal(ended.code, code, ended.stderr);
      assert.match(
        ended.stderr.trimEnd().split("\n").findLast((line) => message.test(line)) ?? ended.stderr,
        message,
      );
      assert.doesNotMatch(ended.stderr, /^\s+at /m);
    });
  }
  assert.equal(server.log.arrivals, 0);
  assert.deepEqual(await Array.fromAsync(Deno.readDir(home.path), ({ name }) => name), [
    "plan.yaml",
  ]);
});
