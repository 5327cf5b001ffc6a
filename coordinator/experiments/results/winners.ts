// Which of the cells that got the same workload did best, where the intervals can tell.
import { EXIT } from "../../../shared/errors.ts";
import { formatNames, formatNumber, formatSeconds } from "../../report/numbers.ts";
import { formatMatrix, workloadKeysOf } from "../plan/naming.ts";
import {
  type Experiment,
  type ExperimentCell,
  failedUnderLoad,
  type Interval,
  type Ruling,
} from "../schema.ts";
import type { Figure } from "./figures.ts";

/** Failures are quick, so a cell with more of them than this wins nothing. */
export const MOST_ERRORS = 0.01;

interface Entry {
  readonly cell: ExperimentCell;
  readonly shown: Interval;
  /** The best that it may be; null if nothing bounds that. */
  readonly atBest: number | null;
  /** It missed a threshold or fell behind at this load, and a rival did not. */
  readonly isOutlasted?: boolean;
}

interface Measure {
  /** Follows "has the", as in "highest capacity". */
  readonly title: string;
  readonly isLowerBetter?: true;
  readonly entries: readonly Entry[];
  format(value: number): string;
}

function scaled({ mean, low, high, runs }: Interval, by: number): Interval {
  return { mean: mean / by, low: low && low / by, high: high && high / by, runs };
}

/** Deployments of different sizes are compared for what they cost, or else for each GPU. */
function basisOf(
  cells: readonly ExperimentCell[],
): { per: string; of(cell: ExperimentCell): number } {
  const bases = [["hourly_price", " per unit of hourly price"], ["gpus", " per GPU"]] as const;
  const [key, per] =
    bases.find(([key]) =>
      cells.every((cell) => cell[key]) && cells.some((cell) => cell[key] !== cells[0]![key])
    ) ?? [];
  return { per: per ?? "", of: (cell) => key ? cell[key]! : 1 };
}

function formatRate(rate: number): string {
  return `${formatNumber(rate)}/s`;
}

/** Repeats may all stop at the same step, so a rival's bound is the step that was too much for it. */
function byCapacity(cells: readonly ExperimentCell[]): Measure | null {
  const isMeasured = cells.every(({ capacity }) => capacity) &&
    cells.some(({ capacity }) => capacity!.ceiling);
  if (!isMeasured) return null;
  const { per, of } = basisOf(cells);
  const entries = cells.map((cell) => {
    const { ceiling, ...held } = cell.capacity!;
    const shown = scaled(held, of(cell));
    const top = ceiling && scaled(ceiling, of(cell)).high;
    return { cell, shown, atBest: top && Math.max(top, shown.high!) };
  });
  return { title: `highest capacity${per}`, entries, format: formatRate };
}

/** At the last load that all were put under: throughput in a closed loop, latency in an open one. */
function atCommonLoad(cells: readonly ExperimentCell[], { runs }: Experiment): Measure | string {
  const common = cells[0]!.stages.findLast(({ load }) =>
    cells.every(({ stages }) => stages.some((stage) => stage.load === load))
  );
  if (common === undefined) return "they were put under no load in common";
  const { load, closed_loop } = common;
  const stages = cells.map(({ stages }) => stages.findLast((stage) => stage.load === load)!);
  const counted = new Set(cells.flatMap((cell) => cell.runs));
  const tries = runs.filter(({ index }) => counted.has(index)).flatMap((run) => run.stages)
    .filter((stage) => stage.load === load);
  if (tries.some((it) => it.client_limited)) return `the load generator was the limit at ${load}`;
  if (tries.some(({ held }) => held === null)) return `a run gave no result at ${load}`;
  const isWhole = (name: Figure): boolean =>
    stages.every(({ figures }, at) => figures[name]?.runs === cells[at]!.runs.length);
  const names: Figure[] = closed_loop
    ? ["steady_requests_per_sec", "requests_per_sec"]
    : ["request_latency_p50"];
  const name = names.find(isWhole);
  if (name === undefined) return `not every run measured ${load}`;
  const failing = cells.filter((_, at) =>
    (stages[at]!.figures.error_rate?.mean ?? 0) > MOST_ERRORS
  );
  if (failing.length > 0) return `over 1% of the requests failed in ${namesOf(failing)}`;
  const entries = cells.map((cell, at) => {
    const shown = stages[at]!.figures[name]!;
    const isOutlasted = !stages[at]!.held && stages.some(({ held }) => held);
    return { cell, shown, atBest: closed_loop ? shown.high : shown.low, isOutlasted };
  });
  return closed_loop ? { title: `highest throughput at ${load}`, entries, format: formatRate } : {
    title: `lowest median latency at ${load}`,
    isLowerBetter: true,
    entries,
    format: formatSeconds,
  };
}

