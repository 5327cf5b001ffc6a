import { isDeepStrictEqual } from "node:util";
import { Draft } from "../../../coordinator/plan/draft.ts";
import { ignoredKeyWarnings } from "../../../coordinator/plan/ignored_keys.ts";
import { shownKey } from "../../../coordinator/plan/key_paths.ts";
import { parsePlan } from "../../../coordinator/plan/load.ts";
import { isDistribution, pathOf, shapeAt } from "../../../coordinator/plan/shape.ts";
import { entryOf } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { type Context, CONTEXTS, type Keys, writeInputs } from "../plan_keys/contexts.ts";
import { isMediaKey, writeMedia } from "../plan_keys/media_trials.ts";
import { type Observation, observe, skipUnreadFiles, type World } from "../plan_keys/observe.ts";
import {
  expectedOf,
  inWorkload,
  leavesOf,
  SHOWS_IN,
  type Trial,
  trialOf,
} from "../plan_keys/trials.ts";
import { useVirtualTime } from "../stand_ins/virtual_process.ts";

// Tries every key of the plan, and prints a line of JSON for each finding. Arguments: an empty
// folder, a reach, and optionally a pattern for keys, which are then run in every context.

/** A key is tried until one context shows what it does, or in all of them. */
export type Reach = "somewhere" | "everywhere";

export interface Finding {
  key: string;
  context: string;
  outcome: "effect" | "so already" | "warned" | "refused" | "fault";
  detail?: string;
}

const [folder = "", reach, pattern = ""] = Deno.args;
const isThorough = reach === "everywhere" || pattern !== "";

const shown = new Set<string>();
const triedInMix = new Set<string>();

/** Data and load keys are run in every context. To save time, the others are run in every third. */
function isDue(key: string, context: Context) {
  const turn = key.length + CONTEXTS.indexOf(context);
  return !isThorough || pattern !== "" || /^(data|load)\./.test(key) || !shown.has(key) ||
    turn % 3 === 0;
}

/** The key's name in a mix, if it is to be tried there too. A quick pass tries one of each section. */
function dueInMix(key: string) {
  const isSample = /^(server\.model_name|api\.type|tokenizer\.revision|data\.type)$/.test(key);
  return isThorough || isSample ? inWorkload(key) : null;
}

function isProven(key: string) {
  const own = dueInMix(key);
  return shown.has(key) && (own === null || shown.has(own) || !triedInMix.has(own));
}

function isInDistribution(key: string) {
  return isDistribution(shapeAt(pathOf(key).slice(0, -1))!);
}

function tell(finding: Finding) {
  if (finding.outcome === (isThorough ? "effect" : expectedOf(finding.key))) shown.add(finding.key);
  console.log(JSON.stringify(finding));
}

function draftOf(...layers: Keys[]) {
  const draft = new Draft("plan", { value: {}, lineOf: () => undefined });
  for (const [key, value] of layers.flatMap(Object.entries)) {
    draft.set(key, typeof value === "function" ? value(draft.get(key)) : value, "");
  }
  return draft;
}

function planOf(...layers: Keys[]): Plan | null {
  return parsed(draftOf(...layers).value);
}

/** The same plan as a mix of one, whose workload has every key that it can have. */
function mixOf(...layers: Keys[]): Plan | null {
  const { server, api, tokenizer, data, ...rest } = draftOf(...layers).value as Keys;
  return parsed({ ...rest, workloads: [{ name: "only", server, api, tokenizer, data }] });
}

/** Null if it is refused. */
function parsed(written: unknown): Plan | null {
  try {
    return parsePlan(written, { name: "plan", env: () => undefined, cwd: folder });
  } catch (error) {
    if (error instanceof InputError) return null;
    throw error;
  }
}

/** Whether a message names the key, or a section around it, as having no effect. */
function names(messages: string[], key: string) {
  const named = messages.flatMap((message) => message.split(". "))
    .flatMap((sentence) =>
      /^(.*?) ha(?:s|ve) no effect/.exec(sentence)?.[1]?.split(/, | and /) ?? []
    );
  return pathOf(key).some((_, at, path) => named.includes(shownKey(path.slice(0, at + 1))));
}

const baselines = new Map<string, Observation>();

async function baselineOf(plan: Plan, world: World) {
  const id = JSON.stringify([plan, world]);
  if (!baselines.has(id)) baselines.set(id, await observe(plan, world, folder));
  return baselines.get(id)!;
}

function differences(before: Observation, after: Observation) {
  return (["load", "calls", "files", "error"] as const)
    .filter((part) => !isDeepStrictEqual(before[part], after[part]));
}

type Verdict = Pick<Finding, "outcome" | "detail">;

/** For a key that no warning speaks of. */
async function effectOf(
  key: string,
  trial: Trial,
  base: Plan,
  changed: Plan,
  world: World,
): Promise<Verdict> {
  const before = await baselineOf(base, world);
  const part = trial.in ?? SHOWS_IN[key.split(".")[0]!]!;
  const whileLike = !isThorough && part === "load" ? before.load : undefined;
  const after = await observe(changed, world, folder, whileLike);
  if (before.error && !trial.fails) {
    return { outcome: "fault", detail: `no run to compare with: ${before.error}` };
  }
  if (after.error && !trial.fails) return { outcome: "refused", detail: after.error };
  if (!isDeepStrictEqual(before[part], after[part])) return { outcome: "effect" };
  if (after.error) return { outcome: "refused", detail: after.error };
  if (after.warnings.some((it) => it.includes(key) && !before.warnings.includes(it))) {
    return { outcome: "warned" };
  }
  if (trial.isSoAlready?.(after, changed)) return { outcome: "so already" };
  return { outcome: "fault", detail: `it changes nothing in the ${part}, and draws no word` };
}

