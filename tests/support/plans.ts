import { openPlan } from "../../coordinator/plan/load.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";

/** The least plan for the server at `url`, with these sections. A `load` gets a stage if it has none. */
export function smallPlan(url: string, sections: Record<string, object | undefined> = {}): Plan {
  return planSchema.parse({
    ...sections,
    server: { base_url: url, ...sections.server },
    load: { stages: [{ rate: 1, duration: 1 }], ...sections.load },
  });
}

/** Reads the plan of one run from a file, flags or both. */
export async function loadPlan(...given: Parameters<typeof openPlan>): Promise<Plan> {
  const open = await openPlan(...given);
  return await open.check(open.draft);
}
