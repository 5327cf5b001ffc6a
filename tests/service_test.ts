// What `serve` does with submitted plans.
import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { Planner } from "../coordinator/web/service/planner.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { PROJECT_ROOT } from "./support/process.ts";
import { openService } from "./support/service.ts";

// An address here that is not a simulator's is only ever in a plan that is refused or validated.

const KEY = "sk-typed-${INTO}-the-page";
const WITH_KEY = { "tokenfleet-api-key": KEY };
const SHORT = { load: { stages: [{ rate: 20, duration: 0.25 }] }, fleet: { agents: 1 } };
const LONG = { load: { stages: [{ rate: 10, duration: 300 }] }, fleet: { agents: 1 } };
const MOCK = "server: {type: mock}\nload: {stages: [{rate: 1, duration: 1}]}\n";

function assertNoFileHolds(folder: string, secret: string) {
  const files = globSync("**/*", { cwd: folder }).map((name) => join(folder, name))
    .filter((path) => Deno.statSync(path).isFile);
  assert.ok(files.length > 0);
  assert.deepEqual(files.filter((path) => Deno.readTextFileSync(path).includes(secret)), []);
}

Deno.test("plans are made, validated and refused without running anything", async (t) => {
  await using home = await testFolder();
  await using serve = openService(home.path);
  const validate = (plan: string | object) => serve.post("/api/check?offline=true", plan);
  const placesIn = async (reply: ReturnType<typeof validate>) => {
    const { code, body } = await reply;
    assert.equal(code, 400, JSON.stringify(body));
    return body.problems.map(({ line, key }) => [line, key]);
  };

  await t.step("each problem has its line and key", async () => {
    const plan = "server: {type: mock}\nlable: 1\nload:\n  stages:\n    - {rate: -1, duration: 1}";
    assert.deepEqual(await placesIn(validate(plan)), [[2, "lable"], [5, "load.stages[0].rate"]]);
    assert.deepEqual(await placesIn(serve.post("/api/runs", "a: 1\nb: [\n")), [[3, null]]);
  });

  await t.step("every cell of an experiment is confined, and the line is the cell's", async () => {
    const experiment = (lines: string) =>
      serve.post(
        "/api/runs",
        `${MOCK.replace("type: mock", "base_url: 'http://localhost:1'")}experiment:\n${lines}`,
      );
    const cases = {
      "server.base_url":
        "  matrix:\n    server.base_url: ['http://localhost:2', 'http://a.invalid']",
      "data.path": "  variants:\n    b: {data: {type: file, path: /nowhere/rows.jsonl}}",
      "fleet.agents": "  matrix:\n    fleet.agents: [1, 5]",
      "fleet.wake.0": "  variants:\n    b: {fleet.wake: ['http://localhost:2']}",
      "server.api_key": "  matrix:\n    server.api_key: [abcd, '${HOME}']",
    };
    for (const [key, lines] of Object.entries(cases)) {
      assert.deepEqual(await placesIn(experiment(lines)), [[5, key]]);
    }
    assert.deepEqual(await serve.json("/api/runs"), []);
  });

  await t.step("an experiment is measured with its own values before it is expanded", async () => {
    const matrix = {
      "server.extra_body.text": ["x".repeat(500_000)],
      "load.base_seed": Array.from({ length: 2000 }, (_, at) => at),
    };
    const { body } = await validate({ ...parse(MOCK), experiment: { matrix } });
    assert.match(body.error, /expands to over 20 MB/);
  });

  await t.step("a plan that is slow to read leaves the main thread free", async () => {
    let [last, longest] = [performance.now(), 0];
    const tick = () =>
      [longest, last] = [Math.max(longest, performance.now() - last), performance.now()];
    const [began, timer] = [last, setInterval(tick, 5)];
    const { body } = await validate(`a: [${"1,".repeat(300_000)}]`);
    tick();
    clearInterval(timer);
    assert.match(body.error, /over 200,000 values/);
    // On the main thread, the reading would be one pause as long as the whole request.
    assert.ok(longest < 0.9 * (last - began), `${longest} of ${last - began} ms`);
  });

  await t.step(
    "a key of digits in extra_body is a secret, and a count of tokens is not",
    async () => {
      const matrix = { "server.extra_body": [{ api_key: 918273645, max_tokens: 77 }, { n: 1 }] };
      const { body } = await validate({ ...parse(MOCK), experiment: { matrix } });
      assert.match(body.text, /extra_body=\{api_key:\[redacted\],max_tokens:77\}/);
    },
  );

  await t.step("the form gives the plan that its flags would", async () => {
    const form = { url: "localhost:1", model: "m", api: "chat", input_tokens: "100", label: "007" };
    const more = { concurrency: "2,4", duration: "2m", regions: { eu: "3", us: 1 }, repeats: 2 };
    const { body: { plan } } = await serve.post("/api/plans", { ...form, ...more, rate: "" });
    assert.deepEqual(parse(plan), {
      label: "007",
      server: { base_url: "http://localhost:1", model_name: "m" },
      api: { type: "chat" },
      data: { type: "random", input_distribution: 100 },
      load: {
        type: "concurrent",
        stages: [2, 4].map((concurrency_level) => ({ duration: 120, concurrency_level })),
      },
      fleet: { regions: { eu: { share: 3 }, us: { share: 1 } } },
      experiment: { repeats: 2 },
    });
    assert.match((await validate(plan)).body.text, /2 runs .* with 8m/);
    const faults = [
      { rate: "fast" },
      { url: "http://a.invalid" },
      { url: "http://me:hunter22@localhost:1" },
      { url: "" },
      { regions: { eu: "-1" } },
      { duration: ["1"] },
    ];
    for (const fault of faults) {
      const reply = serve.post("/api/plans", { ...form, ...fault });
      assert.deepEqual(await placesIn(reply), [[null, Object.keys(fault)[0]]]);
      assert.doesNotMatch((await reply).body.error, /hunter22/);
    }
  });

  await t.step("the examples on offer are valid here, and the others are not offered", async () => {
    const examples = await serve.json("/api/examples");
    const names = examples.map(({ name }) => name);
    assert.ok(names.includes("demo") && names.includes("experiment"), names.join());
    assert.ok(!names.includes("sharegpt") && !names.includes("failover"), names.join());
    assert.ok(examples.every(({ description }) => /^\S.{15,}[.?]$/.test(description)));
    const { plan } = await serve.json("/api/examples/demo");
    assert.equal(plan, await Deno.readTextFile(join(PROJECT_ROOT, "examples/demo.yaml")));
    assert.equal((await serve.get("/api/examples/..%2Fdeno")).status, 404);
  });
});

