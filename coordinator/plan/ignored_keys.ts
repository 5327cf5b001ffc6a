import type { KeyPath } from "../../shared/plan/values/marks.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { pathInMix, workloadsOf } from "../../shared/plan/workloads.ts";
import { printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { shownKey, startsWith, valueAt } from "./key_paths.ts";
import { inheritanceWarnings, writtenWorkload } from "./mix_notes.ts";
import type { Saved } from "./saved_config.ts";
import { AGENT_TRACE_SCOPES } from "./scopes/agent_trace_scopes.ts";
import { ANY_DISTRIBUTION, DATA_SCOPES } from "./scopes/data_scopes.ts";
import { POOLING_SCOPES } from "./scopes/pooling_scopes.ts";
import { REPLAY_SCOPES } from "./scopes/replay_scopes.ts";
import { REQUEST_SCOPES } from "./scopes/request_scopes.ts";
import { RUN_SCOPES } from "./scopes/run_scopes.ts";
import type { Scope, Venue, Written } from "./scopes/scope.ts";
import { isDefault, isDistribution, keysBelow, PLAN_SHAPE, shapeAt } from "./shape.ts";

/** Every key that does not apply everywhere. A key outside two scopes is warned of by the first. */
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
const WRITTEN = new WeakMap<Plan, Written & Saved>();

/** Notes how a plan was written, which filling it in has made impossible to tell. */
export function writtenAs(plan: Plan, written: Written & Saved): Plan {
  WRITTEN.set(plan, written);
  return plan;
}

/** The plan with values that its user did not write, and so is not warned of. */
export function amended(plan: Plan, changes: Partial<Plan>): Plan {
  return writtenAs({ ...plan, ...changes }, writingOf(plan));
}

/** A plan is also valid as written, which is all there is of one that was made in code. */
export function writingOf(plan: Plan): Written & Saved {
  return WRITTEN.get(plan) ?? { value: plan, isSaved: false, isSubmitted: false };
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
    .flatMap((key) => pathsOf(valueAt(tree, [key]), rest).map((below) => [key, ...below]));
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

interface Ignored {
  readonly scope: Scope;
  readonly path: KeyPath;
}

function ignoredIn(plan: Plan, venue: Venue, { value: tree, ...origin }: Written): Ignored[] {
  const written = (...path: KeyPath): unknown => valueAt(tree, path);
  const found: Ignored[] = [];
  for (const scope of SCOPES) {
    const { keys, applies, asksNothing, defaultAsks } = scope;
    const paths = keys.flatMap((key) => pathsOf(tree, key.split("."))).filter((path) => {
      const setting = { ...plan, ...venue, ...origin, path, value: written(...path), written };
      return !applies(setting) && (defaultAsks || !isDefault(setting.value, path)) &&
        !asksNothing?.(setting) &&
        !found.some((around) => startsWith(path, around.path));
    });
    for (const path of paths) found.push({ scope, path });
  }
  return found;
}

/**
 * A workload's own key is judged in that workload. A top-level key is ignored only if every
 * workload that inherits it ignores it.
 */
function ignoredInMix(mix: Plan, venues: readonly Venue[], written: Written): Ignored[] {
  const parts = workloadsOf(mix).map(({ plan }, index) => {
    const value = writtenWorkload(written.value, index);
    const own = (path: KeyPath): KeyPath | null => {
      const inMix = pathInMix(path, index);
      return inMix && valueAt(written.value, inMix) !== undefined ? inMix : null;
    };
    // Its own load has seeds that nobody wrote.
    const ignored = ignoredIn({ ...plan, load: mix.load }, venues[index] ?? venues[0]!, {
      ...written,
      value,
    });
    // A saved mix spells out the top level's defaults, whatever its workloads are.
    const isSpeltOut = (path: KeyPath): boolean =>
      pathInMix(path, index) !== null && !own(path) && isDefault(valueAt(value, path), path);
    const uses = (path: KeyPath): boolean =>
      valueAt(value, path) !== undefined && !own(path) &&
      !ignored.some((around) => startsWith(path, around.path));
    return { ignored: ignored.filter(({ path }) => !isSpeltOut(path)), own, uses };
  });
  const all = parts.flatMap(({ ignored, own }) =>
    ignored.flatMap(({ scope, path }) =>
      own(path) || !parts.some(({ uses }) => uses(path)) ? { scope, path: own(path) ?? path } : []
    )
  );
  return [...Map.groupBy(all, ({ path }) => path.join(".")).values()].map(([first]) => first!);
}

/** Names each key that the plan sets where it does not apply, and says why. Each workload has a venue. */
export function ignoredKeyWarnings(plan: Plan, ...venues: Venue[]): Warning[] {
  const written = writingOf(plan);
  const ignored = plan.workloads
    ? ignoredInMix(plan, venues, written)
    : ignoredIn(plan, venues[0]!, written);
  const sentences = [...Map.groupBy(ignored, ({ scope }) => scope)].map((
    [scope, keys],
  ): Warning => (
    { code: scope.code ?? "key_ignored", message: sentenceOf(scope, keys.map(({ path }) => path)) }
  ));
  if (plan.workloads) sentences.push(...inheritanceWarnings(plan, written.value, written.flagAt));
  return [...Map.groupBy(sentences, ({ code }) => code)].map(([code, parts]) => (
    { code, message: printable(parts.map(({ message }) => message).join(" ")) }
  ));
}
