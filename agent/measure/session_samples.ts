import { RATIO_SCALE } from "../../shared/metrics/catalog.ts";
import type { Tally } from "../../shared/metrics/tally.ts";
import { cancelledCalls, type SessionRecord } from "../../shared/sessions/session_record.ts";
import { recordMs } from "./sample.ts";

/** What inference-perf's session files hold of a session that has ended. */
export function recordSessionSizes({ histograms }: Tally, session: SessionRecord): void {
  const { outcome, startMs, endMs, inputTokens, cachedTokens } = session;
  if (outcome !== "cancelled") recordMs(histograms.completed_session_duration, endMs - startMs);
  histograms.session_calls.record(session.calls);
  histograms.session_calls_succeeded.record(session.succeeded);
  histograms.session_calls_cancelled.record(cancelledCalls(session));
  histograms.session_input_tokens.record(inputTokens);
  histograms.session_output_tokens.record(session.outputTokens);
  if (cachedTokens === null || inputTokens === 0) return;
  histograms.session_cached_tokens.record(cachedTokens);
  histograms.session_hit_rate.record(RATIO_SCALE * cachedTokens / inputTokens);
}
