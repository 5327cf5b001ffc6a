import assert from "node:assert/strict";
import { epochMs } from "../../../simulator/core/log.ts";
import { type Simulator, startSimulator } from "../../../simulator/server.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { runEntry } from "../../support/process.ts";
import { startNats } from "../../support/programs/nats.ts";
import { readExample, startRegions } from "../../support/regions.ts";
import { startProxy } from "../../support/stand_ins/proxy.ts";
import { tokenizerFolder } from "../../support/tokenizers.ts";
import { dashboardOf } from "../../support/web.ts";

const tokenizer = { pretrained_model_name_or_path: tokenizerFolder("gpt2") };
const WITH_IDS = {
  api: { request_id_header: "x-request-id" },
  report: { request_lifecycle: { per_request: true } },
};
/** What a busy machine may add to an arrival. */
const LATE_MS = 1500;

function arrivalsById({ log }: Simulator) {
  return new Map(log.requests.map((one) => [one.headers["x-request-id"], one.arrivedAt]));
}

function longestGapMs({ log }: Simulator) {
  const times = log.requests.map(({ arrivedAt }) => arrivedAt);
  return Math.max(...times.slice(1).map((time, at) => time - times[at]!));
}

Deno.test("24 stages of 2 s with replies of 5 s send for 48 s, each request in its own stage", async () => {
  await using server = await startSimulator({ ttftMs: 5000, tokenGapMs: 0 });
  await using proxy = await startProxy(server.url, { delayMs: 20 });
  await using nats = await startNats();
  await using _agents = await startAgents(nats, 2);
  const rates = Array.from({ length: 24 }, (_, at) => 10 + at % 3 * 5);
  const stages = rates.map((rate) => ({ rate, duration: 2 }));
  const plan = { ...planFor(proxy.url, WITH_IDS), load: { drain: false, stages } };
  await using coordinator = await startCoordinator(plan, { nats, agents: 2 });
  const { report } = await coordinator.finished(0);

  const arrivals = arrivalsById(server);
  const zero = Date.parse(report.started_at!);
  assert.equal(arrivals.size, 720);
  assert.ok(longestGapMs(server) < 100 + LATE_MS, `a gap of ${longestGapMs(server)} ms`);
  for (const { stage, index, request_id } of await coordinator.readLines("per_request.jsonl")) {
    const lateMs = arrivals.get(request_id)! - zero - 2000 * stage - 1000 * index / rates[stage]!;
    assert.ok(lateMs > -50 && lateMs < LATE_MS, `stage ${stage}, request ${index}: ${lateMs} ms`);
  }
  report.stages.forEach(({ start, requests, requests_per_sec }, at) => {
    assert.ok(Math.abs(start - 2 * at) < 1e-6);
    assert.equal(requests.succeeded, 2 * rates[at]!);
    // The wait for its last replies would make it 2/7 of the rate.
    assert.ok(requests_per_sec! > rates[at]! / 2 && requests_per_sec! <= rates[at]! + 1e-6);
  });
  assert.ok(report.summary.seconds! >= 48 && report.summary.seconds! < 48 + LATE_MS / 1000);
  const peak = Math.max(...report.timeline.map(({ in_flight }) => in_flight));
  assert.ok(peak >= 70 && peak <= server.log.peakInFlight + 4, `${peak} in flight`);
});

Deno.test("examples/follow_the_sun.yaml: each server gets its region's part of each stage", async () => {
  await using regions = await startRegions();
  const example = await readExample("follow_the_sun.yaml");
  const fleet = { ...example.fleet as object, wait_seconds: 60 };
  await using coordinator = await regions.start({ ...example, ...WITH_IDS, tokenizer, fleet }, [
    "--web=0",
  ]);
  const dashboard = await dashboardOf(coordinator.process);
  await regions.us.server.log.arrived(25);
  const metrics = await (await fetch(`${dashboard}/metrics`)).text();
  assert.match(metrics, /^tokenfleet_region_requests_total\{.*region="ap".*"succeeded"\} [1-9]/m);
  const { report, stdout } = await coordinator.finished(0);

  // Rate times duration times share.
  const expected = { ap: [75, 25, 0, 0, 25], eu: [25, 100, 50, 0, 0], us: [0, 25, 150, 0, 25] };
  const starts = [0, 5, 10, 15, 17, 22];
  const zero = Date.parse(report.started_at!);
  const lines = await coordinator.readLines("per_request.jsonl");
  for (const name of ["ap", "eu", "us"] as const) {
    const arrivals = arrivalsById(regions[name].server);
    const counts = [0, 0, 0, 0, 0];
    for (const { stage, request_id } of lines.filter((line) => arrivals.has(line.request_id))) {
      const ms = arrivals.get(request_id)! - zero;
      assert.ok(ms > 1000 * starts[stage]! - 50 && ms < 1000 * starts[stage + 1]! + LATE_MS);
      counts[stage]++;
    }
    assert.deepEqual(counts, expected[name], name);
    assert.equal(arrivals.size, counts.reduce((a, b) => a + b));
    const reported = report.stages.map(({ regions }) => regions[name]!.requests.succeeded);
    assert.deepEqual(reported, counts);
    const drawn = report.timeline.map((point) => point.regions?.[name]?.started ?? 0);
    assert.equal(drawn.reduce((a, b) => a + b), arrivals.size);
  }
  assert.equal(report.stages[3]!.conclusion!.word, "idle");
  assert.equal(report.timeline.find(({ time }) => time === 16)!.started, 0);
  assert.equal(report.thresholds.length, 6);
  assert.match(stdout, /^stage 2 +- +[\d.]+\/s .* [\d.]+\/s /m);

  const args = ["check", coordinator.planFile, "--nats", regions.nats.url];
  const checked = await runEntry("coordinator/main.ts", args, { env: regions.env });
  assert.match(checked.stdout, /5 follow on the clock, for 22s/);
  assert.match(checked.stdout, /Stage 2 .*ap none, eu 25%, us 75%/);
});

