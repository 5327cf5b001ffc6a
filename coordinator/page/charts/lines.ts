import { clip, printable } from "../../../shared/text.ts";
import type { Chart, Line } from "../elements/chart.ts";

export const COLORS = 10;
/** Parts with equal shares have the same line, and must show through each other. */
const DASHES = [undefined, [9, 3], [2, 3]];

const MAX_LABEL_LENGTH = 40;

/** The line of a region or a workload, which is the same on every chart. */
export function styleOf(name: string, at: number): Omit<Line, "values"> {
  const label = printable(clip(name, MAX_LABEL_LENGTH));
  return { label, color: `region-${at % COLORS}`, dash: DASHES[at % DASHES.length] };
}

export function hasData({ lines }: Pick<Chart, "lines">): boolean {
  return lines.some(({ values }) => values.some((value) => value !== null));
}
