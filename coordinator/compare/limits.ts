import { closest } from "fastest-levenshtein";
import { InputError } from "../../shared/errors.ts";
import { clip, printable } from "../../shared/text.ts";
import { namesUnder, SEARCH_FIGURES, STAGE_FIGURES } from "./figures.ts";

/** Runs or experiments in one comparison. */
export const MAX_SUBJECTS = 100;

/** By how many percent a figure may get worse. */
export interface Limits {
  /** For every figure that has none of its own. */
  readonly all: number | null;
  readonly named: ReadonlyMap<string, number>;
}

export const NO_LIMITS: Limits = { all: null, named: new Map() };

const FORM = /^(?:([^=]+?)\s*=\s*)?(\d*\.?\d+)\s*%?$/;
const KNOWN = [...STAGE_FIGURES.map(({ name }) => name), ...SEARCH_FIGURES];

function refusal(text: string, problem: string): InputError {
  return new InputError(`--max-regression ${printable(clip(text, 80))}: ${problem}`);
}

/** Each text is a percentage, or a figure and its percentage. The closest name wins. */
export function parseLimits(texts: readonly string[]): Limits {
  let all: number | null = null;
  const [ofMetrics, ofFigures] = [new Map<string, number>(), new Map<string, number>()];
  for (const text of texts) {
    const [, written, amount] = FORM.exec(text.trim().toLowerCase()) ?? [];
    const percent = Number(amount);
    if (!Number.isFinite(percent)) {
      throw refusal(text, "Give a percentage, such as 5, or a figure's own, such as ttft.p99=20.");
    }
    if (written === undefined) {
      all = percent;
      continue;
    }
    const names = namesUnder(written.replace(/\.median$/, ".p50"));
    if (!KNOWN.includes(names[0]!)) {
      const guess = closest(clip(written, 80), KNOWN);
      throw refusal(text, `No such figure is compared. Did you mean ${guess}?`);
    }
    for (const name of names) (names.length > 1 ? ofMetrics : ofFigures).set(name, percent);
  }
  return { all, named: new Map([...ofMetrics, ...ofFigures]) };
}

export function limitOf({ all, named }: Limits, figure: string): number | null {
  return named.get(figure) ?? all;
}
