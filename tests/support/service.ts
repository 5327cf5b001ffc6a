import assert from "node:assert/strict";
import { join } from "node:path";
import { buildReport } from "../../coordinator/judge/build_report.ts";
import { writeReport } from "../../coordinator/store/write.ts";
import { Access } from "../../coordinator/web/http/access.ts";
import { serviceApp } from "../../coordinator/web/server.ts";
import { Service } from "../../coordinator/web/service/service.ts";
import { type SampleOptions, sampleRun } from "./sample_run.ts";
import { tokenizerFolder } from "./tokenizers.ts";

/** What `serve` answers with, in this process and without a port. */
export function openService(reports: string, token?: string) {
  const data = [Deno.realPathSync(tokenizerFolder("gpt2"))];
  const service = new Service({ reports, data, origins: [], maxLocalAgents: 4 }, null);
  const app = serviceApp(service, new Access({ hostname: "127.0.0.1", port: 0 }, () => token));
  const get = async (path: string, headers = {}) => await app.request(path, { headers });
  async function json(path: string) {
    const reply = await get(path);
    assert.equal(reply.status, 200, await reply.clone().text());
    return await reply.json();
  }
  async function post(path: string, given: string | object = "", headers = {}) {
    const reply = await app.request(path, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: typeof given === "string" ? given : JSON.stringify(given),
    });
    return { code: reply.status, body: await reply.json() };
  }
  return {
    app,
    get,
    json,
    post,
    /** Returns the run's address in the API. */
    async start(plan: string | object, headers = {}) {
      const { code, body } = await post("/api/runs", plan, headers);
      assert.equal(code, 201, body.error);
      return `/api/runs/${body.id}`;
    },
    async endOf(run: string) {
      const events = await (await get(`${run}/events`)).text();
      return JSON.parse(events.match(/event: end\ndata: (.*)\n\n$/)![1]!);
    },
    async [Symbol.asyncDispose]() {
      await service.close("SIGTERM");
      await service[Symbol.asyncDispose]();
    },
  };
}

export function sampleReport(options: SampleOptions = {}) {
  return buildReport(sampleRun({ stages: 1, duration: 5, agents: 1, ...options }));
}

export async function storeReport(reports: string, id: string, report = sampleReport()) {
  await Deno.mkdir(join(reports, id), { recursive: true });
  await writeReport(join(reports, id, "report.json"), report);
}
