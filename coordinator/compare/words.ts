// A comparison in words, for the terminal, the page, Markdown and JUnit to lay out.
import { clip, counted } from "../../shared/text.ts";
import { ABSENT, formatInUnit, formatNames, formatNumber } from "../report/numbers.ts";
import type { Tone } from "../report/schema.ts";
import type { MetricChange } from "./change.ts";
import type { Comparison, PartChanges } from "./compare.ts";
import type { Comparisons } from "./compare_stored.ts";

export interface ChangeRow {
  readonly change: MetricChange;
  /** The figure, A, B, the change and the finding. */
  readonly cells: readonly [string, string, string, string, string];
  readonly tone: Tone;
  /** It changed, or it is over its limit without being shown to have changed. */
  readonly isNews: boolean;
  /** A short view may leave it out. */
  readonly isDetail: boolean;
}

export interface Block {
  readonly title: string;
  readonly rows: readonly ChangeRow[];
}

export interface Outcome {
  /** Null where no limit was given, and so nothing can pass or fail. */
  readonly word: "PASSED" | "FAILED" | "UNPROVEN" | null;
  readonly tone: Tone;
  readonly headline: string;
  readonly detail: string;
  /** Both of those. */
  readonly sentence: string;
}

const MAX_NAME_LENGTH = 14;

const FINDINGS: Record<MetricChange["finding"], [string, Tone]> = {
  better: ["better", "good"],
  worse: ["worse", "doubtful"],
  noise: ["within noise", "plain"],
  unknown: ["too few samples", "plain"],
};

const UNDECIDED: Partial<Record<MetricChange["finding"], string>> = {
  worse: "worse, near its limit",
  noise: "cannot tell",
};

function formatChange(change: number | null): string {
  if (change === null) return ABSENT;
  const percent = Number((change * 100).toFixed(1));
  return `${percent > 0 ? "+" : ""}${percent.toFixed(1)}%`;
}

function findingText({ a, b, finding, regression, undecided }: MetricChange): [string, Tone] {
  if (regression) return ["REGRESSION", "bad"];
  const [word, tone] = FINDINGS[finding];
  if (a === null || b === null) {
    return [`not measured in ${a === null ? "A" : "B"}`, undecided ? "doubtful" : tone];
  }
  if (!undecided) return [word, tone];
  return [UNDECIDED[finding] ?? word, "doubtful"];
}

function rowOf(change: MetricChange, name: string = change.metric, isDetail = false): ChangeRow {
  const { a, b, unit, finding, over_limit } = change;
  const [word, tone] = findingText(change);
  const isNews = finding === "better" || finding === "worse" || over_limit;
  return {
    change,
    cells: [name, formatInUnit(a, unit), formatInUnit(b, unit), formatChange(change.change), word],
    tone,
    isNews,
    isDetail: isDetail && !isNews,
  };
}

/** All but a part's median time are details, unless they changed. */
function partRows({ regions, workloads }: PartChanges): ChangeRow[] {
  return [...Object.entries(regions), ...Object.entries(workloads)].flatMap(([name, changes]) => {
    const median = changes.find(({ metric }) => metric.endsWith(".p50"));
    const where = `in ${clip(name, MAX_NAME_LENGTH)}`;
    return changes.map((one) => rowOf(one, `${where}: ${one.metric}`, one !== median));
  });
}

export function blocksOf(comparison: Comparison): Block[] {
  return [
    { title: "Search", rows: comparison.search ? [rowOf(comparison.search)] : [] },
    ...comparison.stages.map((stage) => ({
      title: `Stage ${[...new Set([stage.a, stage.b])].join(" and ")}: ${stage.load}`,
      rows: [...stage.metrics.map((change) => rowOf(change)), ...partRows(stage)],
    })),
    { title: "All stages", rows: partRows(comparison) },
  ].filter(({ rows }) => rows.length > 0);
}

/** "A is before (3 runs), and B is after (3 runs)." */
export function sidesText({ names, repeats }: Comparison): string {
  const [a, b] = (["a", "b"] as const).map((side) =>
    names[side] + (repeats[side] > 1 ? ` (${counted(repeats[side], "run")})` : "")
  );
  return `A is ${a}, and B is ${b}.`;
}

function limitText({ max_regression: all, limits }: Comparison): string | null {
  const different = new Set([...Object.values(limits), ...all === null ? [] : [all]]);
  if (different.size === 0) return null;
  return different.size === 1 ? `${formatNumber([...different][0])}%` : "the limits";
}

/** Without a limit for all figures, the others may have become worse by any amount. */
function scopeText({ max_regression: all, limits }: Comparison): string {
  return all === null ? ` in ${formatNames(Object.keys(limits))}` : "";
}

function worstText(rows: readonly ChangeRow[]): string {
  const size = ({ change }: ChangeRow): number => Math.abs(change.change ?? Infinity);
  const [name, a, b] = rows.reduce((worst, row) => size(row) > size(worst) ? row : worst).cells;
  return `${rows.length > 1 ? "The largest is " : "It is "}${name}, from ${a} to ${b}.`;
}

function doubtText({ warnings, comparisons }: Comparisons, open: readonly ChangeRow[]): string {
  const absent = open.filter(({ change: { a, b } }) => a === null || b === null);
  if (absent.length > 0) {
    const names = formatNames([...new Set(absent.map(({ change }) => change.metric))]);
    return `The runs cannot tell for ${names}, which only one side measured.`;
  }
  if (open.length > 0) {
    const suspects = open.toSorted((a, b) => +b.change.over_limit - +a.change.over_limit);
    const names = formatNames([...new Set(suspects.map(({ change }) => change.metric))]);
    return `The runs cannot tell for ${names}. Longer runs or more repeats would narrow that.`;
  }
  const codes = [...warnings.map(({ code }) => code), ...comparisons.flatMap((one) => one.doubts)];
  return `The runs cannot tell, because of the warnings (${formatNames([...new Set(codes)])}).`;
}

function worded(word: Outcome["word"], tone: Tone, headline: string, detail: string): Outcome {
  return { word, tone, headline, detail, sentence: `${headline} ${detail}`.trim() };
}

export function outcomeOf(all: Comparisons): Outcome {
  const rows = all.comparisons.flatMap(blocksOf).flatMap((block) => block.rows);
  const count = (finding: MetricChange["finding"]): number =>
    rows.filter(({ change }) => change.finding === finding).length;
  const tally = `Beyond sampling noise, B is worse than A in ${
    counted(count("worse"), "figure")
  } and better in ${count("better")}.`;
  const limit = limitText(all.comparisons[0]!);
  if (limit === null) {
    const open = rows.filter(({ change }) => change.finding === "unknown");
    return worded(null, "plain", tally, all.conclusive ? "" : doubtText(all, open));
  }
  if (all.regressions > 0) {
    const worst = worstText(rows.filter(({ change }) => change.regression));
    const headline = `${counted(all.regressions, "regression")} over ${limit}. ${worst}`;
    return worded("FAILED", "bad", headline, tally);
  }
  const claim = `No regression over ${limit}${scopeText(all.comparisons[0]!)}`;
  if (all.conclusive) return worded("PASSED", "good", `${claim}.`, tally);
  const doubt = doubtText(all, rows.filter(({ change }) => change.undecided));
  const headline = `${claim} was shown, but one cannot be ruled out.`;
  return worded("UNPROVEN", "doubtful", headline, `${doubt} ${tally}`);
}
