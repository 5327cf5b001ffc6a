import { timeoutMsOf } from "../../../shared/load/stage.ts";
import { cancelledUnasked } from "../../../shared/metrics/request_counts.ts";
import { conversationCount } from "../../../shared/plan/traits.ts";
import { workloadsOf } from "../../../shared/plan/workloads.ts";
import { counted } from "../../../shared/text.ts";
import { formatNames, formatShare } from "../../report/numbers.ts";
import type { Statistics } from "../../report/results_schema.ts";
import type { Limiter, Report, ReportStage } from "../../report/schema.ts";
import { statisticsOf } from "../../report/statistics.ts";
import type { Results, RunRecord, StageRecord } from "../../results/record.ts";

export const TOLERATED_SHORTFALL = 0.01;

/** Why a stage's load was not sent and answered as planned. */
export interface Shortfall {
  /**
   * `cut`: the stage ended early. `spoiled`: an agent or an outage took part of its load away.
   * `unsent`: requests were held back. `cancelled`: replies outlasted the grace period.
   */
  readonly kind: "cut" | "spoiled" | "unsent" | "cancelled";
  readonly limited_by: Limiter;
  readonly reason: string;
}

/**
 * Whether the stage can show neither a pass nor a miss. With other shortfalls, a miss may still
 * count.
 */
export function isVoiding({ kind }: Shortfall): boolean {
  return kind === "cut" || kind === "spoiled";
}

export type Setting = Pick<Report, "plan" | "ending">;

export function settingOf({ plan, ending }: RunRecord): Setting {
  return { plan, ending: ending.kind };
}

type Facts = Statistics & Pick<ReportStage, "end" | "stopped" | "uncounted" | "shape"> & {
  readonly regions?: ReportStage["regions"];
};

/** Who cuts a stage short under each ending of the run, and how. */
export const CUTS: Record<Report["ending"], [Limiter, string]> = {
  interrupted: ["user", "the run was stopped"],
  breaker: ["server", "a circuit breaker opened"],
  deserted: ["client", "no agent remained"],
  failed: ["client", "the run could not go on"],
  running: ["client", "its agents were gone"],
  completed: ["client", "its agents were gone"],
};

/** The plan's own limits at which requests waited, each with the way to lift it. */
export function capsOf(
  parts: readonly Statistics[],
  plan: Report["plan"],
): { name: string; remedy: string }[] {
  // A report without these counts is taken to have met whichever limits its plan has.
  const waited = (what: "for_slot" | "for_conversation"): boolean =>
    parts.some(({ held }) => held?.[what] !== 0);
  const talks = workloadsOf(plan).flatMap(({ name, plan }) => {
    const key = plan.data.type === "shared_prefix"
      ? "data.shared_prefix.num_groups"
      : "data.conversation_replay.num_conversations";
    const [conversations, where] = [conversationCount(plan), name === null ? "" : ` in ${name}`];
    return conversations > 0 && waited("for_conversation") &&
      { name: counted(conversations, "conversation") + where, remedy: `raise ${key}${where}` };
  });
  return [
    plan.load.worker_max_concurrency !== undefined && waited("for_slot") &&
    { name: "load.worker_max_concurrency", remedy: "raise load.worker_max_concurrency" },
    ...talks,
  ].filter((cap) => cap !== false);
}

/** Requests that were cancelled because the grace for them ran out. */
export function outlasting({ requests, cut }: Statistics): number {
  return cancelledUnasked(requests) - (cut?.by_stop ?? 0) - (cut?.by_leaving ?? 0) -
    (cut?.by_outage ?? 0);
}

/** "12% of the requests", with the regions that they were in unless that is all of them. */
function partOf({ requests, regions = {} }: Facts, fate: "unsent" | "cancelled"): string {
  const loaded = Object.entries(regions).filter(([, region]) => region.requests.planned > 0);
  const countIn = (counts: Facts["requests"]): number =>
    fate === "unsent" ? counts.unsent : cancelledUnasked(counts);
  const names = loaded.filter(([, region]) => countIn(region.requests) > 0).map(([name]) => name);
  const where = names.length < loaded.length ? ` (all in ${formatNames(names)})` : "";
  return `${formatShare(countIn(requests) / requests.planned)} of the requests${where}`;
}

export const OUTAGE = "the load stopped while the fleet was out of touch";

/**
 * Even an outage that cost few requests counts: the server's queue emptied, and the rates span a
 * gap.
 */
