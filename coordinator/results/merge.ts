import { sumOf } from "../../shared/collections.ts";
import { DISTRIBUTIONS } from "../../shared/metrics/catalog.ts";
import { type Dimension, type Group, NO_REPLICA } from "../../shared/metrics/groups.ts";
import { type Fates, sumRequests } from "../../shared/metrics/request_counts.ts";
import { COUNTERS, Tally } from "../../shared/metrics/tally.ts";
import type { Results, StageRecord } from "./record.ts";

/** Grows with every addition to the tally. */
function sizeOf({ counters, histograms }: Tally): number {
  return sumOf(COUNTERS, (name) => counters[name]) +
    sumOf(DISTRIBUTIONS, (name) => histograms[name].count);
}

interface Subtotal {
  readonly parts: { readonly tally: Tally; readonly size: number }[];
  readonly sum: Tally;
}

const subtotals = new WeakMap<Tally, Subtotal>();

/** The sum of finished stages is kept between checkpoints, under the first of them. */
function subtotalOf(tallies: readonly Tally[]): Tally {
  const known = subtotals.get(tallies[0]!);
  const current = known?.parts.every(({ tally, size }, at) =>
    tallies[at] === tally && sizeOf(tally) === size
  );
  const subtotal: Subtotal = known && current
    ? known
    : { parts: [], sum: new Tally(tallies[0]!.maxMessages) };
  for (const tally of tallies.slice(subtotal.parts.length)) {
    subtotal.sum.add(tally.toSparse());
    subtotal.parts.push({ tally, size: sizeOf(tally) });
  }
  subtotals.set(tallies[0]!, subtotal);
  return subtotal.sum;
}

/** The results of several stages, in order, as one. */
export function mergeResults(parts: readonly Results[]): Results {
  if (parts.length === 1) return parts[0]!;
  const tally = new Tally(parts[0]?.tally.maxMessages);
  if (parts.length > 1) {
    tally.add(subtotalOf(parts.slice(0, -1).map((part) => part.tally)).toSparse());
    tally.add(parts.at(-1)!.tally.toSparse());
  }
  return { requests: sumRequests(parts), tally };
}

/** The part of a stage that `selector` names. */
export function resultsIn(stage: StageRecord, selector: Group): Results {
  const { region, workload, adapter, replica } = selector;
  if (adapter === undefined && replica === undefined) {
    const part = workload === undefined ? stage : stage.workloads?.get(workload);
    return (region === undefined ? part : part?.regions.get(region)) ??
      { requests: sumRequests([]), tally: new Tally() };
  }
  // Only a request that started has an adapter or a replica, so none of theirs is unsent or lost.
  const tally = stage.cells.select(selector);
  const { counters } = tally;
  const requests = allEnded(counters.succeeded, counters.failed, counters.cancelled);
  const sessions = allEnded(
    counters.sessions_succeeded,
    counters.sessions_failed,
    counters.sessions_cancelled,
  );
  const hasSessions = stage.requests.sessions && selector.replica === undefined;
  return { requests: { ...requests, ...hasSessions && { sessions } }, tally };
}

function allEnded(succeeded: number, failed: number, cancelled: number): Fates {
  const planned = succeeded + failed + cancelled;
  return { planned, succeeded, failed, cancelled, unsent: 0, lost: 0 };
}

/** A stage's results by name. Replicas also account for the requests that had none. */
export function splitBy(stage: StageRecord, dimension: Dimension): ReadonlyMap<string, Results> {
  if (dimension === "region") return stage.regions;
  if (dimension === "workload") return stage.workloads ?? new Map();
  const parts = new Map(
    stage.cells.names(dimension).map((name) => [name, resultsIn(stage, { [dimension]: name })]),
  );
  if (dimension === "replica") {
    const unnamed = resultsIn(stage, { replica: NO_REPLICA });
    if (unnamed.requests.planned > 0) parts.set(NO_REPLICA, unnamed);
  }
  return parts;
}

/** Merges, name by name, the parts of several stages. */
export function mergeByName(stages: readonly ReadonlyMap<string, Results>[]): Map<string, Results> {
  const names = new Set(stages.flatMap((stage) => [...stage.keys()]));
  return new Map(
    [...names].map((name) => [name, mergeResults(stages.flatMap((one) => one.get(name) ?? []))]),
  );
}
