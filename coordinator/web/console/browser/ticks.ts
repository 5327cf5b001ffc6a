/// <reference lib="dom" />
import { formatNumber } from "../../../report/numbers.ts";
import type { RunStatus } from "../../runs/shown_run.ts";
import { callApi, explanationOf, runAddress } from "./api.ts";
import { byId, type Child, el, fill, fullName, noteOf, redraw } from "./elements.ts";

// The runs that are ticked, and the bar of what can be done with them.

type Ticked = Pick<RunStatus, "id" | "label" | "state" | "started_at">;

/** The tab remembers them, so that they outlast a look at a run or a comparison. */
const TICKS_ITEM = "ticked runs";
const baselineList = byId<HTMLSelectElement>("baseline");
/** The oldest first, which is the baseline until another is chosen. */
let ticked: Ticked[] = JSON.parse(sessionStorage.getItem(TICKS_ITEM) ?? "[]");
let chosenBaseline = "";

/** Brings the bar and the list's boxes into line with what is ticked. */
export function showTicks(): void {
  const ids = ticked.map(({ id }) => id);
  for (const box of Array.from(document.querySelectorAll<HTMLInputElement>(".tick input"))) {
    box.checked = ids.includes(box.value);
  }
  const [baseline = ""] = ids.includes(chosenBaseline) ? [chosenBaseline] : ids;
  const hint = ticked.some(({ state }) => state === "failed")
    ? "A run without a report cannot be compared."
    : ids.length < 2 && "Tick another run to compare.";
  byId("ticked").hidden = ids.length === 0;
  byId("again").hidden = ids.length !== 1;
  byId("compare").hidden = byId("baseline-field").hidden = hint !== false;
  redraw(byId("tick-count"), `${ids.length} ticked`);
  redraw(byId("compare-hint"), hint);
  redraw(baselineList, ticked.map((run) => el("option", { value: run.id }, fullName(run))));
  if (baselineList.value !== baseline) baselineList.value = baseline;
  const runs = [...new Set([baseline, ...ids])].map((id) => ["run", id]);
  byId<HTMLAnchorElement>("compare").href = `/compare?${new URLSearchParams(runs)}`;
  byId<HTMLAnchorElement>("again").href = `/new?${new URLSearchParams({ from: baseline })}`;
}

function setTicked(runs: Ticked[]): void {
  ticked = runs.sort((a, b) => (a.started_at ?? "").localeCompare(b.started_at ?? ""));
  sessionStorage.setItem(TICKS_ITEM, JSON.stringify(ticked));
  showTicks();
}

export function tick({ id, label, state, started_at }: RunStatus, isOn: boolean): void {
  const others = ticked.filter((run) => run.id !== id);
  setTicked(isOn ? [...others, { id, label, state, started_at }] : others);
}

async function fileListOf({ id }: Ticked): Promise<Child> {
  const path = `${runAddress(id)}/files`;
  try {
    const files = await callApi<{ name: string; bytes: number }[]>(path);
    const items = files.map(({ name, bytes }) =>
      el(
        "li",
        {},
        el("a", { href: `/api${path}/${encodeURIComponent(name)}`, download: "" }, name),
        el("span.note", {}, `${formatNumber(bytes / 1000)} kB`),
      )
    );
    return items.length > 0 ? el("ul", {}, items) : noteOf("This run left no files.");
  } catch (error) {
    return el("p.problem", {}, explanationOf(error));
  }
}

byId("show-files").onclick = async (): Promise<void> => {
  fill(byId("file-lists"), noteOf("Loading…"));
  byId<HTMLDialogElement>("files").showModal();
  const lists = ticked.map(async (run) => [el("h3", {}, fullName(run)), await fileListOf(run)]);
  fill(byId("file-lists"), await Promise.all(lists));
};
byId("close-files").onclick = (): void => byId<HTMLDialogElement>("files").close();
byId("untick").onclick = (): void => setTicked([]);
baselineList.onchange = (): void => {
  chosenBaseline = baselineList.value;
  showTicks();
};
