// What can be found wrong with an experiment before any agent is started.
import { UserError } from "../../../shared/errors.ts";
import { type Plan, planSchema } from "../../../shared/plan/schema.ts";
import { readsDataset } from "../../../shared/plan/traits.ts";
import { textsOf } from "../../../shared/plan/values/marks.ts";
import { sendsCacheSalt, sendsTextAsWritten } from "../../data/salt.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { printable } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { RunRecord } from "../../results/record.ts";
import { RunState } from "../../results/run_state.ts";
import { checkPlan } from "../../run/check.ts";
import type { RunOptions } from "../../run/run.ts";
import type { ExperimentPlan } from "../plan/expand.ts";

export const PROMPTS_REPEAT: Warning = {
  code: "prompts_repeated",
  message: "The runs send the same prompts from a file, so a later one may hit what an earlier " +
    "one left in the server's cache. On vLLM, set server.extra_body.cache_salt to any word. " +
    "Or set data.cache_bust (a log of requests takes none), or empty the cache with --before-each.",
};

/** Whether another run of this plan sends some of the same text, whatever its salt. */
function repeatsPrompts(plan: Plan): boolean {
  return workloadsOf(plan).some((it) => sendsTextAsWritten(it.plan) && !sendsCacheSalt(it.plan));
}

/** With those of the plan itself. */
export function warningsBefore({ cells, repeats, warnings }: ExperimentPlan): Warning[] {
  const repeating = cells.filter(({ plan }) => repeatsPrompts(plan)).length * repeats;
  return [...warnings, ...repeating > 1 ? [PROMPTS_REPEAT] : []];
}

/** Equal for plans that read the same files in the same way, and null for one that reads none. */
function readingOf(plan: Plan): string | null {
  const files = textsOf(planSchema, plan, "input_path", "tokenizer_path").map(({ text }) => text);
  const parts = workloadsOf(plan).map((workload) => workload.plan);
  const usesHub = parts.some((part) =>
    readsDataset(part) || part.data.type.endsWith("trace_replay")
  );
  if (files.length === 0 && !usesHub) return null;
  return JSON.stringify([files, plan.load.trace, parts.map(({ data, api }) => [data, api.type])]);
}

/** Opens every cell's files as its run will, so that a bad one is found now and not hours later. */
export async function openEveryFile(
  { cells }: ExperimentPlan,
  { env, signal, onRead }: {
    env: RunOptions["env"];
    signal: AbortSignal;
    /** Told what the cells with these indices read. */
    onRead?: ((cells: readonly number[], record: RunRecord) => Promise<void>) | undefined;
  },
): Promise<void> {
  // A run reads its files before it asks for agents, and is stopped there.
  const allRead = new Error("The files were read.");
  const connect = (): Promise<never> => Promise.reject(allRead);
  for (const [reading, alike] of Map.groupBy(cells.keys(), (at) => readingOf(cells[at]!.plan))) {
    const cell = cells[alike[0]!];
    if (reading === null) continue;
    const state = new RunState(cell!.plan);
    await checkPlan(cell!.plan, { state, connect, env, signal }).catch((error: unknown) => {
      signal.throwIfAborted();
      if (error === allRead) return;
      if (error instanceof UserError) {
        const where = cells.length > 1 ? ` (In the cell ${printable(cell!.name)}.)` : "";
        error.message = state.withoutSecrets(error.message) + where;
      }
      throw error;
    });
    await onRead?.(alike, state.record());
  }
}
