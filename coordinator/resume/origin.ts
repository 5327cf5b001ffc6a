// Restores the plan of a resumed run. The saved plan lacks its secrets, so they come from a plan file
// that must otherwise be the same.
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { isMap } from "../../shared/collections.ts";
import type { Environment } from "../../shared/environment.ts";
import { InputError } from "../../shared/errors.ts";
import { redactPlan, secretsOf } from "../../shared/plan/safety/secrets.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";
import { type KeyPath, mapTexts, textsOf } from "../../shared/plan/values/marks.ts";
import { printable, REDACTED } from "../../shared/text.ts";
import type { Draft } from "../plan/draft.ts";
import { amended } from "../plan/ignored_keys.ts";
import { shownKey, startsWith, valueAt } from "../plan/key_paths.ts";
import { addDefaults, type OpenPlan, openPlan, parsePlan } from "../plan/load.ts";
import { formatNames } from "../report/numbers.ts";

/** What the command line did to the plan file. */
export interface Origin {
  readonly hasFile: boolean;
  /** Without those that held a secret. */
  readonly flags: readonly { path: KeyPath; value: unknown; flag: string }[];
}

export const NO_FLAGS: Origin = { hasFile: true, flags: [] };

/** These may differ from the saved plan. */
const FREE_KEYS: readonly KeyPath[] = [
  ["storage", "local_storage"],
  ["fleet", "agents"],
  ["load", "salt"],
];

export function originOf({ draft, hasFile }: OpenPlan, plans: readonly Plan[]): Origin {
  const secrets = [...new Set(plans.flatMap((plan) => secretsOf(plan)))]
    .map((secret) => JSON.stringify(secret).slice(1, -1));
  const redacted = plans.map((plan) => redactPlan(plan));
  const flags = draft.flags().map(({ path, flag }) => (
    { path, flag, value: valueAt(draft.value, path) ?? null }
  )).filter(({ path, value }) =>
    !secrets.some((secret) => JSON.stringify(value).includes(secret)) &&
    !redacted.some((plan) => JSON.stringify(valueAt(plan, path) ?? null).includes(REDACTED))
  );
  return { hasFile, flags };
}

/** The plan file, under the flags that the run was started with. */
export async function reopenPlan(
  file: string,
  { hasFile, flags }: Origin,
  options: Parameters<typeof openPlan>[1],
): Promise<OpenPlan> {
  const open = await openPlan({ file, overrides: [] }, options);
  for (const { path, value, flag } of flags) open.draft.set(path, value, flag);
  const check = (draft: Draft): Promise<Plan> => {
    if (!hasFile) addDefaults(draft);
    return open.check(draft);
  };
  return { ...open, check };
}

function named(paths: readonly KeyPath[]): string {
  return formatNames(paths.map(shownKey));
}

export function withAgents(plan: Plan, agents: number | undefined): Plan {
  return agents === undefined ? plan : amended(plan, { fleet: { ...plan.fleet, agents } });
}

/** The saved plan itself, if it had no secrets. `name` is the file that it came from. */
export function withoutPlanFile(saved: Plan, name: string, env: Environment): Plan {
  const missing = textsOf(planSchema, saved).filter(({ text }) => text.includes(REDACTED));
  if (missing.length === 0) return parsePlan(saved, { name, env });
  throw new InputError(printable(
    `Secrets are never saved, so ${named(missing.map(({ path }) => path))} must be given again. ` +
      "Name a plan file that sets them after the folder: resume DIR PLAN.",
  ));
}

function differences(a: unknown, b: unknown, path: KeyPath = []): KeyPath[] {
  if (FREE_KEYS.some((free) => startsWith(path, free))) return [];
  const keys = isMap(a) && isMap(b)
    ? Object.keys({ ...a, ...b })
    : Array.isArray(a) && Array.isArray(b) && a.length === b.length
    ? [...a.keys()]
    : null;
  if (keys === null) return JSON.stringify(a) === JSON.stringify(b) ? [] : [path];
  return keys.flatMap((key) => differences(valueAt(a, [key]), valueAt(b, [key]), [...path, key]));
}

/** `given`, if it is the saved plan but for its secrets and for the folders of its files. */
export function asSavedPlan(given: Plan, saved: Plan, planFile: string): Plan {
  const moved = textsOf(planSchema, given, "input_path", "tokenizer_path")
    .filter(({ text, path }) => basename(text) === basename(String(valueAt(saved, path))))
    .filter(({ text }) => text.startsWith("/"));
  const isMoved = (path: KeyPath): boolean => moved.some((it) => startsWith(path, it.path));
  const found = differences(redactPlan(given), saved).filter((path) => !isMoved(path));
  if (found.length > 0) {
    const isSecret = (path: KeyPath): boolean =>
      valueAt(given, path) === undefined && JSON.stringify(valueAt(saved, path)).includes(REDACTED);
    throw new InputError(printable(
      found.every(isSecret)
        ? `${planFile} lacks ${named(found)}, which the run had and which is never saved. Add it.`
        : `${planFile} is not the plan that was run: it differs in ${named(found)}. Give the ` +
          "plan as it was, or start a new run.",
    ));
  }
  const plan = mapTexts(
    planSchema,
    given,
    ({ text, path }) => isMoved(path) && !existsSync(text) ? String(valueAt(saved, path)) : text,
  );
  return amended(given, {
    ...plan,
    fleet: { ...plan.fleet, agents: saved.fleet.agents },
    storage: { ...plan.storage, local_storage: saved.storage.local_storage },
  });
}
