// A run's salt changes its generated text, and none of its times or lengths.
import { freshSeed } from "./load_section.ts";
import type { Plan } from "./written_plan.ts";

function bustsCache(plan: Plan): boolean {
  return (plan.workloads ?? [plan]).some(({ data }) => data.cache_bust);
}

/** The salt that a run of this plan needs and lacks: `cache_bust` also covers earlier runs. */
export function missingSalt(plan: Plan): number | undefined {
  return plan.load.salt === undefined && bustsCache(plan) ? freshSeed() : undefined;
}

/** The plan to run again. Under `cache_bust` it has no salt, so that the next run draws its own. */
export function forAnotherRun(plan: Plan): Plan {
  const { salt: _used, ...load } = plan.load;
  return bustsCache(plan) ? { ...plan, load } : plan;
}
