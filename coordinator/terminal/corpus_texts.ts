import type { Plan } from "../../shared/plan/schema.ts";
import { shapedPauseMs } from "../../shared/sessions/graph.ts";
import type { CorpusOutline } from "../../shared/sessions/outline.ts";
import { counted } from "../../shared/text.ts";
import { formatNumber, formatSeconds } from "../report/numbers.ts";

/** What `check` says of a corpus: its size, the shape of its sessions, and their pauses. */
export function corpusTexts(
  { source, outline }: { readonly source: string; readonly outline: CorpusOutline },
  { load: { think_time } }: Plan,
): string[] {
  const { sessions, calls, mostCalls, branching, pauseMs, longestPauseMs } = outline;
  const seconds = (ms: number): string => formatSeconds(ms / 1000);
  const shaped = think_time &&
    `; with load.think_time, ${seconds(shapedPauseMs(longestPauseMs, think_time))} at most`;
  return [
    `${formatNumber(sessions)} from ${source}`,
    `${counted(calls, "request")}: ${formatNumber(calls / sessions)} a session on average, and ` +
    `${formatNumber(mostCalls)} at most; parallel calls in ${counted(branching, "session")}`,
    pauseMs === 0
      ? "no pauses"
      : `pauses of ${seconds(pauseMs / sessions)} a session on average, the longest ` +
        `${seconds(longestPauseMs)}${shaped ?? ""}`,
  ];
}
