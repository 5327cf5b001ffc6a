// Makes a plan to run again out of redacted plans, which are all that is kept of a run.
import { isDeepStrictEqual } from "node:util";
import { stringify } from "yaml";
import { isMap } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { distribution } from "../../../shared/plan/values/distribution_schema.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { REDACTED } from "../../../shared/text.ts";
import type { ExperimentCell } from "../../experiments/schema.ts";
import { Draft } from "../../plan/draft.ts";
import { shownKey } from "../../plan/key_paths.ts";
import { parsePlan } from "../../plan/load.ts";
import { isDefault, isDistribution, pathOf, shapeAt } from "../../plan/shape.ts";
import type { ReusablePlan } from "./note.ts";

interface Saved {
  readonly repeats: number;
  readonly plan?: object | undefined;
  readonly cells: readonly Pick<ExperimentCell, "variant" | "matrix" | "settings">[];
}

function secretKeysIn(value: unknown, path: KeyPath = []): string[] {
  if (typeof value === "string") return value.includes(REDACTED) ? [shownKey(path)] : [];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value)
    .flatMap(([key, item]) => secretKeysIn(item, [...path, Array.isArray(value) ? +key : key]));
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
  const read = (plan: object): Plan =>
    parsePlan(JSON.parse(JSON.stringify(plan).replaceAll(REDACTED, "x")), { name: "", env: null });
  try {
    return isDeepStrictEqual(read(short), read(whole)) ? short : whole;
  } catch (error) {
    if (error instanceof InputError) return whole;
    throw error;
  }
}

/**
 * With the same seed, a run would hit what the first left in a server's cache. Every secret but the
 * key, which has a header, keeps its placeholder and so must be filled in: a region or a workload
 * that had merely lost its own key would be sent the plan's.
 */
function reusable(plan: object, remark = ""): ReusablePlan {
  const draft = new Draft("plan", { value: plan, lineOf: (): undefined => undefined });
  const remove = (key: string): void =>
    draft.get(key) === undefined ? undefined : draft.remove(pathOf(key));
  ["server.api_key", "load.base_seed", "load.salt", "storage.local_storage"].forEach(remove);
  for (const key of ["storage", "circuit_breakers"]) {
    if (Object.keys(draft.get(key) ?? {}).length === 0) remove(key);
  }
  const text = stringify(draft.value, { aliasDuplicateObjects: false });
  return { plan: remark + text, secrets: secretKeysIn(plan) };
}

/** `plan` is redacted. */
export function reusablePlan(plan: Plan): ReusablePlan {
  const seed = plan.load.base_seed;
  return reusable(
    // The top of a mix has no data of its own.
    { ...shortened(plan), ...plan.workloads && { data: undefined } },
    `# This draws new prompts. To send the same ones, set load.base_seed to ${seed}.\n`,
  );
}

export function reusableExperiment({ plan, repeats, cells }: Saved): ReusablePlan {
  if (!plan) throw new InputError("The version that ran this experiment did not keep its plan.");
  const axes = Object.keys(cells[0]!.matrix).map((key) => {
    const distinct = new Map(cells.map(({ matrix }) => [JSON.stringify(matrix[key]), matrix[key]]));
    return [key, [...distinct.values()]];
  });
  const variants = cells.flatMap(({ variant, settings }) => variant ? [[variant, settings]] : []);
  const experiment = {
    repeats,
    ...axes.length > 0 && { matrix: Object.fromEntries(axes) },
    ...variants.length > 0 && { variants: Object.fromEntries(variants) },
  };
  return reusable({ ...plan, experiment });
}
