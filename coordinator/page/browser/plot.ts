/// <reference lib="dom" />
import uPlot from "uplot";
import { formatInUnit, formatNumber, formatTimeOfDay } from "../../report/numbers.ts";
import { type Chart, elapsedAt, type Line, type TimeAxis } from "../elements/chart.ts";
import { formatClock, isLogarithmic, xAxis, xRange, yAxis, yRange } from "./axes.ts";
import { colorOf, paintEvents, paintLimit, paintStages } from "./paint.ts";
import { nearestSpot, paintSpots } from "./spots.ts";
import { shownStretch, zoomBy, zoomEvents, zoomOnDrag, zoomTo } from "./zoom.ts";

interface Size {
  readonly width: number;
  readonly height: number;
}

const HEIGHTS: Record<Chart["axis"], number> = { time: 190, load: 240, percentile: 210 };
const FRONTIER_HEIGHT = 300;
const ZOOM_KEYS: Record<string, number> = { "+": 2, "=": 2, "-": 1 / 2, "0": 1e-9 };
const LOGARITHMIC_SCALE = 3 as uPlot.Scale.Distr;

/** Charts with the same layout differ only in their data. */
export function layoutOf(chart: Chart): string {
  return JSON.stringify([
    chart.xTitle,
    isLogarithmic(chart),
    chart.lines.map((line) => [line.label, line.color, line.isBold]),
  ]);
}

