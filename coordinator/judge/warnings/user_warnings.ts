import { sumOf } from "../../../shared/collections.ts";
import { counted } from "../../../shared/text.ts";
import { formatNumber, formatStages } from "../../report/numbers.ts";
import type { ReportStage } from "../../report/schema.ts";
import { hiddenOf } from "../causes/hang_ups.ts";
import { TOLERATED_SHORTFALL } from "../causes/shortfall.ts";
import type { Checks, Evidence } from "./evidence.ts";

/** A slot that failed this often, and more often than it succeeded, was not waiting for anything. */
const FAILURES_PER_SLOT = 50;
/** Up to this weight, a p99 is still at least the true p98.8. */
const TOLERATED_WEIGHT = 1.2;

function isSpinning({ shape, requests, failed_latency, request_latency }: ReportStage): boolean {
  if (shape.kind !== "concurrent" || requests.failed <= requests.succeeded) return false;
  const areQuick = (failed_latency?.p50 ?? 0) < (request_latency?.p50 ?? 1) / 2;
  return areQuick && requests.failed >= shape.concurrency * FAILURES_PER_SLOT;
}

function noBackOff({ record: { plan: { load: { on_error } } }, stages }: Evidence): string | null {
  const closed = stages.filter(({ shape }) => "concurrency" in shape);
  const asked = sumOf(closed, ({ users }) => users?.asked_to_wait ?? 0);
  if (asked > 0 && !on_error?.retry_after) {
    return `The server answered ${counted(asked, "request")} with Retry-After, which the users ` +
      "ignored, so there may be far more errors than real clients would get. To wait as asked, " +
      "set load.on_error.retry_after to true.";
  }
  const spinning = on_error?.pause
    ? []
    : closed.filter((stage) =>
      isSpinning(stage) && stage.requests.failed > 2 * (stage.users?.back_offs ?? 0)
    );
  if (spinning.length === 0) return null;
  const failed = formatNumber(sumOf(spinning, ({ requests }) => requests.failed));
  return `In ${formatStages(spinning)}, users sent again as soon as a request failed, so the ` +
    `${failed} errors mostly show how quickly the server fails. To wait, set load.on_error.pause.`;
}

function nobodyHungUp({ record, stages }: Evidence): string | null {
  const { abandon } = record.plan.load;
  if (!abandon?.share || record.ending.kind !== "completed") return null;
  if (stages.some(({ requests }) => requests.abandoned)) return null;
  const key = abandon.after_tokens ? "after_tokens" : "after_seconds";
  return stages.some(({ users }) => users?.ended_before_hang_up)
    ? `No user hung up, since every reply ended before load.abandon.${key}: lower it.`
    : "No user hung up, since load.abandon.share chose none of so few requests: raise it.";
}

function slowRepliesHidden({ record, stages }: Evidence): string | null {
  const hiding = (metric: string): ReportStage[] =>
    stages.filter(({ judged }, at) => {
      const { tally } = record.stages[at]!;
      const hidden = judged && hiddenOf(tally, metric);
      return hidden && hidden.share > TOLERATED_SHORTFALL && hidden.share < 1 &&
        hidden.weight > TOLERATED_WEIGHT;
    });
  const [early, late] = [hiding("ttft"), hiding("request_latency")];
  if (early.length + late.length === 0) return null;
  const affected = stages.filter((stage) => early.includes(stage) || late.includes(stage));
  const times = early.length > 0 ? "TTFT and the other latencies are" : "the request latency is";
  return `In ${formatStages(affected)}, users hung up on the longer waits and stayed for the ` +
    `shorter, so ${times} too low for the load as a whole. Lower load.abandon.share to see it all.`;
}

/** Warnings about how the plan's users behaved, by code. */
export const USER_CHECKS: Checks = {
  no_back_off: noBackOff,
  abandon_hides_slow: slowRepliesHidden,
  abandon_unreached: nobodyHungUp,
};
