import type { Tone } from "../../report/schema.ts";
import { badge, type Content, type Markup, markup } from "./markup.ts";

/** What leads a page. */
export interface Headline {
  readonly word: string;
  readonly tone: Tone;
  readonly sentence: string;
  readonly extra?: Content;
}

export function formatStart(startedAt: string): string {
  return `${new Date(startedAt).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

export function banner({ word, tone, sentence, extra }: Headline, facts: Content[] = []): Markup {
  return markup`<div class="card banner ${tone}"><h1>${badge(word, tone)}${sentence}</h1>${extra}
<ul class="facts">${facts.map((fact) => fact && markup`<li>${fact}</li>`)}</ul></div>`;
}
