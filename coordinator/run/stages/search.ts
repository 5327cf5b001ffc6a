import { isLevel, type SearchRange } from "../../../shared/plan/values/search.ts";
import type { Search } from "../../results/answers/schema.ts";

export interface Step {
  /** Null if the step allows no judgement, as when an agent was lost. */
  readonly held: boolean | null;
  /** The agents fell behind, and a miss may be their doing. */
  readonly clientLimited: boolean;
  /** Why it allows no judgement, if not for the loss of an agent. */
  readonly undecided?: "plan_limited" | "unmeasured";
}

/**
 * Finds the highest value that holds: doubles until one does not, then bisects. `onProgress` gets
 * the answer so far before each step, so that a search that is cut short still has one.
 */
export async function searchLoad(
  { over, min, max, tolerance }: Pick<SearchRange, "over" | "min" | "max"> & { tolerance: number },
  tryValue: (value: number) => Promise<Step>,
  onProgress: (soFar: Search) => void,
): Promise<Search> {
  let value: number | null = null;
  let failed_value: number | null = null;
  /** The lowest value that did not hold, whether the server or the plan was the limit. */
  let ceiling: number | null = null;
  function ended(ended_by: Search["ended_by"]): Search {
    const [rate, failed_rate] = over === "rate" ? [value, failed_value] : [null, null];
    return { over, value, failed_value, rate, failed_rate, ended_by };
  }
  for (let next = min;;) {
    onProgress(ended("stopped"));
    const { held, clientLimited, undecided } = await tryValue(next);
    // Below the plan's limit the server may still be tested, so that alone ends no search.
    if (held === null && undecided !== "plan_limited") return ended(undecided ?? "stopped");
    if (held) value = next;
    if (clientLimited) return ended("client_limited");
    if (!held) ceiling = next;
    if (held === false) failed_value = next;
    const isCapped = ceiling !== failed_value;
    if (value === null) return ended(isCapped ? "plan_limited" : "min_rate");
    if (value >= max) return ended("max_rate");
    if (ceiling !== null && ceiling - value <= Math.max(tolerance * value, isLevel(over) ? 1 : 0)) {
      return ended(isCapped ? "plan_limited" : "tolerance");
    }
    next = ceiling === null ? Math.min(max, 2 * value) : (value + ceiling) / 2;
    if (isLevel(over)) next = Math.floor(next);
  }
}
