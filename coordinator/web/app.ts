import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { InputError, UserError } from "../../shared/errors.ts";
import { METRICS_CONTENT_TYPE } from "../../shared/process/monitoring.ts";
import { coordinatorMetrics } from "./api/metrics.ts";
import { addRunRoutes } from "./api/run_routes.ts";
import { errorPage, loginPage } from "./console/refusal_pages.ts";
import { type Access, LOGIN_PATH } from "./http/access.ts";
import { INTERNAL_ERROR, sendPage } from "./http/reply.ts";
import type { LiveRun } from "./live/live_run.ts";
import { addRunPages, type Site } from "./live/run_page.ts";
import type { Runs } from "./runs/routes.ts";
import { RefusedPlan } from "./service/problems.ts";

const MAX_BODY_BYTES = 1_000_000;
const HEADERS = {
  "cache-control": "no-store",
  "cross-origin-resource-policy": "same-origin",
  "cross-origin-opener-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

function asHttp(error: Error): HTTPException {
  if (error instanceof HTTPException) return error;
  const { message } = error;
  if (error instanceof UserError) {
    return new HTTPException(error instanceof InputError ? 400 : 502, { message });
  }
  console.error(error);
  return new HTTPException(500, { message: INTERNAL_ERROR });
}

/** A browser gets a page, and a program JSON. */
function refusal(error: Error, context: Context, hasList: boolean): Response {
  const { status, message } = asHttp(error);
  if (status === 401) context.header("www-authenticate", "Bearer");
  if (!context.req.header("accept")?.includes("text/html")) {
    const problems = error instanceof RefusedPlan ? error.problems : undefined;
    return context.json({ error: message, problems }, status);
  }
  if (status !== 401) return sendPage(context, errorPage(status, message, hasList), status);
  const { pathname, search } = new URL(context.req.url);
  const next = pathname + search;
  // A browser that follows a link would log a 401 as an error.
  if (context.req.header("sec-fetch-mode") === "navigate" && context.req.method === "GET") {
    return context.redirect(`${LOGIN_PATH}?${new URLSearchParams({ next })}`, 303);
  }
  return sendPage(context, loginPage(false, next, hasList), status);
}

/** Only an address of this site: a browser reads "//host" and "/\host" as another's. */
function ownAddress(next: string | null): string {
  return next !== null && /^\/(?![/\\])[!-~]*$/.test(next) ? next : "/";
}

/** What a run's `--web` and `serve` have in common. Each adds its own `/` and list of runs. */
export function createApp(
  access: Access,
  runs: Runs & { readonly latest: LiveRun | null },
  site: Site,
): Hono {
  const app = new Hono();
  const hasList = site.navigation !== undefined;
  app.onError((error, context) => refusal(error, context, hasList));
  app.notFound((context) =>
    refusal(new HTTPException(404, { message: "No such address." }), context, hasList)
  );
  app.use((context, next) => {
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
    return next();
  });
  app.get("/healthz", (context) => context.text("ok\n"));
  app.use(access.guard);
  app.use(bodyLimit({
    maxSize: MAX_BODY_BYTES,
    onError: (context) => context.json({ error: "The body is over 1 MB." }, 413),
  }));
  app.get(LOGIN_PATH, (context) => {
    const next = ownAddress(context.req.query("next") ?? null);
    if (access.admits(context)) return context.redirect(next, 303);
    return sendPage(context, loginPage(false, next, hasList));
  });
  app.post(LOGIN_PATH, async (context) => {
    const form = new URLSearchParams(await context.req.text());
    const next = ownAddress(form.get("next"));
    if (access.signIn(context, form.get("token") ?? "")) return context.redirect(next, 303);
    return sendPage(context, loginPage(true, next, hasList), 401);
  });
  app.get("/metrics", (context) => {
    context.header("content-type", METRICS_CONTENT_TYPE);
    return context.body(coordinatorMetrics(runs.latest));
  });
  addRunRoutes(app, runs);
  addRunPages(app, runs, site);
  return app;
}
