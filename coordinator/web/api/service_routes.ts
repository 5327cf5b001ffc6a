// The routes that `serve` has beyond those of a single run.
import type { Context, Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { isMap } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import { VERSION } from "../../../shared/version.ts";
import { MAX_SUBJECTS } from "../../compare/limits.ts";
import { viewPage } from "../../page/page.ts";
import { navigation } from "../console/navigation.ts";
import { type Access, WRONG_TYPE } from "../http/access.ts";
import { sendJsonText, sendPage } from "../http/reply.ts";
import { pathOfRun } from "../runs/routes.ts";
import { listQuerySchema } from "../service/listing.ts";
import type { PlanBody } from "../service/planning.ts";
import type { Service } from "../service/service.ts";
import { KEY_HEADER } from "../service/submitted.ts";
import type { CompareQuery } from "../stored/archive.ts";

const PLAN_TYPES = /^(application\/(json|yaml|x-yaml)|text\/yaml)\s*(;|$)/i;
/** A form has a dozen short fields, and is parsed on the main thread. */
const MAX_FORM_LENGTH = 64_000;

const flag = z.stringbool("must be true or false").default(false);

/** A parameter that is empty, as a form's field may be, counts as absent. */
function queryOf<Query>({ req }: Context, schema: z.ZodType<Query>): Query {
  const given = Object.entries(req.query()).filter(([, value]) => value !== "");
  const { data, error } = schema.safeParse(Object.fromEntries(given));
  if (!error) return data;
  throw new InputError(
    error.issues.map(({ path, message }) => `${path.join()} ${message}.`).join(" "),
  );
}

async function planBody({ req }: Context): Promise<PlanBody> {
  if (!PLAN_TYPES.test(req.header("content-type") ?? "")) {
    throw new HTTPException(415, { message: WRONG_TYPE });
  }
  return { bytes: new Uint8Array(await req.arrayBuffer()), apiKey: req.header(KEY_HEADER) };
}

async function formIn({ req }: Context): Promise<Record<string, unknown>> {
  const text = await req.text();
  const form: unknown = text.length <= MAX_FORM_LENGTH && await req.json().catch((): null => null);
  const isFlat = (value: unknown): boolean => typeof value !== "object" || value === null;
  const isField = (value: unknown): boolean => isFlat(value) || Object.values(value!).every(isFlat);
  if (isMap(form) && Object.values(form).every(isField)) return form;
  throw new InputError(
    'Send the form as JSON, such as {"url": "http://localhost:8000", "rate": 5}.',
  );
}

function comparedIn(context: Context): CompareQuery {
  const ids = context.req.queries("run") ?? [];
  if (ids.length < 2 || ids.length > MAX_SUBJECTS) {
    throw new InputError(`Name 2 to ${MAX_SUBJECTS} runs to compare, as in ?run=A&run=B.`);
  }
  const { strict } = queryOf(context, z.object({ strict: flag }));
  return { ids, strict, maxRegression: context.req.queries("max_regression") ?? [] };
}

function addPlanRoutes(app: Hono, service: Service): void {
  app.post("/api/runs", async (context) => {
    const { queue } = queryOf(context, z.object({ queue: flag }));
    const status = (await service.submit(await planBody(context), queue)).status();
    const location = `/api${pathOfRun(status.id)}`;
    return context.json(status, status.state === "queued" ? 202 : 201, { location });
  });
  app.post("/api/check", async (context) => {
    const { offline } = queryOf(context, z.object({ offline: flag }));
    const body = await planBody(context);
    return context.json(await (offline ? service.validate(body) : service.check(body)));
  });
  app.post("/api/plans", async (context) => {
    return context.json({ plan: await service.planner.planOfForm(await formIn(context)) });
  });
  app.get("/api/examples", async (context) => {
    const examples = await service.planner.examples();
    return context.json(examples.map(({ name, description }) => ({ name, description })));
  });
  app.get("/api/examples/:name", async (context) => {
    const name = context.req.param("name");
    const example = (await service.planner.examples()).find((one) => one.name === name);
    if (example) return context.json({ ...example, secrets: [] });
    throw new HTTPException(404, { message: "No example of that name can run here." });
  });
  app.get("/api/runs/:id/plan", async (context) => {
    return context.json(await service.planOf(context.req.param("id")));
  });
}

export function addServiceRoutes(app: Hono, service: Service, access: Access): void {
  addPlanRoutes(app, service);
  app.get("/api/service", (context) =>
    context.json({
      version: VERSION,
      broker: service.broker !== null,
      allowed_targets: service.limits.origins,
      needs_token: access.needsToken,
    }));
  app.get("/api/agents", async (context) => context.json(await service.agents()));
  app.get("/api/runs", async (context) => {
    const { runs, total } = await service.list(queryOf(context, listQuerySchema));
    return context.json(runs, 200, { "x-total-count": String(total) });
  });
  app.get("/api/compare", async (context) => {
    return sendJsonText(
      context,
      await service.archive.comparison(comparedIn(context)),
    );
  });
  app.get("/compare", async (context) => {
    const view = await service.archive.comparisonView(comparedIn(context));
    return sendPage(context, viewPage(view, { controls: navigation() }));
  });
}
