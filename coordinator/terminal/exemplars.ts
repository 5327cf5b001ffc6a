import { workloadsOf } from "../../shared/plan/workloads.ts";
import { formatClock, idsOf, leadingExemplars, type StageExemplar } from "../report/exemplars.ts";
import { formatSeconds } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";

/** The page has more, and report.json those of each stage. */
const SHOWN = 2;

function describe(exemplar: StageExemplar): string {
  const { error, ttft, request_latency, replica, agent } = exemplar;
  const first = ttft === null ? "" : ` (TTFT ${formatSeconds(ttft)})`;
  const took = formatSeconds(request_latency);
  return [
    error === null ? took + first : `${error} after ${took}`,
    `sent ${formatClock(exemplar)} by ${agent}${replica === null ? "" : ` to ${replica}`}`,
    ...idsOf(exemplar),
  ].join(", ");
}

/** Labelled lines on the requests to look up. A plan that asks for no ids gets none. */
export function exemplarLines({ plan, stages }: Report): [string, string][] {
  const sendsIds = workloadsOf(plan).some((one) => one.plan.api.request_id_header);
  if (!sendsIds && !plan.report.capture_headers) return [];
  const slowest = leadingExemplars(stages, "slowest").slice(0, SHOWN);
  const waited = leadingExemplars(stages, "slowest_ttft").slice(0, 1).filter((
    { stage, workload, index },
  ) => !slowest.some((it) => it.stage === stage && it.workload === workload && it.index === index));
  const failed = leadingExemplars(stages, "failed").slice(0, SHOWN);
  return Object.entries({ Slowest: [...slowest, ...waited], Failed: failed })
    .flatMap(([label, all]) => all.map((one): [string, string] => [label, describe(one)]));
}
