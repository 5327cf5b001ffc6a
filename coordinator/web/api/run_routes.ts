import type { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { InputError } from "../../../shared/errors.ts";
import { MAX_LABEL_LENGTH, runAt, type Runs, watch } from "../runs/routes.ts";

const markSchema = z.object({ label: z.string().trim().min(1).max(MAX_LABEL_LENGTH) });

function labelIn(body: string): string {
  try {
    return markSchema.parse(JSON.parse(body)).label;
  } catch {
    throw new InputError(
      `Send JSON such as {"label": "scaled to 4"}, with 1 to ${MAX_LABEL_LENGTH} characters.`,
    );
  }
}

/** What can be asked of one run, under `--web` and `serve` alike. */
export function addRunRoutes(app: Hono, runs: Runs): void {
  app.get("/api/runs/:id", async (context) => context.json((await runAt(context, runs)).status()));
  app.get("/api/runs/:id/events", async (context) => {
    const run = await runAt(context, runs);
    return watch(context, run, () => run.status());
  });
  app.get("/api/runs/:id/report", async (context) => {
    const { report, ended } = await runAt(context, runs);
    if (report !== null) return context.json(report as object);
    throw ended.aborted
      ? new HTTPException(404, { message: "The run ended without a report." })
      : new HTTPException(409, { message: "The run is still going." });
  });
  app.post("/api/runs/:id/stop", async (context) => {
    const run = await runAt(context, runs);
    run.stop();
    return context.json(run.status(), run.ended.aborted ? 200 : 202);
  });
  app.post("/api/runs/:id/mark", async (context) => {
    const run = await runAt(context, runs);
    const label = labelIn(await context.req.text());
    if (run.ended.aborted) throw new HTTPException(409, { message: "The run has ended." });
    return context.json({ label, time: run.mark(label) }, 201);
  });
}
