import { sumOf } from "../../shared/collections.ts";
import { clip, counted } from "../../shared/text.ts";
import { TOLERATED_SHORTFALL } from "../judge/causes/shortfall.ts";
import { formatDuration, formatNames, formatSeconds, outOf } from "../report/numbers.ts";
import type { AgentRecord, RunRecord } from "../results/record.ts";
import { QUIET_SECONDS, type Recent, type RecentFigures } from "../results/time/recent.ts";
import type { Waiting } from "../results/time/stalls.ts";

/** Something that is wrong with a going run at present. The API gives it as it is. */
export interface Trouble {
  readonly code:
    | "outage"
    | "agent_lost"
    | "agent_silent"
    | "region_empty"
    | "server_silent"
    | "requests_failing"
    | "failed_over";
  readonly tone: "bad" | "doubtful";
  readonly message: string;
}

/** The shares of recent requests whose failing is worth a caution, and an alarm. */
const FAILING = { doubtful: TOLERATED_SHORTFALL, bad: 0.1 } as const;
const MAX_MESSAGE_LENGTH = 300;

export function isPresent({ state }: AgentRecord): boolean {
  return state === "active" || state === "leaving";
}

/** The run's time from which this process has run it. What came before is no news. */
export function resumedAt({ resumes, startedAt }: RunRecord): number {
  const at = resumes?.at(-1)?.at;
  return at && startedAt ? (Date.parse(at) - startedAt) / 1000 : -Infinity;
}

/** "Agent a (eu) is", "Agents a (eu), b (us) are". */
function agentsAre(agents: readonly AgentRecord[]): string {
  const names = formatNames(agents.map(({ id, region }) => `${id} (${region})`));
  return agents.length === 1 ? `Agent ${names} is` : `Agents ${names} are`;
}

function* fleetTroubles(record: RunRecord): Generator<Trouble> {
  const { agents, events, plan, startedAt } = record;
  const since = resumedAt(record);
  const outage = events.findLast(({ type, time }) => type.startsWith("outage") && time >= since);
  if (outage?.type === "outage") {
    return yield { code: "outage", tone: "bad", message: outage.message };
  }
  const replaced = new Set(agents.map((agent) => agent.replaced));
  const gone = agents.filter((agent) =>
    !isPresent(agent) && !replaced.has(agent.id) && (agent.goneAt ?? -Infinity) > since
  );
  const present = agents.filter(isPresent);
  const lost = gone.filter(({ state }) => state === "lost");
  if (lost.length > 0) {
    const message = `${agentsAre(lost)} lost, which leaves ${counted(present.length, "agent")}.`;
    yield { code: "agent_lost", tone: "bad", message };
  }
  const empty = new Set(gone.map(({ region }) => region))
    .difference(new Set(present.map(({ region }) => region)));
  if (empty.size > 0) {
    const message = `No agent is left in ${formatNames([...empty].sort())}.`;
    yield { code: "region_empty", tone: "bad", message };
  }
  // While it prepares, an agent may be silent for long with good reason.
  const silent = startedAt === null ? [] : present.filter(({ silence }) => silence > QUIET_SECONDS);
  if (silent.length > 0) {
    const seconds = formatDuration(Math.min(...silent.map(({ silence }) => silence)));
    const message = `${agentsAre(silent)} silent for ${seconds}, and missing from the figures. ` +
      `After ${formatDuration(plan.fleet.lease_seconds)} an agent counts as lost.`;
    yield { code: "agent_silent", tone: "doubtful", message };
  }
}

/** Names the regions and workloads that are affected, unless all are. */
function whereOf(
  parts: Record<"region" | "workload", [affected: string[], all: string[]]>,
): string {
  return Object.entries(parts).map(([kind, [affected, all]]) => {
    const names = [...new Set(affected)].sort();
    const isSome = names.length > 0 && names.length < new Set(all).size;
    return isSome ? ` in ${kind}${names.length > 1 ? "s" : ""} ${formatNames(names)}` : "";
  }).join("");
}

function stallTrouble(waiting: readonly Waiting[]): Trouble | null {
  const stalled = waiting.filter(({ stall }) => stall !== null);
  if (stalled.length === 0) return null;
  const stalls = stalled.map(({ stall }) => stall!);
  const namesOf = (key: "region" | "workload"): [string[], string[]] =>
    [stalled, waiting].map((some) => some.flatMap((one) => one[key] ?? [])) as [string[], string[]];
  const where = whereOf({ region: namesOf("region"), workload: namesOf("workload") });
  const seconds = formatDuration(Math.min(...stalls.map(({ seconds }) => seconds)));
  const requests = counted(sumOf(stalled, ({ inFlight }) => inFlight), "request");
  const waits = stalls.flatMap(({ usual }) => usual ?? []);
  const before = waits.length > 0
    ? `The usual wait was up to ${formatSeconds(Math.max(...waits))}.`
    : "No earlier reply shows what is usual.";
  const isSure = stalls.some((stall) => stall.isSure);
  return {
    code: "server_silent",
    tone: isSure ? "bad" : "doubtful",
    message: `The server ${isSure ? "seems to hang" : "is slow or hangs"}${where}, with ` +
      `${requests} in flight: for ${seconds} none has succeeded, and the oldest got no token. ` +
      before,
  };
}

function partsWhere(recent: Recent, test: (figures: RecentFigures) => boolean): string {
  const namesIn = (parts: Recent["regions"]): [string[], string[]] => [
    Object.keys(parts).filter((name) => parts[name] && test(parts[name])),
    Object.keys(parts),
  ];
  return whereOf({ region: namesIn(recent.regions), workload: namesIn(recent.workloads) });
}

/** A small region or workload that fails altogether is an alarm too. */
function failureTrouble(recent: Recent, { stages }: RunRecord): Trouble | null {
  const parts = [recent, ...Object.values(recent.regions), ...Object.values(recent.workloads)];
  const worst = Math.max(...parts.map((part) => part?.error_rate ?? 0));
  if (worst <= FAILING.doubtful) return null;
  const causes = Object.entries(recent.errors).sort((a, b) => b[1] - a[1]);
  const label = causes[0]?.[0] ?? "";
  const group = stages.findLast(({ tally }) => tally.failures.has(label))?.tally.failures.get(
    label,
  );
  const [words] = [...group?.messages ?? []].sort((a, b) => b[1] - a[1])[0] ?? [];
  const cause = [label, words && clip(words, MAX_MESSAGE_LENGTH)].filter(Boolean).join(": ");
  const ended = Math.round(recent.failed / recent.error_rate!);
  return {
    code: "requests_failing",
    tone: worst >= FAILING.bad ? "bad" : "doubtful",
    message: `${outOf(recent.failed, ended, "request")} failed in the last ${recent.seconds}s` +
      `${partsWhere(recent, ({ failed }) => failed > 0)}, ` +
      `${causes.length > 1 ? "most " : ""}with ${cause}`,
  };
}

function failoverTrouble(recent: Recent): Trouble | null {
  if (recent.failed_over === 0) return null;
  const message = `${counted(recent.failed_over, "request")} went to a fallback server in the ` +
    `last ${recent.seconds}s${partsWhere(recent, ({ failed_over }) => failed_over > 0)}.`;
  return { code: "failed_over", tone: "doubtful", message };
}

/** The gravest first. */
export function troublesOf(record: RunRecord): Trouble[] {
  const { recent, waiting = [] } = record;
  return [
    ...fleetTroubles(record),
    stallTrouble(waiting),
    ...recent ? [failureTrouble(recent, record), failoverTrouble(recent)] : [],
  ].filter((one) => one !== null)
    .sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}
