// A stage's end cuts long sessions more often than short ones, so those that finish may flatter the server.
import type { Tally } from "../../../shared/metrics/tally.ts";

/**
 * The percentile of the finished sessions that the true one cannot exceed; null if there is none.
 * A session that was cut when it had already outlasted the figure counts as the longest of all.
 * One that was cut younger says nothing either way.
 */
export function percentWithCut(
  { histograms: { session_duration: finished, cut_session_age: cut } }: Tally,
  percent: number,
): number | null {
  const figure = percent === 100 ? finished.max : finished.percentile(percent)!;
  let older = 0;
  cut.forEachValue((age, times) => older += age > figure ? times : 0);
  const atWorst = percent * (1 + older / finished.count);
  return atWorst <= 100 ? atWorst : null;
}
