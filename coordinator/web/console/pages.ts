import type { Hono } from "hono";
import { markup } from "../../page/elements/markup.ts";
import type { Page } from "../../page/page.ts";
import { sendPage } from "../http/reply.ts";
import { consolePage } from "./frame.ts";
import { newRunPage } from "./new_run_page.ts";
import { runsPage } from "./runs_page.ts";

function fleetPage(): Page {
  const body = markup`<div class="title"><h1>Fleet</h1></div>
<div id="fleet"><p class="note">Looking for agents…</p></div>`;
  return consolePage("Fleet", body, ["browser/fleet.ts"]);
}

/** The pages hold no data: their scripts get it from the API, as any other program would. */
export function addConsolePages(app: Hono): void {
  const pages = { "/": runsPage, "/new": newRunPage, "/fleet": fleetPage };
  for (const [path, make] of Object.entries(pages)) {
    let page: Page | undefined;
    app.get(path, (context) => sendPage(context, page ??= make()));
  }
}
