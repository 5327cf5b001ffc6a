import { isIdle } from "../../../shared/load/stage.ts";
import { describe } from "../../report/distribution.ts";
import { MATERIAL_SHARE } from "../../results/agent_health.ts";
import type { ClientLimit, StageRecord } from "../../results/record.ts";

/** A lag this long distorts the load itself, however slow the server is. */
const ALWAYS_MATERIAL_SECONDS = 1;

/** The agents' problems that were large enough, compared with the latencies, to change them. */
export function materialLimits(
  { shape, clientLimits, tally: { histograms } }: StageRecord,
): ClientLimit[] {
  if (isIdle(shape)) return [];
  const first = describe(histograms.ttft, "ttft") ??
    describe(histograms.request_latency, "request_latency");
  // Where no reply came, there is no time that a lag could have added to.
  const harmless = Math.min(ALWAYS_MATERIAL_SECONDS, (first?.p50 ?? Infinity) * MATERIAL_SHARE);
  return clientLimits.filter(({ lag = Infinity }) => lag > harmless);
}

/** Seconds that the agents could have added to a time: once by sending late, once by reading late. */
export function reachOf({ clientLimits }: StageRecord): number {
  return 2 * clientLimits.reduce((most, { lag = Infinity }) => Math.max(most, lag), 0);
}
