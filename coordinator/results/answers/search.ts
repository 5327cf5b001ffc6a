import type { StageShape } from "../../../shared/load/stage.ts";
import type { SearchKey } from "../../../shared/plan/values/search.ts";
import type { Search } from "./schema.ts";

export interface Searched {
  readonly over: SearchKey;
  readonly value: number | null;
  readonly failed_value: number | null;
}

/** What a search found, also in a report from when only rates were searched. */
export function searchedOf(search: Search): Searched {
  const { over = "rate", value = search.rate, failed_value = search.failed_rate } = search;
  return { over, value, failed_value };
}

/** The rate or the level that a stage starts with; null for a trace. */
export function levelOf(shape: StageShape): number | null {
  if (shape.kind === "trace") return null;
  return shape.kind === "rate" ? shape.rate : shape.concurrency;
}

/** What the searched thing is called, and what follows one of its values. */
export const SEARCH_WORDS: Record<SearchKey, { noun: string; unit: string; short: string }> = {
  rate: { noun: "rate", unit: " requests/s", short: "/s" },
  concurrency_level: { noun: "concurrency", unit: " requests at once", short: " at once" },
  session_rate: { noun: "session rate", unit: " sessions/s", short: " sessions/s" },
  concurrent_sessions: {
    noun: "number of sessions",
    unit: " sessions at once",
    short: " sessions at once",
  },
};
