// The tables of a report that have an entry for each region, adapter or replica.
import { tabulate } from "../../shared/collections.ts";
import type { Statistics } from "../report/results_schema.ts";
import type { Report } from "../report/schema.ts";
import { mergeByName, splitBy } from "../results/merge.ts";
import type { Results, StageRecord } from "../results/record.ts";

export function byName<Part, Value>(
  parts: ReadonlyMap<string, Part>,
  convert: (part: Part, name: string) => Value,
): Record<string, Value> {
  return tabulate([...parts.keys()].sort(), (name) => convert(parts.get(name)!, name));
}

/** Absent unless some request had a replica. */
export function replicasOf(
  stages: readonly StageRecord[],
  convert: (results: Results, replica: string) => Statistics,
): Pick<Report, "replicas"> {
  if (stages.every(({ cells }) => cells.names("replica").length === 0)) return {};
  const replicas = mergeByName(stages.map((stage) => splitBy(stage, "replica")));
  return { replicas: byName(replicas, convert) };
}
