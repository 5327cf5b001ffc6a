/// <reference lib="dom" />
import { counted } from "../../../../shared/text.ts";
import { keepingPlace } from "../../../page/browser/patch.ts";
import { poll } from "../../../page/browser/poll.ts";
import { formatNumber } from "../../../report/numbers.ts";
import type { RunStatus } from "../../runs/shown_run.ts";
import { callApi, explanationOf, runAddress, type ServiceFacts } from "./api.ts";
import { byId, el, emptyState, fill, noteOf, redraw } from "./elements.ts";
import { runTable } from "./run_table.ts";
import { showTicks, tick } from "./ticks.ts";

const PAGE_LENGTH = 50;
const LIST_EVERY_MS = 2000;
const filterInputs = Array.from(byId("filters").querySelectorAll("input"));
const opened = new URLSearchParams(location.search);
let pageNumber = Math.max(1, Number.parseInt(opened.get("page") ?? "") || 1);
let listed: RunStatus[] = [];
let pageCount = 1;

function filtersSet(): string[][] {
  return filterInputs.map(({ id, value }) => [id, value.trim()]).filter(([, value]) => value);
}

function listAddress(): string {
  const range = [["limit", `${PAGE_LENGTH}`], ["offset", `${(pageNumber - 1) * PAGE_LENGTH}`]];
  return `/api/runs?${new URLSearchParams([...filtersSet(), ...range])}`;
}

function noRuns(): HTMLElement {
  return filtersSet().length > 0
    ? emptyState("No run matches", noteOf(el("a", { href: "/" }, "Clear the filters")))
    : emptyState(
      "No runs yet",
      noteOf(
        el("a", { href: "/new" }, "Start the first one"),
        " from a short form or a plan. It takes only the URL of your server.",
      ),
    );
}

function showList(runs: RunStatus[], headers: Headers): void {
  const total = Number(headers.get("x-total-count"));
  listed = runs;
  pageCount = Math.max(1, Math.ceil(total / PAGE_LENGTH));
  if (pageNumber > pageCount) return turnTo(pageCount);
  const before = (pageNumber - 1) * PAGE_LENGTH;
  const range = `${formatNumber(before + 1)}–${formatNumber(before + listed.length)} of `;
  keepingPlace(() => {
    redraw(byId("runs"), total > 0 ? runTable(listed) : noRuns());
    redraw(byId("total"), pageCount > 1 && range, counted(total, "run"));
    byId("pages").hidden = total === 0;
    byId("newer").hidden = byId("older").hidden = pageCount === 1;
    byId("newer").ariaDisabled = String(pageNumber === 1);
    byId("older").ariaDisabled = String(pageNumber === pageCount);
    showTicks();
  });
}

function turnTo(page: number): void {
  pageNumber = page;
  const query = new URLSearchParams([...filtersSet(), ...page > 1 ? [["page", `${page}`]] : []]);
  history.replaceState(null, "", query.size > 0 ? `/?${query}` : "/");
  askForList();
}

function stepBy(pages: number): void {
  if (pageNumber + pages < 1 || pageNumber + pages > pageCount) return;
  turnTo(pageNumber + pages);
  byId("filters").scrollIntoView();
}

/** The shell fills in the token, so that the page never holds it. */
function curlLine({ needs_token }: ServiceFacts): string {
  const token = needs_token ? ' -H "Authorization: Bearer $TOKENFLEET_WEB_TOKEN"' : "";
  const plan = "-H 'Content-Type: application/yaml' --data-binary @plan.yaml";
  return `curl '${location.origin}/api/runs'${token} ${plan}`;
}

function showTrouble(error: unknown): void {
  fill(byId("trouble"), explanationOf(error));
}

for (const input of filterInputs) input.value = opened.get(input.id) ?? "";
const askForList = poll(listAddress, showList, { everyMs: LIST_EVERY_MS });
callApi<ServiceFacts>("/service").then((facts) => fill(byId("curl"), curlLine(facts)), showTrouble);

byId("filters").oninput = (): void => turnTo(1);
byId("newer").onclick = (): void => stepBy(-1);
byId("older").onclick = (): void => stepBy(1);
byId("runs").onchange = ({ target }): void => {
  const { value, checked } = target as HTMLInputElement;
  const run = listed.find(({ id }) => id === value);
  if (run) tick(run, checked);
};
byId("runs").onclick = async ({ target, detail: clicks }): Promise<void> => {
  const id = (target as HTMLElement).dataset.remove;
  // By the second click of two, the next run in the queue may be under the pointer.
  if (id === undefined || clicks > 1) return;
  fill(byId("trouble"));
  await callApi(`${runAddress(id)}/stop`, { method: "POST" }).catch(showTrouble);
  askForList();
};
