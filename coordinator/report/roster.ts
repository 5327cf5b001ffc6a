// Who took part in a run: which agents served when, and which servers and models they sent to.
import { counted } from "../../shared/text.ts";
import { formatDuration } from "./numbers.ts";
import type { Report, ReportAgent } from "./schema.ts";

type Served = Pick<ReportAgent, "id" | "region" | "state" | "joined_at" | "gone_at" | "replaced">;

function isGone({ state }: Served): boolean {
  return state === "left" || state === "lost";
}

/** The fleet's size at the start, which joiners restore and never exceed. */
export function placesOf(agents: readonly { readonly replaced?: string | null }[]): number {
  return agents.filter(({ replaced }) => !replaced).length;
}

/** "3 agents", "3 agents, 2 replaced", "3 agents, then 2". */
export function formatFleet(agents: readonly Served[]): string {
  const places = placesOf(agents);
  const replaced = new Set(agents.map((agent) => agent.replaced));
  const remaining = agents.filter((agent) => !isGone(agent) && !replaced.has(agent.id)).length;
  return [
    counted(places, "agent"),
    agents.length > places && `${agents.length - places} replaced`,
    remaining < places && `then ${remaining}`,
  ].filter(Boolean).join(", ");
}

/** "throughout", "until 12s", "from 12s", "from 12s until 1m 05s". */
export function formatService(agent: Served): string {
  const { joined_at, gone_at } = agent;
  if (gone_at !== null && gone_at <= 0) return "before the load";
  const from = joined_at !== null && `from ${formatDuration(joined_at)}`;
  const until = isGone(agent) && `until ${gone_at === null ? "it went" : formatDuration(gone_at)}`;
  return [from, until].filter(Boolean).join(" ") || "throughout";
}

/** For each agent of the first fleet that left or was replaced: that agent, then its replacements. */
export function successions<Agent extends Served>(agents: readonly Agent[]): Agent[][] {
  const successors = new Map(agents.map((agent) => [agent.replaced, agent]));
  const firsts = agents.filter((agent) =>
    !agent.replaced && (isGone(agent) || successors.has(agent.id))
  );
  return firsts.map((first) => {
    const holders = new Set([first]);
    for (const { id } of holders) if (successors.has(id)) holders.add(successors.get(id)!);
    return [...holders];
  });
}

/** The first server of a plain run, or of each workload of a mix. */
export function leadingServers(report: Pick<Report, "servers" | "workloads">): Report["servers"] {
  return Object.values(report.workloads ?? { only: report }).flatMap(({ servers }) =>
    servers[0] ?? []
  );
}

/** The model of a plain run or of one workload, or those of a whole mix, each once. */
export function modelsOf(
  report: Pick<Report, "servers" | "workloads">,
  workload?: string,
): string[] {
  const servers = leadingServers(workload === undefined ? report : report.workloads![workload]!);
  return [...new Set(servers.map(({ model }) => model))];
}
