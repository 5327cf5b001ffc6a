// Turns a plan with `experiment` into an ordinary, checked plan for each cell.
import { entryOf, isMap, sumOf } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import { freshSeed } from "../../../shared/plan/load_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { experimentSection, MAX_RUNS } from "../../../shared/plan/values/experiment_section.ts";
import type { Problem } from "../../../shared/plan/values/fields.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { counted, printable } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { MEGABYTE } from "../../io/text_file.ts";
import type { Draft } from "../../plan/draft.ts";
import { shownKey, startsWith, valueAt } from "../../plan/key_paths.ts";
import { addDefaults, errorFor, type OpenPlan, placed } from "../../plan/load.ts";
import { addDefaultLoad } from "../../plan/load_flags.ts";
import { MAX_PROBLEMS_SHOWN, problemOf } from "../../plan/problems.ts";
import { tidy } from "../../plan/tidy.ts";
import { formatNames, formatNumber } from "../../report/numbers.ts";
import { AxesReader, type Axis, leavesOf, type Setting, type Variant } from "./axes.ts";
import { savedBase } from "./base.ts";
import { strayCredentials } from "./credentials.ts";
import { namesOf, shownSettings } from "./naming.ts";

/** Every cell's plan is held at once. */
const MAX_EXPANDED_MEGABYTES = 20;

export interface PlannedCell {
  readonly name: string;
  readonly variant: string | null;
  /** These two are redacted. */
  readonly matrix: Record<string, unknown>;
  readonly settings: Record<string, unknown>;
  /** With its secrets, and the seed of the first repeat. */
  readonly plan: Plan;
}

export interface ExperimentPlan {
  readonly label: string | null;
  readonly repeats: number;
  readonly seed: number;
  /** What the cells are changes to, redacted. An experiment stored by 0.1 has none. */
  readonly plan?: Record<string, unknown> | undefined;
  readonly cells: readonly PlannedCell[];
  readonly warnings: readonly Warning[];
}

/** A cell before it is checked. */
interface Choice {
  readonly variant: Variant;
  readonly point: readonly Setting[];
  /** Of both, the outer keys first, so that one may set a list and the other an item of it. */
  readonly leaves: readonly Setting[];
}

function refuse(draft: Draft, problems: readonly Problem[]): never {
  const lines = new Set(problems.map((problem) => placed(draft, problem)));
  throw new InputError([...lines].slice(0, MAX_PROBLEMS_SHOWN).join("\n"));
}

/** Values are left as written: each is tidied once, where a cell's plan has it. */
function readSection({ draft, env }: OpenPlan): ReturnType<typeof experimentSection.parse> {
  const written = draft.get("experiment") ?? {};
  const { matrix, variants, ...others } = isMap(written) ? written : {};
  const { value, findings } = tidy({ experiment: others }, env, false);
  const tidied = { ...valueAt(value, ["experiment"]) ?? {}, matrix, variants };
  const { data, error } = experimentSection
    .safeParse(isMap(written) ? tidied : written, { reportInput: true });
  // Parsing a map drops a name such as __proto__.
  if (data && findings.length === 0) return { ...data, ...isMap(variants) && { variants } };
  const problems = (error?.issues ?? []).map(problemOf)
    .map(({ path, message }) => ({ path: ["experiment", ...path], message }));
  throw errorFor(draft, [...findings, ...problems]);
}

function lengthOf(settings: readonly Setting[]): number {
  return sumOf(settings, ({ path, value }) => JSON.stringify([path, value]).length);
}

function sizeProblem(
  draft: Draft,
  axes: readonly Axis[],
  variants: readonly Variant[],
  repeats: number,
): string | null {
  const cells = axes.reduce((product, axis) => product * axis.length, variants.length);
  if (cells * repeats > MAX_RUNS) {
    const runs = cells * repeats > 1e12 ? "over a trillion" : formatNumber(cells * repeats);
    return `experiment has ${runs} runs, and the limit is ${formatNumber(MAX_RUNS)}: ` +
      "take out values, variants or repeats";
  }
  // The mean cell has the plan, a value of each axis and a variant.
  const characters = JSON.stringify({ ...draft.value as object, experiment: null }).length +
    sumOf(axes, (axis) => lengthOf(axis) / axis.length) +
    sumOf(variants, ({ settings }) => lengthOf(settings)) / variants.length;
  return cells * characters > MAX_EXPANDED_MEGABYTES * MEGABYTE
    ? `experiment expands to over ${MAX_EXPANDED_MEGABYTES} MB of plans: use fewer cells`
    : null;
}

/** The variants of one point of the matrix are neighbours, so they run close together in time. */
function choicesOf(axes: readonly Axis[], variants: readonly Variant[]): Choice[] {
  const points = axes.reduce<Setting[][]>(
    (earlier, axis) => earlier.flatMap((point) => axis.map((setting) => [...point, setting])),
    [[]],
  );
  return points.flatMap((point) =>
    variants.map((variant) => {
      const leaves = [...variant.settings, ...point.flatMap(leavesOf)];
      return { variant, point, leaves: leaves.sort((a, b) => a.path.length - b.path.length) };
    })
  );
}

