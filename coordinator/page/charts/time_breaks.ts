import { sumOf } from "../../../shared/collections.ts";
import { formatDuration } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import { resumeGaps } from "../../results/time/resume_gaps.ts";
import type { Drawings } from "../elements/chart.ts";

/** Seconds of the axis that stay on each side of a break. */
const MARGIN = 1;

/** The longest stretch between two times in which nothing is drawn, in whole seconds. */
function emptiest(from: number, to: number, drawn: readonly number[]): [number, number] {
  const times = [from, ...drawn.filter((x) => x > from && x < to), to].sort((a, b) => a - b);
  const [first, last] = times.slice(1).map((time, at) => [times[at]!, time] as const)
    .reduce((most, one) => one[1] - one[0] > most[1] - most[0] ? one : most);
  return [Math.ceil(first) + MARGIN, Math.floor(last) - MARGIN];
}

/** Cuts the gap before each resume out of the time charts, where it would squeeze the data. */
export function withBreaks(report: Report, { charts, time }: Drawings): Drawings {
  const axes = [...new Set(charts.filter(({ axis }) => axis === "time").map(({ x }) => x))];
  const cuts = resumeGaps(report).flatMap(([end, start]) => {
    const [from, to] = emptiest(end, start, axes.flat());
    return to > from ? { from, seconds: to - from, gap: start - end } : [];
  });
  if (cuts.length === 0) return { charts, time };
  const place = (elapsed: number): number => {
    const cut = sumOf(cuts, ({ from, seconds }) => Math.max(0, Math.min(seconds, elapsed - from)));
    return Math.round((elapsed - cut) * 1000) / 1000;
  };
  // The label of the break replaces these events.
  const resumed = report.events.filter(({ type }) => type === "resumed").map(({ time }) => time);
  return {
    charts: charts.map((one) => one.axis === "time" ? { ...one, x: one.x.map(place) } : one),
    time: {
      ...time,
      end: place(time.end),
      stages: time.stages.map((one) => ({ ...one, start: place(one.start), end: place(one.end) })),
      events: [
        ...time.events.filter((at) => !resumed.includes(at)),
        ...cuts.map(({ from }) => from),
      ].map(place),
      labels: [
        ...time.labels,
        ...cuts.map(({ from, gap }) => ({
          time: from,
          text: `resumed after ${formatDuration(gap)}`,
        })),
      ].map((label) => ({ ...label, time: place(label.time) })).sort((a, b) => a.time - b.time),
      breaks: cuts.map(({ from, seconds }) => ({ at: place(from), seconds })),
    },
  };
}
