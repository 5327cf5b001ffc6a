import type { Sizing } from "../../results/answers/schema.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { Report, ReportStage } from "../../report/schema.ts";
import { isLowerBound } from "../conclusions/capacity.ts";
import type { Concluded } from "../conclusions/conclusion.ts";
import { byLoad, isHeavier, kneeOf, servedBy } from "../conclusions/knee.ts";
import { boundsErrors, isFailing } from "../conclusions/stage.ts";

/** What the deployment was shown to serve. */
export interface Capacity {
  readonly stage: ReportStage;
  /** Requests a second, without the fill and the drain. */
  readonly rate: number;
  /** At its limit; within the thresholds; or the most that it was asked for. */
  readonly kind: "saturated" | "within_thresholds" | "kept_up";
  /** No heavier load was seen to be too much for it. */
  readonly isLowerBound: boolean;
  /** The rate that the server's limit was shown to lie at or under; null if none was. */
  readonly ceiling: number | null;
}

/** The total rate at which the first region or workload saturates, if the load keeps its shares. */
function rateAtItsShares(stage: ReportStage): number {
  const parts = [...Object.values(stage.regions), ...Object.values(stage.workloads ?? {})];
  const allowed = parts.flatMap(({ steady, requests: { planned } }) =>
    steady ? steady.requests_per_sec * stage.requests.planned / planned : []
  );
  return Math.min(servedBy(stage), ...allowed);
}

/** The capacity that a run showed, or why it showed none, as a clause. */
export function shownCapacity(report: Concluded): Capacity | string {
  const { stages, search, thresholds, conclusion: { capacity } } = report;
  const best = stages.find(({ index }) => index === capacity.stage);
  const knee = thresholds.length === 0 ? kneeOf(report) : null;
  const peak = stages.find(({ index }) => index === knee?.peak_stage);
  // Under a backlog of sessions, what is served is mostly their early and cheaper turns.
  const isSkewed = Boolean(peak?.sessions && peak.queue_growth);
  const stage = peak?.steady && !isSkewed && (!best || servedBy(peak) >= servedBy(best))
    ? peak
    : best;
  if (stage === undefined) {
    if (isSkewed) return "no rate of sessions was kept up";
    if (peak) return `stage ${peak.index} was too short for a steady rate`;
    return thresholds.length > 0
      ? "no stage was shown to meet the thresholds"
      : "no stage was served in full";
  }
  const { index, shape, steady } = stage;
  if (isFailing(stage) && !boundsErrors(stage)) {
    return `over 1% of the requests of stage ${index} failed`;
  }
  if (shape.kind === "trace" || (shape.kind === "rate" && shape.rate !== shape.end_rate)) {
    return `the load of stage ${index} changed as it ran`;
  }
  if (!steady) return `stage ${index} was too short for a steady rate`;
  const tooMuch = byLoad(stages).find((other) =>
    isHeavier(other, stage) && other.conclusion!.held === false &&
    other.conclusion!.limited_by === "server"
  );
  const rate = stage === peak && knee!.evidence === "queue_growing"
    ? rateAtItsShares(stage)
    : steady.requests_per_sec;
  const isOpen = search ? isLowerBound(search) : stage !== peak && !tooMuch;
  const above = stage === peak ? rate : tooMuch && (tooMuch.planned_rate ?? servedBy(tooMuch));
  return {
    stage,
    rate,
    kind: thresholds.length > 0 ? "within_thresholds" : stage === peak ? "saturated" : "kept_up",
    isLowerBound: isOpen,
    ceiling: isOpen || above === undefined ? null : Math.max(rate, above),
  };
}

const BASES: Record<Capacity["kind"], string> = {
  saturated: "its very limit",
  within_thresholds: "within the thresholds",
  kept_up: "as it served here",
};

/** What `target` requests a second need, if one copy of the deployment serves `capacity`. */
export function sizeFor(
  target: number,
  capacity: number,
  { gpus, hourly_price }: Pick<Report["plan"]["report"], "gpus" | "hourly_price">,
): Pick<Sizing, "rate" | "replicas" | "gpus" | "hourly_cost" | "rate_per_replica"> {
  // Rounded as it is printed, so that a reader's own division agrees and 39.999 costs no extra replica.
  const each = capacity >= 100 ? Math.round(capacity) : Number(capacity.toPrecision(3));
  const replicas = Math.max(1, Math.ceil(target / each - 1e-9));
  return {
    rate: target,
    replicas,
    gpus: gpus === undefined ? null : replicas * gpus,
    hourly_cost: hourly_price === undefined ? null : replicas * hourly_price,
    rate_per_replica: each,
  };
}

/** Nothing without `report.target_rate`. */
export function sizingOf(report: Concluded): Pick<Report, "sizing" | "no_sizing_reason"> {
  const { target_rate } = report.plan.report;
  if (target_rate === undefined) return {};
  const capacity = shownCapacity(report);
  if (typeof capacity === "string") return { no_sizing_reason: capacity };
  const size = sizeFor(target_rate, capacity.rate, report.plan.report);
  const sizing: Sizing = {
    ...size,
    stage: capacity.stage.index,
    at_most: capacity.isLowerBound && size.replicas > 1,
    assumption: "Assumes copies of this deployment, evenly loaded, each at " +
      `${formatNumber(size.rate_per_replica)}/s (${BASES[capacity.kind]}).`,
  };
  return { sizing };
}
