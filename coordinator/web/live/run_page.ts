import type { Hono } from "hono";
import { markup } from "../../page/elements/markup.ts";
import { type Page, viewPage } from "../../page/page.ts";
import { sendPage } from "../http/reply.ts";
import { MAX_LABEL_LENGTH, pathOfRun, runAt, type Runs, watch } from "../runs/routes.ts";
import type { ShownRun } from "../runs/shown_run.ts";

const LIVE_SCRIPT = new URL("browser/live.ts", import.meta.url);

export function runPage(run: ShownRun, hasList: boolean): Page {
  const view = run.view();
  const link = hasList && markup`<a href="/">All runs</a>`;
  if (view.final) {
    const file = run.report &&
      markup`<a href="/api${
        pathOfRun(run.status().id)
      }/report" download="report.json">report.json</a>`;
    return viewPage(view, { controls: [file, link] });
  }
  const controls = markup`<span id="notice" class="note" role="status"></span>${link}
<form id="mark"><input name="label" aria-label="A label for the timeline" placeholder="scaled to 4"
maxlength="${MAX_LABEL_LENGTH}" autocomplete="off" required> <button>Mark</button></form>
<button id="stop" class="bad" data-run="${pathOfRun(run.status().id)}">Stop the run</button>`;
  return viewPage(view, { controls, liveScript: LIVE_SCRIPT });
}

export function addRunPages(app: Hono, runs: Runs, hasList: boolean): void {
  app.get("/runs/:id", async (context) => {
    return sendPage(context, runPage(await runAt(context, runs), hasList));
  });
  app.get("/runs/:id/views", async (context) => {
    const run = await runAt(context, runs);
    return watch(context, run, () => run.view());
  });
}
