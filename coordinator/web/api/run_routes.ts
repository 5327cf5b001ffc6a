import type { Hono } from "hono";
import { HTTPException } from "hono/http-exception";
import { z } from "zod";
import { InputError } from "../../../shared/errors.ts";
import { sendJsonText } from "../http/reply.ts";
import { filesIn, openRunFile } from "../runs/files.ts";
import { MAX_LABEL_LENGTH, runAt, type Runs, watch } from "../runs/routes.ts";
import type { ShownRun } from "../runs/shown_run.ts";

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

function requireOwn(run: ShownRun): void {
  if (run.status().can_stop) return;
  const message = "The run was started from a command line, and can be controlled only there.";
  throw new HTTPException(409, { message });
}

/** Saved and never shown, so that no stored page runs with this site's session. */
function attachment(name: string): Record<string, string> {
  const encoded = encodeURIComponent(name).replace(/['()*]/g, "_");
  return {
    "content-type": "application/octet-stream",
    "content-disposition": `attachment; filename="${encoded}"; filename*=UTF-8''${encoded}`,
    "content-security-policy": "sandbox",
  };
}

/** What can be asked of one run, under `--web` and `serve` alike. */
export function addRunRoutes(app: Hono, runs: Runs): void {
  app.get("/api/runs/:id", async (context) => context.json((await runAt(context, runs)).status()));
  app.get("/api/runs/:id/events", async (context) => {
    const run = await runAt(context, runs);
    return watch(context, run, () => run.status());
  });
  app.get("/api/runs/:id/report", async (context) => {
    const run = await runAt(context, runs);
    if (!run.ended.aborted) throw new HTTPException(409, { message: "The run is still going." });
    return sendJsonText(context, await runs.reportOf(run.status().id));
  });
  app.get("/api/runs/:id/files", async (context) => {
    const { folder } = (await runAt(context, runs)).status();
    return context.json(folder === null ? [] : await filesIn(folder));
  });
  app.get("/api/runs/:id/files/:name", async (context) => {
    const [{ folder }, name] = [(await runAt(context, runs)).status(), context.req.param("name")];
    const file = folder === null ? null : await openRunFile(folder, name);
    if (file === null) throw new HTTPException(404, { message: "The run has no such file." });
    // Hono answers HEAD by dropping the body, which would leave the file open.
    if (context.req.raw.method === "HEAD") file.close();
    const headers = attachment(name);
    return context.req.raw.method === "HEAD"
      ? context.body(null, 200, headers)
      : context.body(file.readable, 200, headers);
  });
  app.post("/api/runs/:id/stop", async (context) => {
    const run = await runAt(context, runs);
    if (!run.ended.aborted) requireOwn(run);
    run.stop();
    return context.json(run.status(), run.ended.aborted ? 200 : 202);
  });
  app.post("/api/runs/:id/mark", async (context) => {
    const run = await runAt(context, runs);
    const label = labelIn(await context.req.text());
    if (run.ended.aborted) throw new HTTPException(409, { message: "The run has ended." });
    requireOwn(run);
    return context.json({ label, time: run.mark(label) }, 201);
  });
}
