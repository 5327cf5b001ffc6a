import { RATIO_SCALE } from "../metrics/catalog.ts";
import { NANOSECONDS_PER_MS, type Tally } from "../metrics/tally.ts";
import { cancelledCalls, type SessionRecord } from "./session_record.ts";

/** What inference-perf's session files hold of a session that has ended. */
export function recordSessionSizes({ histograms }: Tally, session: SessionRecord): void {
  const { outcome, startMs, endMs, inputTokens, cachedTokens } = session;
  const duration = Math.max(0, endMs - startMs) * NANOSECONDS_PER_MS;
  if (outcome !== "cancelled") histograms.completed_session_duration.record(duration);
  histograms.session_calls.record(session.calls);
  histograms.session_calls_succeeded.record(session.succeeded);
  histograms.session_calls_cancelled.record(cancelledCalls(session));
  histograms.session_input_tokens.record(inputTokens);
  histograms.session_output_tokens.record(session.outputTokens);
  if (cachedTokens === null || inputTokens === 0) return;
  histograms.session_cached_tokens.record(cachedTokens);
  histograms.session_hit_rate.record(RATIO_SCALE * cachedTokens / inputTokens);
}
