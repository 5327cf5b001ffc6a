import assert from "node:assert/strict";
import { parsePlan } from "../coordinator/plan/load.ts";
import { startServerMetrics } from "../coordinator/server_metrics/collector.ts";
import { confinedPlan } from "./support/confined.ts";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "./support/fleet.ts";
import { testFolder } from "./support/folder.ts";
import { smallPlan } from "./support/plans.ts";
import { assertRefused } from "./support/refusal.ts";
import { startGoogleMonitoring } from "./support/stand_ins/google_monitoring.ts";
import { serveLocally } from "./support/stand_ins/http_server.ts";
import { serverOf } from "./support/target.ts";

const load = { stages: [{ rate: 10, duration: 1 }] };
const managed = { type: "prometheus", prometheus: { google_managed: true } };
const ours = ({ warnings }) => warnings.filter(({ code }) => code.startsWith("server_metrics"));

Deno.test("google_managed without credentials runs, warns, and asks nobody", async () => {
  await using server = await startSimulator({});
  await using google = startGoogleMonitoring("p");
  await using empty = await testFolder();
  const env = { ...google.env, CLOUDSDK_CONFIG: empty.path };
  const { report } = await runPlan(planFor(server.url, { load, metrics: managed }), { env });
  assert.deepEqual([report.summary.requests.succeeded, report.server_metrics], [10, null]);
  const [{ code, message }] = ours(report);
  assert.equal(code, "server_metrics_unavailable");
  assert.match(message, /no credentials: set GOOGLE_OAUTH_ACCESS_TOKEN/);
  assert.deepEqual(google.paths, []);
});

Deno.test("Google's project is needed, and a refused token stays hidden", async () => {
  await using google = startGoogleMonitoring("p");
  async function problemWith(variables: Record<string, string>) {
    const env = { ...google.env, GOOGLE_OAUTH_ACCESS_TOKEN: "ya29.expired", ...variables };
    let problem = "";
    const servers = [{ baseUrl: google.url, info: serverOf("vllm") }];
    await startServerMetrics(smallPlan(google.url, { metrics: managed }), servers, {
      env: (name) => env[name],
      onProblem: (message) => problem = message,
    });
    return problem;
  }
  assert.match(await problemWith({}), /set GOOGLE_CLOUD_PROJECT/);
  const refusal = await problemWith({ GOOGLE_CLOUD_PROJECT: "lab" });
  assert.match(refusal, /v1\/projects\/lab\/location\/global\/prometheus failed \(HTTP 403/);
  assert.doesNotMatch(refusal, /ya29/);
});

Deno.test("no plan can point Google's token at an address, or use the operator's", async () => {
  const url = "http://127.0.0.1:1";
  const text = (metrics: object) => JSON.stringify({ server: { base_url: url }, load, metrics });
  const both = text({ type: "prometheus", prometheus: { google_managed: true, url } });
  assert.throws(() => parsePlan(both, { name: "plan", env: null, cwd: "." }), /keep one/);
  const limits = { reports: "reports", data: [], origins: [url], maxLocalAgents: 1 };
  await assertRefused(confinedPlan(text(managed), "reports/run", limits), /operator's credentials/);
});

Deno.test("a prefill pod that repeats the count draws a warning; one pod draws none", async () => {
  await using server = await startSimulator({ dialect: "sglang" });
  await using prefill = serveLocally(async () =>
    new Response(await (await fetch(`${server.url}/metrics`)).text())
  );
  async function warningsOf(...pods: { url: string }[]) {
    const metrics = { type: "scrape", scrape: { urls: pods.map(({ url }) => `${url}/metrics`) } };
    return ours((await runPlan(planFor(server.url, { load, metrics }))).report);
  }
  assert.deepEqual(await warningsOf(server), []);
  const [{ code, message }, ...others] = await warningsOf(server, prefill);
  assert.deepEqual([code, others], ["server_metrics_exceed_load", []]);
  assert.match(message, /counted 20 requests where 10 were sent/);
});

Deno.test("a signal ends the wait for Prometheus before the load", async () => {
  await using server = await startSimulator({});
  const asked = Promise.withResolvers<void>();
  await using store = serveLocally(() => {
    asked.resolve();
    return Response.json({ data: { result: [Date.now() / 1000, "0"] } });
  });
  const metrics = { type: "prometheus", prometheus: { url: store.url, scrape_interval: 60 } };
  await using coordinator = await startCoordinator(planFor(server.url, { load, metrics }));
  await asked.promise;
  coordinator.process.signal("SIGINT");
  await coordinator.process.waitFor(/Stopped by SIGINT before any load was sent/, 30_000);
  assert.equal((await coordinator.process.exited).code, 130);
});
