// Which regions and workloads of two setups can be compared, and on what.
import { sumOf } from "../../shared/collections.ts";
import { fractionsOf } from "../../shared/load/region_shares.ts";
import { sharesOf } from "../../shared/load/stage.ts";
import type { Warning } from "../../shared/warning.ts";
import { formatNames } from "../report/numbers.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { PART_KINDS, type PartKind } from "./batches.ts";
import type { Slice } from "./confidence.ts";

const SHARE_TOLERANCE = 0.01;
const CODES = { regions: "regions_differ", workloads: "workloads_differ" } as const;

/** A run's measured stages, or one of them. */
export interface Scope {
  readonly report: Report;
  readonly stages: readonly ReportStage[];
  readonly parts: { readonly [Kind in PartKind]?: ReportStage["regions"] | undefined };
}

export interface PartPair {
  readonly kind: PartKind;
  readonly name: string;
  /** One for each repeat. */
  readonly a: Slice[];
  readonly b: Slice[];
  /** It was given the same part of the load in both runs, so its throughput says something. */
  readonly hasSameShare: boolean;
}

/** A lone part would repeat its stage. The stages of an older report kept no histograms. */
function slicesOf(scope: Scope, kind: PartKind): Map<string, Slice> {
  const all = Object.entries(scope.parts[kind] ?? {});
  return new Map(
    all.length < 2
      ? []
      : all.flatMap(([name, { histograms, ...figures }]) =>
        histograms && figures.requests.planned > 0
          ? [[name, { ...scope, part: { kind, name }, results: { ...figures, histograms } }]]
          : []
      ),
  );
}

const FRACTIONS: Record<PartKind, (report: Report, stage: ReportStage, name: string) => number> = {
  regions({ plan, agents }, { shape }, name): number {
    if (plan.fleet.regions) return fractionsOf(plan, sharesOf(shape))[name] ?? 0;
    const own = agents.filter((agent) => agent.region === name);
    return sumOf(own, ({ weight }) => weight) / sumOf(agents, ({ weight }) => weight);
  },
  workloads({ plan: { workloads = [] } }, _stage, name): number {
    const own = workloads.filter((workload) => workload.name === name);
    return sumOf(own, ({ share }) => share) / sumOf(workloads, ({ share }) => share);
  },
};

/** The parts that had load on both sides. The stages of the first repeats must be in pairs. */
export function pairParts(a: readonly Scope[], b: readonly Scope[]): PartPair[] {
  return PART_KINDS.flatMap((kind) => {
    const [before, after] = [a, b].map((side) => side.map((scope) => slicesOf(scope, kind)));
    const [first, second] = [a[0]!, b[0]!];
    return [...before![0]!.keys()].filter((name) => after![0]!.has(name)).map((name) => ({
      kind,
      name,
      a: before!.flatMap((slices) => slices.get(name) ?? []),
      b: after!.flatMap((slices) => slices.get(name) ?? []),
      hasSameShare: first.stages.every((stage, at) => {
        const was = FRACTIONS[kind](first.report, stage, name);
        const is = FRACTIONS[kind](second.report, second.stages[at]!, name);
        return Math.abs(is - was) <= was * SHARE_TOLERANCE;
      }),
    }));
  });
}

function loadedIn(report: Report, kind: PartKind): string[] {
  return Object.entries(report[kind] ?? {}).filter(([, { requests }]) => requests.planned > 0)
    .map(([name]) => name);
}

export function partWarnings(a: Report, b: Report, pairs: readonly PartPair[]): Warning[] {
  return PART_KINDS.flatMap((kind) => {
    const [first, second] = [loadedIn(a, kind), loadedIn(b, kind)];
    if (first.length < 2 && second.length < 2) return [];
    const alone = [...new Set(first).symmetricDifference(new Set(second))];
    const changed = pairs.filter((pair) => pair.kind === kind && !pair.hasSameShare);
    const moved = [...new Set(changed.map(({ name }) => name))];
    return [
      alone.length > 0 && `Only one run had load in ${formatNames(alone)}.`,
      moved.length > 0 &&
      `The runs gave ${formatNames(moved)} different shares, so throughput is not compared there.`,
    ].flatMap((message) => message ? { code: CODES[kind], message } : []);
  });
}
