// Sums up the finished runs of each cell.
import jStat from "jstat";
import { entryOf } from "../../../shared/collections.ts";
import { sizeFor } from "../../judge/answers/sizing.ts";
import { CONFIDENCE, type ExperimentCell, type ExperimentRun, type Interval } from "../schema.ts";
import { FIGURE_NAMES } from "./figures.ts";

const SHARES: readonly string[] = ["error_rate", "goodput", "cache_hit_rate"];

/** Student's interval for the mean, within the values that the figure can have. */
export function intervalOf(values: readonly number[], most: number = Infinity): Interval {
  const [runs, mean] = [values.length, jStat.mean(values)];
  if (runs < 2) return { mean, low: null, high: null, runs };
  const t = jStat.studentt.inv((1 + CONFIDENCE) / 2, runs - 1);
  const margin = t * jStat.stdev(values, true) / Math.sqrt(runs);
  return { mean, low: Math.max(0, mean - margin), high: Math.min(most, mean + margin), runs };
}

function intervalsOf(parts: readonly Pick<ExperimentRun, "figures">[]): Record<string, Interval> {
  return Object.fromEntries(FIGURE_NAMES.flatMap((name) => {
    const values = parts.flatMap(({ figures }) => figures[name] ?? []);
    if (values.length === 0) return [];
    return [[name, intervalOf(values, SHARES.includes(name) ? 1 : Infinity)]];
  }));
}

/** A load that a plan lists twice is two stages, each with its own repeats. */
function stagesOf(runs: readonly ExperimentRun[]): ExperimentCell["stages"] {
  const alike = new Map<string, ExperimentRun["stages"]>();
  for (const { stages } of runs) {
    for (const [at, stage] of stages.entries()) {
      const nth = stages.slice(0, at).filter(({ load }) => load === stage.load).length;
      entryOf(alike, `${nth} ${stage.load}`, () => []).push(stage);
    }
  }
  return [...alike.values()].map((stages) => {
    const { load, closed_loop, held } = stages[0]!;
    const isAgreed = stages.every((stage) => stage.held === held);
    return { load, closed_loop, held: isAgreed ? held : null, figures: intervalsOf(stages) };
  });
}

function capacityOf(runs: readonly ExperimentRun[]): ExperimentCell["capacity"] {
  const shown = runs.flatMap(({ capacity }) => capacity ?? []);
  if (shown.length === 0 || shown.length < runs.length) return null;
  const ceilings = shown.flatMap(({ ceiling }) => ceiling ?? []);
  const ceiling = ceilings.length < shown.length ? null : intervalOf(ceilings);
  return { ...intervalOf(shown.map(({ rate }) => rate)), ceiling };
}

function sizingOf(cell: CellSetup, capacity: ExperimentCell["capacity"]): ExperimentCell["sizing"] {
  const { target_rate: rate, gpus, hourly_price } = cell;
  if (rate === null || !capacity?.mean) return null;
  const replica = { gpus: gpus ?? undefined, hourly_price: hourly_price ?? undefined };
  const at = (served: number | null): number | null =>
    served ? sizeFor(rate, served, replica).replicas : null;
  return {
    ...sizeFor(rate, capacity.mean, replica),
    at_most: capacity.ceiling === null,
    replicas_low: at(capacity.high),
    replicas_high: at(capacity.low),
  };
}

/** What is known of a cell before it has run. */
export type CellSetup = Omit<ExperimentCell, "runs" | "capacity" | "sizing" | "figures" | "stages">;

/** `all` may hold other cells' runs. */
export function summedUp(cell: CellSetup, all: readonly ExperimentRun[]): ExperimentCell {
  const runs = all.filter((run) => run.cell === cell.index && run.outcome === "finished");
  const capacity = capacityOf(runs);
  return {
    ...cell,
    runs: runs.map(({ index }) => index),
    capacity,
    sizing: sizingOf(cell, capacity),
    figures: intervalsOf(runs),
    stages: stagesOf(runs),
  };
}
