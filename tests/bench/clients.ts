// Each client keeps a number of requests in flight, and is measured in the same way.
import assert from "node:assert/strict";
import type { Report } from "../../coordinator/report/schema.ts";
import { pause } from "../../shared/clock.ts";
import { completionUrl } from "../../shared/plan/values/server_url.ts";
import { testFolder } from "../support/folder.ts";
import { TestProcess } from "../support/process.ts";
import { certificates } from "../support/programs/certificates.ts";
import { cpuSeconds, giveWay, startOn } from "./machine.ts";
import { flawlessReport, planOf, startFleet, type Work } from "./product.ts";
import type { Responder } from "./responder.ts";

export interface ClosedLoop extends Work {
  /** Behind `url`; it does the counting. */
  readonly responder: Responder;
  readonly connections: number;
  readonly seconds: number;
  /** The server's timing is compared, so the broker and the coordinator must not hold it up. */
  readonly paced?: true;
}

export interface Cost {
  readonly requestsPerCpuSecond: number;
  readonly microsPerToken: number;
  readonly tokensPerSecond: number;
  /** Of its core. Well below 100, the client was waiting for the server. */
  readonly busyPercent: number;
}

const WARM_UP_SECONDS = 1;
const LAST_SECONDS = 0.3;

/** CPU time against work served, over the load without its first second and its very end. */
export async function costOf(
  pid: number,
  { responder, seconds }: ClosedLoop,
  startedAt?: number,
): Promise<Cost> {
  const { firstRequestAt } = await responder.until(({ requests }) => requests > 0);
  async function sampleAt(second: number) {
    await pause((startedAt ?? firstRequestAt) + second * 1000 - Date.now());
    return { ...await responder.counts(), cpu: cpuSeconds(pid), at: performance.now() / 1000 };
  }
  const first = await sampleAt(WARM_UP_SECONDS);
  const last = await sampleAt(seconds - LAST_SECONDS);
  const cpu = last.cpu - first.cpu;
  return {
    requestsPerCpuSecond: (last.requests - first.requests) / cpu,
    microsPerToken: 1e6 * cpu / (last.tokens - first.tokens),
    tokensPerSecond: (last.tokens - first.tokens) / (last.at - first.at),
    busyPercent: 100 * cpu / (last.at - first.at),
  };
}

/** A body up to its output length. wrk and k6 repeat this one, which spares them building prompts. */
function openingOf({ api, inputTokens }: Work): string {
  const content = Array(inputTokens).fill("token").join(" ");
  return JSON.stringify({
    model: "bench",
    stream: true,
    stream_options: { include_usage: true },
    ignore_eos: true,
    ...api === "chat" ? { messages: [{ role: "user", content }] } : { prompt: content },
    max_tokens: 0,
  }).slice(0, -"0}".length);
}

async function runScript(
  load: ClosedLoop,
  program: string,
  script: string,
  args: (scriptFile: string) => string[],
): Promise<Cost> {
  await using folder = await testFolder();
  const file = await folder.write("script", script);
  await using client = await startOn("measured", () => new TestProcess(program, args(file)));
  const cost = await costOf(client.pid, load);
  const { code, stdout, stderr } = await client.exited;
  assert.ok(code === 0 && !/Socket errors|Non-2xx/.test(stdout), stdout + stderr);
  return cost;
}

export function runWrk(load: ClosedLoop): Promise<Cost> {
  const { min, max } = load.outputTokens;
  const script = `
    wrk.method = "POST"
    wrk.headers["content-type"] = "application/json"
    local function body() return [==[${
    openingOf(load)
  }]==] .. math.random(${min}, ${max}) .. "}" end
    wrk.body = body()
    if ${min} < ${max} then request = function() return wrk.format(nil, nil, nil, body()) end end`;
  const flags = ["-t1", `-c${load.connections}`, `-d${load.seconds + 1}`, "--timeout=60"];
  const url = completionUrl(load.url, load.api);
  return runScript(load, "wrk", script, (file) => [...flags, "-s", file, url]);
}

export function runK6(load: ClosedLoop): Promise<Cost> {
  const { min, max } = load.outputTokens;
  const url = completionUrl(load.url, load.api);
  const options = {
    vus: load.connections,
    duration: `${load.seconds}s`,
    discardResponseBodies: true,
    thresholds: { http_req_failed: ["rate==0"] },
  };
  const script = `
    import http from "k6/http";
    export const options = ${JSON.stringify(options)};
    const opening = ${JSON.stringify(openingOf(load))};
    const body = () => opening + Math.round(${min} + Math.random() * ${max - min}) + "}";
    const params = { headers: { "content-type": "application/json" } };
    export default () => void http.post("${url}", body(), params);`;
  const flags = ["--quiet", "--no-usage-report", "--address=127.0.0.1:0"];
  return runScript(load, "k6", script, (file) => ["run", ...flags, file]);
}

export async function runTokenfleet(
  load: ClosedLoop,
  {
    transport = "socket",
    timestamps = "auto",
    per_request = false,
    api_key = "",
    rate = 0,
    mix = false,
  } = {},
): Promise<Cost & { report: Report }> {
  const isSecure = load.url.startsWith("https:");
  await using fleet = await startFleet();
  const duration = load.seconds;
  const shape = rate > 0
    ? { stages: [{ rate, duration }] }
    : { type: "concurrent", stages: [{ concurrency_level: load.connections, duration }] };
  const plan = planOf(load, { ...shape, transport, timestamps }, {
    request_lifecycle: { per_request },
  });
  const trust = isSecure ? { ca_path: (await certificates()).caFile } : {};
  await using run = await fleet.start({
    ...plan,
    ...mix && { workloads: [{ name: "a", share: 7 }, { name: "b", share: 3 }] },
    server: { ...plan.server as object, ...trust, ...api_key && { api_key } },
  });
  if (load.paced) await Promise.all([fleet.nats.pid, run.process.pid].map(giveWay));
  const [cost, report] = await Promise.all([
    costOf(fleet.agentPids[0]!, load),
    flawlessReport(run, load),
  ]);
  const isStamped = transport === "socket" && timestamps === "auto";
  assert.equal(
    report.agents[0]!.timestamps,
    isStamped ? "kernel" : "user",
    report.agents[0]!.timestamps_reason ?? "",
  );
  const { requests, tokens } = await load.responder.counts();
  assert.deepEqual([report.summary.requests.succeeded, report.summary.tokens.output ?? 0], [
    requests,
    tokens,
  ]);
  return { ...cost, report };
}
