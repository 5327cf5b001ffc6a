import { sumOf } from "../../../shared/collections.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import {
  formatInUnit,
  formatNumber,
  formatSeconds,
  formatShare,
  formatStages,
} from "../../report/numbers.ts";
import { formatFleet } from "../../report/roster.ts";
import type { Statistics } from "../../report/results_schema.ts";
import { failoverText } from "../../report/routes.ts";
import type { Report, Tone } from "../../report/schema.ts";
import { usersText } from "../../report/users.ts";
import { QUIET_SECONDS } from "../../results/time/recent.ts";
import type { Concluded } from "./conclusion.ts";
import { missedBy } from "./stage.ts";
import { needsStageEnd } from "./worst_thresholds.ts";

/** A conclusion in words, for a view to lay out. */
export interface Finding {
  readonly tone: Tone;
  readonly subject: string;
  readonly text: string;
}

const OUTCOMES = {
  met: ["Met", "good"],
  missed: ["Missed", "bad"],
  too_few_samples: ["Unproven", "doubtful"],
  no_verdict: ["No verdict", "plain"],
} as const;

const MOST_STAGES_NAMED = 4;

/** The worst stage alone would hide where the trouble began. */
function otherMisses(subject: string, stages: Concluded["stages"]): string | null {
  const misses = stages.flatMap(({ index, judged, thresholds }) => {
    const miss = thresholds.find((one) => one.threshold === subject && one.outcome === "missed");
    return judged && miss ? `stage ${index} (${missedBy(miss)})` : [];
  });
  const more = misses.length - MOST_STAGES_NAMED;
  const named = more > 0 ? [...misses.slice(0, MOST_STAGES_NAMED), `${more} more`] : misses;
  return named.length === 0 ? null : `also in ${new Intl.ListFormat("en-GB").format(named)}`;
}

/** `live` is for a run that is being watched, whose running stage is shown as it stands. */
export function thresholdFindings(
  { thresholds, stages, search }: Concluded,
  live: boolean,
): (Finding & { word: string })[] {
  const cut = stages.filter(({ stopped, end, judged }) =>
    (stopped || (end === null && !live)) && judged
  );
  return thresholds.map(
    (result) => {
      const { threshold: subject, observed, unit, passed, outcome, reason, stage } = result;
      const [word, tone] = OUTCOMES[outcome!];
      const where = stage !== null && stages.length > 1
        ? ` ${search || observed === null ? "" : "at worst, "}in stage ${stage}`
        : "";
      const absent = result.recovered_after === undefined
        ? "no samples"
        : "no figure after the deadline";
      const figure = (observed === null ? absent : formatInUnit(observed, unit)) + where;
      // It must hold in every stage, so it is not met while any is left.
      const isRunning = stages.some(({ index, end }) => index === stage && end === null);
      if (live && isRunning && needsStageEnd(result)) {
        return { word: "So far", tone: "plain", subject, text: "unknown until the stage ends" };
      }
      if (live && (isRunning || outcome === "met")) {
        const isMissing = observed !== null && !passed && !search;
        return { word: "So far", tone: isMissing ? "bad" : "plain", subject, text: figure };
      }
      const notes = [
        reason,
        !search && otherMisses(subject, stages.filter(({ index }) => index !== stage)),
        outcome !== "no_verdict" && cut.length > 0 &&
        `${formatStages(cut)} ${cut.length > 1 ? "have" : "has"} no verdict`,
      ];
      return { word, tone, subject, text: [figure, ...notes].filter(Boolean).join("; ") };
    },
  );
}

/** Goodput is only a lower bound where some successes could not be judged. */
export function goodputText({ good }: Statistics): string {
  return (good?.unknown ? "≥ " : "") + formatShare(good?.share_of_planned);
}

/** The workloads of a mix that goodput leaves out, as they have no limits. */
export function workloadsWithoutGoodput({ workloads = {} }: Concluded): string[] {
  return Object.entries(workloads).flatMap(([name, { good }]) => good ? [] : name);
}

/**
 * What to call the requests or sessions that a report counts as `lost`. While a stage runs, that
 * count includes those under way, and it is nothing else until an agent is lost.
 */
export function lostWord({ stages, agents }: Report, live: boolean): string {
  if (!live || stages.every(({ end }) => end !== null)) return "Lost";
  const anyLost = agents.some(({ state }) => state === "lost") ||
    stages.some(({ end, requests }) => end !== null && requests.lost > 0);
  return anyLost ? "Lost or under way" : "Under way";
}

