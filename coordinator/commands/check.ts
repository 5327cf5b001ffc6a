import process from "node:process";
import type { Command } from "commander";
import { EXIT } from "../../shared/errors.ts";
import { addPlanFlags, openCommandLine } from "../plan/flags.ts";
import { isExperiment } from "../plan/load.ts";
import { RunState } from "../results/run_state.ts";
import { checkPlan } from "../run/check.ts";
import { Interrupted } from "../run/run.ts";
import { renderCheck, renderExchange, unconfirmed } from "../terminal/check.ts";
import { screenOf } from "../terminal/progress.ts";
import { addFleetFlags, connectOf, ignoredKeysOf } from "./broker_flag.ts";
import { onStopSignal, withProgress } from "./console.ts";
import { loadExperiments } from "./load_experiments.ts";
import { addJunitFlag } from "./junit_flag.ts";
import { addBeforeEachFlag } from "./one_run.ts";
import type { Subcommand } from "./subcommand.ts";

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
    const open = await openCommandLine(command);
    if (isExperiment(open)) return await (await loadExperiments()).checkExperiment(command, open);
    const plan = await open.check(open.draft);
    if (command.getOptionValue("offline")) {
      for (const { message } of ignoredKeysOf(command, plan)) console.error(`Warning: ${message}`);
      console.log("The plan is valid. Its data files and server were not checked.");
      return EXIT.ok;
    }
    const state = new RunState(plan);
    const stopping = new AbortController();
    onStopSignal((signal) => stopping.abort(new Interrupted(signal)));
    const exchanges: string[] = [];
    const checking = checkPlan(plan, {
      state,
      connect: await connectOf(command),
      env: Deno.env.get,
      signal: stopping.signal,
      onExchange: (text) => exchanges.push(text),
    });
    const checked = await withProgress(() => state.record(), checking).finally(() => {
      if (!command.getOptionValue("showRequest")) return;
      for (const text of exchanges) console.log(renderExchange(text));
    });
    console.log(renderCheck(state.record(), checked, screenOf(process.stdout)));
    return unconfirmed(state.record()).length > 0 ? EXIT.couldNotRun : EXIT.ok;
  },
};
