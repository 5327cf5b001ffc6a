import { formatService, successions } from "../report/roster.ts";
import type { Report, ReportAgent } from "../report/schema.ts";
import { type Line, more, underLabel } from "./summary_lines.ts";

const MAX_PLACES = 4;
const MAX_HOLDERS = 3;

function holder(agent: ReportAgent): string {
  return `${agent.id} ${formatService(agent)}${agent.state === "lost" ? " (lost)" : ""}`;
}

/** A line for each place in the fleet that changed hands or fell vacant. */
export function serviceLines({ agents }: Report): Line[] {
  const places = successions(agents);
  const hasRegions = agents.some(({ region }) => region !== agents[0]!.region);
  const lines = places.slice(0, MAX_PLACES).map((holders) => {
    const told = holders.map(holder);
    if (told.length > MAX_HOLDERS) told.splice(1, told.length - 2, `${told.length - 2} others`);
    return `${hasRegions ? `${holders[0]!.region}: ` : ""}${told.join(", then ")}`;
  });
  return [...underLabel("Served", lines), ...more(places.length, MAX_PLACES, "place")];
}
