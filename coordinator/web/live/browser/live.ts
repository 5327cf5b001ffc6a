/// <reference lib="dom" />
import { drawCharts, shownDrawings } from "../../../page/browser/charts.ts";
import { keepingPlace, patch } from "../../../page/browser/patch.ts";
import { poll, refusalIn } from "../../../page/browser/poll.ts";
import { saveAs } from "../../../page/browser/save.ts";
import type { Frame } from "../frame.ts";

const MARKED = "Marked.";
const MARKED_MS = 3000;
const main = document.querySelector("main")!;
const controls = document.getElementById("controls")!;
const notice = document.getElementById("notice")!;
const { run: runPath, advice } = controls.dataset;
const watcher = Math.random().toString(36).slice(2);
const shownParts = new Map<Element, string>();
let latest: Frame | null = null;
let drawings = shownDrawings();

/** A part that the page does not have yet goes after the one before it. */
function addHolders(ids: readonly string[]): void {
  ids.forEach((id, at) => {
    if (document.getElementById(id) !== null) return;
    const holder = Object.assign(document.createElement("div"), { id });
    if (at === 0) main.prepend(holder);
    else document.getElementById(ids[at - 1]!)!.after(holder);
  });
}

function showPart(holder: Element, html: string): void {
  const isShown = shownParts.get(holder) === html && !holder.matches(".held");
  if (!isShown && patch(holder, html)) shownParts.set(holder, html);
}

function showFrame({ parts, title, controls: header }: Frame): void {
  addHolders(Object.keys(parts));
  for (const holder of Array.from(main.querySelectorAll(":scope > div"))) {
    showPart(holder, parts[holder.id] ?? "");
  }
  showPart(controls, header);
  document.title = title;
  drawCharts(drawings);
}

const askNow = poll(
  () => `${runPath}/frame?${new URLSearchParams({ watcher, edition: latest?.edition ?? "" })}`,
  (frame: Frame) => {
    latest = frame;
    drawings = frame.drawings ?? drawings;
    keepingPlace(() => showFrame(frame));
    return frame.final;
  },
  { advice },
);

/** Tells whether the coordinator took the order. */
async function order(action: "mark" | "stop", body: object = {}): Promise<boolean> {
  notice.textContent = "Sending…";
  const reply = await fetch(`/api${runPath}/${action}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch((): null => null);
  const refusal = reply?.ok ? null : reply ? await refusalIn(reply) : "There was no answer.";
  notice.textContent = refusal && `The ${action} did not get through. ${refusal}`;
  if (!latest?.final) askNow();
  return refusal === null;
}

// It stays after the run's end, so that the parts do not change places under the reader.
main.classList.add("followed");

document.addEventListener("selectionchange", () => {
  const isReleased = getSelection()!.isCollapsed && document.querySelector(".held");
  if (isReleased && latest) keepingPlace(() => showFrame(latest!));
});

controls.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target as HTMLFormElement;
  if (!await order("mark", { label: new FormData(form).get("label") })) return;
  form.reset();
  // The timeline may be out of sight.
  notice.textContent = MARKED;
  setTimeout(() => notice.textContent === MARKED && notice.replaceChildren(), MARKED_MS);
});

document.addEventListener("click", ({ target }) => {
  const { question, file: name } = (target as HTMLElement).dataset;
  if (question && confirm(question)) order("stop");
  const file = latest?.files.find((one) => one.name === name);
  if (file) saveAs(file.name, file.text);
});
