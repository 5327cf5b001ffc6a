/// <reference lib="dom" />
import uPlot from "uplot";
import type { Chart, Line, TimeAxis } from "../elements/chart.ts";

// What is drawn on a chart besides its lines.

export type Box = readonly [left: number, top: number, width: number, height: number];

export const FONT = "system-ui, sans-serif";
export const LABEL_PIXELS = 11;
/** Labels closer than this would overlap. */
const LABEL_ROOM = 14;

export function themeColor(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function colorOf({ color }: Line): string {
  if (typeof color === "string") return themeColor(color);
  return `oklch(${themeColor("ramp-lightness")} 0.15 ${260 - 235 * color})`;
}

/** Runs `paint` with the pen set for thin marks and small labels. */
export function withPen<Result>(
  plot: uPlot,
  color: string,
  paint: (pen: CanvasRenderingContext2D) => Result,
): Result {
  const pen = plot.ctx;
  pen.save();
  pen.fillStyle = pen.strokeStyle = themeColor(color);
  pen.lineWidth = uPlot.pxRatio;
  pen.font = `${LABEL_PIXELS * uPlot.pxRatio}px ${FONT}`;
  pen.textAlign = "center";
  pen.textBaseline = "bottom";
  pen.setLineDash([]);
  const result = paint(pen);
  pen.restore();
  return result;
}

export function paintStages(plot: uPlot, { stages }: TimeAxis): void {
  const { left, top, width, height } = plot.bbox;
  const place = (time: number): number =>
    Math.min(left + width, Math.max(left, plot.valToPos(time, "x", true)));
  for (const { index, load, start, end } of stages) {
    const [from, to] = [place(start), place(end)];
    if (to === from) continue;
    if (index % 2 === 1) withPen(plot, "band", (pen) => pen.fillRect(from, top, to - from, height));
    withPen(plot, "muted", (pen) => {
      const text = [`${index}: ${load}`, load, String(index)]
        .find((one) => pen.measureText(`${one} `).width < to - from);
      pen.fillText(text ?? "", (from + to) / 2, top - 2);
    });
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

/** Returns the room that its label took. */
export function paintLimit(plot: uPlot, { limit }: Chart): Box[] {
  if (limit === undefined) return [];
  const { left, top, width, height } = plot.bbox;
  const y = plot.valToPos(limit.value, "y", true);
  if (!(y >= top && y <= top + height)) return [];
  return withPen(plot, "bad", (pen) => {
    const [x, room] = [left + 4 * uPlot.pxRatio, LABEL_ROOM * uPlot.pxRatio];
    pen.textAlign = "left";
    pen.fillText(limit.label, x, y - 2 * uPlot.pxRatio);
    pen.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    pen.stroke(new Path2D(`M${left} ${y}h${width}`));
    return [[x, y - room, pen.measureText(limit.label).width, room]];
  });
}
