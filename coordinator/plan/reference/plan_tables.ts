import { isTime, THRESHOLD_DISTRIBUTIONS, USER_SPEED } from "../../../shared/metrics/catalog.ts";
import { SCALARS, SHARES } from "../../../shared/plan/values/threshold.ts";
import { SCOPES } from "../ignored_keys.ts";
import { flatten, isDistribution, PLAN_SHAPE, type Shape } from "../shape.ts";
import { UNSUPPORTED_KEYS } from "../unsupported.ts";
import {
  againstEarlier,
  code,
  namesOf,
  paragraphs,
  type Row,
  table,
  withParts,
} from "./markdown.ts";

const KEY_HEADER = ["Key", "Values", "Default", "Meaning"];
/** A map with this many keys below it gets a heading and a table of its own. */
const LARGE_MAP = 7;

function rangeOf({ minimum, exclusiveMinimum, maximum }: Shape): string {
  const shown = (limit: unknown): string => Number(limit).toLocaleString("en-US");
  if (maximum === Number.MAX_SAFE_INTEGER) return "";
  const from = exclusiveMinimum === undefined
    ? shown(minimum)
    : `above ${shown(exclusiveMinimum)}, up`;
  return `, ${from} to ${shown(maximum)}`;
}

function valuesOf(shape: Shape): string {
  if (isDistribution(shape)) return "[distribution](#distributions)";
  if (shape.enum) return shape.enum.map(code).join(", ");
  if (shape.const !== undefined) return code(shape.const);
  if (shape.items) return `list (${valuesOf(flatten(shape.items))})`;
  if (shape.type === "number") return `number${rangeOf(shape)}`;
  if (shape.type === "integer") return `whole number${rangeOf(shape)}`;
  return shape.type === "boolean" ? "`true`, `false`" : shape.type === "string" ? "text" : "map";
}

function defaultOf(shape: Shape, key: string): string {
  const isEmpty = ["{}", "[]", '""', undefined].includes(JSON.stringify(shape.default));
  return isEmpty || key === "base_seed" ? "" : code(shape.default);
}

function rowsBelow(shape: Shape, prefix: string): Row[] {
  const { properties = {}, required = [], items, additionalProperties: others } = shape;
  const choices = shape.oneOf ?? shape.anyOf;
  if (choices) return choices.flatMap((choice) => rowsBelow(choice, prefix));
  if (items) return rowsBelow(items, prefix && `${prefix.slice(0, -1)}[].`);
  if (typeof others === "object") return rowsBelow(others, `${prefix}NAME.`);
  return Object.entries(properties).flatMap(([key, child]) => [
    [
      code(prefix + key),
      valuesOf(flatten(child)),
      required.includes(key) ? "required" : defaultOf(child, key),
      child.description ?? "",
    ],
    ...rowsBelow(child, `${prefix}${key}.`),
  ]);
}

interface Section {
  key: string;
  description?: string;
  rows: Row[];
}

/** A section, followed by those of the large maps in it. */
function sectionsOf(key: string, shape: Shape): Section[] {
  const isLarge = ([name, child]: [string, Shape]): boolean =>
    (!key.includes(".") || name === "multimodal") && rowsBelow(child, "").length >= LARGE_MAP;
  const { properties = {}, description } = shape;
  const large = Object.entries(properties).filter(isLarge);
  const rows = rowsBelow(shape, "").filter(([quoted]) => {
    const [first, second] = quoted!.slice(1, -1).split(/\[\]\.|\./);
    // A workload's sections have the keys of those at the top.
    return key === "workloads" ? !second : !large.some(([name]) => name === first);
  });
  const inner = large.flatMap(([name, child]) => sectionsOf(`${key}.${name}`, child));
  return [{ key, description, rows }, ...inner];
}

/** Keys that an earlier section has explained in the same words are only named. */
function sectionText({ key, description, rows }: Section, at: number, all: Section[]): string {
  const twin = all.slice(0, at)
    .find((other) => againstEarlier(rows, other.rows).repeated.length >= LARGE_MAP);
  const { repeated, own } = againstEarlier(rows, twin?.rows ?? []);
  const shared = own.length === 0 ? "the same keys as" : `${namesOf(repeated)} as in`;
  return paragraphs(
    `${key.includes(".") ? "####" : "###"} ${key}`,
    description,
    twin && `It takes ${shared} ${code(twin.key)}.`,
    table(KEY_HEADER, own),
  );
}

function thresholdTable(): string {
  const distributions = [...THRESHOLD_DISTRIBUTIONS, USER_SPEED];
  const kinds: [readonly string[], ...Row][] = [
    [distributions.filter(isTime), "Required", "A time in `s`, `ms` or `us`; a number for `count`"],
    [distributions.filter((name) => !isTime(name)), "Required", "A number"],
    [[...new Set(SCALARS).difference(new Set(SHARES))], "None", "A number"],
    [SHARES, "None", "A share, as `1%` or `0.01`"],
  ];
  return table(
    ["`METRIC`", "`STAT`", "`VALUE`"],
    kinds.map(([metrics, ...rest]) => [metrics.map(code).join(", "), ...rest]),
  );
}

/** Rewrites the marked parts of the plan's reference page from the schema. */
export function withCurrentTables(page: string): string {
  const sections = Object.entries(PLAN_SHAPE.properties ?? {})
    .flatMap(([key, shape]) => sectionsOf(key, shape));
  return withParts(page, {
    keys: paragraphs(...sections.map(sectionText)),
    thresholds: thresholdTable(),
    distribution: table(KEY_HEADER, rowsBelow(flatten({ $ref: "Distribution" }), "")),
    scopes: table(
      ["Keys", "Why they may have no effect"],
      SCOPES.map(({ keys, rule }) => [
        keys.map(code).join(", "),
        `${rule[0]!.toUpperCase()}${rule.slice(1)}.`,
      ]),
    ),
    unsupported: table(
      ["Key", "Reason or alternative"],
      [...UNSUPPORTED_KEYS].map(([key, { remedy }]) => [code(key.replace(".*", "[]")), remedy]),
    ),
  });
}
