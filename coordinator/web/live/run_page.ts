import type { Hono } from "hono";
import { randomId } from "../../../shared/bus/bus.ts";
import type { Drawings, View } from "../../page/elements/chart.ts";
import { type Content, type Markup, markup } from "../../page/elements/markup.ts";
import { type Page, viewPage } from "../../page/page.ts";
import { sendPage } from "../http/reply.ts";
import { MAX_LABEL_LENGTH, pathOfRun, runAt, type Runs, watch } from "../runs/routes.ts";
import { ID_SEPARATOR } from "../runs/shown_experiment.ts";
import type { RunStatus, ShownRun } from "../runs/shown_run.ts";
import { handedFiles, servedFiles } from "./files_section.ts";
import type { Frame } from "./frame.ts";
import type { Watchers } from "./watchers.ts";

/** `serve` has a console to lead to. A run's `--web` has none, and closes when its pages are done. */
export type Site =
  | { readonly navigation: Markup; readonly watchers?: undefined }
  | { readonly navigation?: undefined; readonly watchers: Watchers };

const LIVE_SCRIPT = new URL("browser/live.ts", import.meta.url);
const editions = new WeakMap<Drawings["charts"], string>();

function controlsOf(status: RunStatus, hasConsole: boolean): Content {
  const { id, state, can_stop, trouble } = status;
  // To stop one of an experiment's runs is to stop them all.
  const kind = id.includes(ID_SEPARATOR) ? "experiment" : status.kind;
  const isQueued = state === "queued";
  return [
    trouble[0] &&
    markup`<a id="alarm" class="badge ${trouble[0].tone}" href="#trouble">Trouble</a>`,
    hasConsole &&
    markup`<a id="again" href="/new?from=${encodeURIComponent(id)}">Run again</a>`,
    can_stop && !isQueued &&
    markup`<form id="mark"><input name="label" aria-label="A label for the timeline" placeholder="scaled to 4"
maxlength="${MAX_LABEL_LENGTH}" autocomplete="off" required> <button>Mark</button></form>`,
    can_stop &&
    markup`<button id="stop" class="bad" ${state === "stopping" && "disabled"} data-question="${
      isQueued
        ? `Take the ${kind} out of the queue?`
        : `Stop the ${kind}? Its report will be partial.`
    }">${isQueued ? "Take out of the queue" : `Stop the ${kind}`}</button>`,
  ];
}

/** The run's view, and with it what depends on where it is served. */
async function shownOf(
  run: ShownRun,
  hasConsole: boolean,
): Promise<{ view: View; status: RunStatus; files: Frame["files"] }> {
  const [view, status] = [run.view(), run.status()];
  if (!view.final) return { view, status, files: [] };
  const { section, handed } = await (hasConsole ? servedFiles : handedFiles)(status);
  const entries = Object.entries(view.parts).toSpliced(1, 0, ["files", String(markup`${section}`)]);
  return { view: { ...view, parts: Object.fromEntries(entries) }, status, files: handed };
}

export async function runPage(run: ShownRun, { navigation }: Site): Promise<Page> {
  const hasConsole = navigation !== undefined;
  const { view, status } = await shownOf(run, hasConsole);
  const advice = hasConsole
    ? ""
    : "If the run has ended, this address has closed, and the report is in the run's folder.";
  const controls = [
    navigation,
    markup`<span id="notice" class="note" role="status"></span><span id="controls"
data-run="${pathOfRun(status.id)}" data-advice="${advice}">${
      controlsOf(status, hasConsole)
    }</span>`,
  ];
  // Under `--web`, even a page that opens on the verdict has the files to fetch.
  const isStill = view.final && hasConsole;
  return viewPage(view, { controls, liveScript: isStill ? undefined : LIVE_SCRIPT });
}

async function frameOf(run: ShownRun, hasConsole: boolean, known?: string): Promise<Frame> {
  const { view: { charts, time, ...view }, status, files } = await shownOf(run, hasConsole);
  const edition = editions.get(charts) ?? randomId(10);
  editions.set(charts, edition);
  return {
    ...view,
    controls: String(markup`${controlsOf(status, hasConsole)}`),
    edition,
    ...edition !== known && { drawings: { charts, time } },
    files,
  };
}

export function addRunPages(app: Hono, runs: Runs, site: Site): void {
  app.get("/runs/:id", async (context) => {
    return sendPage(context, await runPage(await runAt(context, runs), site));
  });
  app.get("/runs/:id/frame", async (context) => {
    const { edition, watcher = "" } = context.req.query();
    const frame = await frameOf(await runAt(context, runs), !site.watchers, edition);
    site.watchers?.note(watcher, frame.final);
    return context.json(frame);
  });
  app.get("/runs/:id/views", async (context) => {
    const run = await runAt(context, runs);
    return watch(context, run, () => run.view());
  });
}
