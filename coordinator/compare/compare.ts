import { isDeepStrictEqual } from "node:util";
import { tabulate } from "../../shared/collections.ts";
import { EXIT, InputError } from "../../shared/errors.ts";
import type { Warning } from "../../shared/warning.ts";
import type { Report, ReportStage } from "../report/schema.ts";
import { searchedOf } from "../results/answers/search.ts";
import { PART_KINDS, type PartKind } from "./batches.ts";
import { changeOf, type MetricChange, type Readings } from "./change.ts";
import { Noise, type Slice } from "./confidence.ts";
import { differencesBetween, doubtsAbout } from "./differences.ts";
import { searchedValue, searchFigure, STAGE_FIGURES, type StageFigure } from "./figures.ts";
import { limitOf, type Limits, NO_LIMITS } from "./limits.ts";
import { pairParts, type PartPair, partWarnings, type Scope } from "./parts.ts";
import { normalQuantile } from "./quantiles.ts";
import {
  loadOf,
  measuredStages,
  pairStages,
  type StagePair,
  unlikeLoads,
  unpaired,
} from "./stages.ts";

/** The chance that two runs of one unchanged system show any change at all. */
const FALSE_ALARM_RATE = 0.05;

/** A run, or the repeats of one cell of an experiment. */
export interface Setup {
  readonly name: string;
  readonly runs: readonly [Report, ...Report[]];
}

/** By name, those that had load on both sides, where there are several. */
export type PartChanges = Record<PartKind, Record<string, MetricChange[]>>;

interface StageComparison extends PartChanges {
  /** The stage's index in each run. */
  readonly a: number;
  readonly b: number;
  readonly load: string;
  readonly metrics: MetricChange[];
}

/** Its own parts are over all stages, where the runs have the same ones and that tells more. */
interface Changes extends PartChanges {
  readonly search: MetricChange | null;
  readonly stages: StageComparison[];
}

/** What `compare --json` prints for two reports. */
export interface Comparison extends Changes {
  /** The ids of the first repeats. */
  readonly a: string;
  readonly b: string;
  readonly names: { readonly a: string; readonly b: string };
  readonly repeats: { readonly a: number; readonly b: number };
  /** In percent: for every figure, and for those that have their own. */
  readonly max_regression: number | null;
  readonly limits: Record<string, number>;
  readonly exit_code: number;
  readonly regressions: number;
  /** Why a regression cannot be ruled out, beside the figures that are `undecided`. */
  readonly doubts: string[];
  readonly conclusive: boolean;
  readonly warnings: Warning[];
}

export interface CompareOptions {
  readonly limits?: Limits;
  /** Exit 4 unless it is conclusive. */
  readonly strict?: boolean | undefined;
  /** How many comparisons share the allowance for a false alarm. */
  readonly among?: number;
}

export function exitCodeOf(regressions: number, conclusive: boolean, strict = false): number {
  if (regressions > 0) return EXIT.thresholdMissed;
  return strict && !conclusive ? EXIT.noVerdict : EXIT.ok;
}

/** Every figure that was compared. */
function changesIn(changes: Changes): MetricChange[] {
  const { search, stages } = changes;
  const ofParts = [...stages, changes]
    .flatMap((parts) => PART_KINDS.flatMap((kind) => Object.values(parts[kind])));
  return [search ?? [], ...stages.map((stage) => stage.metrics), ...ofParts].flat();
}

/** Finds a stage of the first run in each repeat that has it. */
function scopesIn({ runs }: Setup): (stage: ReportStage) => (Scope & Slice)[] {
  const twins = runs.map((report) => new Map(pairStages(runs[0], report)));
  return (stage) =>
    runs.flatMap((report, at) => {
      const twin = twins[at]!.get(stage);
      return twin ? { report, stages: [twin], results: twin, parts: twin } : [];
    });
}

/** A thin part may have enough samples only in all stages together. */
function partsOverall(a: Setup, b: Setup, pairs: readonly StagePair[]): PartPair[] {
  const isWhole = (report: Report): boolean =>
    !report.search && measuredStages(report).length === pairs.length;
  const isAlike = [...a.runs, ...b.runs].every(isWhole) &&
    pairs.every(([first, second]) => isDeepStrictEqual(first.shape, second.shape));
  const [before, after] = [a, b].map(({ runs }, side) =>
    runs.map((report, at): Scope => {
      const stages = at === 0 ? pairs.map((pair) => pair[side]!) : measuredStages(report);
      return { report, stages, parts: report };
    })
  );
  return isAlike ? pairParts(before!, after!) : [];
}

