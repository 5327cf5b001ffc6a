import type { z } from "zod";
import { withStaticModel } from "./agent_traces/rules.ts";
import { completeData } from "./data_section.ts";
import { sendsRecorded, withoutShaping } from "./replay_rules.ts";
import { complain } from "./values/fields.ts";
import { completeLoad } from "./load_section.ts";
import { withoutGeneration } from "./pooling.ts";
import { conflictsIn } from "./rules.ts";
import { type Plan, type WrittenPlan, writtenPlan } from "./written_plan.ts";

export type { Distribution } from "./values/distribution_schema.ts";
export type { Plan };

function complete(written: WrittenPlan, context: z.RefinementCtx): Plan {
  const load = completeLoad(written.load, written.data.trace);
  const data = completeData(written.data, load.type === "trace_replay" ? load.trace : undefined);
  // A log's APIs are not known until it is read.
  const plan = (sendsRecorded({ data }) ? withoutShaping : withoutGeneration)({
    ...written,
    data,
    load,
  });
  for (const { path, message } of conflictsIn(plan)) complain(context, path, message);
  return withStaticModel(plan);
}

export const planSchema: z.ZodType<Plan> = writtenPlan.transform(complete);
