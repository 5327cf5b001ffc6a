/// <reference lib="dom" />
import { drawCharts } from "../../../page/browser/charts.ts";
import { patch } from "../../../page/browser/patch.ts";
import type { View } from "../../../page/elements/chart.ts";

const stopButton = document.querySelector<HTMLButtonElement>("#stop")!;
const markForm = document.querySelector<HTMLFormElement>("#mark")!;
const notice = document.getElementById("notice")!;
const runPath = stopButton.dataset.run!;
let shownParts: View["parts"] = {};

function show({ data }: MessageEvent<string>): void {
  const view: View = JSON.parse(data);
  for (const holder of Array.from(document.querySelectorAll<HTMLElement>("main > div"))) {
    const html = view.parts[holder.id] ?? "";
    if (html === shownParts[holder.id]) continue;
    patch(holder, html);
  }
  shownParts = view.parts;
  document.title = view.title;
  drawCharts(view);
}

const views = new EventSource(`${runPath}/views`);
views.addEventListener("progress", show);
views.addEventListener("end", (event) => {
  views.close();
  show(event);
  stopButton.hidden = markForm.hidden = true;
  notice.textContent = "The run has ended.";
});
views.onopen = (): void => void (notice.textContent = "");
views.onerror = (): void => {
  notice.textContent = "The coordinator does not answer, so this page is out of date.";
};

markForm.onsubmit = async (event): Promise<void> => {
  event.preventDefault();
  const reply = await fetch(`/api${runPath}/mark`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ label: new FormData(markForm).get("label") }),
  }).catch((): null => null);
  if (reply?.ok) markForm.reset();
  notice.textContent = reply?.ok ? "" : (await reply?.json())?.error ?? "The mark was not set.";
};

stopButton.onclick = async (): Promise<void> => {
  if (!confirm("Stop the run? Its report will be partial.")) return;
  stopButton.disabled = true;
  const reply = await fetch(`/api${runPath}/stop`, { method: "POST" }).catch((): null => null);
  if (reply?.ok) return;
  stopButton.disabled = false;
  notice.textContent = "The run could not be stopped. Reload the page and try again.";
};
