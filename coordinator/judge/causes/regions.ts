// Keeps one region's trouble from counting against the others.
import { NANOSECONDS_PER_MS } from "../../../shared/metrics/tally.ts";
import type { StageRecord } from "../../results/record.ts";
import { regionSpan } from "../../results/rate_seconds.ts";
import { isVoiding, type Setting, type Shortfall, shortfallOfPart } from "./shortfall.ts";

/** Replies differ by this much anyway, so a shorter wait is not reported. */
const LEAST_WAIT_MS = 3000;

/**
 * The regions that had load in a stage, in order of name. If an agent was lost with unknown counts,
 * that may be any of them. Where stages overlap, a region also counts if it sent nothing because all
 * its users were still waiting for replies to an earlier stage.
 */
export function loadedRegions({ regions, uncounted, overlaps, shape }: StageRecord): string[] {
  const hasUsers = overlaps && shape.kind === "concurrent";
  return [...regions].filter(([, { requests, slots }]) =>
    uncounted || requests.planned > 0 || (hasUsers && slots)
  )
    .map(([name]) => name).sort();
}

/**
 * Requests that another region left unsent lighten this one's load only if both use the same
 * server.
 */
function sharesServerWithUnsent(stage: StageRecord, region: string, { plan }: Setting): boolean {
  const serverOf = (name: string): string | undefined =>
    plan.fleet.regions?.[name]?.base_url ?? plan.server.base_url;
  return [...stage.regions].some(([name, { requests }]) =>
    requests.unsent > 0 && serverOf(name) === serverOf(region)
  );
}

/** A region's own shortfall, or else the stage's if that affects the region. */
export function shortfallIn(
  stage: StageRecord,
  region: string,
  ofStage: Shortfall | null,
  setting: Setting,
): Shortfall | null {
  const results = stage.regions.get(region);
  if (!results || (ofStage && isVoiding(ofStage))) return ofStage;
  const isTouched = ofStage?.kind === "unsent" && sharesServerWithUnsent(stage, region, setting);
  return shortfallOfPart(stage, results, setting) ??
    (isTouched ? ofStage : null);
}

/** The regions whose last replies kept a stage open long after another had finished. */
export function waitedFor(stage: StageRecord): { region: string; seconds: number }[] {
  const all = loadedRegions(stage)
    .map((region) => ({
      region,
      ...stage.regions.get(region)!,
      end: regionSpan(stage, region).last,
    }))
    .filter(({ tally }) => tally.counters.started > 0).sort((a, b) => a.end - b.end);
  const [first, ...others] = all;
  if (first === undefined || stage.end === null) return [];
  const longestReplyMs = first.tally.histograms.request_latency.max / NANOSECONDS_PER_MS;
  return others.reverse().flatMap(({ region, tally, end }) => {
    const waitMs = end - Math.max(first.end, tally.spans.starts.last);
    return waitMs > Math.max(LEAST_WAIT_MS, longestReplyMs)
      ? { region, seconds: waitMs / 1000 }
      : [];
  });
}
