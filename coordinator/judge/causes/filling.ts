import { formatSeconds } from "../../report/numbers.ts";
import type { ReportStage } from "../../report/schema.ts";

/**
 * The share of a stage that a session may last. As for a steady rate, half that time again must
 * remain.
 */
const LONGEST_SHARE = 2 / 3;

type Facts = Pick<ReportStage, "shape" | "session_duration" | "cut_session_age">;

/**
 * A rate of sessions puts its whole load on the server only once the first of them end. Tells why a
 * stage's time was too short to show that load; null if it was not.
 */
export function stillFilling({ shape, session_duration, cut_session_age }: Facts): string | null {
  if (shape.kind !== "rate" || !shape.sessions?.timed || shape.rate !== shape.end_rate) return null;
  const length = Math.max(session_duration?.p90 ?? 0, cut_session_age?.p90 ?? 0);
  if (length <= shape.duration * LONGEST_SHARE) return null;
  return `the load was still building up: sessions lasted ${formatSeconds(length)} or more, and ` +
    `began for only ${formatSeconds(shape.duration)} (lengthen the stage, or set load.think_time)`;
}
