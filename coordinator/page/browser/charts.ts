/// <reference lib="dom" />
import type { Drawings } from "../elements/chart.ts";
import { darkScheme } from "./paint.ts";
import { layoutOf, Plot } from "./plot.ts";

const plots = new Map<string, Plot>();
let shown: Drawings = JSON.parse(document.getElementById("drawings")!.textContent!);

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
    const [plot, holder] = [plots.get(chart.id), document.getElementById(`chart-${chart.id}`)!];
    if (plot) plot.update(chart, drawings.time);
    else plots.set(chart.id, new Plot(holder, chart, drawings.time));
  }
}

drawCharts(shown);
darkScheme.addEventListener("change", () => drawCharts(shown, true));
