import { counted } from "../../../shared/text.ts";
import { formatNumber, formatSeconds } from "../../report/numbers.ts";
import type { Statistics } from "../../report/results_schema.ts";

/** What became of the sessions; null in a run without any. */
export function sessionsText(results: Statistics, lostWord: string = "lost"): string | null {
  const { sessions, session_details: details, session_duration: duration } = results;
  if (sessions === undefined) return null;
  const { planned, succeeded, failed, cancelled, unsent, lost, skipped_requests } = sessions;
  const cut = details?.cut_by_end ?? 0;
  const fates = {
    failed,
    "still open when their stage ended": cut,
    cancelled: cancelled - cut,
    "never begun": unsent,
    [lostWord.toLowerCase()]: lost,
  };
  const counts = Object.entries(fates).filter(([, count]) => count > 0)
    .map(([fate, count]) => `${formatNumber(count)} ${fate}`);
  return [
    [`${formatNumber(succeeded)} of ${formatNumber(planned)} succeeded`, ...counts].join(", "),
    skipped_requests > 0 && `${counted(skipped_requests, "request")} skipped after a failure`,
    duration && `a whole one took ${formatSeconds(duration.p50)} at the median, ` +
      `${formatSeconds(duration.max)} at most`,
  ].filter(Boolean).join("; ");
}
