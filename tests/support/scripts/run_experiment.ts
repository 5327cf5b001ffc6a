import { join } from "node:path";
import pLimit from "p-limit";
import { startAgent } from "../../../agent/host/serve.ts";
import { expandExperiment } from "../../../coordinator/experiments/plan/expand.ts";
import { ExperimentRunner } from "../../../coordinator/experiments/run/runner.ts";
import type { Experiment } from "../../../coordinator/experiments/schema.ts";
import type { Connect } from "../../../coordinator/fleet/connection.ts";
import { openPlan } from "../../../coordinator/plan/load.ts";
import { LocalBus } from "../../../shared/bus/local_bus.ts";
import { pause } from "../../../shared/clock.ts";
import { entryOf } from "../../../shared/collections.ts";
import { VERSION } from "../../../shared/version.ts";
import { promptOf, Services, TOKENIZER_FILES } from "../plan_keys/services.ts";
import { useVirtualTime } from "../stand_ins/virtual_process.ts";

// Runs FOLDER/plan.json on virtual time, stops it in the run given, and finishes it from there.
// A server has as many slots as the last two digits of its port, and holds one for 10 ms a word.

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

const MS_A_WORD = 10;
const [folder = "", stopIn] = Deno.args;
const arrivals: Arrival[] = [];
const current = { try: -1, run: -1, isLoad: () => false, onArrival() {} };
let fleetsStarted = 0;

function standInForServers() {
  const services = new Services();
  const slots = new Map<string, ReturnType<typeof pLimit>>();
  Object.assign(Deno, { connect: undefined, createHttpClient: () => ({ close() {} }) });
  globalThis.fetch = async (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input);
    const text = await new Response(init?.body).text();
    if (!url.pathname.endsWith("/completions")) return services.answer(url, text);
    const body = JSON.parse(text);
    if (current.isLoad()) {
      const [prompt, outputTokens] = [promptOf(body), body.max_tokens];
      arrivals.push({
        try: current.try,
        run: current.run,
        at: performance.now(),
        prompt,
        outputTokens,
      });
      current.onArrival();
      const inSlot = entryOf(slots, url.port, () => pLimit(Number(url.port) % 100));
      await inSlot(() => pause(MS_A_WORD * prompt.split(" ").length));
    }
    return services.complete(body, false);
  };
}

const connect: Connect = () => {
  fleetsStarted++;
  const bus = new LocalBus();
  const info = { id: `agent-${fleetsStarted}`, region: "local", weight: 1, version: VERSION };
  startAgent({ info, allowTargets: [] }, bus, () => {});
  const source = { bus, isLocal: false, wanted: 1, place: "here", remedy: "" };
  return Promise.resolve({ ...source, [Symbol.asyncDispose]: () => Promise.resolve() });
};

async function attempt(earlier?: Experiment) {
  const options = { cwd: folder, env: () => undefined };
  const open = await openPlan({ file: "plan.json", overrides: [] }, options);
  const runner: ExperimentRunner = new ExperimentRunner(
    await expandExperiment(open, earlier?.seed),
    {
      ...options,
      connect,
      earlier,
      folder: join(folder, "out"),
      beforeRun({ index }) {
        Object.assign(current, { try: current.try + 1, run: index });
        let left = !earlier && index === Number(stopIn) ? 10 : Infinity;
        current.onArrival = () => void (--left === 0 && runner.interrupt("SIGINT"));
        return Promise.resolve();
      },
      execute(run) {
        let hasBegun = false;
        current.isLoad = () => hasBegun ||= run.record().activity === null;
        return run.execute();
      },
    },
  );
  return await runner.execute();
}

async function main() {
  Deno.mkdirSync(join(folder, "tokenizer"));
  for (const [name, text] of Object.entries(TOKENIZER_FILES)) {
    Deno.writeTextFileSync(join(folder, "tokenizer", name), text);
  }
  standInForServers();
  const stopped = await attempt();
  const observed: Observed = { stopped, finished: await attempt(stopped), fleetsStarted, arrivals };
  Deno.writeTextFileSync(join(folder, "observed.json"), JSON.stringify(observed));
  Deno.exit(0);
}

useVirtualTime();
Deno.exitCode = 1;
main();
