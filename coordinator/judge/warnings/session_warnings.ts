import { sumOf } from "../../../shared/collections.ts";
import { sendsRecorded } from "../../../shared/plan/replay_rules.ts";
import { readsDataset } from "../../../shared/plan/traits.ts";
import { counted } from "../../../shared/text.ts";
import { formatStages, outOf } from "../../report/numbers.ts";
import type { ReportStage } from "../../report/schema.ts";
import { unbegunCause } from "../causes/shortfall.ts";
import type { Checks, Evidence } from "./evidence.ts";

/** Past this share of cut sessions, the later turns are too rare for the figures to stand for them. */
const MANY_CUT = 0.5;

type Count = (stage: ReportStage) => number | undefined;

/** "3 of 40 sessions in stage 1", followed by what is to be said of them. */
function told(
  stages: readonly ReportStage[],
  countIn: Count,
  explain: (affected: readonly ReportStage[]) => string,
): string | null {
  const affected = stages.filter((stage) => stage.sessions && countIn(stage));
  if (affected.length === 0) return null;
  const planned = sumOf(affected, ({ sessions }) => sessions!.planned);
  const share = outOf(sumOf(affected, (stage) => countIn(stage)!), planned, "session");
  return `${share} in ${formatStages(affected)} ${explain(affected)}`;
}

function whole({ stages }: Evidence): ReportStage[] {
  return stages.filter(({ judged, stopped, end }) => judged && !stopped && end !== null);
}

function lost({ stages }: Evidence): string | null {
  return told(
    stages.filter(({ end }) => end !== null),
    ({ sessions }) => sessions!.lost,
    () => "belonged to a lost agent and were never reported.",
  );
}

function unsent(evidence: Evidence): string | null {
  return told(whole(evidence), ({ sessions }) => sessions!.unsent, ([first]) => {
    const cause = unbegunCause(first!);
    return "never began, so the server had less load than planned." +
      (cause ? ` The plan held them back: raise the stage's ${cause}.` : "");
  });
}

function held(evidence: Evidence): string | null {
  return told(
    whole(evidence),
    ({ session_details }) => session_details!.held,
    () =>
      "waited for one of concurrent_sessions to end, so fewer began a second than session_rate asks.",
  );
}

function cut(evidence: Evidence): string | null {
  const many: Count = ({ sessions, session_details: details }) =>
    details!.cut_by_end > sessions!.planned * MANY_CUT ? details!.cut_by_end : 0;
  return told(
    whole(evidence),
    many,
    () =>
      "were still open when the time was up, so the figures are mostly of early turns. That is " +
      "no error of the server's. Lengthen the stage, or shorten the pauses with load.think_time.",
  );
}

function left(evidence: Evidence): string | null {
  return told(
    whole(evidence),
    ({ session_details }) => session_details!.cut_by_leaving,
    () => "were cancelled by an agent that left, since a session stays on its agent.",
  );
}

function late(evidence: Evidence): string | null {
  return told(
    whole(evidence),
    ({ session_details, sessions }) =>
      session_details!.late > Math.max(1, sessions!.planned / 100) ? session_details!.late : 0,
    () =>
      "were not read and prepared in time, and so began late. That shows as schedule delay. " +
      "Add agents, or lower the load.",
  );
}

function reused({ stages, record: { plan } }: Evidence): string | null {
  const isText = plan.data.type === "otel_trace_replay" ||
    readsDataset(plan) && !sendsRecorded(plan);
  const opening = isText ? " A few words after the system prompt kept each out of the cache." : "";
  return told(
    stages,
    ({ session_details }) => session_details!.reused,
    () =>
      "had been played before, since the corpus ran out and began again. For more variety, give " +
      `it more sessions.${opening}`,
  );
}

function skipped(evidence: Evidence): string | null {
  return told(
    whole(evidence),
    ({ sessions }) => sessions!.skipped_requests && sessions!.failed,
    (affected) => {
      const calls = counted(
        sumOf(affected, ({ sessions }) => sessions!.skipped_requests),
        "request",
      );
      return `failed, which skipped ${calls} that depended on the failed ones. Those count ` +
        "against goodput, but are not in the error rate.";
    },
  );
}

/** Warnings about stages of sessions, by code. */
export const SESSION_CHECKS: Checks = {
  sessions_lost: lost,
  sessions_unsent: unsent,
  sessions_cancelled: left,
  requests_skipped: skipped,
  sessions_held: held,
  sessions_cut: cut,
  sessions_late: late,
  sessions_reused: reused,
};
