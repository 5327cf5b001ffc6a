import { type Use, usesOf } from "./catalog.ts";
import { type Family, familyOf } from "./families.ts";

export interface Series {
  readonly family: Family;
  readonly uses: readonly Use[];
  /** Its labels but `le`. Series that share them come from one process, and restart together. */
  readonly scope: string;
  /** The upper bound, if it is a histogram's bucket. */
  readonly bound: number;
  readonly model: string | undefined;
  /** From this value on the server rounds it: llama.cpp prints six digits. */
  readonly roundedFrom: number;
}

export interface Sample {
  readonly series: Series;
  readonly value: number;
}

function numberOf(text: string | undefined): number {
  return /^\+?inf$/i.test(text ?? "") ? Infinity : Number(text);
}

/**
 * SGLang gives a gauge's total, with an empty `priority`, and also each priority's part. The total
 * is preferred.
 */
function behindTheWhole(use: Use): Use {
  return use.part === "level" ? { ...use, rank: use.rank + 0.5 } : use;
}

/** Null for a series that the report has no use for. */
export function seriesOf(name: string, labels: Readonly<Record<string, string>>): Series | null {
  const uses = usesOf(name);
  if (uses === undefined) return null;
  const family = familyOf(name);
  if (family === "dynamo" && labels.status === "error") return null;
  const { le, __name__: _, ...rest } = labels;
  return {
    family,
    uses: labels.priority ? uses.map(behindTheWhole) : uses,
    scope: JSON.stringify(Object.entries(rest).sort(([a], [b]) => a < b ? -1 : 1)),
    bound: numberOf(le),
    model: (family === "dynamo" ? labels.model : labels.model_name) || undefined,
    roundedFrom: family === "llamacpp" ? 1e6 : Infinity,
  };
}

const NAME = /^[ \t]*([A-Za-z_:][\w:]*)[ \t]*(\{?)/;
const LABEL = /[ \t]*(\w+)[ \t]*=[ \t]*"((?:[^"\\]|\\.)*)"[ \t]*,?/gy;
const VALUE = /^[ \t]*\}?[ \t]*(\S+)/;

function parseLine(line: string): Sample | null {
  const [head, name, brace] = NAME.exec(line) ?? [];
  if (head === undefined || name === undefined || usesOf(name) === undefined) return null;
  const labels: Record<string, string> = Object.create(null);
  let at = head.length;
  for (const [whole, key, text] of brace ? line.slice(at).matchAll(LABEL) : []) {
    labels[key!] = text!.replace(/\\(.)/g, (_, escaped) => escaped === "n" ? "\n" : escaped);
    at += whole.length;
  }
  const series = seriesOf(name, labels);
  const value = numberOf(VALUE.exec(line.slice(at))?.[1]);
  return series !== null && Number.isFinite(value) ? { series, value } : null;
}

/** The useful samples of a page in Prometheus's text format. */
export function parseExposition(page: string): Sample[] {
  return page.split("\n").flatMap((line) => parseLine(line) ?? []);
}
