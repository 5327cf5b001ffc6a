import { Buffer } from "node:buffer";
import type { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import type { BrokerSettings } from "../../shared/bus/broker_settings.ts";
import { atMost } from "../../shared/clock.ts";
import { InputError, messageOf } from "../../shared/errors.ts";
import { cannotListen, type ListenAddress, urlOf } from "../../shared/process/monitoring.ts";
import type { StopSignal } from "../../shared/process/signals.ts";
import { decode, decoderFor } from "../io/encoding.ts";
import type { Run, RunOutcome } from "../run/run.ts";
import { createApp } from "./app.ts";
import { navigation } from "./console/navigation.ts";
import { addConsolePages } from "./console/pages.ts";
import { Access, WRONG_TYPE } from "./http/access.ts";
import { sendPage } from "./http/reply.ts";
import { LiveRun } from "./live/live_run.ts";
import { runPage } from "./live/run_page.ts";
import { Watchers } from "./live/watchers.ts";
import { pathOfRun } from "./runs/routes.ts";
import type { Limits } from "./service/confine.ts";
import { Service } from "./service/service.ts";

const PLAN_TYPES = /^(application\/(json|yaml|x-yaml)|text\/yaml)\s*(;|$)/i;
/** How long watchers get to take in the verdict. */
const FAREWELL_MS = 3000;

/** A body is some file as it was saved, so it is decoded as a plan's file is. */
async function planText(body: ArrayBuffer): Promise<string> {
  try {
    const bytes = Buffer.from(body);
    const decoder = await decoderFor(bytes);
    return decode(decoder, bytes, true).replace(/^\ufeff/, "").replace(/\r\n?/g, "\n");
  } catch (error) {
    throw new InputError(`plan: ${messageOf(error)}`);
  }
}

function listen(address: ListenAddress, app: Hono): AsyncDisposable {
  const onListen = ({ port }: Deno.NetAddr): void =>
    console.error(`Dashboard: ${urlOf({ ...address, port })}`);
  try {
    const server = Deno.serve({ ...address, onListen }, app.fetch);
    return { [Symbol.asyncDispose]: async () => void await atMost(FAREWELL_MS, server.shutdown()) };
  } catch (error) {
    throw cannotListen("--web", address, error);
  }
}

/** Does what `run.execute` does, with a dashboard for as long as that takes. */
export async function executeWithDashboard(run: Run, address: ListenAddress): Promise<RunOutcome> {
  const live = new LiveRun(run.id, run);
  const find = (id: string): Promise<LiveRun | null> =>
    Promise.resolve(id === live.id ? live : null);
  const site = { watchers: new Watchers() };
  const app = createApp(new Access(address, Deno.env.get), { latest: live, find }, site);
  app.get("/", async (context) => sendPage(context, await runPage(live, site)));
  app.get("/api/runs", (context) => context.json([live.status()]));
  await using _server = listen(address, app);
  await using _farewell = site.watchers;
  return await live.execute();
}

/** Takes plans until `stopped` resolves, then ends any live run with that signal. */
export async function serveRuns(
  address: ListenAddress,
  { limits, broker }: { limits: Limits; broker: BrokerSettings | null },
  stopped: Promise<StopSignal>,
): Promise<void> {
  const service = new Service(limits, broker);
  const app = createApp(new Access(address, Deno.env.get), service, { navigation: navigation() });
  addConsolePages(app);
  app.get("/api/agents", async (context) => context.json(await service.agents()));
  app.get("/api/runs", async (context) => context.json(await service.list()));
  app.post("/api/runs", async (context) => {
    if (!PLAN_TYPES.test(context.req.header("content-type") ?? "")) {
      throw new HTTPException(415, { message: WRONG_TYPE });
    }
    const live = await service.submit(await planText(await context.req.arrayBuffer()));
    return context.json(live.status(), 201, { location: `/api${pathOfRun(live.id)}` });
  });
  await using _server = listen(address, app);
  await service.close(await stopped);
}
