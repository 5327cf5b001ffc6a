import assert from "node:assert/strict";
import { readReport } from "../coordinator/store/read.ts";
import { planSchema } from "../shared/plan/schema.ts";
import { planFor, runPlan, startAgents, startCoordinator } from "./support/fleet.ts";
import { runEntry } from "./support/process.ts";
import { startNats } from "./support/programs/nats.ts";
import { EVENT_STREAM, startRawServer, WHOLE_STREAM } from "./support/raw_server.ts";

const KEY = "sk-0123456789abcdefghij";
const TRACEPARENT = /^00-[\da-f]{32}-[\da-f]{16}-01$/;

interface Answer {
  headers?: Record<string, string>;
  status?: number;
  ms?: number;
}

/** Answers the nth request of the load as `answer` says, and logs it under its id. */
async function startGateway(idHeader: string, answer: (nth: number) => Answer) {
  const log: (Answer & { id: string; at: number })[] = [];
  const server = await startRawServer((reply) => {
    const isLoad = /tokens":4\b/.test(server.requests.at(-1)!.body);
    const given = isLoad ? answer(log.length) : { headers: { "x-upstream": "probed" } };
    if (isLoad) log.push({ ...given, id: String(reply.req.headers[idHeader]), at: Date.now() });
    const { status = 200, headers, ms = 0 }: Answer = given;
    const head = { ...status === 200 && EVENT_STREAM, ...headers };
    setTimeout(() => reply.writeHead(status, head).end(status === 200 ? WHOLE_STREAM : "no"), ms);
  });
  return { ...server, log };
}

function closedLoop(num_requests: number, transport = "auto") {
  return { type: "concurrent", transport, stages: [{ concurrency_level: 4, num_requests }] };
}

for (const [transport, idHeader] of [["socket", "x-request-id"], ["fetch", "traceparent"]]) {
  Deno.test(`over ${transport}, replicas, ids and exemplars agree with the gateway's log`, async () => {
    using gateway = await startGateway(idHeader!, (nth) => {
      if (nth % 10 === 9) return { status: 502 };
      const headers = { "x-upstream": nth % 2 ? "slow" : "fast", "x-serial": `n${nth}` };
      return { headers, ms: nth === 11 ? 1500 : nth % 2 ? 400 : 0 };
    });
    const plan = planFor(gateway.url, {
      load: closedLoop(60, transport),
      api: { request_id_header: idHeader },
      report: {
        group_by_header: "X-Upstream",
        capture_headers: ["X-Serial", "x-absent"],
        request_lifecycle: { per_request: true },
      },
    });
    await using coordinator = await startCoordinator(plan, { agents: 2 });
    const { report, stdout } = await coordinator.finished(0);
    const logged = new Map(gateway.log.map((entry) => [entry.id, entry]));
    assert.equal(logged.size, 60, "ids are unique");
    assert.equal(gateway.log.every(({ id }) => TRACEPARENT.test(id)), idHeader === "traceparent");

    const counts = Object.entries(report.replicas!)
      .map(([name, { requests }]) => [name, requests.succeeded, requests.failed]);
    assert.deepEqual(counts, [["(none)", 0, 6], ["fast", 30, 0], ["slow", 24, 0]]);
    assert.deepEqual(report.slow_replicas, ["slow"]);
    assert.match(stdout, /Replica slow is slow: TTFT p50/);
    assert.match(stdout, /header x-absent/);

    const { slowest, slowest_ttft, failed } = report.stages[0]!.exemplars!;
    assert.deepEqual([slowest.length, slowest_ttft.length, failed.length], [5, 5, 5]);
    assert.equal(slowest[0]!.request_id, gateway.log[11]!.id);
    assert.ok(stdout.includes(gateway.log[11]!.id));
    assert.ok((await coordinator.read("report.html")).includes(gateway.log[11]!.id));
    assert.equal(failed[0]!.request_id, gateway.log[9]!.id);
    assert.partialDeepStrictEqual(failed[0], { status: 502, replica: "(none)" });
    for (const { request_id, time, request_latency, agent } of [...slowest, ...failed]) {
      const after = logged.get(request_id!)!.at - Date.parse(time!);
      assert.ok(after > -100 && after < request_latency * 1000 + 100, `${after} ms`);
      assert.ok(report.agents.some(({ id }) => id === agent));
    }

    const lines = await coordinator.readLines("per_request.jsonl");
    assert.equal(lines.length, 60);
    for (const { request_id, replica, headers } of [...lines, ...slowest, ...slowest_ttft]) {
      const sent = logged.get(request_id)!.headers;
      assert.equal(replica, sent?.["x-upstream"] ?? "(none)");
      assert.deepEqual(headers, sent ? { "x-serial": sent["x-serial"] } : {});
    }
  });
}