/** A lone line needs none where the chart's title or its axis names it. */
export function hasLegend({ lines, axis, yTitle }: Chart): boolean {
  return lines.length > 1 || (axis !== "time" && yTitle === undefined);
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
  readonly #tip = Object.assign(element("div", ""), { className: "tip", role: "status" });
  readonly #sizes: ResizeObserver;
  readonly #life = new AbortController();
  #chart: Chart;
  #time: TimeAxis;
  /** The place in `x` that the keyboard has chosen. */
  #chosen: number | null = null;

  /** Without `fixed`, it follows the width of its holder. */
  constructor(holder: HTMLElement, chart: Chart, time: TimeAxis, fixed?: Size) {
    this.layout = layoutOf(chart);
    this.#chart = chart;
    this.#time = time;
    const height = chart.frontiers ? FRONTIER_HEIGHT : HEIGHTS[chart.axis];
    const size = (): Size => fixed ?? { width: holder.clientWidth, height };
    const plot = this.#plot = new uPlot({ ...size(), ...this.#options() }, this.#data(), holder);
    plot.over.append(this.#tip);
    this.#sizes = new ResizeObserver(() => {
      if (holder.isConnected && size().width !== plot.width) plot.setSize(size());
    });
    this.#sizes.observe(holder);
    this.#listen(holder);
  }

  get isOnPage(): boolean {
    return this.#plot.root.isConnected;
  }

  get canvas(): HTMLCanvasElement {
    return this.#plot.ctx.canvas;
  }

  update(chart: Chart, time: TimeAxis): void {
    this.#chart = chart;
    this.#time = time;
    this.#plot.setData(this.#data());
  }

  destroy(): void {
    this.#life.abort();
    this.#sizes.disconnect();
    this.#plot.destroy();
  }

  #listen(holder: HTMLElement): void {
    const until = { signal: this.#life.signal };
    holder.addEventListener("keydown", (event) => this.#press(event), until);
    holder.addEventListener("blur", () => this.#choose(null), until);
    holder.addEventListener("pointermove", () => this.#chosen = null, until);
    holder.querySelectorAll<HTMLElement>(".u-series th").forEach((name) => name.tabIndex = 0);
    if (this.#chart.axis !== "time") return;
    zoomOnDrag(this.#plot, () => this.#time.end);
    zoomEvents.addEventListener("change", () => this.#plot.setData(this.#data()), until);
  }

  #press(event: KeyboardEvent): void {
    const { key, target, shiftKey, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey) return;
    const { x, axis } = this.#chart;
    const [from] = xRange(this.#chart, this.#time.end);
    const step = ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0) * (shiftKey ? 10 : 1);
    if (step !== 0) {
      const next = this.#chosen === null ? x.findIndex((it) => it >= from) : this.#chosen + step;
      this.#choose(Math.max(0, Math.min(x.length - 1, next)));
    } else if (key === "Escape") this.#choose(null);
    else if (key in ZOOM_KEYS && axis === "time") {
      zoomBy(ZOOM_KEYS[key]!, this.#time.end, x[this.#chosen ?? -1]);
    } else if ((key === "Enter" || key === " ") && (target as Element).matches("th")) {
      (target as HTMLElement).click();
    } else return;
    event.preventDefault();
  }

  /** A zoomed chart moves along to keep the point in sight. */
  #choose(at: number | null): void {
    this.#chosen = at;
    if (at === null) return this.#plot.setCursor({ left: -10, top: -10 });
    const [x, [from, to]] = [this.#chart.x[at]!, shownStretch(this.#time.end)];
    if (this.#chart.axis === "time" && (x < from || x > to)) {
      zoomTo([x - (to - from) / 2, x + (to - from) / 2], this.#time.end);
    }
    queueMicrotask(() => this.#plot.setCursor({ left: this.#plot.valToPos(x, "x"), top: 0 }));
  }

  #data(): uPlot.AlignedData {
    return [this.#chart.x, ...this.#chart.lines.map(({ values }) => values)];
  }

  #options(): Omit<uPlot.Options, "width" | "height"> {
    const chart = this.#chart;
    const isTime = chart.axis === "time";
    return {
      padding: [18, isTime ? 28 : 16, 0, 0],
      legend: {
        show: hasLegend(chart),
        live: false,
        markers: { dash: (_plot, at) => borderOf(chart.lines[at - 1]) },
      },
      cursor: {
        y: false,
        bind: { mousedown: () => null, dblclick: () => null },
        sync: isTime ? { key: "time" } : undefined,
        ...chart.spots && { points: { show: false } },
      },
      scales: {
        x: { time: false, range: () => xRange(this.#chart, this.#time.end) },
        y: {
          ...isLogarithmic(chart) && { distr: LOGARITHMIC_SCALE },
          range: (_plot, min, max) => yRange(this.#chart, min, max),
        },
      },
      axes: [xAxis(chart, () => this.#time), yAxis(chart)],
      series: [{}, ...chart.lines.map((line, at) => this.#series(line, at))],
      hooks: {
        drawClear: [(plot) => isTime && paintStages(plot, this.#time)],
        draw: [(plot) => this.#annotate(plot)],
        setCursor: [(plot) => this.#showTip(plot)],
      },
    };
  }

  #series(line: Line, at: number): uPlot.Series {
    const stroke = (): string => colorOf(line);
    const dash = line.dash?.map((length) => length * uPlot.pxRatio);
    const style = { label: line.label, stroke, width: line.isBold ? 3 : 1.6, dash };
    if (this.#chart.spots) return { ...style, paths: () => null, points: { show: false } };
    const filter = (): number[] => lonePoints(this.#chart.lines[at]!.values);
    return { ...style, points: { show: false, size: 5, fill: stroke, filter } };
  }

  #annotate(plot: uPlot): void {
    if (this.#chart.axis === "time") paintEvents(plot, this.#time);
    const taken = paintLimit(plot, this.#chart);
    if (this.#chart.spots) paintSpots(plot, this.#chart, taken);
  }

  #nameOf(at: number): string {
    const [{ x, names }, { startedAt }] = [this.#chart, this.#time];
    if (names) return names[at]!;
    const time = elapsedAt(this.#time, x[at]!);
    const clock = startedAt === null ? "" : ` (${formatTimeOfDay(startedAt, time)} UTC)`;
    return formatClock(time) + clock;
  }

  #showTip(plot: uPlot): void {
    const { cursor: { idx, left = -1 }, over } = plot;
    const { x, lines, unit, spots, xTitle = "" } = this.#chart;
    const isPointedAt = left >= 0 && over.matches(":hover");
    const at = this.#chosen ??
      (isPointedAt ? spots ? nearestSpot(plot, this.#chart) : idx : null) ?? null;
    if (at === null || at >= x.length) return this.#tip.replaceChildren();
    const figures = lines.filter(({ values }) => !spots || values[at] !== null)
      .map(({ label, values }) => [label, formatInUnit(values[at] ?? null, unit)]);
    this.#tip.classList.toggle("left", left > over.clientWidth / 2);
    this.#tip.replaceChildren(
      element("b", this.#nameOf(at)),
      ...[...spots ? [xTitle, formatNumber(x[at])] : [], ...figures.flat()]
        .map((text) => element("span", text)),
    );
  }
}
