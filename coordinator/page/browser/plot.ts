/// <reference lib="dom" />
import uPlot from "uplot";
import { formatInUnit } from "../../report/numbers.ts";
import type { Chart, Line, TimeAxis } from "../elements/chart.ts";
import { formatClock, isLogarithmic, xAxis, xRange, yAxis, yRange } from "./axes.ts";
import {
  colorOf,
  paintEvents,
  paintLimit,
  paintStageNumbers,
  paintStages,
  stagePoints,
} from "./paint.ts";

const HEIGHTS: Record<Chart["axis"], number> = { time: 170, throughput: 230, percentile: 210 };
const LOGARITHMIC_SCALE = 3 as uPlot.Scale.Distr;

/** Charts with the same layout differ only in their data. */
export function layoutOf(chart: Chart): string {
  return JSON.stringify([
    isLogarithmic(chart),
    chart.lines.map((line) => [line.label, line.color]),
  ]);
}

function element(tag: string, text: string): HTMLElement {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** The points with no neighbour, which a line alone would not show. */
function lonePoints(values: Line["values"]): number[] {
  const has = (at: number): boolean => (values[at] ?? null) !== null;
  return [...values.keys()].filter((at) => has(at) && !has(at - 1) && !has(at + 1));
}

/** The style of a line's sample in the legend. */
function borderOf(line: Line | undefined): string {
  return line?.dash === undefined ? "solid" : line.dash[0]! > 2 ? "dashed" : "dotted";
}

/** One chart on the page. */
export class Plot {
  readonly layout: string;
  readonly #plot: uPlot;
  readonly #tip = Object.assign(element("div", ""), { className: "tip", hidden: true });
  readonly #sizes: ResizeObserver;
  #chart: Chart;
  #time: TimeAxis;

  constructor(holder: HTMLElement, chart: Chart, time: TimeAxis) {
    this.layout = layoutOf(chart);
    this.#chart = chart;
    this.#time = time;
    const size = (): { width: number; height: number } => (
      { width: holder.clientWidth, height: HEIGHTS[chart.axis] }
    );
    this.#plot = new uPlot({ ...size(), ...this.#options() }, this.#data(), holder);
    this.#plot.over.append(this.#tip);
    this.#sizes = new ResizeObserver(() => {
      if (holder.isConnected && size().width !== this.#plot.width) this.#plot.setSize(size());
    });
    this.#sizes.observe(holder);
  }

  get isOnPage(): boolean {
    return this.#plot.root.isConnected;
  }

  update(chart: Chart, time: TimeAxis): void {
    const { min = 0, max = 0 } = this.#plot.scales.x!;
    const isZoomed = chart.axis === "time" && (min > 0 || max < this.#time.end);
    this.#chart = chart;
    this.#time = time;
    this.#plot.setData(this.#data());
    if (isZoomed) this.#plot.setScale("x", { min, max });
  }

  destroy(): void {
    this.#sizes.disconnect();
    this.#plot.destroy();
  }

  #data(): uPlot.AlignedData {
    return [this.#chart.x, ...this.#chart.lines.map(({ values }) => values)];
  }

  #options(): Omit<uPlot.Options, "width" | "height"> {
    const chart = this.#chart;
    const isTime = chart.axis === "time";
    return {
      padding: [16, isTime ? 26 : 16, 0, 0],
      legend: {
        show: chart.lines.length > 1 || !isTime,
        live: false,
        markers: { dash: (_plot, at) => borderOf(chart.lines[at - 1]) },
      },
      cursor: {
        y: false,
        drag: { x: isTime, y: false },
        sync: isTime ? { key: "time" } : undefined,
      },
      scales: {
        x: { time: false, range: (_plot, min, max) => this.#xRange(min, max) },
        y: {
          ...isLogarithmic(chart) && { distr: LOGARITHMIC_SCALE },
          range: (_plot, min, max) => yRange(this.#chart, min, max),
        },
      },
      axes: [xAxis(chart), yAxis(chart)],
      series: [{}, ...chart.lines.map((line, at) => this.#series(line, at))],
      hooks: {
        drawClear: [(plot) => isTime && paintStages(plot, this.#time)],
        draw: [(plot) => this.#annotate(plot)],
        setCursor: [(plot) => this.#showTip(plot)],
      },
    };
  }

  /** uPlot offers the data's own extent, unless the reader has zoomed. */
  #xRange(min: number, max: number): [number, number] {
    const { x, axis } = this.#chart;
    const isWhole = axis !== "time" || x.length < 2 || (min === x[0] && max === x.at(-1));
    return isWhole ? xRange(this.#chart, this.#time.end) : [min, max];
  }

  #series(line: Line, at: number): uPlot.Series {
    const stroke = (): string => colorOf(line);
    const current = (): Line => this.#chart.lines[at]!;
    const style = { label: line.label, stroke, width: 1.6, dash: line.dash };
    if (this.#chart.stages === undefined) {
      const filter = (): number[] => lonePoints(current().values);
      return { ...style, points: { show: false, size: 4, fill: stroke, filter } };
    }
    const paths = (plot: uPlot): uPlot.Series.Paths => {
      const path = new Path2D();
      for (const [, x, y] of stagePoints(plot, this.#chart, current())) path.lineTo(x, y);
      return { stroke: path };
    };
    return { ...style, paths, points: { show: true, size: 7, fill: stroke } };
  }

  #annotate(plot: uPlot): void {
    if (this.#chart.axis === "time") paintEvents(plot, this.#time);
    paintLimit(plot, this.#chart);
    paintStageNumbers(plot, this.#chart);
  }

  #showTip({ cursor: { idx: at, left = 0 }, over }: uPlot): void {
    const { x, names, lines, unit } = this.#chart;
    this.#tip.hidden = at === null || at === undefined || !over.matches(":hover");
    if (this.#tip.hidden) return;
    this.#tip.classList.toggle("left", left > over.clientWidth / 2);
    this.#tip.replaceChildren(
      element("b", names?.[at!] ?? formatClock(x[at!] ?? 0)),
      ...lines.flatMap(({ label, values }) => [
        element("span", label),
        element("span", formatInUnit(values[at!] ?? null, unit)),
      ]),
    );
  }
}
