// The preflight of one plan, as `check` and the console's Check both do it.
import { UserError } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { RunRecord } from "../results/record.ts";
import { RunState } from "../results/run_state.ts";
import { type Checked, checkPlan } from "../run/check.ts";
import type { RunOptions } from "../run/run.ts";
import { renderCheck, renderExchange, unconfirmed } from "../terminal/check.ts";
import type { Screen } from "../terminal/layout.ts";

export const VALID_PLAN = "The plan is valid. Its data files and server were not checked.";

export interface CheckOptions extends Pick<RunOptions, "connect" | "env"> {
  readonly signal: AbortSignal;
  readonly screen: Screen;
  /** Takes each piece of the result as it becomes known. */
  print(text: string): void;
  /** Whether to print the preflight's request and reply. */
  readonly showsRequest?: boolean;
  /** Shows progress for as long as the work takes. */
  follow?(record: () => RunRecord, work: Promise<Checked>): Promise<Checked>;
}

/** Prepares the plan as its run would. A UserError that it throws holds no secret. */
export async function tryPlan(
  plan: Plan,
  { connect, env, signal, print, showsRequest, follow = (_, work) => work }: CheckOptions,
): Promise<{ record: RunRecord; checked: Checked }> {
  const state = new RunState(plan);
  const exchanges: string[] = [];
  const onExchange = (text: string): void => void exchanges.push(text);
  try {
    const checking = checkPlan(plan, { state, connect, env, signal, onExchange });
    const checked = await follow(() => state.record(), checking);
    return { record: state.record(), checked };
  } catch (error) {
    if (error instanceof UserError) error.message = state.withoutSecrets(error.message);
    throw error;
  } finally {
    if (showsRequest) exchanges.map(renderExchange).forEach((text) => print(text));
  }
}

/** Returns whether the plan is ready to run. */
export async function checkOnePlan(plan: Plan, options: CheckOptions): Promise<boolean> {
  const { record, checked } = await tryPlan(plan, options);
  options.print(renderCheck(record, checked, options.screen));
  return unconfirmed(record).length === 0;
}
