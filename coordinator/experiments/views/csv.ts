import type { Cell } from "../../formats/stage_rows.ts";
import { csvFile } from "../../formats/csv.ts";
import { FIGURE_NAMES } from "../results/figures.ts";
import type { Experiment, ExperimentCell, Interval } from "../schema.ts";

function columnsOf(name: string, interval: Interval | null | undefined): Record<string, Cell> {
  const { mean = null, low = null, high = null } = interval ?? {};
  return { [name]: mean, [`${name}_low`]: low, [`${name}_high`]: high };
}

function asCell(value: unknown): Cell {
  return typeof value === "object" && value !== null ? JSON.stringify(value) : value as Cell;
}

function rowOf(
  cell: ExperimentCell,
  stage?: ExperimentCell["stages"][number],
): Record<string, Cell> {
  const { figures } = stage ?? cell;
  const { capacity, sizing } = stage ? { capacity: null, sizing: null } : cell;
  return {
    scope: stage ? "stage" : "cell",
    cell: cell.index,
    name: cell.name,
    variant: cell.variant,
    ...Object.fromEntries(
      Object.entries(cell.matrix).map(([key, value]) => [`matrix.${key}`, asCell(value)]),
    ),
    load: stage?.load ?? null,
    held: stage?.held ?? null,
    runs: stage ? figures.succeeded?.runs ?? 0 : cell.runs.length,
    ...columnsOf("capacity", capacity),
    capacity_is_lower_bound: capacity && capacity.ceiling === null,
    target_rate: sizing?.rate ?? null,
    replicas: sizing?.replicas ?? null,
    gpus: sizing?.gpus ?? null,
    hourly_cost: sizing?.hourly_cost ?? null,
    ...Object.assign({}, ...FIGURE_NAMES.map((name) => columnsOf(name, figures[name]))),
  };
}

/** A row for each cell, and then one for each load of each cell. */
export function experimentCsv({ cells }: Experiment): string {
  const stages = cells.flatMap((cell) => cell.stages.map((stage) => rowOf(cell, stage)));
  return csvFile("summary.csv", [...cells.map((cell) => rowOf(cell)), ...stages]).text;
}
