/// <reference lib="dom" />
import uPlot from "uplot";
import type { Chart, Line, TimeAxis } from "../elements/chart.ts";

// What is drawn on a chart besides its lines.

export const FONT = "system-ui, sans-serif";
const LABEL_PIXELS = 11;
/** Labels closer than this would overlap. */
const LABEL_ROOM = 14;

export const darkScheme: MediaQueryList = matchMedia("(prefers-color-scheme: dark)");

export function themeColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function colorOf({ color }: Line): string {
  if (typeof color === "string") return themeColor(color);
  return `oklch(${darkScheme.matches ? 0.75 : 0.58} 0.15 ${260 - 235 * color})`;
}

/** Runs `paint` with the pen set for thin marks and small labels. */
function withPen(plot: uPlot, color: string, paint: (pen: CanvasRenderingContext2D) => void): void {
  const pen = plot.ctx;
  pen.save();
  pen.fillStyle = pen.strokeStyle = themeColor(color);
  pen.lineWidth = uPlot.pxRatio;
  pen.font = `${LABEL_PIXELS * uPlot.pxRatio}px ${FONT}`;
  pen.textAlign = "center";
  pen.textBaseline = "bottom";
  pen.setLineDash([]);
  paint(pen);
  pen.restore();
}

export function paintStages(plot: uPlot, { stages }: TimeAxis): void {
  const { left, top, width, height } = plot.bbox;
  const place = (time: number): number =>
    Math.min(left + width, Math.max(left, plot.valToPos(time, "x", true)));
  for (const { index, start, end } of stages) {
    const [from, to] = [place(start), place(end)];
    if (to === from) continue;
    if (index % 2 === 1) withPen(plot, "band", (pen) => pen.fillRect(from, top, to - from, height));
    if (to - from < LABEL_ROOM * uPlot.pxRatio) continue;
    withPen(plot, "muted", (pen) => pen.fillText(String(index), (from + to) / 2, top - 2));
  }
}

export function paintEvents(plot: uPlot, { events, labels }: TimeAxis): void {
  const { left, top, width, height } = plot.bbox;
  const places = new Set(events.map((time) => Math.round(plot.valToPos(time, "x", true))));
  withPen(plot, "event", (pen) => {
    pen.setLineDash([2 * uPlot.pxRatio, 2 * uPlot.pxRatio]);
    pen.beginPath();
    for (const x of places) {
      if (x < left || x > left + width) continue;
      pen.moveTo(x, top);
      pen.lineTo(x, top + height);
    }
    pen.stroke();
    pen.textAlign = "left";
    pen.textBaseline = "top";
    const gap = 3 * uPlot.pxRatio;
    // Where each row of labels ends. One that finds no room is still in the table of events.
    const rows = [-Infinity, -Infinity];
    for (const { time, text } of labels) {
      const x = plot.valToPos(time, "x", true);
      const length = pen.measureText(text).width;
      const from = x + gap + length > left + width ? x - gap - length : x + gap;
      const row = rows.findIndex((end) => end < from);
      if (x < left || x > left + width || row < 0) continue;
      rows[row] = from + length + gap;
      pen.fillText(text, from, top + row * LABEL_ROOM * uPlot.pxRatio);
    }
  });
}

export function paintLimit(plot: uPlot, { limit }: Chart): void {
  if (limit === undefined) return;
  const { left, top, width, height } = plot.bbox;
  const y = plot.valToPos(limit.value, "y", true);
  if (!(y >= top && y <= top + height)) return;
  withPen(plot, "bad", (pen) => {
    pen.textAlign = "left";
    pen.fillText(limit.label, left + 4 * uPlot.pxRatio, y - 2 * uPlot.pxRatio);
    pen.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    pen.beginPath();
    pen.moveTo(left, y);
    pen.lineTo(left + width, y);
    pen.stroke();
  });
}

/** The canvas positions of a line's points, in the order of their stages. */
export function stagePoints(plot: uPlot, chart: Chart, line: Line): [number, number, number][] {
  return (chart.stages ?? []).flatMap((stage, at): [number, number, number][] => {
    const value = line.values[at] ?? null;
    if (value === null) return [];
    return [[stage, plot.valToPos(chart.x[at]!, "x", true), plot.valToPos(value, "y", true)]];
  }).sort(([a], [b]) => a - b);
}

export function paintStageNumbers(plot: uPlot, chart: Chart): void {
  const taken: [number, number][] = [];
  const step = 6 * uPlot.pxRatio;
  withPen(plot, "muted", (pen) => {
    for (const [stage, x, y] of stagePoints(plot, chart, chart.lines.at(-1)!)) {
      if (taken.some(([a, b]) => Math.hypot(a - x, b - y) < LABEL_ROOM * uPlot.pxRatio)) continue;
      taken.push([x, y]);
      pen.fillText(String(stage), x - step, y - step);
    }
  });
}
