import { html } from "hono/html";
import { counted, printable } from "../../../shared/text.ts";
import { ABSENT } from "../../report/numbers.ts";
import type { Tone } from "../../report/schema.ts";

export type Markup = ReturnType<typeof html>;
export type Content = Markup | string | number | false | null | undefined | readonly Content[];

function legible(content: Content): unknown {
  if (Array.isArray(content)) return content.map(legible);
  return typeof content === "string" ? printable(content.replace(/[\t\r\n]+/g, " ")) : content;
}

/** HTML in which every interpolated string stays text, with control characters spelled out. */
export function markup(strings: TemplateStringsArray, ...values: Content[]): Markup {
  return html(strings, ...values.map(legible));
}

export function badge(word: string, tone: Tone): Markup {
  return markup`<span class="badge ${tone}">${word}</span> `;
}

export function heading(title: string, explanation?: string): Markup {
  return markup`<h2>${title}</h2>${explanation && markup`<p class="note">${explanation}</p>`}`;
}

export interface Column<Row> {
  readonly title: string;
  /** Words are set to the left, and may wrap. */
  readonly words?: boolean;
  /** Left out when no row has a value. */
  readonly optional?: boolean;
  cell(row: Row): Content;
  /** What to say of it under the table. */
  note?(rows: readonly Row[]): string | null;
}

const MAX_ROWS = 1000;
/** A longer table scrolls in its frame. */
const MAX_OPEN_ROWS = 25;
/** A wider table is printed smaller. */
const MAX_ROOMY_COLUMNS = 12;

/** A button that the page's script acts on. */
export function tool(name: "csv" | "png" | "in" | "out", subject: string): Markup {
  const [text, action] = {
    csv: ["CSV", "Save as CSV"],
    png: ["PNG", "Save as PNG"],
    in: ["+", "Zoom in"],
    out: ["−", "Zoom out"],
  }[name];
  return markup`<button data-tool="${name}" title="${action}" aria-label="${action}: ${subject}">${text}</button>`;
}

/** Links to files beside the page, for its header. */
export function fileLinks(names: readonly string[], prefix: string = ""): Markup {
  const links = names
    .map((name) => markup`<a href="${encodeURIComponent(prefix + name)}">${name}</a>`);
  return markup`<nav aria-label="Files">${links}</nav>`;
}

function cellOf(content: Content): Content {
  return content === ABSENT ? markup`<abbr class="absent" title="Not measured">–</abbr>` : content;
}

/** The first column names the row. Unless `isWhole`, a long table scrolls, and ends in its CSV. */
export function table<Row>(
  label: string,
  columns: readonly Column<Row>[],
  rows: readonly Row[],
  { isWhole = false }: { isWhole?: boolean } = {},
): Markup {
  const kept = columns.filter(({ optional, cell }) =>
    !optional || rows.some((row) => cell(row) !== ABSENT)
  );
  const kind = ({ words }: Column<Row>): string => words ? "words" : "figure";
  const head = kept.map((one) => markup`<th scope="col" class="${kind(one)}">${one.title}</th>`);
  const body = rows.map((row) =>
    markup`<tr>${
      kept.map((column, at) =>
        at === 0
          ? markup`<th scope="row">${column.cell(row)}</th>`
          : markup`<td class="${kind(column)}">${cellOf(column.cell(row))}</td>`
      )
    }</tr>`
  );
  const rest = isWhole ? [] : body.splice(MAX_ROWS);
  const notes = [
    ...new Set(kept.flatMap((column) => column.note?.(rows) ?? [])),
    ...rest.length > 0 ? [`The CSV has ${counted(rest.length, "more row")}.`] : [],
  ];
  const looks = [
    !isWhole && rows.length > MAX_OPEN_ROWS && " long",
    kept.length > MAX_ROOMY_COLUMNS && " dense",
  ];
  return markup`<div class="card sheet"><div class="scroll${looks}" role="region" aria-label="${label}" tabindex="0"><table>
<thead><tr>${head}</tr></thead><tbody>${body}</tbody>${
    rest.length > 0 && markup`<template>${rest}</template>`
  }</table></div><div class="foot"><p class="note">${notes.join(" ")}</p>
<span class="tools">${tool("csv", label)}</span></div></div>`;
}
