import { markup } from "../../page/elements/markup.ts";
import type { Page } from "../../page/page.ts";
import { consolePage, field } from "./frame.ts";

export function runsPage(): Page {
  const [search, date] = [markup`type="search"`, markup`type="date"`];
  const body = markup`<div class="title"><h1>Runs</h1>
<a class="button primary" href="/new">Start a run</a></div>
<p class="note">Tick runs to compare them, download their files or run one again.</p>
<form id="filters" class="fields" role="search" autocomplete="off">${[
    field("label", "Label", { attributes: search }),
    field("model", "Model", { attributes: search }),
    field("from", "From (UTC)", { attributes: date }),
    field("to", "To (UTC)", { attributes: date }),
  ]}</form>
<p id="trouble" class="problem" role="alert"></p>
<div class="card sheet"><div id="runs"><p class="empty note">Loading…</p></div>
<div id="pages" class="foot" hidden><span id="total" role="status"></span>
<span class="note">A grey, dotted figure rests on too few samples, or is not steady.</span><span class="row">
<button id="newer">Newer</button><button id="older">Older</button></span></div></div>
<section id="ticked" class="card row" aria-label="Ticked runs" hidden>
<b id="tick-count" role="status"></b><button id="untick">Clear</button>
<button id="show-files">Files</button><a id="again" class="button">Run again</a>
<span id="compare-hint" class="note"></span>
<label id="baseline-field">Baseline <select id="baseline"></select></label>
<a id="compare" class="button primary">Compare</a></section>
<dialog id="files" aria-labelledby="files-title"><div class="title"><h2 id="files-title">Files</h2>
<button id="close-files">Close</button></div><div id="file-lists"></div></dialog>
<details class="card"><summary>Start a run from a script</summary>
<pre id="curl" class="command"></pre></details>`;
  return consolePage("Runs", body, ["browser/ticks.ts", "browser/run_table.ts", "browser/runs.ts"]);
}
