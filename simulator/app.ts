import { Hono } from "hono";
import { z } from "zod";
import { InputError, messageOf } from "../shared/errors.ts";
import { admit, admitPooling, readRequest } from "./admission.ts";
import type { GeneratingApi } from "./apis/api.ts";
import { chat, completions } from "./apis/choices.ts";
import { messages } from "./apis/messages.ts";
import { POOLING_APIS } from "./apis/pooling.ts";
import { responses } from "./apis/responses.ts";
import type { Engine } from "./core/engine.ts";
import { type App, type Exchange, TAKEN_OVER } from "./core/http.ts";
import { metricsResponse } from "./core/metrics.ts";
import { parseOrRefuse, Refusal } from "./core/refusal.ts";
import type { DialectName } from "./core/settings.ts";
import type { Dialect } from "./dialects/dialect.ts";
import { dynamo } from "./dialects/dynamo.ts";
import { llamacpp } from "./dialects/llamacpp.ts";
import { ollama } from "./dialects/ollama.ts";
import { openai } from "./dialects/openai.ts";
import { sglang } from "./dialects/sglang.ts";
import { tgi } from "./dialects/tgi.ts";
import { trtllm } from "./dialects/trtllm.ts";
import { vllm } from "./dialects/vllm.ts";
import { checkKey, refusalResponse, unauthorized } from "./refusals.ts";
import { serve } from "./serve.ts";

const DIALECTS: Record<DialectName, Dialect> = {
  vllm,
  sglang,
  tgi,
  llamacpp,
  ollama,
  trtllm,
  dynamo,
  openai,
};
const GENERATING_APIS: readonly GeneratingApi[] = [completions, chat, responses, messages];
const TOKENIZING_PATH = /(tokenize|\/apply-template|\/(input|count)_tokens)$/;
const pauseSchema = z.object({ ms: z.number().min(0).max(3_600_000) });

function notFound(): Response {
  return Response.json({ detail: "Not Found" }, { status: 404 });
}

/** Counts a call to a tokenizing route, delays it, and returns its fault's reply if one is set. */
async function hinderTokenizing(
  { log, settings }: Engine,
  dialect: Dialect,
  { outgoing }: Exchange,
): Promise<Response | null> {
  log.beginTokenizing();
  outgoing.once("close", () => log.endTokenizing());
  if (settings.tokenizeDelayMs > 0) {
    await new Promise((resolve) => {
      const timer = setTimeout(resolve, settings.tokenizeDelayMs);
      outgoing.once("close", () => clearTimeout(timer));
    });
  }
  switch (settings.tokenizeFault) {
    case "missing":
      return notFound();
    case "unauthorized":
      return unauthorized(dialect);
    case "unavailable":
      return refusalResponse(dialect, new Refusal(503, "Simulated failure"));
    case "hang":
      return TAKEN_OVER;
    case null:
      return null;
  }
}

/** Lets another process change settings or pause the work. */
function addControlRoutes(app: App, engine: Engine): void {
  app.use("/simulator/*", async ({ env: { headers } }, next) => {
    const { apiKey } = engine.settings;
    // Only a browser sends `origin`, and no web page has business here.
    if (headers.origin || (apiKey !== null && headers.authorization !== `Bearer ${apiKey}`)) {
      throw new Refusal(403, "Forbidden");
    }
    await next();
  });
  app.post("/simulator/settings", (context) => {
    engine.configure(context.env.body);
    return context.json({});
  });
  app.post("/simulator/pause", (context) => {
    engine.clock.pause(parseOrRefuse(pauseSchema, context.env.body).ms);
    return context.json({});
  });
}

function addDialectRoutes(app: App, engine: Engine, dialect: Dialect): void {
  const { get, post = {}, metrics, serverHeader } = dialect;
  app.use(({ env }, next) => {
    if (serverHeader) env.outgoing.setHeader("server", serverHeader);
    return next();
  });
  if (metrics) app.get("/metrics", () => metricsResponse(metrics(engine)));
  for (const [path, answer] of Object.entries(get)) {
    app.get(path, (context) => {
      const body = answer(engine);
      return typeof body === "string" ? context.text(body) : Response.json(body);
    });
  }
  for (const [path, answer] of Object.entries(post)) {
    app.post(path, ({ env }) => Response.json(answer(env.body, engine)));
  }
}

export function createApp(engine: Engine): App {
  const dialect = DIALECTS[engine.settings.dialect];
  const app: App = new Hono();
  // The routes of the load come first, since they keep their own log and check their own key.
  for (const api of GENERATING_APIS.filter((it) => it.servedBy(dialect, it.path))) {
    app.post(
      api.path,
      ({ env }) =>
        serve(engine, dialect, api.path, env, (record) => admit(engine, dialect, api, record), api),
    );
  }
  for (const api of POOLING_APIS.filter((it) => !it.lackedBy.includes(engine.settings.dialect))) {
    for (const path of api.paths) {
      app.post(
        path,
        ({ env }) =>
          serve(engine, dialect, path, env, (record) => admitPooling(engine, dialect, api, record)),
      );
    }
  }
  app.use(async ({ req: { method, path }, env }, next) => {
    const { headers, body } = env;
    if (engine.settings.log) engine.log.calls.push({ method, path, headers, body });
    const fault = TOKENIZING_PATH.test(path) ? await hinderTokenizing(engine, dialect, env) : null;
    return fault ?? checkKey(engine, dialect, path, env) ?? await next();
  });
  addControlRoutes(app, engine);
  addDialectRoutes(app, engine, dialect);
  for (const api of GENERATING_APIS) {
    const path = api.countPath;
    if (!path || !api.servedBy(dialect, path)) continue;
    app.post(path, ({ env }) => {
      const { prompt } = readRequest(engine, dialect, api, { ...env, path });
      return Response.json({ input_tokens: prompt.ids.length });
    });
  }
  // Real Ollama and OpenAI have no such route, but whoever starts a simulator needs one to wait on.
  app.get("/health", (context) => context.body(null));
  app.notFound(notFound);
  app.onError((error) => {
    if (error instanceof Refusal) return refusalResponse(dialect, error);
    const status = error instanceof InputError ? 400 : 500;
    return refusalResponse(dialect, new Refusal(status, messageOf(error)));
  });
  return app;
}
