import { type Markup, markup } from "../../page/elements/markup.ts";

const PLACES = { "Runs": "/", "New run": "/new", "Fleet": "/fleet" } as const;

export type Place = keyof typeof PLACES;

/** The first of the header's controls on every page of `serve`. */
export function navigation(current?: Place): Markup {
  const links = Object.entries(PLACES).map(([name, path]) =>
    markup`<a href="${path}" aria-current="${name === current ? "page" : "false"}">${name}</a>`
  );
  return markup`<nav class="places" aria-label="Console">${links}</nav>`;
}
