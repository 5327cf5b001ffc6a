/** The keys of a stage that a search can vary. */
export const SEARCH_KEYS = [
  "rate",
  "concurrency_level",
  "session_rate",
  "concurrent_sessions",
] as const;
export type SearchKey = typeof SEARCH_KEYS[number];

/** The types of load that have each key. The first is implied. */
export const SEARCHED_LOADS: Record<SearchKey, readonly string[]> = {
  rate: ["constant", "poisson"],
  concurrency_level: ["concurrent"],
  session_rate: ["trace_session_replay"],
  concurrent_sessions: ["trace_session_replay"],
};

/** It counts what is open at once, and so takes whole numbers. */
export function isLevel(over: SearchKey): boolean {
  return !over.endsWith("rate");
}

interface WrittenRange {
  readonly over?: SearchKey | undefined;
  readonly min?: number | undefined;
  readonly max?: number | undefined;
  readonly min_rate: number;
  readonly max_rate: number;
}

export interface SearchRange {
  readonly over: SearchKey;
  readonly min: number;
  readonly max: number;
  /** The keys that set the two, for advice. */
  readonly minKey: string;
  readonly maxKey: string;
}

export const USUAL_LEVELS = { min: 1, max: 1024 } as const;

/** A stored plan may be older than `over`. */
export function rangeOf(
  { over = "rate", min, max, min_rate, max_rate }: WrittenRange,
): SearchRange {
  const usual = isLevel(over) ? USUAL_LEVELS : { min: min_rate, max: max_rate };
  const keyOf = (end: string, given: number | undefined): string =>
    `load.search.${end}${given === undefined && !isLevel(over) ? "_rate" : ""}`;
  return {
    over,
    min: min ?? usual.min,
    max: max ?? usual.max,
    minKey: keyOf("min", min),
    maxKey: keyOf("max", max),
  };
}
