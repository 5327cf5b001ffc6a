import { isMeasuredStage } from "../../../shared/load/stage.ts";
import type { Knee } from "../../results/answers/schema.ts";
import { formatNumber, formatShape } from "../../report/numbers.ts";
import { ratesOf } from "../../report/results_schema.ts";
import type { ReportStage } from "../../report/schema.ts";
import { stillFilling } from "../causes/filling.ts";
import { type Setting, shortfallOf } from "../causes/shortfall.ts";
import { isFailing } from "./stage.ts";

/** A closed loop has saturated the server if this much more load gave this little more throughput. */
const FLAT = { moreLoad: 1.25, moreThroughput: 1.05, moreLatency: 1.15 };

type Evidence = Setting & { readonly stages: readonly ReportStage[] };

function askedOf({ planned_rate, shape }: ReportStage): number {
  if (shape.kind === "rate") return (shape.rate + shape.end_rate) / 2;
  return shape.kind === "trace" ? planned_rate ?? 0 : shape.concurrency;
}

export function isHeavier(stage: ReportStage, than: ReportStage): boolean {
  return askedOf(stage) > askedOf(than);
}

/** The measured stages, the lightest first. */
export function byLoad(stages: readonly ReportStage[]): ReportStage[] {
  return stages.filter(isMeasuredStage)
    .sort((a, b) => askedOf(a) - askedOf(b));
}

/** Requests a second: the steady figure, where there is one. */
export function servedBy(stage: ReportStage): number {
  return ratesOf(stage).requests_per_sec ?? 0;
}

export function fastest(stages: readonly ReportStage[]): ReportStage | undefined {
  return stages.toSorted((a, b) => servedBy(b) - servedBy(a))[0];
}

/** Whether the stage had a constant load, and only the server limited how much of it was served. */
function showsServer(stage: ReportStage, setting: Setting): boolean {
  const { shape, client_limited, held, requests, session_details } = stage;
  if (shape.kind === "rate" ? shape.rate !== shape.end_rate : shape.kind !== "concurrent") {
    return false;
  }
  const waited =
    (held?.for_slot ?? 0) + (held?.for_conversation ?? 0) + (session_details?.held ?? 0) > 0;
  const shortfall = shortfallOf(stage, setting);
  return requests.succeeded > 0 && !client_limited && !waited && !isFailing(stage) &&
    (shortfall === null || shortfall.limited_by === "server");
}

function kneeWith(
  evidence: Knee["evidence"],
  before: ReportStage | undefined,
  saturated: readonly ReportStage[],
  peak: ReportStage,
): Knee {
  return {
    stage: before?.index ?? null,
    saturated_stage: saturated[0]!.index,
    evidence,
    requests_per_sec: servedBy(peak),
    output_tokens_per_sec: ratesOf(peak).output_tokens_per_sec,
    peak_stage: peak.index,
  };
}

function ofOpenLoop(stages: readonly ReportStage[], setting: Setting): Knee | null {
  const keptUp = stages.filter((one) =>
    !one.queue_growth && shortfallOf(one, setting) === null && stillFilling(one) === null
  );
  // A growing queue does not show the limit if the server kept up with as much load in another stage.
  const saturated = stages.filter((stage) =>
    stage.queue_growth && keptUp.every((other) => isHeavier(stage, other))
  );
  if (saturated.length === 0) return null;
  const before = keptUp.at(-1);
  return kneeWith("queue_growing", before, saturated, fastest(saturated)!);
}

function ofClosedLoop(all: readonly ReportStage[]): Knee | null {
  // The fill and the drain weigh more at a higher level, which would look like saturation.
  const stages = all.filter(({ steady }) => steady);
  const peak = fastest(stages);
  const knee = stages.find((stage) => servedBy(stage) * FLAT.moreThroughput >= servedBy(peak!));
  if (peak === undefined || knee === undefined) return null;
  const saturated = stages.filter((stage) =>
    askedOf(stage) >= askedOf(knee) * FLAT.moreLoad && slowdown(stage, knee) >= FLAT.moreLatency
  );
  return saturated.length > 0 ? kneeWith("throughput_flat", knee, saturated, peak) : null;
}

function slowdown(stage: ReportStage, from: ReportStage): number {
  return stage.request_latency!.mean / from.request_latency!.mean;
}

/** Where the server saturated; null unless the stages show that it did. */
export function kneeOf(report: Evidence): Knee | null {
  const stages = byLoad(report.stages).filter((stage) => showsServer(stage, report));
  return stages.every(({ shape }) => shape.kind === "rate")
    ? ofOpenLoop(stages, report)
    : ofClosedLoop(stages);
}

/** "offered 50/s, served 40/s, queue growing; it kept up at 25/s". */
export function saturationText(knee: Knee, stages: readonly ReportStage[]): string {
  const at = (index: number | null): ReportStage | undefined =>
    stages.find((stage) => stage.index === index);
  const [before, saturated] = [at(knee.stage), at(knee.saturated_stage)!];
  const unit = "sessions" in saturated.shape && saturated.shape.sessions ? " requests/s" : "/s";
  const [load, served] = [formatShape(saturated.shape), formatNumber(servedBy(saturated)) + unit];
  if (knee.evidence === "throughput_flat") {
    return `${formatShape(before!.shape)} served ${
      formatNumber(servedBy(before!))
    }${unit}; ${load} ` +
      `served ${served}, at ${formatNumber(slowdown(saturated, before!))} times the latency`;
  }
  const drain = saturated.steady ? "" : " with the drain";
  const below = before
    ? `it kept up at ${formatShape(before.shape)}`
    : "no lighter stage shows what it keeps up with";
  return `offered ${load}, served ${served}${drain}, queue growing; ${below}`;
}
