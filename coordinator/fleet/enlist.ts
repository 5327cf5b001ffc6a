import { randomId } from "../../shared/bus/bus.ts";
import { pause, systemClock } from "../../shared/clock.ts";
import { RunError } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { PROTOCOL } from "../../shared/protocol/frames.ts";
import { counted } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import type { AgentSource } from "./connection.ts";
import { Fleet } from "./fleet.ts";
import type { Candidate } from "./member.ts";
import { type Roll, rollCall } from "./roll_call.ts";

/** How long to listen when the number of agents is left open. */
export const OPEN_CALL_MS = 3000;
const RETRY_WITHIN_MS = 300;

export const SAME_VERSION = "Run the same tokenfleet version everywhere.";

type Regions = Plan["fleet"]["regions"];

function eligible({ agents }: Roll, regions: Regions): Candidate[] {
  return agents.filter(({ busy, region }) => !busy && (!regions || Object.hasOwn(regions, region)));
}

/** Takes from each region in turn, so that none is left out. */
function choose(free: readonly Candidate[], wanted: number | null): Candidate[] {
  return [...Map.groupBy(free, ({ region }) => region).values()]
    .flatMap((agents) => agents.map((agent, turn) => ({ agent, turn })))
    .sort((a, b) => a.turn - b.turn)
    .slice(0, wanted ?? Infinity)
    .map(({ agent }) => agent);
}

export function desertedRegions(regions: Regions, agents: readonly { region: string }[]): string[] {
  return Object.keys(regions ?? {}).filter((name) => !agents.some(({ region }) => region === name));
}

export function describeStrangers({ strangers }: Pick<Roll, "strangers">): string {
  const names = [...strangers].slice(0, 5).map(([id, protocol]) => `${id} (protocol ${protocol})`);
  return `Refused ${counted(strangers.size, "agent")} not on protocol ${PROTOCOL}: ` +
    `${names.join(", ")}. ${SAME_VERSION}`;
}

/** What is missing, or null if the roll holds a whole fleet. */
function shortfall(roll: Roll, regions: Regions, wanted: number | null): string | null {
  const chosen = choose(eligible(roll, regions), wanted);
  const deserted = desertedRegions(regions, chosen);
  if (deserted.length > 0) return `No free agent in region ${deserted.join(", ")}`;
  if (chosen.length === 0) return "No free agent";
  return chosen.length < (wanted ?? 0) ? `Only ${chosen.length} of ${wanted} agents` : null;
}

function explain(missing: string, roll: Roll, connection: AgentSource): RunError {
  const busy = roll.agents.filter((agent) => agent.busy).length;
  return new RunError(
    [
      `${missing} ${connection.place}.`,
      busy > 0 ? `${counted(busy, "agent")} busy with another run.` : "",
      roll.strangers.size > 0 ? describeStrangers(roll) : "",
      connection.remedy,
    ].filter((sentence) => sentence !== "").join(" "),
  );
}

/**
 * Gathers a whole fleet or none. Two coordinators that reach for the same agents both let go and
 * try again after a random pause, so neither sits on half a fleet.
 */
export async function enlist(
  connection: AgentSource,
  { fleet: settings }: Plan,
  { signal, warn }: { signal: AbortSignal; warn(warning: Warning): void },
): Promise<Fleet> {
  const { bus, wanted } = connection;
  const { regions } = settings;
  const giveUpAt = systemClock.now() + settings.wait_seconds * 1000;
  while (true) {
    const roll = await rollCall(bus, {
      signal,
      waitMs: wanted === null ? OPEN_CALL_MS : Math.max(OPEN_CALL_MS, giveUpAt - systemClock.now()),
      isEnough: (roll) =>
        wanted !== null &&
        (connection.isLocal ? roll.agents.length === wanted : !shortfall(roll, regions, wanted)),
    });
    signal.throwIfAborted();
    const missing = shortfall(roll, regions, wanted);
    if (missing !== null) throw explain(missing, roll, connection);
    const candidates = choose(eligible(roll, regions), wanted);
    const bystanders = new Set(roll.agents.map(({ id }) => id));
    candidates.forEach(({ id }) => bystanders.delete(id));
    const fleet = new Fleet({
      id: `run-${randomId(12)}`,
      bus,
      clock: systemClock,
      leaseMs: settings.lease_seconds * 1000,
      outageMs: connection.isLocal ? 0 : settings.outage_seconds * 1000,
      candidates,
      bystanders,
    });
    const close = (): Promise<void> => fleet.close();
    signal.addEventListener("abort", close);
    const joined = await fleet.joined;
    signal.removeEventListener("abort", close);
    if (joined) {
      if (roll.strangers.size > 0) {
        warn({ code: "agent_refused", message: describeStrangers(roll) });
      }
      return fleet;
    }
    await fleet.close();
    if (systemClock.now() >= giveUpAt) throw explain("Agents would not join", roll, connection);
    await pause(Math.random() * RETRY_WITHIN_MS, signal);
  }
}
