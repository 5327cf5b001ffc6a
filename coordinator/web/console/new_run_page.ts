import { API_TRAITS } from "../../../shared/plan/values/apis.ts";
import { type Markup, markup } from "../../page/elements/markup.ts";
import type { Page } from "../../page/page.ts";
import { consolePage, field } from "./frame.ts";

/** Password managers go by these, and not by `autocomplete`. */
const UNSAVED = markup`autocomplete="off" autocapitalize="off" autocorrect="off"
data-1p-ignore data-bwignore data-lpignore="true"`;

function suggesting(text: string): Markup {
  return markup`placeholder="${text}"`;
}

function serverFields(): Markup[] {
  const apis = Object.entries(API_TRAITS).map(([type, { route, generates }]) =>
    markup`<option value="${type}" data-generates="${String(generates)}">/v1${route}</option>`
  );
  return [
    field("url", "URL", {
      looks: "whole short",
      attributes: markup`inputmode="url" autocapitalize="off" ${
        suggesting("http://localhost:8000")
      }`,
    }),
    field("model", "Model", { looks: "short", attributes: suggesting("The server's first") }),
    field("api", "API", { looks: "short", options: apis }),
    field("key", "API key", {
      looks: "whole",
      attributes: UNSAVED,
      hint: "Only if the server needs one. It is used for this run and is never stored.",
    }),
  ];
}

function loadFields(): Markup[] {
  const kinds = markup`<option value="rate">Request rate</option>
<option value="concurrency">Concurrency</option>`;
  return [
    field("kind", "Kind of load", { options: kinds }),
    field("rate", "Requests a second", {
      attributes: markup`value="1"`,
      hint: "5,10,20 gives three stages.",
    }),
    field("concurrency", "Requests in flight", {
      attributes: markup`value="1"`,
      hint: "1,2,4 gives three stages.",
    }),
    field("input_tokens", "Input tokens", { attributes: markup`inputmode="numeric" value="512"` }),
    field("output_tokens", "Output tokens", {
      attributes: markup`inputmode="numeric" value="128"`,
    }),
    field("duration", "Duration of a stage", {
      attributes: markup`value="30s"`,
      hint: "Such as 90s, 5m or 2h.",
    }),
  ];
}

export function newRunPage(): Page {
  const body = markup`<form id="new" autocomplete="off" novalidate>
<div class="title"><h1>New run</h1><div class="switch" role="radiogroup" aria-label="Write the plan as">
<label><input class="unseen" type="radio" name="mode" id="as-form" checked>Form</label>
<label><input class="unseen" type="radio" name="mode" id="as-yaml">YAML</label></div></div>
<div class="halves"><section class="card"><h2><label for="source">Start from an example or a past run</label></h2>
<div class="row"><select id="source" aria-describedby="source-hint"><option value="">Choose…</option></select>
<button id="load" type="button">Load</button></div><p class="note" id="source-hint"></p></section>
<div>
<section class="card yaml"><h2><label for="plan">Plan</label></h2>
<div class="editor"><div id="lines" aria-hidden="true"></div>
<textarea id="plan" spellcheck="false" ${UNSAVED} aria-describedby="outcome"
placeholder="Paste a plan or an experiment, or load an example."></textarea></div></section>
<section class="card"><h2>Server</h2><div class="fields">${serverFields()}</div></section>
<section class="card short"><h2>Load</h2><div class="fields">${loadFields()}</div></section>
<section class="card short"><h2 id="regions-title">Regions</h2>
<div id="regions" class="field" role="group" aria-labelledby="regions-title" tabindex="-1"
aria-describedby="regions-problem regions-hint"><p class="note" id="regions-hint">Looking for agents…</p>
<div id="shares"></div><p class="problem" id="regions-problem"></p></div></section>
<section class="card short"><h2>Report</h2><div class="fields">${[
    field("label", "Label", { hint: "A name to find the run by." }),
    field("repeats", "Repeats", {
      attributes: markup`inputmode="numeric" ${suggesting("1")}`,
      hint: "More than one gives confidence intervals.",
    }),
  ]}</div></section>
<div id="actions" class="row"><button id="check">Check</button>
<button id="start" type="button" class="primary">Start</button>
<button id="to-yaml" type="button" class="short">Turn into YAML</button></div>
</div>
<section id="outcome" class="card" aria-live="polite" tabindex="-1"><h2>Check before you start</h2>
<p class="note">Check validates the plan, tries one request and shows sample prompts. It sends no load.</p>
</section></div></form>`;
  return consolePage("New run", body, [
    "browser/editor.ts",
    "browser/short_form.ts",
    "browser/sources.ts",
    "browser/new_run.ts",
  ]);
}
