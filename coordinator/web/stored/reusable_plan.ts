// Makes a plan to run again out of redacted plans, which are all that is kept of a run.
import { isDeepStrictEqual } from "node:util";
import { stringify } from "yaml";
import { isMap } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { distribution } from "../../../shared/plan/values/distribution_schema.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { printable, REDACTED } from "../../../shared/text.ts";
import { leavesOf } from "../../experiments/plan/axes.ts";
import type { ExperimentCell } from "../../experiments/schema.ts";
import { Draft } from "../../plan/draft.ts";
import { shownKey, startsWith, valueAt } from "../../plan/key_paths.ts";
import { parsePlan } from "../../plan/load.ts";
import { isDefault, isDistribution, pathOf, shapeAt } from "../../plan/shape.ts";
import type { ReusablePlan } from "./note.ts";

interface Cell extends Pick<ExperimentCell, "name" | "variant" | "matrix" | "settings"> {
  /** Redacted. Null if none of its runs left a report. */
  plan(): Promise<Plan | null>;
}

/** The login and the secret parameters of a redacted URL. */
const SECRET_IN_URL = /(?<=^https?:\/\/)\[redacted\]@|[?&]\[redacted\]/gi;

/** Notes in `secrets` the key of each thing that it takes out. */
function withoutSecrets(value: unknown, path: KeyPath, secrets: Set<string>): unknown {
  if (typeof value === "string" && value.includes(REDACTED)) {
    secrets.add(shownKey(path));
    const rest = value.replace(SECRET_IN_URL, "");
    return rest.includes(REDACTED) ? undefined : rest;
  }
  if (Array.isArray(value)) {
    return value.map((item, at) => withoutSecrets(item, [...path, at], secrets))
      .filter((item) => item !== undefined);
  }
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, withoutSecrets(item, [...path, key], secrets)])
      .filter(([, item]) => item !== undefined),
  );
}

/** Bounds that merely follow from a mean would hold it in place if it were changed. */
function withoutImplied(whole: Record<string, unknown>): object {
  const meaningOf = (keys: object): unknown => distribution.safeParse(keys).data;
  return ["min", "max", "std_dev", "skew"].reduce((kept, key) => {
    const { [key]: _implied, ...rest } = kept;
    return isDeepStrictEqual(meaningOf(rest), meaningOf(whole)) ? rest : kept;
  }, whole);
}

function withoutDefaults(value: unknown, path: KeyPath): unknown {
  if (Array.isArray(value)) return value.map((item, at) => withoutDefaults(item, [...path, at]));
  const shape = shapeAt(path);
  const keys = shape?.properties;
  if (!isMap(value) || !keys) return value;
  if (isDistribution(shape)) return withoutImplied(value);
  // A section that may be absent says something by being there.
  const isIdle = (key: string, item: unknown): boolean =>
    isDefault(item, [...path, key]) &&
    (path.length === 0 || !isMap(item) || keys[key]?.default !== undefined);
  return Object.fromEntries(
    Object.entries(value).filter(([key, item]) => !isIdle(key, item))
      .map(([key, item]) => [key, withoutDefaults(item, [...path, key])]),
  );
}

/** Without its defaults, unless that would change its meaning. */
function shortened(whole: object): object {
  const short = withoutDefaults(whole, []) as object;
  const read = (plan: object): Plan => parsePlan(plan, { name: "plan", env: null });
  try {
    return isDeepStrictEqual(read(short), read(whole)) ? short : whole;
  } catch (error) {
    if (error instanceof InputError) return whole;
    throw error;
  }
}

function draftOf(value: unknown): Draft {
  return new Draft("plan", { value, lineOf: (): undefined => undefined });
}

function remove(draft: Draft, path: KeyPath): void {
  if (valueAt(draft.value, path) === undefined) return;
  const [holder, key] = [valueAt(draft.value, path.slice(0, -1)), path.at(-1)];
  if (!Array.isArray(holder)) draft.remove(path);
  else draft.fill(path.slice(0, -1), holder.filter((_, at) => at !== key));
}

/** `plan` is redacted. With the same seed, a run would hit what the first left in a server's cache. */
export function reusablePlan(plan: unknown, experiment?: object): ReusablePlan {
  const secrets = new Set<string>();
  const draft = draftOf(shortened(withoutSecrets(plan, [], secrets) as object));
  const seed = Number(draft.get("load.base_seed"));
  for (const key of ["load.base_seed", "load.salt", "storage.local_storage"]) {
    remove(draft, pathOf(key));
  }
  for (const key of ["storage", "circuit_breakers"]) {
    if (Object.keys(draft.get(key) ?? {}).length === 0) remove(draft, [key]);
  }
  // The top of a mix has no data of its own.
  if (draft.get("workloads")) remove(draft, ["data"]);
  if (experiment) draft.fill(["experiment"], withoutSecrets(experiment, ["experiment"], secrets));
  const text = stringify(draft.value, { aliasDuplicateObjects: false });
  const remark =
    `# This draws new prompts. To send the same ones, set load.base_seed to ${seed}.\n`;
  return { plan: experiment ? text : remark + text, secrets: [...secrets] };
}

function keysSetBy({ matrix, settings }: Cell): KeyPath[] {
  return Object.entries({ ...matrix, ...settings })
    .flatMap(([key, value]) => leavesOf({ path: pathOf(key), value, source: [] }))
    .map(({ path }) => path);
}

async function planOf(cell: Cell): Promise<Plan> {
  const plan = await cell.plan();
  if (plan !== null) return plan;
  const problem = `The plan is not known in full, since the cell ${cell.name} left no report.`;
  throw new InputError(printable(problem));
}

/** The first cell's plan, with what that cell changed taken from one that left it alone. */
export async function reusableExperiment(
  { label, repeats }: { label: string | null; repeats: number },
  cells: readonly Cell[],
): Promise<ReusablePlan> {
  const base = draftOf(await planOf(cells[0]!));
  const setKeys = cells.map(keysSetBy);
  for (const path of setKeys[0]!) {
    const other = setKeys.findIndex((keys) => !keys.some((key) => startsWith(path, key)));
    if (other < 0) continue;
    const value = valueAt(await planOf(cells[other]!), path);
    if (value === undefined) remove(base, path);
    else base.fill(path, value);
  }
  if (label === null) remove(base, ["label"]);
  else base.fill(["label"], label);
  // An axis of secrets has no values left to try.
  const secrets = new Set<string>();
  const axes = Object.keys(cells[0]!.matrix).map((key) => {
    const values = withoutSecrets(cells.map(({ matrix }) => matrix[key]), [key], new Set());
    const distinct = new Map((values as unknown[]).map((one) => [JSON.stringify(one), one]));
    if (cells.some(({ matrix }) => JSON.stringify(matrix[key]).includes(REDACTED))) {
      secrets.add(`experiment.matrix.${key}`);
    }
    return [key, [...distinct.values()]] as const;
  }).filter(([, values]) => values.length > 0);
  const variants = cells.flatMap(({ variant, settings }) => variant ? [[variant, settings]] : []);
  const reusable = reusablePlan(base.value, {
    repeats,
    ...axes.length > 0 && { matrix: Object.fromEntries(axes) },
    ...variants.length > 0 && { variants: Object.fromEntries(variants) },
  });
  return { ...reusable, secrets: [...reusable.secrets, ...secrets] };
}
