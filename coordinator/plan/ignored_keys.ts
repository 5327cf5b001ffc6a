import { isDeepStrictEqual } from "node:util";
import { isMap } from "../../shared/collections.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { shownKey, startsWith } from "./problems.ts";
import { AGENT_TRACE_SCOPES } from "./scopes/agent_trace_scopes.ts";
import { ANY_DISTRIBUTION, DATA_SCOPES } from "./scopes/data_scopes.ts";
import { POOLING_SCOPES } from "./scopes/pooling_scopes.ts";
import { REPLAY_SCOPES } from "./scopes/replay_scopes.ts";
import { REQUEST_SCOPES } from "./scopes/request_scopes.ts";
import { RUN_SCOPES } from "./scopes/run_scopes.ts";
import type { Scope, Venue, Written } from "./scopes/scope.ts";
import { isDistribution, keysBelow, PLAN_SHAPE, shapeAt } from "./shape.ts";

/** Every key that does not apply everywhere. Of two scopes that a key is outside, the first speaks. */
export const SCOPES: readonly Scope[] = [
  ...REPLAY_SCOPES,
  ...POOLING_SCOPES,
  ...REQUEST_SCOPES,
  ...AGENT_TRACE_SCOPES,
  ...DATA_SCOPES,
  ...RUN_SCOPES,
];

const DISTRIBUTION_KEYS = keysBelow(PLAN_SHAPE)
  .filter((key) => isDistribution(shapeAt(key.split("."))!));
const MOST_KEYS_NAMED = 12;

/** Kept beside each plan, since a plan holds only plan keys: it is saved, and sent to agents. */
const WRITTEN = new WeakMap<Plan, Written>();

/** Notes how a plan was written, which filling it in has made impossible to tell. */
export function writtenAs(plan: Plan, written: Written): Plan {
  WRITTEN.set(plan, written);
  return plan;
}

/** The plan with values that its user did not write, and so is not warned of. */
export function amended(plan: Plan, changes: Partial<Plan>): Plan {
  return writtenAs({ ...plan, ...changes }, writingOf(plan));
}

/** A plan is also valid as written, which is all there is of one that was made in code. */
function writingOf(plan: Plan): Written {
  return WRITTEN.get(plan) ?? { value: plan, isSaved: false, isSubmitted: false };
}

function childAt(tree: unknown, key: string | number): unknown {
  const has = typeof tree === "object" && tree !== null && Object.hasOwn(tree, key);
  return has ? Reflect.get(tree, key) ?? undefined : undefined;
}

/** The places in `tree` that a dotted name stands for and that hold a value. */
function pathsOf(tree: unknown, [part, ...rest]: string[]): KeyPath[] {
  if (tree === undefined) return [];
  if (part === undefined) return [[]];
  if (part === ANY_DISTRIBUTION) {
    return DISTRIBUTION_KEYS.flatMap((key) => pathsOf(tree, [...key.split("."), ...rest]));
  }
  const all = Array.isArray(tree) ? [...tree.keys()] : Object.keys(tree as object);
  return (part === "*" ? all : [part])
    .flatMap((key) => pathsOf(childAt(tree, key), rest).map((below) => [key, ...below]));
}

function isDefault(value: unknown, path: KeyPath): boolean {
  const declared = shapeAt(path.slice(0, -1))?.properties?.[path.at(-1)!];
  if (value === null || isDeepStrictEqual(value, declared?.default)) return true;
  return isMap(value) && shapeAt(path)?.properties !== undefined &&
    Object.entries(value).every(([key, item]) => isDefault(item, [...path, key]));
}

function sentenceOf({ rule, part }: Scope, paths: KeyPath[]): string {
  const names = paths.slice(0, MOST_KEYS_NAMED).map(shownKey);
  if (paths.length > names.length) names.push(`${paths.length - names.length} more`);
  const subject = new Intl.ListFormat("en-GB").format(names);
  const opening = part
    ? `${part} of ${subject} has`
    : `${subject} ${names.length > 1 ? "have" : "has"}`;
  return `${opening} no effect: ${rule.replaceAll("`", "")}.`;
}

/** Names each key that the plan sets where it does not apply, and says why. */
export function ignoredKeyWarnings(plan: Plan, venue: Venue): Warning[] {
  const { value: tree, ...origin } = writingOf(plan);
  const written = (...path: KeyPath): unknown => path.reduce(childAt, tree);
  const sentences = new Map<string, string[]>();
  const named: KeyPath[] = [];
  for (const scope of SCOPES) {
    const { keys, applies, asksNothing, defaultAsks, code = "key_ignored" } = scope;
    const paths = keys.flatMap((key) => pathsOf(tree, key.split("."))).filter((path) => {
      const setting = { ...plan, ...venue, ...origin, path, value: written(...path), written };
      return !applies(setting) && (defaultAsks || !isDefault(setting.value, path)) &&
        !asksNothing?.(setting) &&
        !named.some((around) => startsWith(path, around));
    });
    if (paths.length === 0) continue;
    named.push(...paths);
    sentences.set(code, [...sentences.get(code) ?? [], sentenceOf(scope, paths)]);
  }
  return [...sentences].map(([code, parts]) => ({ code, message: printable(parts.join(" ")) }));
}
