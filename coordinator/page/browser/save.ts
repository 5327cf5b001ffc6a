/// <reference lib="dom" />
import uPlot from "uplot";
import type { Chart, TimeAxis } from "../elements/chart.ts";
import { tableCsv } from "./csv.ts";
import { colorOf, FONT, themeColor } from "./paint.ts";
import { hasLegend, Plot } from "./plot.ts";

// Takes tables and charts out of the page, as files.

/** The same on every screen, and fit for a slide. */
const PICTURE = { width: 800, height: 380, margin: 16, title: 30, row: 20, sample: 18 };

export function saveAs(name: string, content: Blob | string): void {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function download(title: string, extension: string, content: Blob | string): void {
  const name = title.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 80) ?? "tokenfleet";
  saveAs(`${name}.${extension}`, content);
}

function textIn(cell: Element): string {
  if (cell.querySelector(".absent")) return "";
  return Array.from(
    cell.childNodes,
    (node) => (node.nodeName === "P" ? "; " : "") + node.textContent,
  )
    .join("").replace(/\s+/g, " ").replaceAll(" ;", ";").replace(/^; /, "").trim();
}

/** With the rows that the page holds back. */
export function csvOfTable(table: HTMLTableElement): string {
  const [head, ...rows] = [table, table.querySelector("template")?.content]
    .flatMap((root) => Array.from(root?.querySelectorAll("tr") ?? []));
  return tableCsv(Array.from(head!.cells, (cell, at) => ({
    title: textIn(cell),
    isFigure: cell.classList.contains("figure"),
    texts: rows.map((row) => textIn(row.cells[at]!)),
  })));
}

/** Where each line's name goes, in rows under the chart. */
function legendPlaces(pen: CanvasRenderingContext2D, chart: Chart): [x: number, row: number][] {
  let [x, row] = [0, 0];
  return (hasLegend(chart) ? chart.lines : []).map(({ label }) => {
    const width = PICTURE.sample + pen.measureText(label).width + 22;
    if (x > 0 && x + width > PICTURE.width) [x, row] = [0, row + 1];
    x += width;
    return [x - width, row];
  });
}

/** The chart with its title and its legend. */
export async function pictureOf(chart: Chart, time: TimeAxis): Promise<Blob> {
  const { width, height, margin, title, row, sample } = PICTURE;
  const plot = new Plot(document.createElement("div"), chart, time, { width, height });
  // uPlot draws in a microtask.
  await Promise.resolve();
  const canvas = document.createElement("canvas");
  const pen = canvas.getContext("2d")!;
  pen.font = `12px ${FONT}`;
  const places = legendPlaces(pen, chart);
  const rows = (places.at(-1)?.[1] ?? -1) + 1;
  canvas.width = (width + 2 * margin) * uPlot.pxRatio;
  canvas.height = (title + height + rows * row + 2 * margin) * uPlot.pxRatio;
  pen.fillStyle = themeColor("card");
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.scale(uPlot.pxRatio, uPlot.pxRatio);
  pen.translate(margin, margin);
  pen.drawImage(plot.canvas, 0, title, width, height);
  plot.destroy();
  pen.textBaseline = "middle";
  pen.fillStyle = themeColor("text");
  pen.font = `600 16px ${FONT}`;
  pen.fillText(chart.title, 0, title / 3, width);
  pen.font = `12px ${FONT}`;
  places.forEach(([x, at], index) => {
    const [line, y] = [chart.lines[index]!, title + height + (at + 0.7) * row];
    pen.strokeStyle = colorOf(line);
    pen.lineWidth = 2;
    pen.setLineDash(line.dash ?? []);
    pen.stroke(new Path2D(`M${x} ${y}h${sample}`));
    pen.fillText(line.label, x + sample + 6, y);
  });
  return new Promise((resolve) => canvas.toBlob((blob) => resolve(blob!)));
}