Deno.test("a run takes a key that is never kept, and others wait in the queue", async (t) => {
  await using sim = await startSimulator({ apiKey: KEY });
  await using home = await testFolder();
  let serve = openService(home.path);
  await using _latest = { [Symbol.asyncDispose]: () => serve[Symbol.asyncDispose]() };
  const plan = (label: string, load = SHORT) => ({ ...planFor(sim.url, load), label });
  const enqueue = async (label: string, load = SHORT, headers: object = WITH_KEY) => {
    const { code, body } = await serve.post("/api/runs?queue=true", plan(label, load), headers);
    assert.deepEqual([code, body.state], [202, "queued"]);
    return `/api/runs/${body.id}`;
  };
  const listed = async (...fields: string[]) =>
    (await serve.json("/api/runs")).map((run) => fields.map((field) => run[field]));

  await t.step("Check tries the server, and sends no load", async () => {
    const { body } = await serve.post("/api/check", plan("check"), WITH_KEY);
    assert.equal(body.ready, true, body.text);
    assert.match(body.text, /Preflight +accepted.*Prompt 1 +16 tokens in/s);
    const wrong = await serve.post("/api/check", plan("check"), { "tokenfleet-api-key": "sk-bad" });
    assert.deepEqual([wrong.code, wrong.body.ready], [200, false]);
    assert.match(wrong.body.text, /401/);
    assert.deepEqual([sim.log.arrivals, await listed()], [0, []]);
  });

  const first = await serve.start(plan("first", LONG), WITH_KEY);
  await sim.log.arrived(1);

  await t.step("four plans of 800 KB of brackets are refused, and the run goes on", async () => {
    const bombs = ["[".repeat(400_000) + "]".repeat(400_000), "{a: ".repeat(200_000)];
    const all = [...bombs, "- ".repeat(400_000), "? ".repeat(400_000)];
    for (const { code, body } of await Promise.all(all.map((it) => serve.post("/api/runs", it)))) {
      assert.deepEqual([code, body.error], [400, "plan:1: is nested more than 64 deep."]);
    }
    await sim.log.arrived(sim.log.arrivals + 1);
  });

  await t.step("while it goes, a plan is refused, validated or queued", async () => {
    assert.equal((await serve.post("/api/runs", plan("refused"))).code, 409);
    assert.equal((await serve.post("/api/check", plan("refused"))).code, 409);
    assert.equal((await serve.post("/api/check?offline=true", plan("valid"))).body.ready, true);
    const [withdrawn, keyless] = [await enqueue("withdrawn"), await enqueue("keyless", SHORT, {})];
    const last = await enqueue("last");
    assert.equal((await serve.post(`${last}/mark`, { label: "early" })).code, 409);
    assert.equal((await serve.post(`${withdrawn}/stop`)).code, 202);
    assert.equal((await serve.endOf(withdrawn)).exit_code, 130);
    assert.deepEqual(await listed("label", "state", "queue_position"), [
      ["first", "running", null],
      ["keyless", "queued", 1],
      ["last", "queued", 2],
      ["withdrawn", "failed", null],
    ]);
    await serve.post(`${first}/stop`);
    assert.equal((await serve.endOf(first)).status, "interrupted");
    const { agents } = await serve.json(`${first}/report`);
    assert.deepEqual(agents.map(({ state }) => state), ["active"]);
    const before = sim.log.arrivals;
    assert.match((await serve.endOf(keyless)).message, /401/);
    const { succeeded, figures } = await serve.endOf(last);
    assert.deepEqual([succeeded, sim.log.arrivals - before, figures.error_rate], [5, 5, 0]);
  });

  await t.step("a past plan lacks its key and its seed, and can be submitted", async () => {
    const { plan: text, secrets } = await serve.json(`${first}/plan`);
    assert.deepEqual(secrets, ["server.api_key"]);
    const { server, load, label } = parse(text);
    assert.deepEqual([server, label, load.base_seed], [{ base_url: sim.url }, "first", undefined]);
    assert.deepEqual(parse(text).data.input_distribution, { type: "fixed", mean: 16 });
    await serve.start(text, WITH_KEY);
    const placeholder = stringify({ ...parse(text), server: { ...server, api_key: "[redacted]" } });
    for (
      const [given, headers] of [[placeholder, {}], [text, { "tokenfleet-api-key": "[redacted]" }]]
    ) {
      const { code, body } = await serve.post("/api/runs?queue=true", given, headers);
      assert.deepEqual([code, body.problems[0].key], [400, "server.api_key"]);
    }
  });

  await t.step("runs without a report survive a restart, as does one that it dropped", async () => {
    const dropped = await enqueue("dropped");
    await serve[Symbol.asyncDispose]();
    serve = openService(home.path);
    const messages = Object.fromEntries(await listed("label", "message"));
    assert.match(messages.keyless, /401/);
    assert.match(messages.withdrawn, /Taken out of the queue/);
    assert.match(messages.dropped, /stopped while this run was in the queue/);
    assert.equal(parse((await serve.json(`${dropped}/plan`)).plan).label, "dropped");
    assert.equal((await serve.get(`${dropped}/report`)).status, 404);
    assertNoFileHolds(home.path, "sk-typed");
  });
});

