import { closest } from "fastest-levenshtein";
import { InputError } from "../../errors.ts";
import { isTime, THRESHOLD_DISTRIBUTIONS, USER_SPEED } from "../../metrics/catalog.ts";
import { DIMENSIONS, type Group } from "../../metrics/groups.ts";
import { clip, printable } from "../../text.ts";

const CACHE_RATES = ["cache_hit_rate", "ideal_cache_hit_rate"] as const;
export const SHARES = ["goodput", "error_rate", ...CACHE_RATES] as const;
export const SCALARS = [
  "requests_per_sec",
  "input_tokens_per_sec",
  "output_tokens_per_sec",
  "inputs_per_sec",
  ...SHARES,
] as const;
const METRICS = [...THRESHOLD_DISTRIBUTIONS, USER_SPEED, ...SCALARS] as const;
const NAMED_STATS = ["mean", "min", "max", "count"] as const;
const OPERATORS = ["<", "<=", ">", ">="] as const;

export interface Threshold extends Group {
  text: string;
  metric: typeof METRICS[number];
  /** A number is a percentile, from 0 to 100. Distributions have a stat; scalars have none. */
  stat?: typeof NAMED_STATS[number] | number;
  op: typeof OPERATORS[number];
  /** In the report's units: seconds, and fractions rather than percent. */
  value: number;
  /** Seconds after the stage's start, or its latest mark, from which it must hold. */
  within?: number;
}

const FORM =
  /^((?:\w+:\S+\s+)*)(\w+)(?:\.([\w.]+))?\s*([<>=!]+)\s*((?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?)\s*([a-zµ%]*)$/i;
const WITHIN = /\swithin\b(.*)$/i;
export const SECONDS_IN: ReadonlyMap<string, number> = new Map([["s", 1], ["m", 60], ["h", 3600]]);
const UNITS_IN_A_SECOND = new Map([["s", 1], ["ms", 1e3], ["us", 1e6], ["µs", 1e6]]);

function isOneOf<Name extends string>(names: readonly Name[], name: string): name is Name {
  return (names as readonly string[]).includes(name);
}

/** A share of tokens, where the other shares are of requests. */
export function isCacheRate(metric: string): boolean {
  return isOneOf(CACHE_RATES, metric);
}

function statOf(metric: string, stat: string | undefined): Threshold["stat"] {
  if (isOneOf(SCALARS, metric)) {
    if (stat === undefined) return undefined;
    throw new InputError(`${metric} is a single number: remove ".${stat}"`);
  }
  if (stat === "median") return 50;
  if (stat !== undefined && isOneOf(NAMED_STATS, stat)) return stat;
  const percentile = Number(stat?.match(/^p(\d+(?:\.\d+)?)$/)?.[1]);
  if (percentile <= 100) return percentile;
  throw new InputError(
    `${metric} needs a statistic, as in ${metric}.p99: ${NAMED_STATS.join(", ")} or p0 to p100`,
  );
}

function valueOf(metric: string, stat: Threshold["stat"], amount: number, unit: string): number {
  if (isTime(metric) && stat !== "count") {
    const units = UNITS_IN_A_SECOND.get(unit);
    if (units !== undefined) return amount / units;
    throw new InputError(`a time needs the unit s, ms or us, as in ${amount}ms`);
  }
  if (isOneOf(SHARES, metric)) {
    const share = unit === "%" ? amount / 100 : amount;
    if (share <= 1 && (unit === "%" || unit === "")) return share;
    throw new InputError(`${metric} is a share: write 0% to 100%, or a fraction from 0 to 1`);
  }
  if (unit !== "") throw new InputError(`this takes a plain number: remove "${unit}"`);
  return amount;
}

function selectorOf(prefix: string): Group {
  const selector = new Map<string, string>();
  for (const [, written = "", name = ""] of prefix.matchAll(/(\w+):(\S+)/g)) {
    const dimension = written.toLowerCase();
    if (!isOneOf(DIMENSIONS, dimension)) {
      throw new InputError(`"${clip(written, 80)}:" selects nothing: use ${DIMENSIONS.join(", ")}`);
    }
    if (selector.has(dimension)) {
      throw new InputError(`"${dimension}:" comes twice: write a threshold for each`);
    }
    selector.set(dimension, name);
  }
  return Object.fromEntries(selector);
}

function withinOf(written: string): number {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(written.trim().toLowerCase()) ??
    [];
  const seconds = Number(amount) * (SECONDS_IN.get(unit) ?? NaN);
  if (seconds >= 1 && Number.isFinite(seconds)) return seconds;
  throw new InputError(
    `"within" takes a time of at least 1s, with the unit s, m or h, as in within 60s`,
  );
}

export function holds({ op, value }: Threshold, observed: number): boolean {
  if (observed === value) return op.endsWith("=");
  return op.startsWith("<") === observed < value;
}

/** Reads `[region:NAME] [workload:NAME] [adapter:NAME] [replica:NAME] METRIC[.STAT] OP VALUE [within TIME]`. */
export function parseThreshold(source: string): Threshold {
  const text = source.trim();
  const [limit = "", time] = text.split(WITHIN);
  const [, prefix = "", name, statName, op = "", amount, unit = ""] = FORM.exec(limit.trim()) ?? [];
  if (name === undefined || !Number.isFinite(Number(amount))) {
    throw new InputError(
      `"${printable(clip(text, 80))}" is not a threshold: ` +
        `write it like "ttft.p99 < 500ms" or "region:eu error_rate < 1%"`,
    );
  }
  const metric = name.toLowerCase();
  if (!isOneOf(METRICS, metric)) {
    throw new InputError(
      `unknown metric "${clip(name, 80)}". Did you mean ${closest(metric, METRICS)}? ` +
        `The metrics are ${METRICS.join(", ")}`,
    );
  }
  if (!isOneOf(OPERATORS, op)) throw new InputError(`compare with ${OPERATORS.join(", ")}`);
  const stat = statOf(metric, statName?.toLowerCase());
  return {
    text,
    ...selectorOf(prefix),
    metric,
    ...(stat !== undefined && { stat }),
    op,
    value: valueOf(metric, stat, Number(amount), unit.toLowerCase()),
    ...(time !== undefined && { within: withinOf(time) }),
  };
}
