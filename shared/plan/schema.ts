import { z } from "zod";
import { withStaticModel } from "./agent_traces/rules.ts";
import { completeData, DATASET_TYPES, impliedType } from "./data_section.ts";
import { completeLoad } from "./load_section.ts";
import { withDataInWorkloads } from "./mix/inherited_data.ts";
import { conflictsIn, conflictsInMix } from "./rules.ts";
import { complain } from "./values/fields.ts";
import { withoutUnused, workloadsOf } from "./workloads.ts";
import { type Plan, type WrittenPlan, writtenPlan } from "./written_plan.ts";

export type { Distribution } from "./values/distribution_schema.ts";
export type { Plan };

function complete({ workloads, ...written }: WrittenPlan): Plan {
  const load = completeLoad(written.load, written.data.trace);
  const data = completeData(written.data, load.type === "trace_replay" ? load.trace : undefined);
  if (!workloads) return withStaticModel(withoutUnused({ ...written, data, load }));
  const completed = workloads.map((it) => ({ ...it, data: completeData(it.data, undefined) }));
  const mix = { ...written, data, load, workloads: completed };
  const used = workloadsOf(mix).map(({ plan }, at) => ({ ...completed[at]!, data: plan.data }));
  return { ...mix, workloads: used };
}

const ONE_RUN = "runs only from the command line or under `serve`. The library takes one run " +
  "at a time: remove it, and give a plan for each run";

function checked({ experiment, ...written }: WrittenPlan, context: z.RefinementCtx): Plan {
  if (experiment) complain(context, ["experiment"], ONE_RUN);
  const plan = complete(written);
  for (const { path, message } of (plan.workloads ? conflictsInMix : conflictsIn)(plan)) {
    complain(context, path, message);
  }
  return plan;
}

/** A written mix in which each workload has the whole of its `data`, and the top level none. */
export function withInheritedData(written: unknown): unknown {
  return withDataInWorkloads(written, {
    impliedBy: (data) => impliedType(data as WrittenPlan["data"], false),
    datasets: DATASET_TYPES,
  });
}

export const planSchema: z.ZodType<Plan> = z.preprocess(withInheritedData, writtenPlan)
  .transform(checked);

/**
 * What an agent is sent: a whole plan, or that of one workload. The latter has the thresholds and
 * the load of its mix, which only the mix can be checked against.
 */
export const agentPlanSchema: z.ZodType<Plan> = writtenPlan.transform(complete);
