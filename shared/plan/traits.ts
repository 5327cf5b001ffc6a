// Questions that agents and the coordinator ask of a checked plan.
import type { GoodputKey } from "../metrics/catalog.ts";
import { DATASET_TYPES, TIME_UNITS } from "./data_section.ts";
import { runsSessions } from "./load_section.ts";
import { sloHeaderName } from "./server_section.ts";
import { generates } from "./values/apis.ts";
import type { Plan } from "./written_plan.ts";

export function readsDataset(plan: Plan): boolean {
  return DATASET_TYPES.some((type) => type === plan.data.type);
}

/** The plan replays a trace with generated prompts, and gives only the length of their replies. */
export function leavesInputsOpen({ data }: Pick<Plan, "data">): boolean {
  return ["random", "synthetic"].includes(data.type) && !data.trace && !data.input_distribution;
}

/** How many conversations the workload holds; 0 if its requests are independent, or are dealt as sessions. */
export function conversationCount({ data, load }: Plan): number {
  if (runsSessions(load)) return 0;
  const prefix = data.type === "shared_prefix" ? data.shared_prefix : undefined;
  if (prefix?.enable_multi_turn_chat) return prefix.num_groups * prefix.num_prompts_per_group;
  const replay = data.type === "conversation_replay" ? data.conversation_replay : undefined;
  return replay?.num_conversations ?? 0;
}

/** With `n` above 1, a reply interleaves several completions and its `usage` sums them. */
export function asksForSeveralChoices({ server }: Plan): boolean {
  return Number(server.extra_body.n) > 1;
}

/** Messages has one field for a system prompt, and these workloads write their own into it. */
export function writesSystemField({ api, data }: Plan): boolean {
  return api.type === "anthropic_messages" &&
    (data.type === "shared_prefix" || data.type === "conversation_replay");
}

/** The limits in seconds. An SLO header that the requests carry outranks the report's constraint. */
export function goodputLimits({ api, report }: Plan): Partial<Record<GoodputKey, number>> {
  const limits: Partial<Record<GoodputKey, number>> = { ...report.goodput?.constraints };
  for (const key of generates(api) ? ["ttft", "tpot"] as const : []) {
    const wanted = sloHeaderName(api, key);
    const header = Object.entries(api.headers ?? {}).find(([name]) =>
      name.toLowerCase() === wanted
    );
    const limit = Number(header?.[1]);
    if (limit > 0) limits[key] = limit * TIME_UNITS[api.slo_unit];
  }
  return limits;
}
