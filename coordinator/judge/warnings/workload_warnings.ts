import { tabulate } from "../../../shared/collections.ts";
import type { Warning } from "../../../shared/warning.ts";
import { outOf } from "../../report/numbers.ts";
import { aboutWorkloads } from "../../results/workload_state.ts";
import { isFailing } from "../conclusions/stage.ts";
import { type Checks, type Evidence, listChecks } from "./evidence.ts";

/** A small workload can fail wholly and hardly move the error rate of the mix. */
function failing({ summary }: Evidence): string | null {
  if (!isFailing(summary)) return null;
  const { failed, planned } = summary.requests;
  return `${outOf(failed, planned, "request")} failed, most often with ${
    summary.errors[0]?.label
  }.`;
}

const MIX_CHECKS: Checks = {
  workload_failing: failing,
};

/** Runs the checks on each workload. Those of which the same is true share a warning. */
export function workloadWarnings(
  checks: Checks,
  workloads: ReadonlyMap<string, Evidence>,
): Warning[] {
  return listChecks({ ...checks, ...MIX_CHECKS }).flatMap(([code, check]) => {
    const messages = tabulate([...workloads.keys()], (name) => check(workloads.get(name)!));
    return [...Map.groupBy(workloads.keys(), (name) => messages[name] ?? null)]
      .flatMap(([message, names]) =>
        message === null ? [] : { code, message: aboutWorkloads(names, message) }
      );
  });
}
