import { NO_TIME } from "../page/elements/chart.ts";
import { badge, type Content, heading, markup, table } from "../page/elements/markup.ts";
import { type Page, plainPage, viewPage } from "../page/page.ts";
import { banner, formatStart } from "../page/view.ts";
import { ABSENT, formatNumber } from "../report/numbers.ts";
import { LOGIN_PATH } from "./access.ts";
import type { RunStatus, ShownRun } from "./shown_run.ts";

export const MAX_LABEL_LENGTH = 200;
const CURL_FLAGS = "-H 'Content-Type: application/yaml' --data-binary @plan.yaml";
const LIVE_SCRIPT = new URL("browser/live.ts", import.meta.url);

export function pathOfRun(id: string): string {
  return `/runs/${encodeURIComponent(id)}`;
}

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

export function loginPage(wasWrong: boolean): Page {
  const sentence = wasWrong ? "That is not the token." : "This dashboard needs its token.";
  const extra = markup`<form method="post" action="${LOGIN_PATH}">
<input name="user" value="tokenfleet" autocomplete="username" hidden><label>TOKENFLEET_WEB_TOKEN
<input name="token" type="password" autocomplete="current-password" required autofocus></label> <button>Sign in</button></form>`;
  const body = banner({ word: "locked", tone: wasWrong ? "bad" : "plain", sentence, extra });
  return plainPage("Sign in · tokenfleet", String(body), { allow: ["form-action"] });
}
