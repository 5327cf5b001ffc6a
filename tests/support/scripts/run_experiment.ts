import { join } from "node:path";
import { expandExperiment } from "../../../coordinator/experiments/plan/expand.ts";
import { ExperimentRunner } from "../../../coordinator/experiments/run/runner.ts";
import type { Experiment } from "../../../coordinator/experiments/schema.ts";
import { openPlan } from "../../../coordinator/plan/load.ts";
import { connectOneAgent, standInForServers } from "../stand_ins/slot_services.ts";
import { useVirtualTime } from "../stand_ins/virtual_process.ts";

// Runs FOLDER/plan.json on virtual time, stops it in the run given, and finishes it from there.

export interface Arrival {
  /** The try that sent it, in the order of tries. */
  try: number;
  run: number;
  at: number;
  prompt: string;
  outputTokens: number;
}

export interface Observed {
  stopped: Experiment;
  finished: Experiment;
  fleetsStarted: number;
  arrivals: Arrival[];
}

const [folder = "", stopIn] = Deno.args;
const arrivals: Arrival[] = [];
const current = { try: -1, run: -1, isLoad: () => false, onArrival() {} };
let fleetsStarted = 0;

async function attempt(earlier?: Experiment) {
  const options = { cwd: folder, env: () => undefined };
  const open = await openPlan({ file: "plan.json", overrides: [] }, options);
  const runner: ExperimentRunner = new ExperimentRunner(
    await expandExperiment(open, earlier?.seed),
    {
      ...options,
      connect: () => connectOneAgent(`agent-${++fleetsStarted}`),
      earlier,
      folder: join(folder, "out"),
      beforeRun({ index }) {
        Object.assign(current, { try: current.try + 1, run: index });
        return Promise.resolve();
      },
      execute(run) {
        // As the stop button of `--web` does, which knows only the run.
        let left = !earlier && current.run === Number(stopIn) ? 10 : Infinity;
        current.onArrival = () => void (--left === 0 && run.interrupt("web"));
        let hasBegun = false;
        current.isLoad = () => hasBegun ||= run.record().activity === null;
        return run.execute();
      },
    },
  );
  return await runner.execute();
}

async function main() {
  standInForServers(folder, () => current.isLoad(), (request) => {
    arrivals.push({ try: current.try, run: current.run, ...request });
    current.onArrival();
  });
  const stopped = await attempt();
  const observed: Observed = { stopped, finished: await attempt(stopped), fleetsStarted, arrivals };
  Deno.writeTextFileSync(join(folder, "observed.json"), JSON.stringify(observed));
  Deno.exit(0);
}

useVirtualTime();
Deno.exitCode = 1;
main();