function clashesIn(draft: Draft, { leaves }: Choice): Problem[] {
  return [...Map.groupBy(leaves, ({ path }) => shownKey(path))].flatMap(([key, [first, second]]) =>
    second === undefined ? [] : {
      path: second.source,
      message: `${key} is also set for the same runs at ${draft.placeOf(first!.source)}: keep one`,
    }
  );
}

function draftFor({ draft: base, hasFile }: OpenPlan, { leaves }: Choice): Draft {
  const draft = base.copy();
  draft.remove(["experiment"]);
  const editsStage = leaves.some(({ path }) => startsWith(path, ["load", "stages", 0]));
  if (!hasFile && editsStage) addDefaultLoad(draft);
  for (const { path, value, source } of leaves) draft.setFrom(source, path, value);
  return draft;
}

/** A fault of the whole plan is told once. One of some cells names their variants. */
function cellsError(faults: ReadonlyMap<string, Choice[]>, cells: number): InputError {
  const lines = [...faults].slice(0, MAX_PROBLEMS_SHOWN).map(([line, choices]) => {
    if (choices.length === cells) return line;
    const variants = [...new Set(choices.flatMap(({ variant }) => variant.name ?? []))];
    const of = variants.length > 0 ? `, of ${printable(formatNames(variants))}` : "";
    return `${line} (In ${choices.length} of ${cells} cells${of}.)`;
  });
  return new InputError(lines.join("\n"));
}

async function checkAll(
  open: OpenPlan,
  choices: readonly Choice[],
  seed: number,
): Promise<(Choice & { own: Draft; plan: Plan })[]> {
  const faults = new Map<string, Choice[]>();
  const checked: (Choice & { own: Draft; plan: Plan })[] = [];
  for (const choice of choices) {
    try {
      const own = draftFor(open, choice);
      if (own.get("load.base_seed") === undefined) own.fill(["load", "base_seed"], seed);
      checked.push({ ...choice, own, plan: await open.check(own) });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      for (const line of error.message.split("\n")) entryOf(faults, line, () => []).push(choice);
    }
  }
  if (faults.size > 0) throw cellsError(faults, choices.length);
  return checked;
}

/** A flag outranks a plan's file, but here it would make all cells alike. */
function overruledFlags(draft: Draft, choices: readonly Choice[]): Warning[] {
  const isSetByAll = (path: KeyPath): boolean =>
    choices.every(({ leaves }) => leaves.some((leaf) => startsWith(path, leaf.path)));
  return choices[0]!.leaves.filter(({ path }) => isSetByAll(path)).flatMap(({ path }) => {
    const flags = draft.flagsAround(path);
    return flags.length === 0 ? [] : {
      code: "key_ignored",
      message: `The experiment sets ${shownKey(path)} in every run, in place of what ` +
        `${formatNames(flags)} gave it.`,
    };
  });
}

/** Throws an InputError with the problems of every cell. `seed` is for a plan that has none. */
export async function expandExperiment(
  open: OpenPlan,
  seed: number = freshSeed(),
): Promise<ExperimentPlan> {
  const { draft } = open;
  const { repeats, matrix = {}, variants: named = {} } = readSection(open);
  const reader = new AxesReader();
  const [axes, variants] = [reader.matrix(matrix), reader.variants(named)];
  if (reader.problems.length > 0) refuse(draft, reader.problems);
  const excess = sizeProblem(draft, axes, variants, repeats);
  if (excess) refuse(draft, [{ path: ["experiment"], message: excess }]);
  const choices = choicesOf(axes, variants);
  const clashes = choices.flatMap((choice) => clashesIn(draft, choice));
  if (clashes.length > 0) refuse(draft, clashes);

  const written = draft.copy();
  if (!open.hasFile) addDefaults(written);
  const base = tidy({ ...written.value as object, experiment: null }, open.env, false).value;
  const checked = await checkAll(open, choices, seed);
  const strays = strayCredentials(base, checked);
  const cells: Omit<PlannedCell, "name">[] = [];
  for (const [at, { own, plan: whole, variant, point }] of checked.entries()) {
    strays[at]!.forEach((path) => own.remove(path));
    const plan = strays[at]!.length > 0 ? await open.check(own) : whole;
    const [matrix, settings] = [point, variant.settings].map((it) => shownSettings(whole, it));
    cells.push({ variant: variant.name, matrix: matrix!, settings: settings!, plan });
  }

  const label = valueAt(base, ["label"]) as string | undefined ?? null;
  const names = namesOf(cells, label ?? "all runs");
  const warnings = overruledFlags(draft, choices);
  const strangers = names.filter((_, at) => strays[at]!.length > 0);
  if (strangers.length > 0) {
    const keys = new Set(strays.flat().map(shownKey));
    const message = `The plan's ${formatNames([...keys])} will not be sent in ` +
      `${counted(strangers.length, "cell")} on another origin (${strangers[0]}). ` +
      "If that server needs any, set it in the variant or the matrix.";
    warnings.push({ code: "credentials_withheld", message });
  }
  if (draft.get("load.salt") !== undefined) {
    const message = "load.salt has no effect: each run of an experiment draws its own.";
    warnings.push({ code: "key_ignored", message });
  }
  return {
    label,
    repeats,
    seed: valueAt(base, ["load", "base_seed"]) as number | undefined ?? seed,
    plan: savedBase(base, checked),
    cells: cells.map((cell, at) => ({ ...cell, name: names[at]! })),
    warnings,
  };
}
