import type { WarningCode } from "../../../shared/warning.ts";
import type { Statistics } from "../../report/results_schema.ts";
import type { ReportStage } from "../../report/schema.ts";
import type { RunRecord } from "../../results/record.ts";

export interface Evidence {
  readonly record: RunRecord;
  readonly summary: Statistics;
  readonly stages: readonly ReportStage[];
}

/** Gives a message, or null if there is nothing to say. */
export type Check = (evidence: Evidence) => string | null;

/** Each check under the code of the warning that it gives. */
export type Checks = { readonly [Code in WarningCode]?: Check };

export function listChecks(checks: Checks): [WarningCode, Check][] {
  return Object.entries(checks) as [WarningCode, Check][];
}
