import { type Content, type Markup, markup } from "../../page/elements/markup.ts";
import { linkModules, type Page, plainPage, POLLING_MODULES } from "../../page/page.ts";
import { navigation, type Place } from "./navigation.ts";

export const CONSOLE_STYLE = new URL("console.css", import.meta.url);

const COMMON_MODULES = [
  "../../../shared/text.ts",
  "../../report/numbers.ts",
  "browser/elements.ts",
  "browser/api.ts",
];

/** A page that its `modules` fill from the API. Each may import only those before it. */
export function consolePage(place: Place, body: Content, modules: readonly string[]): Page {
  const own = [...COMMON_MODULES, ...modules].map((path) => new URL(path, import.meta.url));
  const noScript = markup`<noscript><p class="card">This page needs JavaScript.</p></noscript>`;
  return plainPage(`${place} · tokenfleet`, String(markup`${noScript}${body}`), {
    controls: navigation(place),
    styles: [CONSOLE_STYLE],
    scripts: [linkModules([...POLLING_MODULES, ...own])],
    allow: ["connect-src"],
  });
}

interface FieldOptions {
  readonly hint?: Content;
  readonly looks?: string;
  /** More attributes of its input. */
  readonly attributes?: Markup;
  /** These make it a list to choose from. */
  readonly options?: Content;
}

/** A labelled control whose id is `name`, with room below it for what is wrong with its value. */
export function field(
  name: string,
  label: string,
  { hint, looks, attributes, options }: FieldOptions = {},
): Markup {
  const own = markup`id="${name}" aria-describedby="${name}-problem ${name}-hint" ${attributes}`;
  return markup`<div class="field ${looks}"><label for="${name}">${label}</label>${
    options ? markup`<select ${own}>${options}</select>` : markup`<input ${own} spellcheck="false">`
  }<p class="problem" id="${name}-problem"></p><p class="note" id="${name}-hint">${hint}</p></div>`;
}
