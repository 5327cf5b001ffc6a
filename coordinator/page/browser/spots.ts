/// <reference lib="dom" />
import uPlot from "uplot";
import type { Chart, Line, Spot } from "../elements/chart.ts";
import { type Box, colorOf, FONT, LABEL_PIXELS, themeColor, withPen } from "./paint.ts";

// Charts with a point for each load.

interface Placed {
  readonly at: number;
  readonly spot: Spot;
  readonly line: Line;
  readonly x: number;
  readonly y: number;
}

const RADIUS = 3.5;
const RING = 8;

/** The canvas positions of the points of each line that is shown. */
function placedOn(plot: uPlot, { spots = [], lines, x }: Chart): Placed[][] {
  return lines.filter((_, at) => plot.series[at + 1]!.show).map((line) =>
    spots.flatMap((spot, at) => {
      const value = line.values[at] ?? null;
      if (value === null) return [];
      return { at, spot, line, x: plot.valToPos(x[at]!, "x", true), y: yOf(plot, value) };
    })
  );
}

function yOf(plot: uPlot, value: number): number {
  return plot.valToPos(value, "y", true);
}

/** The place in `chart.x` of the point nearest the cursor. */
export function nearestSpot(plot: uPlot, chart: Chart): number | undefined {
  const { bbox, cursor: { left = 0, top = 0 } } = plot;
  const distance = ({ x, y }: Placed): number =>
    Math.hypot(x - bbox.left - left * uPlot.pxRatio, y - bbox.top - top * uPlot.pxRatio);
  return placedOn(plot, chart).flat().sort((a, b) => distance(a) - distance(b))[0]?.at;
}

function join(pen: CanvasRenderingContext2D, points: readonly Pick<Placed, "x" | "y">[]): void {
  pen.beginPath();
  for (const { x, y } of points) pen.lineTo(x, y);
  pen.stroke();
}

function circle(pen: CanvasRenderingContext2D, { x, y }: Placed, radius: number): void {
  pen.beginPath();
  pen.arc(x, y, radius * uPlot.pxRatio, 0, 2 * Math.PI);
}

function paintSpot(plot: uPlot, pen: CanvasRenderingContext2D, point: Placed): void {
  const { spot: { across, up, isHollow, mark }, line, x, y } = point;
  pen.strokeStyle = colorOf(line);
  pen.fillStyle = isHollow ? themeColor("card") : colorOf(line);
  pen.globalAlpha = 0.5;
  if (across) join(pen, across.map((value) => ({ x: plot.valToPos(value, "x", true), y })));
  if (up) join(pen, up.map((value) => ({ x, y: yOf(plot, value) })));
  pen.globalAlpha = 1;
  circle(pen, point, RADIUS);
  pen.fill();
  pen.stroke();
  if (mark === undefined) return;
  circle(pen, point, RING);
  pen.stroke();
}

function overlap([x, y, width, height]: Box, [a, b, across, down]: Box): boolean {
  return x < a + across && a < x + width && y < b + down && b < y + height;
}

/** Each load is named beside its highest point. One that finds no room is still in the tooltip. */
function paintLabels(plot: uPlot, points: readonly Placed[], avoid: Box[]): void {
  const [height, gap] = [LABEL_PIXELS * uPlot.pxRatio, (RING - 1) * uPlot.pxRatio];
  const highest = new Map(points.toSorted((a, b) => b.y - a.y).map((one) => [one.at, one]));
  const rank = ({ spot }: Placed): number => spot.mark ? 0 : spot.isHollow ? 2 : 1;
  const dot = RADIUS * uPlot.pxRatio;
  const taken = [...avoid, ...points.map(({ x, y }): Box => [x - dot, y - dot, 2 * dot, 2 * dot])];
  for (const { spot, x, y } of [...highest.values()].sort((a, b) => rank(a) - rank(b))) {
    if (spot.label === "") continue;
    withPen(plot, spot.mark ? "text" : "muted", (pen) => {
      if (spot.mark) pen.font = `600 ${height}px ${FONT}`;
      const text = spot.mark ? `${spot.label}: ${spot.mark}` : spot.label;
      const { width } = pen.measureText(`${text} `);
      const places = [y - gap - height, y + gap].flatMap((top) =>
        [x - gap - width, x + gap, x - width / 2].map((left): Box => [left, top, width, height])
      ).filter(([left, top]) =>
        left >= plot.bbox.left && left + width <= pen.canvas.width &&
        top >= 0 && top + height <= plot.bbox.top + plot.bbox.height
      );
      const free = places.find((box) => !taken.some((other) => overlap(box, other)));
      const place = free ?? (spot.mark ? places[0] : undefined);
      if (place === undefined) return;
      taken.push(place);
      pen.textAlign = "left";
      pen.strokeStyle = themeColor("card");
      pen.lineWidth = 3 * uPlot.pxRatio;
      pen.lineJoin = "round";
      pen.strokeText(text, place[0], place[1] + height);
      pen.fillText(text, place[0], place[1] + height);
    });
  }
}

/** `avoid` holds what is already written on the chart. */
export function paintSpots(plot: uPlot, chart: Chart, avoid: Box[]): void {
  const lines = placedOn(plot, chart);
  const points = lines.flat();
  withPen(plot, "muted", (pen) => {
    const [{ left, top, width, height }, margin] = [plot.bbox, (RING + 1) * uPlot.pxRatio];
    pen.beginPath();
    pen.rect(left - margin, top - margin, width + 2 * margin, height + 2 * margin);
    pen.clip();
    pen.lineWidth = 1.5 * uPlot.pxRatio;
    const byPlace = new Map(points.map((point) => [point.at, point]));
    for (const frontier of chart.frontiers ?? []) {
      join(pen, frontier.flatMap((at) => byPlace.get(at) ?? []));
    }
    for (const line of chart.frontiers ? [] : lines.filter((line) => line.length > 0)) {
      pen.strokeStyle = colorOf(line[0]!.line);
      pen.setLineDash((line[0]!.line.dash ?? []).map((length) => length * uPlot.pxRatio));
      join(pen, line.toSorted((a, b) => a.spot.order - b.spot.order));
    }
    pen.setLineDash([]);
    for (const point of points) paintSpot(plot, pen, point);
  });
  paintLabels(plot, points, avoid);
}