Deno.test("a header's value stays text, holds no secret, and is bounded in length and number", async () => {
  const long = "x".repeat(3000);
  const odd = ["__proto__", "<img src=x>", "=1+1", `key ${KEY}`, "(other)", `${long}a`, `${long}b`];
  using gateway = await startGateway("x-request-id", (nth) => {
    const value = odd[nth] ?? `pod-${nth}`;
    return {
      headers: { "x-upstream": value, "x-echo": KEY + long },
      ms: nth < odd.length ? 0 : 20,
    };
  });
  const plan = planFor(gateway.url, {
    server: { api_key: KEY },
    load: {
      type: "concurrent",
      stages: [odd.length, 143].map((num_requests) => ({ concurrency_level: 4, num_requests })),
    },
    report: {
      group_by_header: "x-upstream",
      capture_headers: ["x-echo"],
      request_lifecycle: { per_request: true },
    },
  });
  await using coordinator = await startCoordinator(plan, { agents: 2 });
  const { report, stdout } = await coordinator.finished(0);
  const names = Object.keys(report.replicas!);
  assert.equal(names.length, 101);
  assert.equal(report.replicas!["(other)"]!.requests.succeeded, 50);
  assert.ok(names.every((name) => name.length <= 100));
  for (const name of ["__proto__", "key [redacted]", '"(other)"']) assert.ok(names.includes(name));
  assert.equal(names.filter((name) => name.startsWith("xxx")).length, 2);
  assert.deepEqual(Object.keys((await readReport(coordinator.folder)).replicas!), names);
  assert.ok(report.warnings.some(({ code }) => code === "replicas_gathered"));
  assert.equal(report.stages[0]!.exemplars!.slowest[0]!.headers["x-echo"]!.length, 256);

  assert.ok(!stdout.includes(KEY.slice(0, 16)));
  for await (const { name } of Deno.readDir(coordinator.folder)) {
    assert.ok(!(await coordinator.read(name)).includes(KEY.slice(0, 16)), name);
  }
  const page = await coordinator.read("report.html");
  assert.ok(page.includes("&lt;img src=x&gt;") && !page.includes("<img src=x>"));
  assert.match(await coordinator.read("summary.csv"), /^replica,,'=1\+1,/m);

  const checked = await runEntry("coordinator/main.ts", ["check", coordinator.planFile]);
  assert.match(checked.stdout, /Replicas +named by x-upstream; probed answered/);
  assert.match(checked.stdout, /Captured +x-echo was not in the reply/);
});

Deno.test("a header that echoes the key of a region's fallback does not reveal it", async () => {
  using home = await startGateway("x-request-id", () => ({ status: 502 }));
  using spare = await startGateway("x-request-id", () => ({ headers: { "x-upstream": KEY } }));
  await using nats = await startNats();
  await using _agents = await startAgents(nats, [{ region: "eu" }, { region: "us" }]);
  const regions = {
    eu: { base_url: home.url, api_key: "sk-another-one", fallback_url: spare.url },
    us: { base_url: spare.url, api_key: KEY },
  };
  const plan = planFor(spare.url, {
    load: closedLoop(40),
    fleet: { regions },
    report: { group_by_header: "x-upstream", request_lifecycle: { per_request: true } },
  });
  await using coordinator = await startCoordinator(plan, { nats, agents: 2 });
  const { report } = await coordinator.finished(0);
  assert.ok(report.summary.failed_over! > 0);
  assert.equal(report.replicas!["[redacted]"]!.requests.succeeded, spare.log.length);
});

Deno.test("a threshold can name a replica, or each of them, within a region and an adapter", async () => {
  using gateway = await startGateway("x-request-id", (nth) => {
    if (nth === 0) return { status: 502 };
    return { headers: { "x-upstream": nth % 2 ? "b" : "a" }, ms: nth % 2 ? 1200 : 0 };
  });
  const expected = {
    "replica:b ttft.min < 600ms": "missed",
    "replica:a ttft.min < 600ms": "met",
    "region:local adapter:law replica:b request_latency.count >= 10": "met",
    "replica:c ttft.p50 < 1s": "no_verdict",
    // The request that failed without a name may have been a's.
    "replica:a error_rate < 5%": "no_verdict",
    "replica:a error_rate < 50%": "met",
    "replica:* ttft.min < 600ms": "missed",
  };
  const { report } = await runPlan(
    planFor(gateway.url, {
      load: { ...closedLoop(20), lora_traffic_split: [{ name: "law", split: 1 }] },
      report: { group_by_header: "x-upstream" },
      thresholds: Object.keys(expected),
    }),
    { code: 3 },
  );
  assert.deepEqual(report.thresholds.map(({ threshold, outcome }) => [threshold, outcome]), [
    ...Object.entries(expected),
  ]);
});

Deno.test("a header that holds a credential, or has another use, is refused", () => {
  const problemsOf = (changes: object) =>
    planSchema.safeParse({
      server: { type: "mock", api_key_header: "x-pass" },
      load: { stages: [{ rate: 1, duration: 1 }] },
      ...changes,
    }).error?.issues.map(({ path }) => path.join(".")) ?? [];
  const credentials = "Authorization proxy-authorization Set-Cookie x-api-key X-Pass " +
    "x-amz-security-token Ocp-Apim-Subscription-Key x-client-secret";
  for (const name of credentials.split(" ")) {
    assert.deepEqual(
      problemsOf({ report: { group_by_header: name, capture_headers: ["x-id", name] } }),
      ["report.group_by_header", "report.capture_headers.1"],
      name,
    );
  }
  const capture_headers = ["x-ratelimit-remaining-tokens", "x-cache-key", "cf-ray", "traceparent"];
  assert.deepEqual(problemsOf({ report: { capture_headers } }), []);
  for (const name of ["Content-Length", "host", "Authorization", "x-pass", "X-Team"]) {
    const api = { request_id_header: name, headers: { "x-team": "blue" } };
    assert.deepEqual(problemsOf({ api }), ["api.request_id_header"], name);
  }
  assert.deepEqual(problemsOf({ thresholds: ["adapter:law ttft.p50 < 1s"] }), ["thresholds.0"]);
});