Deno.test("examples/autoscaling.yaml: the recovery is timed as the server's log shows it", async (test) => {
  /** Each replica serves 10 requests a second. After 4 s of the step, 56 are waiting. */
  async function drill(isScaled: boolean, code: number) {
    await using server = await startSimulator({ capacity: 2, ttftMs: 50, tokenGapMs: 10 });
    await using proxy = await startProxy(server.url, { delayMs: 10 });
    await using nats = await startNats();
    await using _agents = await startAgents(nats, 2);
    const plan = {
      ...await readExample("autoscaling.yaml"),
      tokenizer,
      fleet: { wait_seconds: 60 },
    };
    const options = { nats, agents: 2, args: ["--web=0"], env: { URL: proxy.url } };
    await using coordinator = await startCoordinator(plan, options);
    const dashboard = await dashboardOf(coordinator.process);
    const [{ id }] = await (await fetch(`${dashboard}/api/runs`)).json();
    const mark = (body: string) =>
      fetch(`${dashboard}/api/runs/${id}/mark`, {
        method: "POST",
        body,
        headers: { "content-type": "application/json" },
      });
    await server.log.arrived(32 + 96);
    assert.equal((await mark("{}")).status, 400);
    assert.equal((await mark('{"label": "scaled to <b>4</b>"}')).status, 201);
    const markedAt = epochMs();
    if (isScaled) server.configure({ capacity: 8 });
    await server.log.arrived(32 + 480);
    // The backlog of a server that was never scaled need not be waited for.
    server.configure({ capacity: 1000 });
    const { report, stdout } = await coordinator.finished(code);
    const page = await coordinator.read("report.html");
    return { report, stdout, page, markedAt, requests: server.log.requests };
  }

  await test.step("scaled up, it passes", async () => {
    const { report, stdout, page, markedAt, requests } = await drill(true, 0);
    // The proxy adds 20 ms to what the server took.
    const slow = requests.filter(({ arrivedAt, chunkTimes }) => chunkTimes[0]! - arrivedAt > 980);
    const truth = (Math.max(...slow.map(({ chunkTimes }) => chunkTimes[0]!)) - markedAt) / 1000;
    const { recovered_after, outcome } = report.thresholds[0]!;
    assert.ok(truth > 0.5, `the server was slow for ${truth} s`);
    assert.equal(outcome, "met");
    assert.ok(Math.abs(recovered_after! - truth) < 1.5, `${recovered_after} s, not ${truth} s`);
    assert.match(stdout.replace(/\s+/g, " "), /it had recovered \S+ m?s after the mark/);
    assert.equal(report.events.find(({ type }) => type === "mark")!.label, "scaled to <b>4</b>");
    assert.ok(page.includes("scaled to &lt;b&gt;4") && !page.includes("scaled to <b>"));
  });

  await test.step("left alone, it misses", async () => {
    const { report } = await drill(false, 3);
    const { recovered_after, outcome } = report.thresholds[0]!;
    assert.deepEqual([recovered_after, outcome], [null, "missed"]);
  });
});

Deno.test("a region that hangs is named, and the others are neither blamed nor, on the clock, held up", async () => {
  const hangs = ({ index }: { index: number }) =>
    index === 8 ? { fault: { kind: "stall" as const } } : undefined;
  for (const drain of [true, false]) {
    await using regions = await startRegions((name) => name === "eu" ? { onRequest: hangs } : {});
    const stage = { rate: 15, duration: 2 };
    await using coordinator = await regions.start(planFor(regions.us.url, {
      load: { drain, request_timeout: 8, stages: [stage, stage] },
      fleet: { regions: regions.planRegions },
      thresholds: ["region:us requests_per_sec > 2"],
    }));
    const { report } = await coordinator.finished(0);
    assert.equal(report.thresholds[0]!.outcome, "met");
    assert.match(report.warnings.find(({ code }) => code === "region_waited")!.message, / in eu /);
    assert.equal(longestGapMs(regions.us.server) > 7000, drain);
  }
});

