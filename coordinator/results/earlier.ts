import type { Warning } from "../../shared/warning.ts";
import type { AgentRecord, Resumption, RunRecord } from "./record.ts";

/** What a run has finished, in the form in which it can be taken up again. */
export type Finished = Pick<
  RunRecord,
  "startedAt" | "stages" | "agents" | "timeline" | "events" | "warnings" | "sweep"
>;

/** What a resumed run starts from. */
export interface Earlier extends Finished {
  readonly id: string;
  /** That of the first try, which stays the one in the report's plan. */
  readonly salt: number | undefined;
  /** The last is this one. */
  readonly resumes: readonly Resumption[];
}

/** The agents of earlier tries that are not in this one have left. */
export function withEarlierAgents(
  earlier: readonly AgentRecord[],
  present: readonly AgentRecord[],
): AgentRecord[] {
  const ids = new Set(present.map(({ id }) => id));
  const gone = earlier.filter(({ id }) => !ids.has(id))
    .map((agent): AgentRecord => (
      { ...agent, state: agent.state === "lost" ? "lost" : "left", inFlight: 0 }
    ));
  // Each newcomer takes the place of one of them, so that the fleet is not counted twice.
  const replaced = new Set([...earlier, ...present].map((agent) => agent.replaced));
  const vacant = gone.filter(({ id }) => !replaced.has(id));
  const known = new Map(earlier.map((agent) => [agent.id, agent]));
  return [
    ...gone,
    ...present.map((agent) => ({
      ...agent,
      replaced: agent.replaced ??
        (known.has(agent.id) ? known.get(agent.id)!.replaced : vacant.shift()?.id) ??
        null,
    })),
  ];
}

/** Preparing again gives most warnings again. */
export function withEarlierWarnings(
  earlier: readonly Warning[],
  present: readonly Warning[],
): Warning[] {
  const messages = new Set(present.map(({ message }) => message));
  return [...earlier.filter(({ message }) => !messages.has(message)), ...present];
}
