import process from "node:process";
import type { Command } from "commander";
import { EXIT } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { checkOnePlan, type CheckOptions, VALID_PLAN } from "../check/plan.ts";
import { addPlanFlags, openCommandLine } from "../plan/flags.ts";
import { isExperiment, type OpenPlan } from "../plan/load.ts";
import { Interrupted } from "../run/run.ts";
import { screenOf } from "../terminal/progress.ts";
import { addBeforeEachFlag } from "./flags/before_each.ts";
import { addFleetFlags, connectOf, ignoredKeysOf } from "./flags/broker.ts";
import { withProgress } from "./output.ts";
import { loadExperiments } from "./load_experiments.ts";
import { addJunitFlag } from "./flags/junit.ts";
import { onStopSignal } from "./stop_signals.ts";
import type { Subcommand } from "./subcommand.ts";

async function optionsOf(command: Command): Promise<CheckOptions> {
  const stopping = new AbortController();
  onStopSignal((signal) => stopping.abort(new Interrupted(signal)));
  return {
    connect: await connectOf(command),
    env: Deno.env.get,
    signal: stopping.signal,
    screen: screenOf(process.stdout),
    print: console.log,
    showsRequest: command.getOptionValue("showRequest"),
    follow: withProgress,
  };
}

function passOffline(command: Command, plans: readonly Plan[], text: string): true {
  const ignored = plans.flatMap((plan) => ignoredKeysOf(command, plan));
  for (const message of new Set(ignored.map(({ message }) => message))) {
    console.error(`Warning: ${message}`);
  }
  console.log(text);
  return true;
}

async function isReady(command: Command, open: OpenPlan): Promise<boolean> {
  const isOffline = command.getOptionValue("offline");
  if (!isExperiment(open)) {
    const plan = await open.check(open.draft);
    if (isOffline) return passOffline(command, [plan], VALID_PLAN);
    return await checkOnePlan(plan, await optionsOf(command));
  }
  const { checkCells, expandExperiment, renderValidExperiment } = await loadExperiments();
  const planned = await expandExperiment(open);
  if (!isOffline) return await checkCells(planned, await optionsOf(command));
  const text = renderValidExperiment(planned, screenOf(process.stdout));
  return passOffline(command, planned.cells.map(({ plan }) => plan), text);
}

export const checkCommand: Subcommand = {
  name: "check",
  description: "validate a plan, try one request and show sample prompts, sending no load",
  declare: (command) =>
    addJunitFlag(
      addBeforeEachFlag(addFleetFlags(addPlanFlags(command)), "; check does not run it"),
      "; check does not write it",
    )
      .option("--offline", "check the plan alone: no data file, agent or server")
      .option("--show-request", "print the preflight's request and reply, without secrets"),

  async act(command: Command): Promise<number> {
    return await isReady(command, await openCommandLine(command)) ? EXIT.ok : EXIT.couldNotRun;
  },
};