/** Keys that are warned of are changed all at once. The run must name each, and be the same run. */
async function confirmIdle(context: Context, given: Keys, idle: Keys) {
  const before = await baselineOf(planOf(context.keys, given)!, context.world);
  const all = planOf(context.keys, given, idle);
  const after = all && await observe(all, context.world, folder);
  const changed = after ? differences(before, after) : ["plan's validity"];
  const entries = Object.entries(idle);
  if (changed.length > 0 && entries.length > 1) {
    const half = entries.length >> 1;
    for (const part of [entries.slice(0, half), entries.slice(half)]) {
      await confirmIdle(context, given, Object.fromEntries(part));
    }
    return;
  }
  for (const [key] of entries) {
    const detail = changed.length > 0
      ? `it is said to have no effect, but changes the ${changed.join(" and ")}`
      : names(after!.warnings, key)
      ? undefined
      : `the run does not warn of it (${after!.error})`;
    tell({ key, context: context.name, outcome: detail ? "fault" : "warned", detail });
  }
}

async function tryIn(context: Context, trials: [string, Trial][]) {
  const plain = planOf(context.keys)!;
  const first = await baselineOf(plain, context.world);
  if (first.error) throw new Error(`"${context.name}" fails: ${first.error}`);
  if (first.load.length === 0) throw new Error(`"${context.name}" sends nothing`);
  const idle = new Map<Keys, Keys>();
  const [nothing, written] = [{}, draftOf(context.keys)];
  const bases = new Map<Keys, Plan | null>();
  for (const [key, trial] of trials) {
    if (!isThorough && isProven(key)) continue;
    const { given = nothing, also = {}, value } = trial;
    // The effect would be that of the map which the key brings with it.
    const isField = isInDistribution(key) && !isMediaKey(key) ||
      key.startsWith("fleet.regions.");
    if (isField && written.get(key.replace(/\.\w+$/, "")) === undefined) continue;
    const base = entryOf(bases, given, () => planOf(context.keys, given));
    if (base === null) continue;
    const changed = planOf(context.keys, given, { [key]: value }, also);
    const isLocal = !context.world.broker;
    const venue = { isLocal, takesAll: !isLocal && !changed?.fleet.agents };
    if (changed === null) tell({ key, context: context.name, outcome: "refused" });
    else if (names(ignoredKeyWarnings(changed, venue).map(({ message }) => message), key)) {
      // Each set of givens costs two more runs.
      if (!isThorough && given !== nothing && expectedOf(key) === "effect") continue;
      idle.set(given, { ...idle.get(given), [key]: value, ...also });
    } else if (isDue(key, context)) {
      const world = { ...context.world, ...trial.world };
      const verdict = await effectOf(key, trial, base, changed, world);
      tell({ key, context: context.name, ...verdict });
      const own = dueInMix(key);
      if (verdict.outcome !== "effect" || own === null || shown.has(own)) continue;
      const [before, after] = [
        mixOf(context.keys, given),
        mixOf(context.keys, given, { [key]: value }, also),
      ];
      if (before === null || after === null) continue;
      // A batch, a replay and a stage that plays a whole corpus cannot be mixed.
      if ((await baselineOf(before, world)).error && !trial.fails) continue;
      triedInMix.add(own);
      // A workload has seeds of its own, under which a key may show only in a later context.
      const { outcome } = await effectOf(key, trial, before, after, world);
      if (outcome === "effect") tell({ key: own, context: context.name, outcome });
    }
  }
  for (const [given, keys] of idle) await confirmIdle(context, given, keys);
  // Last, so that it also shows that the runs between have left nothing behind.
  const unlike = differences(first, await observe(plain, context.world, folder));
  if (unlike.length > 0) throw new Error(`"${context.name}" does not repeat: ${unlike}`);
}

async function main() {
  writeInputs(folder);
  writeMedia(folder);
  const trials = leavesOf().filter(([key]) => key.match(pattern)).flatMap(
    ([key, shape]): [string, Trial][] => {
      const trial = trialOf(key, shape, isInDistribution(key));
      if (trial) return [[key, trial]];
      tell({
        key,
        context: "any",
        outcome: "fault",
        detail: "add a value to try to tests/support/plan_keys/trials.ts",
      });
      return [];
    },
  );
  for (const context of CONTEXTS) await tryIn(context, trials);
  for (const key of triedInMix.difference(shown)) {
    tell({ key, context: "any", outcome: "fault", detail: "it has an effect only outside a mix" });
  }
  Deno.exit(0);
}

if (!isThorough) skipUnreadFiles();
useVirtualTime();
// Without this, a run that waits for ever would end the process as if all were well.
Deno.exitCode = 1;
main();
