/// <reference lib="dom" />
import { printable } from "../../../../shared/text.ts";
import { patch } from "../../../page/browser/patch.ts";
import type { Tone } from "../../../report/schema.ts";
import type { RunStatus } from "../../runs/shown_run.ts";

export type Child = Node | string | false | null | undefined | readonly Child[];

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

function nodesOf(child: Child): (Node | string)[] {
  if (typeof child === "string") return [child.split("\n").map(printable).join("\n")];
  return child instanceof Node ? [child] : (child || []).flatMap(nodesOf);
}

/** Makes an element from "tag.class.class". Strings among its children stay text. */
export function el(
  name: string,
  attributes: Readonly<Record<string, string>> = {},
  ...children: Child[]
): HTMLElement {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag!);
  if (classes.length > 0) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...nodesOf(children));
  return element;
}

export function fill(holder: Element, ...children: Child[]): void {
  holder.replaceChildren(...nodesOf(children));
}

/** As `fill`, but it keeps the reader's focus and selection, and drops the children's handlers. */
export function redraw(holder: Element, ...children: Child[]): void {
  patch(holder, el("div", {}, children).innerHTML);
}

export function noteOf(...children: Child[]): HTMLElement {
  return el("p.note", {}, children);
}

export function badgeOf(word: string, tone: Tone | "mark"): HTMLElement {
  return el(`span.badge.${tone}`, {}, word);
}

export function emptyState(title: string, ...children: Child[]): HTMLElement {
  return el("div.empty", {}, el("h2", {}, title), children);
}

/** Tells apart runs that share a label. */
export function fullName({ id, label }: Pick<RunStatus, "id" | "label">): string {
  return label ? `${label} (${id})` : id;
}