/** What became of the requests. Those that an agent has yet to report count as lost, but are under way. */
export function requestsFinding({ summary, stages, agents }: Concluded, live: boolean): Finding {
  const { planned, succeeded, failed, cancelled, abandoned = 0, unsent, lost } = summary.requests;
  const running = stages.filter(({ end, warmup }) => live && end === null && !warmup);
  const unreported = sumOf(running, (stage) => stage.requests.lost);
  const ofLost = sumOf(agents, ({ state, requests }) => state === "lost" ? requests.lost : 0);
  const open = Math.min(unreported, lost - ofLost);
  const stopped = summary.cut?.by_stop ?? 0;
  const fates = {
    succeeded,
    failed,
    abandoned,
    cancelled: cancelled - stopped - abandoned,
    "cancelled by the stop": stopped,
    unsent,
    lost: lost - open,
    "under way": open,
  };
  const told = Object.entries(fates)
    .filter(([fate, count]) => count > 0 || fate === "succeeded" || fate === "failed")
    .map(([fate, count]) => `${formatNumber(count)} ${fate}`);
  const isWhole = succeeded + abandoned + open + stopped === planned &&
    !stages.some((one) => one.uncounted);
  const isOpen = live || succeeded === 0 || stopped > 0;
  const tone = !isWhole ? "doubtful" : isOpen ? "plain" : "good";
  const text = `${formatNumber(planned)} planned: ${told.join(", ")}`;
  return { tone, subject: "Requests", text };
}

function usersFinding({ summary }: Concluded): Finding | null {
  const text = usersText(summary);
  return text === null ? null : { tone: "good", subject: "Users", text };
}

function failoverFinding(report: Concluded): Finding | null {
  const text = failoverText(report);
  return text === null ? null : { tone: "doubtful", subject: "Failover", text };
}

function loadFinding({ stages, summary }: Concluded, live: boolean): Finding {
  const subject = "Load generator";
  const limits = Object.entries({
    "client-limited": stages.filter(({ client_limited, conclusion }) =>
      client_limited || conclusion.word === "client-limited"
    ),
    "held back by the plan": stages.filter(({ conclusion }) =>
      conclusion.limited_by === "plan" && conclusion.word !== "missed"
    ),
  }).filter(([, affected]) => affected.length > 0)
    .map(([how, affected]) => `${how} in ${formatStages(affected)}`);
  if (limits.length > 0) {
    return { tone: "doubtful", subject, text: `It was ${limits.join(", and ")}` };
  }
  if (!stages.some(({ end }) => end !== null)) {
    return { tone: "plain", subject, text: "No stage has ended" };
  }
  const delay = summary.schedule_delay &&
    `; p99 schedule delay ${formatSeconds(summary.schedule_delay.p99)}`;
  if (live) return { tone: "plain", subject, text: `Not the bottleneck so far${delay ?? ""}` };
  return { tone: "good", subject, text: `Never the bottleneck${delay ?? ""}` };
}

function promptFinding({ summary: { prompts } }: Concluded): Finding {
  const { compared, differing, unconfirmed } = prompts;
  const subject = "Prompt lengths";
  if (compared === 0) {
    return { tone: "plain", subject, text: "None was confirmed by the server's count" };
  }
  const rest = unconfirmed > 0 ? `; ${formatNumber(unconfirmed)} unconfirmed` : "";
  const share = `${formatNumber(compared - differing)} of ${formatNumber(compared)}`;
  const tone = differing + unconfirmed > 0 ? "doubtful" : "good";
  return { tone, subject, text: `${share} exact, by the server's count${rest}` };
}

function outputFinding({ summary: { tokens } }: Concluded): Finding | null {
  if (tokens.output === null) return null;
  const { server, agent, chunks } = tokens.output_counted_by;
  const subject = "Output tokens";
  if (server + agent + chunks === 0) return { tone: "plain", subject, text: "No reply to count" };
  if (agent + chunks === 0) return { tone: "good", subject, text: "Counted by the server" };
  const text = `The server gave no usable count for ${counted(agent + chunks, "request")}`;
  return { tone: "doubtful", subject, text };
}

function fleetFinding({ agents, events }: Concluded, live: boolean): Finding {
  const gone = agents.filter(({ state }) => state === "lost").length;
  const outages = events.filter(({ type }) => type === "outage").length;
  const silent =
    agents.filter(({ state, silence }) => live && state === "active" && silence > QUIET_SECONDS)
      .length;
  const text = `${formatFleet(agents)}, ${gone > 0 ? gone : "none"} lost` +
    (silent > 0 ? `, ${silent} silent` : "") +
    (outages > 0 ? `; ${counted(outages, "outage")}` : "");
  return { tone: gone + silent + outages > 0 ? "doubtful" : "good", subject: "Fleet", text };
}

/** Whether the numbers can be trusted. */
export function trustFindings(report: Concluded, live: boolean): Finding[] {
  return [
    requestsFinding,
    usersFinding,
    failoverFinding,
    loadFinding,
    promptFinding,
    outputFinding,
    fleetFinding,
  ]
    .flatMap((find) => find(report, live) ?? []);
}

/** A checkpoint warns of the requests under way, which a watched run will still report. */
export function standingWarnings({ warnings, stages }: Concluded, live: boolean): Warning[] {
  const noneLost = live && stages.every(({ end, requests }) => end === null || !requests.lost);
  return warnings.filter(({ code }) => !(noneLost && code === "requests_lost"));
}