/** The figures that either side has measured, with what reads them. */
function measuredIn(
  sides: { readonly a: readonly Slice[]; readonly b: readonly Slice[] },
  limits: Limits,
): [StageFigure, Readings][] {
  const [a, b] = [sides.a, sides.b].map((slices) => slices.map((slice) => new Noise(slice)));
  return STAGE_FIGURES.filter(({ name, isExtra }) => !isExtra || limits.named.has(name))
    .flatMap((figure): [StageFigure, Readings][] => {
      const read = (noises: readonly Noise[], z: number): ReturnType<Readings>[0] =>
        noises.flatMap((noise) => figure.estimate(noise, z) ?? []);
      const readings: Readings = (z) => [read(a!, z), read(b!, z)];
      const needed = figure.mayBeAbsent && !limits.named.has(figure.name) ? 2 : 1;
      return readings(1).filter((side) => side.length > 0).length >= needed
        ? [[figure, readings]]
        : [];
    });
}

/** Null unless both searched over the same thing. */
function searchChange(a: Setup, b: Setup, z: number, limits: Limits): MetricChange | null {
  const [first, second] = [a, b].map(({ runs }) => runs.flatMap(({ search }) => search ?? []));
  const [over, other] = [first![0], second![0]].map((search) => search && searchedOf(search).over);
  if (!over || over !== other) return null;
  const figure = searchFigure(over);
  const readings: Readings = () => [first!.map(searchedValue), second!.map(searchedValue)];
  return changeOf(figure, readings, z, limitOf(limits, figure.name));
}

function changesBetween(
  a: Setup,
  b: Setup,
  pairs: readonly StagePair[],
  { limits, among }: Required<Omit<CompareOptions, "strict">>,
): Changes & { parts: PartPair[] } {
  const [inA, inB] = [scopesIn(a), scopesIn(b)];
  const scopes = pairs.map(([first, second]) => ({ a: inA(first), b: inB(second) }));
  const inStages = scopes.map((both) => pairParts(both.a, both.b));
  const overall = inStages.length === 1 && inStages[0]!.length > 0 ? [] : partsOverall(a, b, pairs);
  const parts = [...inStages.flat(), ...overall];
  const measured = new Map([...scopes, ...parts].map((both) => [both, measuredIn(both, limits)]));
  const figures = Math.max(1, [...measured.values()].flat().length);
  const z = normalQuantile(FALSE_ALARM_RATE / 2 / figures / among);
  const changesOf = (both: typeof scopes[number] | PartPair): MetricChange[] =>
    measured.get(both)!.map(([figure, read]) =>
      changeOf(figure, read, z, limitOf(limits, figure.name))
    );
  const byPart = (found: readonly PartPair[]): PartChanges =>
    tabulate(PART_KINDS, (kind) =>
      Object.fromEntries(
        found.filter((pair) => pair.kind === kind).map((pair) => [
          pair.name,
          changesOf(pair).filter(({ metric }) => pair.hasSameShare || !metric.endsWith("_per_sec")),
        ]),
      ));
  const stages = pairs.map((pair, at): StageComparison => ({
    a: pair[0].index,
    b: pair[1].index,
    load: loadOf(pair),
    metrics: changesOf(scopes[at]!),
    ...byPart(inStages[at]!),
  }));
  return { search: searchChange(a, b, z, limits), stages, ...byPart(overall), parts };
}

/** How `b` differs from the baseline `a`. */
export function compareSetups(a: Setup, b: Setup, options: CompareOptions = {}): Comparison {
  const { limits = NO_LIMITS, strict, among = 1 } = options;
  const [first, second] = [a.runs[0], b.runs[0]];
  const pairs = pairStages(first, second);
  const { parts, ...compared } = changesBetween(a, b, pairs, { limits, among });
  if (pairs.length === 0 && compared.search === null) {
    throw new InputError(`${a.name} and ${b.name} have no measured stage in common to compare.`);
  }
  const changes = changesIn(compared);
  const unmeasured = [...limits.named.keys()]
    .filter((name) => !changes.some(({ metric }) => metric === name));
  const doubts = [
    ...doubtsAbout(a.runs, "A"),
    ...doubtsAbout(b.runs, "B"),
    ...unpaired(first, "A", pairs),
    ...unpaired(second, "B", pairs),
    ...unlikeLoads(pairs),
    ...unmeasured.map((name): Warning => (
      { code: "figure_unmeasured", message: `${name} has a limit, but neither run measured it.` }
    )),
  ];
  const regressions = changes.filter((change) => change.regression).length;
  const hasLimits = limits.all !== null || limits.named.size > 0;
  const conclusive = regressions > 0 || (doubts.length === 0 &&
    !changes.some((one) => hasLimits ? one.undecided : one.finding === "unknown"));
  return {
    a: first.id,
    b: second.id,
    names: { a: a.name, b: b.name },
    repeats: { a: a.runs.length, b: b.runs.length },
    max_regression: limits.all,
    limits: Object.fromEntries(limits.named),
    exit_code: exitCodeOf(regressions, conclusive, strict),
    regressions,
    doubts: [...new Set(doubts.map(({ code }) => code))],
    conclusive,
    warnings: [
      ...doubts,
      ...differencesBetween(first, second),
      ...partWarnings(first, second, parts),
    ],
    ...compared,
  };
}
