import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
// Its files are read below. Deno fetches a package only if something imports it.
import "uplot/package.json" with { type: "json" };
import { entryOf } from "../../shared/collections.ts";
import type { View } from "./elements/chart.ts";
import { type Content, markup } from "./elements/markup.ts";

export interface Page {
  readonly html: string;
  /** Its Content-Security-Policy, which the page also carries. */
  readonly policy: string;
}

interface PageOptions {
  /** Beside the product's name. */
  readonly controls?: Content;
  /** A browser module that follows the run, which lets the page talk to its own server. */
  readonly liveScript?: URL | undefined;
}

/** Each may import only those before it, and uPlot. */
export const CHART_MODULES: readonly URL[] = [
  "../report/numbers.ts",
  "elements/chart.ts",
  "browser/paint.ts",
  "browser/zoom.ts",
  "browser/axes.ts",
  "browser/spots.ts",
  "browser/plot.ts",
  "browser/charts.ts",
  "browser/csv.ts",
  "browser/save.ts",
  "browser/tools.ts",
].map((path) => new URL(path, import.meta.url));

/** What a page needs to keep itself up to date. They go ahead of the module that uses them. */
export const POLLING_MODULES: readonly URL[] = ["browser/patch.ts", "browser/poll.ts"]
  .map((path) => new URL(path, import.meta.url));

/** uPlot reads this once, as it loads. Paper and saved pictures need more than a plain screen has. */
const SHARPEN = "window.devicePixelRatio = Math.max(2, devicePixelRatio);\n";

function read(url: URL | string): string {
  // A browser hashes the text after turning its line breaks into LF.
  return readFileSync(new URL(url), "utf8").replace(/\r\n?/g, "\n");
}

const strippedModules = new Map<string, string>();

function stripped(url: URL): string {
  return entryOf(
    strippedModules,
    url.href,
    (): string => stripTypeScriptTypes(read(url)).replace(/^import [^;]*;/gm, ""),
  );
}

/** Joins modules into one script, in which they share a scope and so need no imports. */
export function linkModules(modules: readonly URL[]): string {
  return modules.map(stripped).join("\n");
}

function sourceOf(text: string): string {
  return `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
}

/** `body` is HTML. Nothing but the page's own style and scripts may load or run. */
export function plainPage(
  title: string,
  body: string,
  { controls, scripts = [], styles = [], allow = [] }: {
    controls?: Content;
    scripts?: readonly string[];
    /** Style sheets besides those of every page. */
    styles?: readonly URL[];
    allow?: readonly ("connect-src" | "form-action")[];
  } = {},
): Page {
  const style = read(import.meta.resolve("uplot/dist/uPlot.min.css")) +
    ["style.css", ...styles, "print.css"].map((name) => read(new URL(name, import.meta.url))).join(
      "",
    );
  const policy = [
    "default-src 'none'",
    "base-uri 'none'",
    "img-src data:",
    `style-src ${sourceOf(style)}`,
    `script-src ${scripts.map(sourceOf).join(" ") || "'none'"}`,
    ...(["connect-src", "form-action"] as const)
      .map((name) => `${name} '${allow.includes(name) ? "self" : "none"}'`),
  ].join("; ");
  const html = `<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">${markup`<title>${title}</title>`}
<style>${style}</style></head>
<body>${markup`<header><b>tokenfleet</b>${controls}</header>`}
<main>${body}</main>
${scripts.map((script) => `<script type="module">${script}</script>`).join("\n")}
</body></html>
`;
  return { html, policy };
}

export function viewPage(view: View, { controls, liveScript }: PageOptions = {}): Page {
  const { title, parts, charts, time } = view;
  const sections = Object.entries(parts).map(([id, html]) => `<div id="${id}">${html}</div>`);
  const data = JSON.stringify({ charts, time }).replaceAll("<", "\\u003c");
  const body = `${sections.join("\n")}
<noscript><p class="note">The charts need JavaScript; the tables do not.</p></noscript>
<script type="application/json" id="drawings">${data}</script>`;
  const script = SHARPEN + read(import.meta.resolve("uplot/dist/uPlot.iife.min.js")) +
    linkModules([...CHART_MODULES, ...liveScript ? [...POLLING_MODULES, liveScript] : []]);
  return plainPage(title, body, {
    controls,
    scripts: [script],
    allow: liveScript ? ["connect-src"] : [],
  });
}
