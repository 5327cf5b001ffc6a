import type { SessionCall } from "./session.ts";

/** The shape of a corpus, in sums and maxima over its sessions. */
export interface CorpusOutline {
  sessions: number;
  calls: number;
  mostCalls: number;
  /** Sessions in which some calls may be in flight together. */
  branching: number;
  /** The recorded pauses. */
  pauseMs: number;
  longestPauseMs: number;
}

export function emptyOutline(): CorpusOutline {
  return { sessions: 0, calls: 0, mostCalls: 0, branching: 0, pauseMs: 0, longestPauseMs: 0 };
}

export function addToOutline(
  outline: CorpusOutline,
  calls: readonly Pick<SessionCall, "parents" | "pauseMs">[],
): void {
  outline.sessions++;
  outline.calls += calls.length;
  outline.mostCalls = Math.max(outline.mostCalls, calls.length);
  if (calls.some(({ parents }, at) => at > 0 && !parents.includes(at - 1))) outline.branching++;
  for (const { pauseMs } of calls) {
    outline.pauseMs += pauseMs;
    outline.longestPauseMs = Math.max(outline.longestPauseMs, pauseMs);
  }
}