export function metOutage({ cut, held }: Pick<Statistics, "cut" | "held">): boolean {
  return Boolean(cut?.by_outage || held?.for_outage);
}

function unsentOf(stage: Facts, { plan }: Setting): Shortfall {
  const { unsent } = stage.requests;
  const share = partOf(stage, "unsent");
  const { for_slot = unsent, for_conversation = 0, for_socket = 0 } = stage.held ?? {};
  if (for_socket >= unsent / 2) {
    const reason = `the agents had no socket for ${share} (raise \`ulimit -n\`, or add machines)`;
    return { kind: "unsent", limited_by: "client", reason };
  }
  const caps = for_slot + for_conversation >= unsent / 2 ? capsOf([stage], plan) : [];
  if (caps.length === 0) {
    return { kind: "unsent", limited_by: "client", reason: `the agents left ${share} unsent` };
  }
  const names = caps.map(({ name }) => name).join(" and ");
  const reason = `the plan was the limit: its ${names} left ${share} unsent`;
  return { kind: "unsent", limited_by: "plan", reason };
}

function cancelledOf(stage: Facts, { plan }: Setting): Shortfall {
  const cancelled = cancelledUnasked(stage.requests);
  const share = partOf(stage, "cancelled");
  if (outlasting(stage) < cancelled / 2) {
    const reason = `${share} were cancelled by an agent that left`;
    return { kind: "spoiled", limited_by: "client", reason };
  }
  // If even the quickest reply takes longer than the grace period, the plan is at fault.
  const isTooShort = (stage.request_latency?.min ?? 0) >= plan.load.stage_teardown_grace_seconds;
  const reason = `${share} outlasted load.stage_teardown_grace_seconds and were cancelled`;
  return { kind: "cancelled", limited_by: isTooShort ? "plan" : "server", reason };
}

/** The key of the stage that kept its unsent sessions from beginning; null if none did. */
export function unbegunCause({ shape, sessions, session_details }: Facts): string | null {
  if (session_details!.held >= sessions!.unsent / 2) return "concurrent_sessions";
  return timeoutMsOf(shape) < Infinity ? "timeout" : null;
}

/** Sessions that the stage's end cuts off, or whose users hang up, are planned and no shortfall. */
function sessionShortfall(stage: Facts): Shortfall | null {
  if (!stage.sessions) return null;
  const { sessions: { planned, unsent }, session_details } = stage;
  const left = session_details!.cut_by_leaving;
  if (unsent + left <= planned * TOLERATED_SHORTFALL) return null;
  const share = `${formatShare(Math.max(unsent, left) / planned)} of the sessions`;
  if (left > unsent) {
    const reason = `${share} were cancelled by an agent that left`;
    return { kind: "spoiled", limited_by: "client", reason };
  }
  const cause = unbegunCause(stage);
  return cause === null
    ? { kind: "unsent", limited_by: "client", reason: `the agents left ${share} unsent` }
    : {
      kind: "unsent",
      limited_by: "plan",
      reason: `the plan was the limit: its ${cause} left ${share} unsent`,
    };
}

/** Null for a stage that ran to its end with all but 1% of its requests sent and answered. */
export function shortfallOf(stage: Facts, setting: Setting): Shortfall | null {
  const { planned, unsent, lost } = stage.requests;
  const cancelled = cancelledUnasked(stage.requests);
  if (stage.end === null) {
    return { kind: "cut", limited_by: "nobody", reason: "the stage had not ended" };
  }
  if (stage.stopped) {
    const [limited_by, why] = CUTS[setting.ending];
    return { kind: "cut", limited_by, reason: `the stage was cut short when ${why}` };
  }
  if (lost > 0 || stage.uncounted) {
    return { kind: "spoiled", limited_by: "client", reason: "an agent went missing" };
  }
  if (metOutage(stage)) return { kind: "spoiled", limited_by: "client", reason: OUTAGE };
  if (unsent + cancelled <= planned * TOLERATED_SHORTFALL) return sessionShortfall(stage);
  return unsent >= cancelled ? unsentOf(stage, setting) : cancelledOf(stage, setting);
}

/** The shortfall of one region's or workload's results in a stage, by their own counts. */
export function shortfallOfPart(
  stage: StageRecord,
  part: Results,
  setting: Setting,
): Shortfall | null {
  const figures = statisticsOf(part, { seconds: null, goodputLimits: {} }, 0);
  return shortfallOf({ ...stage, ...figures, regions: {} }, setting);
}
