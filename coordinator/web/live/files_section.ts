import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Content, markup } from "../../page/elements/markup.ts";
import { filesIn, type RunFile } from "../runs/files.ts";
import { pathOfRun } from "../runs/routes.ts";
import type { RunStatus } from "../runs/shown_run.ts";
import type { HandedFile } from "./frame.ts";

/** The results themselves, and not the logs of every request, which have no bound. */
const MAIN_FILE = /(report\.(html|json)|summary\.\w+|config\.yaml)$/;
const MOST_HANDED_BYTES = 10_000_000;

interface Files {
  readonly section: Content;
  readonly handed: readonly HandedFile[];
}

function card(folder: string, link: Content, downloads: Content): Content {
  return markup`<div class="card files"><p><b>Folder</b> <code>${folder}</code></p>
<p><b>Link</b> ${link}</p><nav aria-label="Files"><b>Download</b>${downloads}</nav></div>`;
}

/** Under `serve`, which goes on answering. */
export async function servedFiles({ id, folder }: RunStatus): Promise<Files> {
  const files = folder === null ? [] : await filesIn(folder);
  // A run may have hundreds of files for its stages, and the main ones come first.
  const rank = ({ name }: RunFile): number => Number(!MAIN_FILE.test(name));
  const downloads = files.toSorted((a, b) => rank(a) - rank(b)).map(({ name }) =>
    markup`<a href="/api${pathOfRun(id)}/files/${encodeURIComponent(name)}" download>${name}</a>`
  );
  const link = markup`<a href="${pathOfRun(id)}">${id}</a>`;
  return { section: files.length > 0 && card(folder!, link, downloads), handed: [] };
}

/** Under `--web` a link would be dead within seconds, so the page is handed the files themselves. */
export async function handedFiles({ folder }: RunStatus): Promise<Files> {
  if (folder === null) return { section: null, handed: [] };
  const files = await filesIn(folder);
  const handed = await Promise.all(
    files.filter(({ name, bytes }) => MAIN_FILE.test(name) && bytes <= MOST_HANDED_BYTES)
      .map(async ({ name }) => ({ name, text: await readFile(join(folder, name), "utf8") })),
  );
  const page = files.find(({ name }) => name.endsWith("report.html"))?.name ?? "";
  const link = markup`<code>${pathToFileURL(join(folder, page)).href}</code>
<span class="note">on the coordinator's machine. This page's own address has closed with the run.</span>`;
  const buttons = handed.map(({ name }) => markup`<button data-file="${name}">${name}</button>`);
  return { section: files.length > 0 && card(folder, link, buttons), handed };
}
