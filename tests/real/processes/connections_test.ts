import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { rootCertificates } from "node:tls";
import zlib from "node:zlib";
import { startSimulator } from "../../../simulator/server.ts";
import {
  planFor,
  type PlanText,
  runPlan,
  startAgents,
  startCoordinator,
} from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { startNats } from "../../support/programs/nats.ts";
import { type EntryOptions, PROJECT_ROOT, runEntry } from "../../support/process.ts";
import { selfSigned } from "../../support/programs/certificates.ts";
import { EVENT_STREAM, startRawServer, WHOLE_STREAM } from "../../support/raw_server.ts";
import { CARRIERS } from "../../support/target.ts";

const closedLoop = (num_requests: number, transport = "auto") => ({
  type: "concurrent",
  transport,
  stages: [{ concurrency_level: 3, num_requests }],
});
const own = await selfSigned("localhost", ["subjectAltName=IP:127.0.0.1"]);
const tls = { cert: own.cert, key: own.key };

async function check(plan: PlanText, args: string[] = [], options: EntryOptions = {}) {
  await using folder = await testFolder();
  const file = await folder.write("plan.json", JSON.stringify(plan));
  const { code, stdout, stderr } = await runEntry(
    "coordinator/main.ts",
    ["check", file, ...args],
    options,
  );
  return { code, text: `${stdout} ${stderr}`.replace(/\s+/g, " ") };
}

Deno.test("a self-signed server is probed, counted with, loaded and scraped", async ({ step }) => {
  await using server = await startSimulator({ ttftMs: 0, tokenGapMs: 0, tls });
  await using nats = await startNats();
  // It reads no files, so it can only have the certificate from the coordinator.
  await using _agents = await startAgents(nats, [{ denoFlags: ["--allow-net", "--allow-env"] }]);
  await using folder = await testFolder();
  const bundle = await folder.write("bundle.pem", [...rootCertificates, own.cert].join("\n"));
  const ways = {
    "server.ca_path": { transport: "fetch", args: ["--server.ca_path", own.certFile] },
    "SSL_CERT_FILE": { transport: "socket", env: { SSL_CERT_FILE: bundle } },
    "--insecure": { transport: "auto", args: ["--insecure"] },
  };
  for (const [way, { transport, ...options }] of Object.entries(ways)) {
    await step(`with ${way}`, async () => {
      const plan = planFor(server.url, {
        load: closedLoop(6, transport),
        metrics: { type: "scrape" },
      });
      const { report } = await runPlan(plan, { ...options, nats });
      assert.equal(report.summary.requests.succeeded, 6);
      assert.ok(report.servers[0]!.alignment.tokenize_calls > 0);
      assert.equal(report.server_metrics!.stages[0]!.totals.requests, 6);
      assert.equal(
        report.warnings.some(({ code }) => code === "tls_not_verified"),
        way === "--insecure",
      );
    });
  }
});

Deno.test("check names the remedy for a certificate, a bad CA file and a proxy", async () => {
  await using server = await startSimulator({ ttftMs: 0, tokenGapMs: 0, tls });
  const plan = planFor(server.url, { load: closedLoop(1) });
  await using folder = await testFolder();
  const damaged = await folder.write("ca.pem", own.cert.replace(/\n.{8}/, "\n"));
  const cases = [
    [[], 1, /server\.ca_path.*--insecure/],
    [["--insecure"], 0, /certificate is not checked/],
    [["--server.ca_path", own.keyFile], 2, /own\.key: server\.ca_path .* holds none/],
    [["--server.ca_path", damaged], 2, /certificate 1 is damaged/],
  ] as const;
  for (const [args, code, words] of cases) {
    const checked = await check(plan, [...args]);
    assert.match(checked.text, words);
    assert.equal(checked.code, code);
  }
  using proxy = await startTunnel(server.url);
  const env = { HTTPS_PROXY: proxy.url, NO_PROXY: "", no_proxy: "" };
  const { code, text } = await check(plan, ["--insecure"], { env });
  assert.match(text, /works through the proxy in HTTPS_PROXY.*NO_PROXY/);
  assert.equal(code, 1);
});

/** A proxy whose every CONNECT leads to `url`. */
async function startTunnel(url: string) {
  const proxy = http.createServer().on("connect", (_request, client) => {
    const upstream = net.connect(Number(new URL(url).port), "127.0.0.1");
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(client, upstream, client, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const { port } = proxy.address() as net.AddressInfo;
  return { url: `http://127.0.0.1:${port}`, [Symbol.dispose]: () => void proxy.close() };
}

Deno.test("gzipped streams that stay open are spread over a name's addresses, and counted for each", async () => {
  const stream = (reply: http.ServerResponse) =>
    reply.writeHead(200, { ...EVENT_STREAM, "content-encoding": "gzip" }).write(
      zlib.gzipSync(WHOLE_STREAM),
    );
  using first = await startRawServer(stream, { host: "127.0.0.2" });
  const { port } = first;
  using second = await startRawServer(stream, { host: "127.0.0.3", port });
  using third = await startRawServer(stream, { host: "127.0.0.4", port });
  await using nats = await startNats();
  const preload = `--preload=${join(PROJECT_ROOT, "tests/support/scripts/three_addresses.ts")}`;
  await using _agents = await startAgents(
    nats,
    Array(2).fill({ denoFlags: ["--allow-net", "--allow-env", preload] }),
  );
  for (const transport of ["socket", "fetch"]) {
    const plan = planFor(`http://localhost:${port}`, { load: closedLoop(30, transport) });
    await using coordinator = await startCoordinator(plan, { nats, agents: 2 });
    const { report, stdout } = await coordinator.finished(0);
    assert.equal(report.summary.requests.succeeded, 30);
    const served = [first, second, third].map(({ requests }) =>
      requests.splice(0).filter(({ body }) => /tokens":4\b/.test(body)).length
    );
    assert.ok(served.every((count) => Math.abs(count - 10) <= 2), `${served}`);
    assert.deepEqual(
      Object.entries(report.replicas!).map((
        [address, { requests }],
      ) => [address, requests.succeeded]),
      served.map((count, at) => [`127.0.0.${at + 2}`, count]),
    );
    assert.partialDeepStrictEqual(report.replicas, report.stages[0]!.replicas);
    assert.match(stdout, new RegExp(`Addresses +${served[0]} to 127.0.0.2, `));
    assert.match(await coordinator.read("report.html"), /Requests by address.*127\.0\.0\.4/s);
  }
});

Deno.test("a request that the server reads and drops 1.2 s later is a failure, and arrives once", async () => {
  await Promise.all(CARRIERS.map(async ([carrier, keys]) => {
    const load = () => server.requests.filter(({ body }) => /tokens":4\b/.test(body));
    using server = await startRawServer((reply) => {
      if (load().length === 3) setTimeout(() => reply.socket!.end(), 1200);
      else reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM);
    });
    const stages = [{ concurrency_level: 1, num_requests: 5 }];
    const { report } = await runPlan(
      planFor(server.url, { load: { type: "concurrent", ...keys, stages } }),
    );
    const { requests: { succeeded, failed }, retried } = report.summary;
    assert.deepEqual([succeeded, failed, retried, load().length], [4, 1, 0, 5], carrier);
  }));
});
