// A run's salt changes its generated text, and none of its times or lengths.
import { freshSeed } from "../../shared/plan/load_section.ts";
import { readsDataset } from "../../shared/plan/traits.ts";
import type { Plan } from "../../shared/plan/written_plan.ts";

/** Whether a workload's prompts come from a file and get nothing in front, so that no salt changes them. */
export function sendsTextAsWritten(plan: Plan): boolean {
  const { type, cache_bust, otel_trace_replay } = plan.data;
  return (readsDataset(plan) || type === "otel_trace_replay") && !cache_bust &&
    !otel_trace_replay?.inject_random_session_id;
}

/** The server then keeps the caches of different salts apart, whatever the prompts are. */
export function sendsCacheSalt({ server }: Plan): boolean {
  return typeof server.extra_body.cache_salt === "string";
}

/** What to change in a plan for each `cache_salt` that it sends to be this run's alone. */
export function ownCacheSalts(plan: Plan, salt: number): Partial<Plan> {
  function salted<Part extends { server?: { extra_body?: Record<string, unknown> } }>(
    part: Part,
  ): Part {
    const body = part.server?.extra_body;
    if (typeof body?.cache_salt !== "string") return part;
    const extra_body = { ...body, cache_salt: `${body.cache_salt}-${salt}` };
    return { ...part, server: { ...part.server, extra_body } };
  }
  const { workloads } = plan;
  return { server: salted(plan).server, ...workloads && { workloads: workloads.map(salted) } };
}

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
