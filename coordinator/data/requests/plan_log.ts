import type { LogRoute } from "../../../shared/content/recorded.ts";
import { InputError } from "../../../shared/errors.ts";
import { withoutGeneration } from "../../../shared/plan/pooling.ts";
import { conflictsIn } from "../../../shared/plan/rules.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { API_TRAITS, generates } from "../../../shared/plan/values/apis.ts";
import { printable } from "../../../shared/text.ts";
import { isSameFile } from "../traces/plan_trace.ts";
import type { TraceOptions } from "../traces/trace.ts";
import { type ReadLog, readLog } from "./read_log.ts";

/**
 * The plan with the API of the log's first route, checked again for keys that conflict with that
 * API.
 */
export function planFor(given: Plan, routes: readonly LogRoute[]): Plan {
  const pooled = routes.find(({ api }) => !generates({ type: api }));
  const type = (given.load.type === "batch" && pooled || routes[0]!).api;
  const plan = withoutGeneration({ ...given, api: { ...given.api, type } });
  const [conflict] = conflictsIn(plan);
  if (conflict === undefined) return plan;
  throw new InputError(printable(
    `${given.data.path} holds ${API_TRAITS[type].title} requests, which set api.type. ` +
      `Then ${conflict.path.join(".")} ${conflict.message}.`,
  ));
}

/** Looks through the log of a plan whose `data.type` is `requests`. */
export async function readPlanLog(
  given: Plan,
  options: TraceOptions,
): Promise<ReadLog & { plan: Plan }> {
  const isTimed = await isSameFile(given.data.path!, given.load.trace?.file);
  const log = await readLog(given, isTimed, options);
  return { ...log, plan: planFor(given, log.reading.routes) };
}
