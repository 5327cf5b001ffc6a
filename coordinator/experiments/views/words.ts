// An experiment in sentences, which the terminal, the page and the Markdown share.
import { EXIT } from "../../../shared/errors.ts";
import { clip } from "../../../shared/text.ts";
import type { Headline } from "../../page/elements/banner.ts";
import { formatNames, formatNumber, formatShare } from "../../report/numbers.ts";
import type { Tone } from "../../report/schema.ts";
import { runCountText } from "../plan/size.ts";
import type { Experiment, ExperimentCell, ExperimentRun, Interval } from "../schema.ts";

const MAX_VERDICT_LENGTH = 300;

const ENDINGS: Readonly<Record<number, readonly [word: string, tone: Tone, runs: string]>> = {
  [EXIT.couldNotRun]: ["failed", "bad", "failed"],
  [EXIT.noVerdict]: ["no verdict", "doubtful", "had no verdict"],
  [EXIT.thresholdMissed]: ["missed", "bad", "missed a threshold or opened a breaker"],
};

export function headlineOf({ ending, exit_code, cells, repeats, runs }: Experiment): Headline {
  const troubles = Object.entries(ENDINGS).flatMap(([code, [, , what]]) => {
    const count = runs.filter((run) => run.exit_code === Number(code)).length;
    return count > 0 ? `${formatNumber(count)} ${what}` : [];
  });
  const size = runCountText(cells.length, repeats);
  const besides = troubles.length > 0 ? `; ${troubles.join(", ")}` : "";
  if (ending === "completed") {
    const [word, tone] = ENDINGS[exit_code] ?? ["done", "good"];
    return { word, tone, sentence: `${size}${besides}.` };
  }
  const ended = runs.filter(({ outcome }) => outcome !== "interrupted").length;
  return {
    word: ending === "running" ? "unfinished" : "interrupted",
    tone: "doubtful",
    sentence: `${formatNumber(ended)} of ${size} ended${besides}. The results are partial.`,
  };
}

/** "40 ±1.2%", or the mean alone where there is no interval. */
export function formatInterval(
  { mean, low, high }: Interval,
  format: (value: number) => string,
): string {
  if (low === null || high === null || mean === 0) return format(mean);
  const margin = 100 * Math.max(high - mean, mean - low) / mean;
  // Upwards, so that it never looks surer than it is.
  const shown = margin < 9.9 ? Math.ceil(margin * 10 - 1e-6) / 10 : Math.ceil(margin);
  return `${format(mean)} ±${formatNumber(Math.max(0, shown))}%`;
}

export function intervalNote({ confidence, cells, repeats }: Experiment): string {
  return cells.some(({ runs }) => runs.length > 1)
    ? `± is the ${formatShare(confidence)} interval of the mean across repeats.`
    : `One run of a cell gives no interval${repeats === 1 ? "; --repeat 3 does" : ""}.`;
}

/** The limit of a lone cell, which has no rival to be ruled against. */
function loneAnswer({ capacity }: ExperimentCell): string[] {
  if (!capacity) return [];
  const rate = formatInterval(capacity, (value) => `${formatNumber(value)} requests/s`);
  return [capacity.ceiling ? `It held ${rate}.` : `It held ${rate}, and no limit was found.`];
}

export function answersOf({ cells, rulings }: Experiment): string[] {
  return cells.length === 1 ? loneAnswer(cells[0]!) : rulings.map(({ text }) => text);
}

export function sizingNote({ cells }: Experiment): string | null {
  const rates = [...new Set(cells.flatMap(({ target_rate }) => target_rate ?? []))];
  if (rates.length === 0) return null;
  const unsized = cells.filter(({ target_rate, sizing }) => target_rate !== null && !sizing);
  const lack = `Not sized, as not every run showed a capacity: ${
    formatNames(unsized.map(({ name }) => name))
  }.`;
  const assumption = `Replicas are for ${formatNames(rates.map(formatNumber))} requests/s, if ` +
    "each is a copy of the deployment, the load is spread evenly and no headroom is kept.";
  return [cells.some(({ sizing }) => sizing) && assumption, unsized.length > 0 && lack]
    .filter(Boolean).join(" ");
}

/** What to say under the tables that a view shows. */
export function footnoteOf(
  experiment: Experiment,
  tables: readonly { notes: readonly string[] }[],
): string {
  const notes = tables.flatMap((table) => table.notes);
  return [intervalNote(experiment), notes, sizingNote(experiment) ?? []].flat().join(" ");
}

function runsText(runs: readonly ExperimentRun[]): string {
  return `Run${runs.length > 1 ? "s" : ""} ${formatNames(runs.map(({ index }) => index + 1))}`;
}

/** The runs that did not end well, by cause. */
export function troublesOf({ runs, cells }: Experiment): string[] {
  const troubled = runs.filter(({ exit_code }) => exit_code !== EXIT.ok);
  return [...Map.groupBy(troubled, ({ verdict }) => verdict)].map(([verdict, alike]) => {
    const [name, other] = new Set(alike.map(({ cell }) => cells[cell]!.name));
    const of = other === undefined && cells.length > 1 ? ` (${name})` : "";
    return `${runsText(alike)}${of}: ${clip(verdict.replaceAll("\n", " "), MAX_VERDICT_LENGTH)}`;
  });
}

/** The experiment's own, and then one for each kind that its runs gave. */
export function warningsOf({ warnings, runs }: Experiment): string[] {
  const given = runs.flatMap((run) => run.warnings.map((warning) => ({ ...warning, run })));
  const ofRuns = [...Map.groupBy(given, ({ code }) => code).values()].map((alike) => {
    const { message, run } = alike[0]!;
    const concerned = [...new Set(alike.map((it) => it.run))];
    const differs = concerned.length > 1 && alike.some((it) => it.message !== message);
    const who = concerned.length === runs.length && runs.length > 1
      ? "Every run"
      : runsText(concerned);
    return `${who}${differs ? ` (as in run ${run.index + 1})` : ""}: ${message}`;
  });
  return [...warnings.map(({ message }) => message), ...ofRuns];
}
