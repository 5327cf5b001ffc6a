// Speed for each user against throughput for each GPU, over every load of every cell.
import { withFrontier } from "../../judge/answers/pareto.ts";
import { type Content, heading, markup } from "../../page/elements/markup.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { Experiment, ExperimentCell, Interval } from "../schema.ts";
import { rateOf } from "./tables.ts";

const [WIDTH, HEIGHT] = [900, 400];
const MARGIN = { left: 70, right: 70, top: 16, bottom: 46 };
/** As many as the style sheet has. */
const COLORS = 10;
const MAX_LABELS = 24;
const LABEL = { width: 70, height: 14 };
const MOST_ERRORS = 0.01;

export interface CurvePoint {
  readonly cell: ExperimentCell;
  readonly load: string;
  readonly tokensPerSecPerUser: number;
  readonly tokensPerSecPerGpu: number;
  /** The ends of the two intervals. */
  readonly across: readonly [number, number];
  readonly up: readonly [number, number];
  readonly held: boolean;
  readonly isSteady: boolean;
  /** Among the cells that got the same workload. */
  readonly isOnFrontier: boolean;
}

function endsOf({ mean, low, high }: Interval, by: number): [number, number] {
  return [(low ?? mean) / by, (high ?? mean) / by];
}

function isPerGpu({ cells }: Experiment): boolean {
  return cells.every(({ gpus }) => gpus !== null);
}

export function curvePoints(experiment: Experiment): CurvePoint[] {
  const divides = isPerGpu(experiment);
  const points = experiment.cells.flatMap((cell) =>
    cell.stages.flatMap(({ load, held, figures }) => {
      const user = figures.tokens_per_sec_per_user_p50;
      const { interval: output, isSteady } = rateOf({ figures }, "output_tokens_per_sec");
      if (!user || !output) return [];
      const gpus = divides ? cell.gpus! : 1;
      return {
        cell,
        load,
        tokensPerSecPerUser: user.mean,
        tokensPerSecPerGpu: output.mean / gpus,
        across: endsOf(user, 1),
        up: endsOf(output, gpus),
        held: held === true && (figures.error_rate?.mean ?? 0) <= MOST_ERRORS,
        isSteady,
      };
    })
  );
  return [...Map.groupBy(points, ({ cell }) => cell.contest).values()].flatMap(withFrontier);
}

/** Round values from 0 to just above `most`. */
function ticksTo(most: number): number[] {
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((it) => it * unit).find((it) => most / it <= 6)!;
  return Array.from({ length: Math.floor(most / step) + 2 }, (_, at) => at * step);
}

function colorOf({ index }: ExperimentCell): string {
  return `var(--region-${index % COLORS})`;
}

function drawing(points: readonly CurvePoint[], upTitle: string): Content {
  const most = (read: (point: CurvePoint) => number): number =>
    points.reduce((top, point) => Math.max(top, read(point)), Number.MIN_VALUE) * 1.03;
  const xs = ticksTo(most((point) => point.tokensPerSecPerUser));
  const ys = ticksTo(most((point) => point.tokensPerSecPerGpu));
  const [left, right, bottom] = [MARGIN.left, WIDTH - MARGIN.right, HEIGHT - MARGIN.bottom];
  const along = (value: number, ticks: number[], from: number, to: number): number =>
    Math.round(from + Math.min(1, value / ticks.at(-1)!) * (to - from));
  const x = (value: number): number => along(value, xs, left, right);
  const y = (value: number): number => along(value, ys, bottom, MARGIN.top);
  const grid = [
    xs.map((tick) =>
      markup`<path d="M${x(tick)} ${bottom}V${MARGIN.top}" stroke="var(--line)"/>
<text x="${x(tick)}" y="${bottom + 16}" text-anchor="middle">${formatNumber(tick)}</text>`
    ),
    ys.map((tick) =>
      markup`<path d="M${left} ${y(tick)}H${right}" stroke="var(--line)"/>
<text x="${left - 6}" y="${y(tick) + 4}" text-anchor="end">${formatNumber(tick)}</text>`
    ),
  ];
  const best = points.filter(({ isOnFrontier }) => isOnFrontier);
  const frontiers = [...Map.groupBy(best, ({ cell }) => cell.contest).values()].map((line) =>
    markup`<polyline fill="none" stroke="var(--muted)" stroke-dasharray="5 4" points="${
      line.map((it) => `${x(it.tokensPerSecPerUser)},${y(it.tokensPerSecPerGpu)}`).join(" ")
    }"/>`
  );
  const labelled: CurvePoint[] = [];
  for (const point of best.length <= MAX_LABELS ? best : []) {
    const hasRoom = labelled.every((other) =>
      Math.abs(x(other.tokensPerSecPerUser) - x(point.tokensPerSecPerUser)) > LABEL.width ||
      Math.abs(y(other.tokensPerSecPerGpu) - y(point.tokensPerSecPerGpu)) > LABEL.height
    );
    if (hasRoom) labelled.push(point);
  }
  const marks = points.map((point) => {
    const { cell, load, across, up, held, isSteady } = point;
    const [cx, cy] = [x(point.tokensPerSecPerUser), y(point.tokensPerSecPerGpu)];
    const tip = `${cell.name} at ${load}: ${formatNumber(point.tokensPerSecPerUser)} for a user, ` +
      `${formatNumber(point.tokensPerSecPerGpu)} in all${isSteady ? "" : ", drain included"}`;
    const bars = `M${x(across[0])} ${cy}H${x(across[1])}M${cx} ${y(up[0])}V${y(up[1])}`;
    return markup`<g stroke="${colorOf(cell)}"><title>${tip}</title><path d="${bars}" opacity=".6"/>
<circle cx="${cx}" cy="${cy}" r="4.5" fill="${held ? colorOf(cell) : "var(--card)"}"/></g>${
      labelled.includes(point) &&
      markup`<text x="${cx + 8}" y="${cy - 7}">${load}</text>`
    }`;
  });
  return markup`<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" font-size="12" fill="var(--muted)"
 aria-label="Chart: ${upTitle}, by tokens a second for each user">${grid}${frontiers}${marks}
<text x="${WIDTH / 2}" y="${HEIGHT - 6}" text-anchor="middle">Tokens/s for each user (median)</text>
<text transform="translate(14 ${
    bottom / 2
  }) rotate(-90)" text-anchor="middle">${upTitle}</text></svg>`;
}

export function paretoSection(experiment: Experiment): Content {
  const points = curvePoints(experiment);
  if (points.length < 2) return null;
  const upTitle = `Output tokens/s${isPerGpu(experiment) ? " for each GPU" : ""}`;
  const legend = experiment.cells.filter(({ stages }) => stages.length > 0).map((cell) =>
    markup`<li><svg width="12" height="12" aria-hidden="true"><circle cx="6" cy="7" r="4.5" fill="${
      colorOf(cell)
    }"/></svg> ${cell.name}</li>`
  );
  const explanation = "A point for each load of each cell, with its intervals. Up and to the " +
    "right is better. A dashed line joins the best points of one workload, and a hollow point " +
    "is a load that did not hold in every run.";
  return markup`${heading("Speed for a user against throughput", explanation)}
<figure class="card">${drawing(points, upTitle)}<ul class="facts">${legend}</ul></figure>`;
}
