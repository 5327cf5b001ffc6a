import { sumOf } from "../../../shared/collections.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { rangeOf } from "../../../shared/plan/values/search.ts";
import { counted } from "../../../shared/text.ts";
import { formatDuration } from "../../report/numbers.ts";
import { listedStages } from "../../run/stages/shapes.ts";
import type { ExperimentPlan } from "./expand.ts";

/** Seconds of load and pauses. `most` is endless where a stage ends by count or with its file. */
function secondsOf({ load }: Plan): { least: number; most: number } {
  const { search, sweep, interval } = load;
  const steps = (count: number, seconds: number): number => count * (seconds + interval) - interval;
  if (search) {
    const { min, max } = rangeOf(search);
    const count = 1 + Math.ceil(Math.log2(max / min)) + Math.ceil(-Math.log2(search.tolerance));
    return { least: search.stage_duration, most: steps(count, search.stage_duration) };
  }
  if (sweep) {
    const least = steps(sweep.num_stages, sweep.stage_duration);
    return { least, most: least + sweep.timeout + interval };
  }
  const shapes = listedStages(load).map(({ shape }) => shape);
  if (shapes.length === 0) return { least: 0, most: Infinity };
  const pauses = interval * (shapes.length - 1);
  const limits = shapes.map((shape) => ({
    duration: "duration" in shape ? shape.duration : null,
    isCounted: Object.entries(shape).some(([key, value]) => key.startsWith("num_") && value),
  }));
  return {
    least: pauses + sumOf(limits, ({ duration, isCounted }) => isCounted ? 0 : duration ?? 0),
    most: pauses + sumOf(limits, ({ duration }) => duration ?? Infinity),
  };
}

/** "12 runs (4 cells × 3 repeats), with 6m 00s of load". */
export function sizeText({ cells, repeats }: ExperimentPlan): string {
  const times = cells.map(({ plan }) => secondsOf(plan));
  const [least, most] = (["least", "most"] as const)
    .map((end) => repeats * sumOf(times, (time) => time[end]));
  const time = most === Infinity
    ? `${least ? `at least ${formatDuration(least)} of load` : "a load of unknown length"}, as ` +
      "some stages end by count or with their file"
    : `${formatDuration(least!)}${most! > least! ? ` to ${formatDuration(most!)}` : ""} of load`;
  return `${runCountText(cells.length, repeats)}, with ${time}. Preparing each run and waiting ` +
    "for its last replies add to that.";
}

/** "12 runs (4 cells × 3 repeats)". */
export function runCountText(cells: number, repeats: number): string {
  const factors = `${counted(cells, "cell")} × ${counted(repeats, "repeat")}`;
  return `${counted(cells * repeats, "run")} (${factors})`;
}
