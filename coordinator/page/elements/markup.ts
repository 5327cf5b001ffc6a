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
}

const MAX_ROWS = 1000;

function cellOf(content: Content): Content {
  return content === ABSENT ? markup`<abbr title="Not measured">–</abbr>` : content;
}

/** The first column names the row. */
export function table<Row>(
  label: string,
  columns: readonly Column<Row>[],
  rows: readonly Row[],
): Markup {
  const shown = rows.slice(0, MAX_ROWS);
  const kept = columns.filter(({ optional, cell }) =>
    !optional || shown.some((row) => cell(row) !== ABSENT)
  );
  const kind = ({ words }: Column<Row>): string => words ? "words" : "figure";
  const head = kept.map((one) => markup`<th scope="col" class="${kind(one)}">${one.title}</th>`);
  const body = shown.map((row) =>
    markup`<tr>${
      kept.map((column, at) =>
        at === 0
          ? markup`<th scope="row">${column.cell(row)}</th>`
          : markup`<td class="${kind(column)}">${cellOf(column.cell(row))}</td>`
      )
    }</tr>`
  );
  const hidden = rows.length - shown.length;
  return markup`<div class="card scroll" role="region" aria-label="${label}" tabindex="0"><table>
<thead><tr>${head}</tr></thead><tbody>${body}</tbody></table></div>${
    hidden > 0 && markup`<p class="note">${counted(hidden, "more row")} in report.json.</p>`
  }`;
}
