import { retryAfterMs } from "../../shared/http.ts";
import type { Timing } from "../../shared/metrics/catalog.ts";
import type { Tally } from "../../shared/metrics/tally.ts";
import { firstTimeFrom } from "../api/arrivals.ts";
import { Kind } from "../api/completion_event.ts";
import type { Reply } from "../api/target.ts";
import { recordMs, type Sent } from "./sample.ts";

/** Records a request whose user hung up. Of its times, `timing` gets only those that it keeps. */
export function recordAbandoned(
  { counters, histograms, bins }: Tally,
  { prompt, dueAt }: Sent,
  reply: Reply,
  timing: Timing,
): void {
  timing.dueAt = dueAt ?? NaN;
  timing.startedAt = reply.startedAt;
  // The reply ended before its `usage`, so the first event with text counts as the first token.
  timing.firstTokenAt = firstTimeFrom(reply.arrivals, Kind.reasoning);
  timing.firstAnswerAt = NaN;
  counters.abandoned++;
  counters.abandoned_input_tokens += prompt.inputTokens;
  counters.abandoned_output_tokens += reply.tokensAtHangUp!;
  counters.abandoned_ms += Math.round(reply.endedAt - reply.startedAt);
  if (Number.isNaN(timing.firstTokenAt)) counters.abandoned_unanswered++;
  bins.split();
  recordMs(histograms.ttft, timing.firstTokenAt - timing.startedAt);
  recordMs(histograms.ttft_from_due, timing.firstTokenAt - timing.dueAt);
}

/** Records what a failure says of its user, and of the server's wish for a pause. */
export function recordFailedUser(
  { counters }: Tally,
  { abandon, backOffMs }: Sent,
  { head }: Reply,
): void {
  if (backOffMs) {
    counters.back_offs++;
    counters.back_off_ms += Math.round(backOffMs);
  }
  if (abandon) counters.impatient_failed++;
  if (head !== null && retryAfterMs(head.headers)) counters.asked_to_wait++;
}
