/// <reference lib="dom" />
import type { Drawings } from "../elements/chart.ts";
import { layoutOf, Plot } from "./plot.ts";

const plots = new Map<string, Plot>();
let shown: Drawings = JSON.parse(document.getElementById("drawings")!.textContent!);

export function shownDrawings(): Drawings {
  return shown;
}

/** Draws each chart in its place on the page, reusing those already there. */
export function drawCharts(drawings: Drawings, afresh: boolean = false): void {
  shown = drawings;
  for (const [id, plot] of plots) {
    const chart = drawings.charts.find((one) => one.id === id);
    if (!afresh && chart && plot.isOnPage && plot.layout === layoutOf(chart)) continue;
    plot.destroy();
    plots.delete(id);
  }
  for (const chart of drawings.charts) {
    const [plot, holder] = [plots.get(chart.id), document.getElementById(`chart-${chart.id}`)];
    // A part that is held for its selection may lack the place for a new chart.
    if (plot) plot.update(chart, drawings.time);
    else if (holder) plots.set(chart.id, new Plot(holder, chart, drawings.time));
  }
}

/** A canvas keeps the screen's colours and width, so the charts are drawn again for paper. */
function layOutFor(isPaper: boolean): void {
  if (document.documentElement.classList.contains("paper") === isPaper) return;
  document.documentElement.classList.toggle("paper", isPaper);
  document.querySelectorAll("details").forEach((details) => details.open = isPaper);
  drawCharts(shown, true);
}

const printing = matchMedia("print");
layOutFor(printing.matches);
drawCharts(shown);
printing.addEventListener("change", ({ matches }) => layOutFor(matches));
addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(printing.matches));
matchMedia("(prefers-color-scheme: dark)")
  .addEventListener("change", () => drawCharts(shown, true));
