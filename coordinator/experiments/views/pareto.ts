// Speed for each user against throughput for each GPU, over every load of every cell.
import { withFrontier } from "../../judge/answers/pareto.ts";
import { paretoChart } from "../../page/charts/pareto.ts";
import type { Chart } from "../../page/elements/chart.ts";
import { MOST_ERRORS } from "../results/winners.ts";
import type { Experiment, ExperimentCell, Interval } from "../schema.ts";
import { rateOf } from "./tables.ts";

interface CurvePoint {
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

function curvePoints(experiment: Experiment): CurvePoint[] {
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

export function experimentPareto(experiment: Experiment): Chart[] {
  const points = curvePoints(experiment).map(({ cell, ...point }) => (
    { ...point, series: cell.name, contest: cell.contest }
  ));
  return paretoChart(points, isPerGpu(experiment), experiment.cells.map(({ name }) => name));
}
