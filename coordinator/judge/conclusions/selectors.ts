// What it means for a threshold to name a part of the load.
import { EVERY, NO_REPLICA } from "../../../shared/metrics/groups.ts";
import type { Threshold } from "../../../shared/plan/values/threshold.ts";
import { counted } from "../../../shared/text.ts";
import type { ThresholdResult } from "../../report/schema.ts";
import { errorCountOf } from "../../report/statistics.ts";
import { resultsIn } from "../../results/merge.ts";
import type { Results, StageRecord } from "../../results/record.ts";

const GRAVEST_LAST = ["met", "too_few_samples", "no_verdict", "missed"];

/** `region:*` and `workload:*` stand for one threshold for each of their names. */
export function spelledOut(
  written: Threshold,
  names: Readonly<Record<"region" | "workload", readonly string[]>>,
): Threshold[] {
  const each = (dimension: keyof typeof names) => (threshold: Threshold): Threshold[] => {
    if (threshold[dimension] !== EVERY) return [threshold];
    const star = new RegExp(`(?<=(?:^|\\s)${dimension}:)\\*`, "i");
    return names[dimension].map((name) => (
      { ...threshold, [dimension]: name, text: threshold.text.replace(star, () => name) }
    ));
  };
  return each("region")(written).flatMap(each("workload"));
}

export function originOf(
  { region, workload }: Threshold,
): Pick<ThresholdResult, "every_region" | "every_workload"> {
  return {
    ...region === EVERY && { every_region: true },
    ...workload === EVERY && { every_workload: true },
  };
}

/** Judges `adapter:*` and `replica:*` by the one that did worst; null for any other threshold. */
export function worstOfEvery(
  threshold: Threshold,
  stage: StageRecord,
  judge: (one: Threshold) => ThresholdResult,
): ThresholdResult | null {
  const dimension = (["adapter", "replica"] as const).find((name) => threshold[name] === EVERY);
  if (dimension === undefined) return null;
  const { region, adapter, replica } = threshold;
  const named = Object.entries({ region, adapter, replica }).filter(([, name]) => name !== EVERY);
  const within = Object.fromEntries(named);
  const results = stage.cells.names(dimension, within)
    // Replies without a replica's name are judged only if some succeeded. Otherwise they are a
    // gateway's errors.
    .filter((name) =>
      name !== NO_REPLICA || stage.cells.select({ ...within, replica: name }).counters.succeeded > 0
    )
    .map((name) => {
      const result = judge({ ...threshold, [dimension]: name });
      const reason = `${dimension} ${name}${result.reason ? `: ${result.reason}` : " did worst"}`;
      return { ...result, reason };
    });
  const direction = threshold.op.startsWith("<") ? 1 : -1;
  const gravity = ({ outcome }: ThresholdResult): number => GRAVEST_LAST.indexOf(outcome!);
  const badness = ({ observed }: ThresholdResult): number => (observed ?? 0) * direction;
  return results.sort((a, b) => gravity(b) - gravity(a) || badness(b) - badness(a))[0] ?? null;
}

/**
 * A replica that hangs or drops a connection sends no header, so its failures carry no name. Gives
 * the replica's results as if all of those were its own, and the doubt in words; null without any.
 */
export function withUnnamedErrors(
  threshold: Threshold,
  stage: StageRecord,
): { results: Results; doubt: string } | null {
  const { replica, metric } = threshold;
  if (replica === undefined || replica === NO_REPLICA) return null;
  if (metric !== "error_rate" && metric !== "goodput") return null;
  const errors = errorCountOf(resultsIn(stage, { ...threshold, replica: NO_REPLICA }));
  if (errors === 0) return null;
  const { requests, tally } = resultsIn(stage, threshold);
  const worst = { planned: requests.planned + errors, failed: requests.failed + errors };
  return {
    results: { requests: { ...requests, ...worst }, tally },
    doubt: `${counted(errors, "request")} failed without naming a replica`,
  };
}
