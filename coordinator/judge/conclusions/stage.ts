import { isIdle } from "../../../shared/load/stage.ts";
import { formatInUnit, formatSeconds, formatShare } from "../../report/numbers.ts";
import type {
  Limiter,
  ReportStage,
  StageConclusion,
  ThresholdResult,
} from "../../report/schema.ts";
import { stillFilling } from "../causes/filling.ts";
import { type Setting, shortfallOf, TOLERATED_SHORTFALL } from "../causes/shortfall.ts";

/** Over 1% of its requests failed. */
export function isFailing({ requests }: Pick<ReportStage, "requests">): boolean {
  const { failed, succeeded, abandoned = 0 } = requests;
  return failed > (failed + succeeded + abandoned) * TOLERATED_SHORTFALL;
}

/** Whether a threshold limits the failures of the whole load, and not just of a named part. */
export function boundsErrors(
  { thresholds, workloads = {} }: Pick<ReportStage, "thresholds" | "workloads">,
): boolean {
  // Goodput leaves out workloads without limits, so it does not limit their failures.
  const goodputSeesAll = Object.values(workloads).every((one) => one.good || !one.requests.failed);
  return thresholds.some(({ metric, threshold, every_region, every_workload }) => {
    const named = threshold.match(/\w:(?!\*\s)\S+/g) ?? [];
    return (metric === "error_rate" || (metric === "goodput" && goodputSeesAll)) &&
      named.length === [every_region, every_workload].filter(Boolean).length;
  });
}

function growing(growth: number): string {
  return `the queue was still growing, by ${formatSeconds(growth)} each second`;
}

/**
 * A search looks for a load that can be sustained, so a pass does not count while the queue or the
 * load still grows.
 */
export function inSearch(
  result: ThresholdResult,
  growth: number | null,
  filling: string | null,
): ThresholdResult {
  const reason = growth === null ? filling : growing(growth);
  if (reason === null || !result.passed) return result;
  const limited_by = growth === null ? "nobody" : "server";
  return { ...result, outcome: "no_verdict", limited_by, reason };
}

function doubt(word: string, by: Limiter, held: boolean | null, reason: string): StageConclusion {
  return { word, tone: "doubtful", limited_by: by, held, reason };
}

function undecided(by: Limiter, reason: string, otherwise: string): StageConclusion {
  return doubt(by === "plan" || by === "client" ? `${by}-limited` : otherwise, by, null, reason);
}

/** The figure that missed, or why there is none. */
export function missedBy(
  { observed, unit, reason, limited_by, recovered_after }: ThresholdResult,
): string {
  return observed === null || recovered_after !== undefined || limited_by === "plan"
    ? reason ?? "no samples"
    : formatInUnit(observed, unit);
}

export function missOf(miss: ThresholdResult): string {
  return `${miss.threshold} (${missedBy(miss)})`;
}

/** For a stage that was sent and answered in full, and missed no threshold. */
function concludeWhole(stage: ReportStage): StageConclusion {
  const { thresholds, queue_growth, error_rate } = stage;
  const withOutcome = (outcome: ThresholdResult["outcome"]): ThresholdResult | undefined =>
    thresholds.find((one) => one.outcome === outcome);
  if (queue_growth) {
    return doubt("overloaded", "server", false, growing(queue_growth));
  }
  const open = withOutcome("no_verdict");
  if (open) {
    return undecided(
      open.limited_by!,
      `${open.threshold} cannot be judged, as ${open.reason}`,
      "unmeasured",
    );
  }
  if (isFailing(stage) && !boundsErrors(stage)) {
    return doubt("failing", "server", true, `${formatShare(error_rate)} of the requests failed`);
  }
  if (stage.client_limited) {
    return doubt("client-limited", "client", true, "the agents fell behind");
  }
  const filling = stillFilling(stage);
  if (filling) return doubt("filling", "nobody", true, filling);
  const thin = withOutcome("too_few_samples");
  if (thin) return doubt("too few samples", "nobody", true, `${thin.threshold} has ${thin.reason}`);
  const [word, tone] = thresholds.length > 0
    ? ["met", "good"] as const
    : ["done", "plain"] as const;
  return { word, tone, limited_by: "nobody", held: true, reason: null };
}

/** The first that applies: a cut, a missing agent, a miss, a shortfall, a doubt. */
export function concludeStage(stage: ReportStage, setting: Setting): StageConclusion {
  const shortfall = shortfallOf(stage, setting);
  const { limited_by = "nobody", reason = null } = shortfall ?? {};
  if (stage.warmup) return { word: "warm-up", tone: "plain", limited_by, held: null, reason };
  if (isIdle(stage.shape)) {
    return { word: "idle", tone: "plain", limited_by: "nobody", held: null, reason: null };
  }
  if (shortfall?.kind === "cut") return doubt("partial", limited_by, null, reason!);
  if (shortfall?.kind === "spoiled") return doubt("incomplete", limited_by, null, reason!);
  const misses = stage.thresholds.filter(({ outcome }) => outcome === "missed");
  if (misses.length > 0) {
    // A search's steps above its result are expected to miss.
    const tone = stage.judged ? "bad" : "plain";
    const reason = `it missed ${misses.map(missOf).join(" and ")}`;
    const isPlans = !stage.queue_growth && misses.every((miss) => miss.limited_by === "plan");
    return { word: "missed", tone, limited_by: isPlans ? "plan" : "server", held: false, reason };
  }
  if (shortfall === null) return concludeWhole(stage);
  if (limited_by !== "server") return undecided(limited_by, reason!, "incomplete");
  if (stage.client_limited) return undecided("client", reason!, "incomplete");
  return doubt("overloaded", "server", false, reason!);
}