Deno.test("a wait for the first token is drawn where it happened, not where the reply ended", async () => {
  const onRequest = ({ index }: { index: number }) =>
    index >= 20 && index < 30 ? { ttftMs: 2000 } : undefined;
  await using server = await startSimulator({ tokenGapMs: 2000, onRequest });
  const { report } = await runPlan(
    planFor(server.url, { load: { stages: [{ rate: 10, duration: 8 }] } }),
  );
  // They start from 2 to 3 s, get a token from 4 to 5 s, and end from 10 to 11 s.
  const slow = report.timeline.filter(({ ttft_p99 }) => ttft_p99! >= 2).map(({ time }) => time);
  assert.ok(slow.length > 0 && slow.every((time) => time >= 4 && time <= 6), slow.join());
});

Deno.test("the server's metrics of stages on the clock add up, and claim no exactness apart", async () => {
  await using server = await startSimulator({ ttftMs: 1500 });
  const stage = { rate: 10, duration: 2 };
  const { report } = await runPlan(planFor(server.url, {
    load: { drain: false, stages: [stage, stage] },
    metrics: { type: "scrape" },
  }));
  const { summary, stages } = report.server_metrics!;
  assert.deepEqual([summary!.totals.requests, summary!.exact], [40, true]);
  assert.deepEqual(stages.map(({ exact }) => exact), [false, false]);
  assert.ok(stages[0]!.totals.requests! < 20 && Math.abs(stages[0]!.seconds - 2) < 1e-3);
});

Deno.test("a drill that cannot be run is exit 2, with its key and a remedy, before any load", async () => {
  await using server = await startSimulator();
  await using folder = await testFolder();
  const stage = { rate: 1, duration: 30 };
  const regions = { us: {}, eu: {} };
  const count = { concurrency_level: 1, num_requests: 5 };
  const cases: [object, RegExp][] = [
    [
      { fleet: { regions }, load: { stages: [{ ...stage, shares: { mars: 1 } }] } },
      /shares\.mars is not in fleet\.regions: use us, eu/,
    ],
    [
      { fleet: { regions }, load: { stages: [{ ...stage, shares: { us: 0 } }] } },
      /shares adds up to 0/,
    ],
    [{ fleet: { regions }, load: { stages: [{ ...stage, shares: {} }] } }, /shares adds up to 0/],
    [{ load: { stages: [{ ...stage, shares: { us: 1 } }] } }, /needs fleet\.regions/],
    [{ load: { stages: [{ rate: 0, duration: 5 }] } }, /must be above 0/],
    [
      { thresholds: ["ttft.p90 < 1s within 1m"] },
      /allows 60 s to recover, but no measured stage lasts over 30 s/,
    ],
    [{ thresholds: ["replica:* ttft.p90 < 1s"] }, /one address: set report\.group_by_header/],
    [{ thresholds: ["ttft.p90 < 1s within 10"] }, /"within" takes a time/],
    [
      { thresholds: ["replica:* ttft.p90 < 1s within 10s"] },
      /only the fleet, a region or a workload/,
    ],
    [
      { load: { type: "concurrent", drain: false, stages: [count, count] } },
      /stages\W0\W? needs a duration/,
    ],
    [
      { load: { stages: [stage], abandon: { share: 0.5 } } },
      /either after_tokens or after_seconds/,
    ],
  ];
  for (const [changes, words] of cases) {
    const plan = planFor(server.url, { load: { stages: [stage] }, ...changes });
    const file = await folder.write("plan.json", JSON.stringify(plan, null, 2));
    const { code, stderr } = await runEntry("coordinator/main.ts", [file], { cwd: folder.path });
    assert.equal(code, 2, stderr);
    assert.match(stderr, /plan\.json:\d+/);
    assert.match(stderr, words);
  }
  assert.equal(server.log.arrivals + server.log.preflights.length, 0);
});

Deno.test("compare finds a region with a tenth of the load that got 50% slower", async () => {
  await using regions = await startRegions({ ttftMs: 1000, tokenGapMs: 0 });
  const shares = { us: 6, eu: 1, ap: 3 };
  const plan = planFor(regions.us.url, {
    load: { stages: [{ rate: 100, duration: 3, shares }] },
    fleet: { regions: regions.planRegions },
  });
  await using before = await regions.start(plan);
  await before.finished(0);
  regions.eu.server.configure({ ttftMs: 1500 });
  await using after = await regions.start(plan);
  await after.finished(0);
  const args = ["compare", before.folder, after.folder, "--max-regression=30"];
  const { code, stdout } = await runEntry("coordinator/main.ts", args);
  assert.equal(code, 3, stdout);
  assert.match(stdout, /^in eu: ttft\.\w+ .*REGRESSION/m);
});
