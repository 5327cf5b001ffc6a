// Reads a plan that came over HTTP, and holds it to the operator's limits.
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { expandExperiment, type ExperimentPlan } from "../../experiments/plan/expand.ts";
import type { Draft } from "../../plan/draft.ts";
import { isExperiment, openGiven, type OpenPlan } from "../../plan/load.ts";
import { MAX_PROBLEMS_SHOWN } from "../../plan/problems.ts";
import { pathOf } from "../../plan/shape.ts";
import { type Limits, trespassesOf } from "./confine.ts";
import { keyIn, PLAN_NAME } from "./problems.ts";

export const KEY_HEADER = "Tokenfleet-Api-Key";

export interface PlanText {
  readonly text: string;
  /** Takes the place of `server.api_key`. */
  readonly apiKey?: string | undefined;
}

export type Confined =
  | { readonly kind: "run"; readonly plan: Plan }
  | { readonly kind: "experiment"; readonly planned: ExperimentPlan };

export function plansOf(confined: Confined): Plan[] {
  return confined.kind === "run" ? [confined.plan] : confined.planned.cells.map(({ plan }) => plan);
}

function openSubmitted({ text, apiKey }: PlanText, { data, reports }: Limits): OpenPlan {
  const open = openGiven(text, { name: PLAN_NAME, env: null, cwd: data[0] ?? reports });
  // The header holds the key itself, which is never a variable.
  if (apiKey) open.draft.set("server.api_key", apiKey.replace(/\$\{\w+\}/g, "$$$&"), KEY_HEADER);
  return open;
}

/** The limits are part of checking a plan, so they hold for each cell of an experiment. */
export async function confine(open: OpenPlan, limits: Limits): Promise<Confined> {
  async function check(draft: Draft): Promise<Plan> {
    const plan = await open.check(draft);
    const lines = (await trespassesOf(plan, limits)).slice(0, MAX_PROBLEMS_SHOWN)
      .map((problem) => `${draft.placeOf(pathOf(keyIn(problem) ?? "data"))}: ${problem}`);
    if (lines.length > 0) throw new InputError(lines.join("\n"));
    return plan;
  }
  return isExperiment(open)
    ? { kind: "experiment", planned: await expandExperiment({ ...open, check }) }
    : { kind: "run", plan: await check(open.draft) };
}

/** Its report goes to `folder`, whatever it asks for. */
export async function readSubmitted(
  given: PlanText,
  folder: string,
  limits: Limits,
): Promise<Confined> {
  const confined = await confine(openSubmitted(given, limits), limits);
  for (const plan of plansOf(confined)) plan.storage.local_storage = { path: folder };
  return confined;
}
