import type { Hono } from "hono";
import type { BrokerSettings } from "../../shared/bus/broker_settings.ts";
import { atMost } from "../../shared/clock.ts";
import { cannotListen, type ListenAddress, urlOf } from "../../shared/process/monitoring.ts";
import type { StopSignal } from "../../shared/process/signals.ts";
import type { Run, RunOutcome } from "../run/run.ts";
import { addServiceRoutes } from "./api/service_routes.ts";
import { createApp } from "./app.ts";
import { navigation } from "./console/navigation.ts";
import { addConsolePages } from "./console/pages.ts";
import { Access, hasValidHost } from "./http/access.ts";
import { sendPage } from "./http/reply.ts";
import { LiveRun } from "./live/live_run.ts";
import { runPage } from "./live/run_page.ts";
import { Watchers } from "./live/watchers.ts";
import { noReport } from "./runs/routes.ts";
import type { Limits } from "./service/confine.ts";
import { Service } from "./service/service.ts";

/** How long watchers get to take in the verdict. */
const FAREWELL_MS = 3000;

function listen(address: ListenAddress, app: Hono): AsyncDisposable {
  const onListen = ({ port }: Deno.NetAddr): void =>
    console.error(`Dashboard: ${urlOf({ ...address, port })}`);
  const answer = (request: Request): Response | Promise<Response> =>
    hasValidHost(request)
      ? app.fetch(request)
      : Response.json({ error: "The Host header is not a host." }, { status: 400 });
  try {
    const server = Deno.serve({ ...address, onListen }, answer);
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
  const reportOf = (): Promise<string> =>
    live.report ? Promise.resolve(JSON.stringify(live.report)) : Promise.reject(noReport());
  const site = { watchers: new Watchers() };
  const app = createApp(new Access(address, Deno.env.get), { latest: live, find, reportOf }, site);
  app.get("/", async (context) => sendPage(context, await runPage(live, site)));
  app.get("/api/runs", (context) => context.json([live.status()]));
  await using _server = listen(address, app);
  await using _farewell = site.watchers;
  return await live.execute();
}

export function serviceApp(service: Service, access: Access): Hono {
  const app = createApp(access, service, { navigation: navigation() });
  addConsolePages(app);
  addServiceRoutes(app, service, access);
  return app;
}

/** Takes plans until `stopped` resolves, then ends any live run with that signal. */
export async function serveRuns(
  address: ListenAddress,
  { limits, broker }: { limits: Limits; broker: BrokerSettings | null },
  stopped: Promise<StopSignal>,
): Promise<void> {
  const access = new Access(address, Deno.env.get);
  await using service = new Service(limits, broker);
  await using _server = listen(address, serviceApp(service, access));
  // So that the reports are read by the time that someone opens the list.
  service.list({ limit: 0 }).catch(console.error);
  await service.close(await stopped);
}
