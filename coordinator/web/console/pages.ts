import type { Hono } from "hono";
import { NO_TIME } from "../../page/elements/chart.ts";
import { badge, type Content, heading, markup, table } from "../../page/elements/markup.ts";
import { type Page, viewPage } from "../../page/page.ts";
import { formatStart } from "../../page/view.ts";
import { ABSENT, formatNumber } from "../../report/numbers.ts";
import { sendPage } from "../http/reply.ts";
import { pathOfRun } from "../runs/routes.ts";
import type { RunStatus } from "../runs/shown_run.ts";
import type { Service } from "../service/service.ts";

const CURL_FLAGS = "-H 'Content-Type: application/yaml' --data-binary @plan.yaml";

function stateBadge({ state, headline }: RunStatus): Content {
  if (headline !== null) return badge(headline.word, headline.tone);
  return state === "failed" ? badge("no report", "bad") : badge(state, "plain");
}

export function listPage(runs: readonly RunStatus[], origin: string): Page {
  const list = table<RunStatus>("Runs", [
    { title: "Run", words: true, cell: ({ id }) => markup`<a href="${pathOfRun(id)}">${id}</a>` },
    { title: "Result", words: true, cell: (run) => [stateBadge(run), run.message] },
    { title: "Model", words: true, cell: ({ model }) => model ?? ABSENT },
    { title: "Succeeded", cell: ({ succeeded }) => formatNumber(succeeded) },
    { title: "Failed", cell: ({ failed }) => formatNumber(failed) },
    { title: "Started", cell: ({ started_at }) => started_at ? formatStart(started_at) : ABSENT },
  ], runs);
  const body = markup`<h1>Runs</h1>${runs.length > 0 ? list : markup`<p class="note">None yet.</p>`}
${heading("Start one")}<div class="card"><code>curl ${origin}/api/runs ${CURL_FLAGS}</code></div>`;
  const parts = { runs: String(body) };
  return viewPage({ title: "Runs · tokenfleet", parts, charts: [], time: NO_TIME, final: true });
}

export function addConsolePages(app: Hono, service: Service): void {
  app.get("/", async (context) => {
    return sendPage(context, listPage(await service.list(), new URL(context.req.url).origin));
  });
}