Deno.test("an experiment is watched, marked, stopped, listed, compared and run again", async () => {
  await using sim = await startSimulator({ apiKey: "sk-typed-into-the-plan" });
  await using home = await testFolder();
  await using serve = openService(home.path);
  const variants = { short: {}, long: { "load.stages.0.duration": 300, "report.gpus": 2 } };
  const experiment = { repeats: 1, matrix: { "data.input_distribution": [24] }, variants };
  const plan = planFor(sim.url, { ...SHORT, server: { api_key: "sk-typed-into-the-plan" } });
  const run = await serve.start({ ...plan, label: "e", experiment });
  await sim.log.arrived(6);

  const going = await serve.json(run);
  assert.deepEqual([going.kind, going.state, going.can_stop], ["experiment", "running", true]);
  assert.match(going.message, /^Run 2 of 2 \(long/);
  const page = await (await serve.get(run.replace("/api", ""))).text();
  const second = `/api${page.match(/href="([^"]+)">Run 2 of 2/)![1]}`;
  assert.equal((await serve.json(second)).state, "running");
  assert.equal((await serve.post(`${run}/mark`, { label: "scaled" })).code, 201);
  // To stop one of its runs is to stop the experiment.
  assert.equal((await serve.post(`${second}/stop`)).code, 202);
  const ended = await serve.endOf(run);
  assert.deepEqual([ended.state, ended.status, ended.exit_code], ["finished", "interrupted", 130]);

  const { runs } = await serve.json(`${run}/report`);
  assert.deepEqual(runs.map(({ outcome }) => outcome), ["finished", "interrupted"]);
  const firstId = `${going.id}:${runs[0].folder}`;
  assert.equal((await serve.json(`/api/runs/${firstId}/report`)).summary.tokens.input, 5 * 24);
  assert.ok((await serve.json(`${second}/report`)).events.some(({ label }) => label === "scaled"));
  const listed = await serve.json("/api/runs");
  assert.deepEqual(listed.map(({ id, kind }) => [id, kind]), [[going.id, "experiment"]]);
  assert.deepEqual(
    (await serve.json(`${run}/files`)).map(({ name }) => name),
    ["experiment.json", "report.html", "summary.csv", "summary.md"],
  );
  const compared = await serve.json(`/api/compare?run=${firstId}&run=${going.id}`);
  assert.deepEqual([compared.comparisons.length, compared.regressions], [1, 0]);

  const again = await serve.json(`${run}/plan`);
  assert.deepEqual([parse(again.plan).experiment, again.secrets], [experiment, ["server.api_key"]]);
  assert.equal(parse(again.plan).label, "e");
  const { body } = await serve.post("/api/check?offline=true", again.plan);
  assert.match(body.text, /2 runs .* with 5m 00s of load/);
  assert.doesNotMatch(body.text, /Warning/);
  assertNoFileHolds(home.path, "sk-typed");
});

Deno.test("a crowd of large plans turns away neither a small one nor an accepted run", async () => {
  await using home = await testFolder();
  using planner = new Planner({ reports: home.path, data: [], origins: [], maxLocalAgents: 4 });
  const [small, large] = [MOCK, MOCK + "#".repeat(60_000)]
    .map((text) => ({ bytes: new TextEncoder().encode(text), apiKey: undefined }));
  const crowd = Promise.allSettled(Array.from({ length: 40 }, () => planner.read(large!)));
  const admitted = await Promise.all([planner.outline(small!), planner.read(large!, home.path)]);
  assert.deepEqual(admitted.map(({ kind }) => kind), ["run", "run"]);
  assert.ok((await crowd).some((one) => one.status === "rejected" && one.reason.status === 503));
});
