/// <reference lib="dom" />
import type uPlot from "uplot";

// The stretch of the run that all time charts show.

type Stretch = [from: number, to: number];

const LEAST_SECONDS = 2;
/** A shorter drag is a click or a tap. */
const LEAST_DRAG_PIXELS = 8;

let stretch: Stretch | null = null;

/** Sends "change". */
export const zoomEvents: EventTarget = new EventTarget();

export function shownStretch(end: number): Stretch {
  return stretch ?? [0, end];
}

/** Keeps within the run, which lasts `end` seconds. */
export function zoomTo([from, to]: Stretch, end: number): void {
  const length = Math.max(LEAST_SECONDS, to - from);
  const start = Math.max(0, Math.min((from + to - length) / 2, end - length));
  stretch = length >= end ? null : [start, start + length];
  zoomEvents.dispatchEvent(new Event("change"));
}

/** A factor above 1 zooms in. */
export function zoomBy(factor: number, end: number, around?: number): void {
  const [from, to] = shownStretch(end);
  const [middle, half] = [around ?? (from + to) / 2, (to - from) / factor / 2];
  zoomTo([middle - half, middle + half], end);
}

/** uPlot's own dragging knows only the mouse. */
export function zoomOnDrag(plot: uPlot, endOf: () => number): void {
  const { over } = plot;
  let began: number | null = null;
  const placeOf = ({ clientX }: PointerEvent): number =>
    Math.max(0, Math.min(over.clientWidth, clientX - over.getBoundingClientRect().left));
  const select = (a: number, b: number): void =>
    plot.setSelect(
      { left: Math.min(a, b), width: Math.abs(a - b), top: 0, height: over.clientHeight },
      false,
    );
  over.onpointerdown = (event): void => {
    if (event.button !== 0) return;
    began = placeOf(event);
    over.setPointerCapture(event.pointerId);
  };
  over.onpointermove = (event): void => void (began !== null && select(began, placeOf(event)));
  over.onpointerup = over.onpointercancel = (event): void => {
    const [from, to] = [began ?? placeOf(event), placeOf(event)].sort((a, b) => a - b) as Stretch;
    began = null;
    select(0, 0);
    if (event.type === "pointercancel" || to - from < LEAST_DRAG_PIXELS) return;
    zoomTo([plot.posToVal(from, "x"), plot.posToVal(to, "x")], endOf());
  };
  over.ondblclick = (): void => zoomTo([0, endOf()], endOf());
}
