// Reads a plan that came over HTTP, and holds it to the operator's limits.
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { expandExperiment, type ExperimentPlan } from "../../experiments/plan/expand.ts";
import { isExperiment, MAX_PROBLEMS_SHOWN, openGiven, type OpenPlan } from "../../plan/load.ts";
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

export function openSubmitted({ text, apiKey }: PlanText, { data, reports }: Limits): OpenPlan {
  const open = openGiven(text, { name: PLAN_NAME, env: null, cwd: data[0] ?? reports });
  // The header holds the key itself, which is never a variable.
  if (apiKey) open.draft.set("server.api_key", apiKey.replace(/\$\{\w+\}/g, "$$$&"), KEY_HEADER);
  return open;
}

/** An experiment is judged by the plan of each cell, since a cell may set any key. */
export async function confine(open: OpenPlan, limits: Limits): Promise<Confined> {
  const confined: Confined = isExperiment(open)
    ? { kind: "experiment", planned: await expandExperiment(open) }
    : { kind: "run", plan: await open.check(open.draft) };
  const cells = confined.kind === "run"
    ? [{ plan: confined.plan, draft: open.draft }]
    : confined.planned.cells;
  const lines = new Set<string>();
  for (const { plan, draft = open.draft } of cells) {
    for (const problem of await trespassesOf(plan, limits)) {
      lines.add(`${draft.placeOf(pathOf(keyIn(problem) ?? "data"))}: ${problem}`);
    }
  }
  if (lines.size > 0) throw new InputError([...lines].slice(0, MAX_PROBLEMS_SHOWN).join("\n"));
  return confined;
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
