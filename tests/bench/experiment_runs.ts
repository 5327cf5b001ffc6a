import assert from "node:assert/strict";
import type { Experiment } from "../../coordinator/experiments/schema.ts";
import { type Benchmark, type Figure, figure, median } from "./benchmark.ts";
import { openDescriptors, residentMegabytes } from "./machine.ts";
import { planOf, shortRequests, startFleet } from "./product.ts";
import { startResponder } from "./responder.ts";

const [VARIANTS, LENGTHS, REPEATS] = [2, 10, 5];
const RUNS = VARIANTS * LENGTHS * REPEATS;
/** The heap swings by this much between collections. */
const NOISE_MEGABYTES = 10;

export const experimentRuns: Benchmark = {
  name: "experiment",
  work: `an experiment of ${RUNS} runs, each of three short stages, on one remote agent`,
  tools: ["cc"],
  once: true,
  async measure(): Promise<Figure[]> {
    await using responder = await startResponder(1);
    await using fleet = await startFleet();
    const stages = [1, 4, 16].map((level) => ({ concurrency_level: level, num_requests: 16 }));
    const lengths = Array.from({ length: LENGTHS }, (_, at) => 100 + at);
    const variants = Array.from(
      { length: VARIANTS },
      (_, at) => [`v${at}`, { "report.gpus": at + 1 }],
    );
    await using coordinator = await fleet.start({
      ...planOf(shortRequests(responder.url), { type: "concurrent", interval: 0, stages }),
      experiment: {
        repeats: REPEATS,
        matrix: { "data.input_distribution": lengths },
        variants: Object.fromEntries(variants),
      },
    });
    const { process } = coordinator;
    const [megabytes, descriptors]: number[][] = [[], []];
    for (let run = 1; run <= RUNS; run++) {
      await process.waitFor(new RegExp(`^Run ${run} of `, "m"));
      megabytes!.push(residentMegabytes(process.pid));
      descriptors!.push(openDescriptors(process.pid));
    }
    await process.exited;
    const text = await coordinator.read("experiment.json");
    const { runs }: Experiment = JSON.parse(text);
    assert.equal(
      runs.filter(({ figures }) => figures.succeeded === 48).length,
      RUNS,
      process.stdout,
    );
    const early = (values: number[]): number => median(values.slice(20, 40));
    const gain = (values: number[]): number => median(values.slice(-20)) - early(values);
    const sizeOf = (text: string): number => new TextEncoder().encode(text).length / 1e6;
    return [
      figure("report.html", sizeOf(await coordinator.read("report.html")), "MB", {
        must: ["<", 10],
      }),
      figure("experiment.json", sizeOf(text), "MB"),
      figure("coordinator: in runs 21 to 40", early(megabytes!), "MB"),
      figure("coordinator: gained by the last 20", gain(megabytes!), "MB", {
        must: ["<=", NOISE_MEGABYTES],
      }),
      figure("descriptors gained", gain(descriptors!), "", { must: ["<=", 2] }),
    ];
  },
};