/** Without the workload, which the ruling's opening gives. */
function nameOf({ name, variant, matrix }: ExperimentCell): string {
  const workload = workloadKeysOf(matrix);
  const own = Object.entries(matrix).filter(([key]) => !(key in workload));
  return own.length === 0 && variant ? variant : name;
}

function namesOf(cells: readonly ExperimentCell[]): string {
  return formatNames(cells.map(nameOf));
}

/** The measure that they are ranked by, or why there is none, as a clause. */
function measureFor(cells: readonly ExperimentCell[], experiment: Experiment): Measure | string {
  const absent = cells.filter((cell) => cell.runs.length === 0);
  if (absent.length > 0) return `no run of ${namesOf(absent)} finished`;
  const broken = new Set(experiment.runs.filter(failedUnderLoad).map(({ cell }) => cell));
  const flaky = cells.filter(({ index }) => broken.has(index));
  if (flaky.length > 0) return `a run of ${namesOf(flaky)} failed under load`;
  const unsure = new Set(
    experiment.runs.filter((run) => run.outcome === "finished" && run.exit_code === EXIT.noVerdict)
      .map(({ cell }) => cell),
  );
  const doubtful = cells.filter(({ index }) => unsure.has(index));
  if (doubtful.length > 0) return `a run of ${namesOf(doubtful)} had no verdict`;
  const measure = byCapacity(cells);
  if (measure || !cells.some(({ seeks_load }) => seeks_load)) {
    return measure ?? atCommonLoad(cells, experiment);
  }
  const lacking = cells.filter(({ capacity }) => !capacity);
  return lacking.length > 0
    ? `not every run of ${namesOf(lacking)} showed a capacity`
    : "none was driven to its limit";
}

function rule(
  cells: readonly ExperimentCell[],
  experiment: Experiment,
): Pick<Ruling, "winner" | "text"> {
  const measure = measureFor(cells, experiment);
  if (typeof measure === "string") return { winner: null, text: `No winner, as ${measure}.` };
  const { title, isLowerBetter, entries, format } = measure;
  const sign = isLowerBetter ? -1 : 1;
  const [first, ...rivals] = entries.toSorted((a, b) => sign * (b.shown.mean - a.shown.mean));
  const atWorst = isLowerBetter ? first!.shown.high : first!.shown.low;
  const close = rivals.filter(({ atBest }) =>
    atWorst === null || atBest === null || sign * (atWorst - atBest) <= 0
  );
  const rival = close[0] ?? rivals[0]!;
  const figures = `${format(first!.shown.mean)} against ${format(rival.shown.mean)}`;
  const [name, other] = [nameOf(first!.cell), nameOf(rival.cell)];
  if (close.length === 0 && !first!.isOutlasted) {
    const text = `${name} has the ${title}: ${figures} for ${other}.`;
    return { winner: first!.cell.index, text };
  }
  const reason = first!.isOutlasted
    ? `${name} missed a threshold or fell behind there`
    : atWorst === null || rival.shown.low === null
    ? "one run gives no interval: use --repeat 3"
    : rival.atBest === null
    ? `${other} was not driven to its limit`
    : "the ranges that they may lie in overlap";
  const text = `No winner for the ${title}: ${name} and ${other} gave ${figures}, but ${reason}.`;
  return { winner: null, text };
}

/** One for each contest of at least two cells. */
export function rulingsOf(experiment: Experiment): Ruling[] {
  return [...Map.groupBy(experiment.cells, ({ contest }) => contest)]
    .filter(([, cells]) => cells.length > 1).map(([contest, cells]) => {
      const { winner, text } = rule(cells, experiment);
      const workload = formatMatrix(workloadKeysOf(cells[0]!.matrix));
      return { contest, winner, text: workload ? `With ${workload}: ${text}` : text };
    });
}
