import { dirname } from "node:path";
import { isMap } from "../../shared/collections.ts";
import type { Environment } from "../../shared/environment.ts";
import { InputError } from "../../shared/errors.ts";
import { withReplayDefaults } from "../../shared/plan/replay_rules.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import type { Problem } from "../../shared/plan/values/fields.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";
import type { ApiType } from "../../shared/plan/values/apis.ts";
import { apiNamedBy, withApiOfUrls } from "../../shared/plan/values/server_url.ts";
import { counted, printable } from "../../shared/text.ts";
import { fileError } from "../io/files.ts";
import { readText } from "../io/text_file.ts";
import { type Document, MAX_PLAN_MEGABYTES, readDocument } from "./document.ts";
import { Draft, type Override } from "./draft.ts";
import { writingOf, writtenAs } from "./ignored_keys.ts";
import { shownKey, startsWith } from "./key_paths.ts";
import { addDefaultLoad } from "./load_flags.ts";
import { placedInMix, withImpliedInWorkloads } from "./mix_notes.ts";
import { applyOverrides } from "./overrides.ts";
import {
  absolutePath,
  resolveInputPaths,
  resolveOutputPaths,
  userDirectory,
  withMovedInputs,
} from "./paths.ts";
import { MAX_PROBLEMS_SHOWN, problemOf } from "./problems.ts";
import { isSavedByInferencePerf, isSavedConfig, readFound } from "./saved_config.ts";
import { tidy } from "./tidy.ts";

/** A problem as a line of an error, led by the file and line or the flag that caused it. */
export function placed(draft: Draft, { path, message }: Problem): string {
  return printable(`${draft.placeOf(path)}: ${message}${/[.?]$/.test(message) ? "" : "."}`);
}

export function errorFor(draft: Draft, problems: Problem[]): InputError {
  const lines = problems.slice(0, MAX_PROBLEMS_SHOWN).map(({ path, message }) => {
    return placed(draft, { path, message: `${shownKey(path)} ${message}` });
  }).sort(new Intl.Collator("en", { numeric: true }).compare);
  const hidden = problems.length - lines.length;
  if (hidden > 0) lines.push(`And ${counted(hidden, "more problem")}.`);
  return new InputError([...new Set(lines)].join("\n"));
}

function check(draft: Draft, env: Environment | null, resolve: (plan: Plan) => Plan): Plan {
  const isSaved = isSavedByInferencePerf(draft);
  const { value, findings } = tidy(draft.value, env, isSaved);
  const result = planSchema.safeParse(
    withReplayDefaults(withApiOfUrls(withImpliedInWorkloads(value))),
    {
      reportInput: true,
    },
  );
  if (result.success && findings.length === 0) {
    return writtenAs(resolve(result.data), {
      value,
      isSaved,
      isSubmitted: env === null,
      flagAt: (path) => draft.flagAt(path),
    });
  }
  const causes = findings.slice(0, MAX_PROBLEMS_SHOWN);
  const others = (result.error?.issues ?? [])
    .map((issue) => placedInMix(value, problemOf(issue), issue.code !== "custom"))
    .filter(({ path }) => !causes.some(({ explains }) => explains && startsWith(path, explains)));
  throw errorFor(draft, [...findings, ...others]);
}

function draftOf(source: unknown, name: string): Draft {
  const document: Document = typeof source === "string"
    ? readDocument(source, name)
    : { value: source, lineOf: (): undefined => undefined };
  if (!isMap(document.value)) {
    const problem = document.value === null ? "is empty" : "is not a plan";
    throw fileError(name, null, `${problem}: a plan is a map with keys such as server and load.`);
  }
  return new Draft(name, document);
}

interface ParseOptions {
  /** What to call the plan in errors. */
  name: string;
  /** Null refuses `${NAME}`, for a plan from someone who may not read the environment. */
  env: Environment | null;
  /** What relative input paths start from. Default: where the user stands. */
  cwd?: string;
}

function checkGiven(draft: Draft, { env, cwd }: ParseOptions): Plan {
  return check(draft, env, (plan) => resolveInputPaths(plan, () => [cwd ?? userDirectory()]));
}

/** Checks a plan given as YAML, JSON or an object. Throws an InputError with every problem. */
export function parsePlan(source: unknown, options: ParseOptions): Plan {
  return checkGiven(draftOf(source, options.name), options);
}

/** As `parsePlan`, for what may be an experiment, or is to be changed before it is checked. */
export function openGiven(source: unknown, options: ParseOptions): OpenPlan {
  return {
    draft: draftOf(source, options.name),
    hasFile: true,
    env: options.env,
    check: (draft) => Promise.try(checkGiven, draft, options),
  };
}

/** What a command line without a plan file leaves unsaid. */
export function addDefaults(draft: Draft): void {
  addDefaultLoad(draft);
  const implying = ["type", "path", "shared_prefix", "conversation_replay", "corpus_file_path"];
  if (implying.every((key) => !draft.get(`data.${key}`))) {
    draft.set("data.type", "random", draft.name);
  }
}

interface LoadOptions {
  cwd: string;
  env: Environment | null;
  /** Asked where neither the plan nor a URL names an API. */
  apiOfData?: ((plan: Plan) => Promise<ApiType | undefined>) | undefined;
}

/** A plan's file and flags, merged but not yet checked. */
export interface OpenPlan {
  readonly draft: Draft;
  readonly hasFile: boolean;
  readonly env: Environment | null;
  /** Of `draft` or a copy of it. Input paths and the report folder come back absolute. */
  check(draft: Draft): Promise<Plan>;
}

export function isExperiment({ draft }: OpenPlan): boolean {
  const written = draft.get("experiment");
  return isMap(written) ? Object.values(written).some((it) => it !== null) : written !== undefined;
}

interface PlanSource {
  file?: string;
  overrides: Override[];
}

export async function openPlan(
  { file, overrides }: PlanSource,
  { cwd, env, apiOfData }: LoadOptions,
): Promise<OpenPlan> {
  const path = absolutePath(file ?? ".", cwd);
  const text = file === undefined ? null : await readText(path, MAX_PLAN_MEGABYTES);
  const merged = draftOf(text ?? {}, file ?? "command line");
  const found = text === null ? [] : readFound(file!, text);
  const isSaved = isSavedConfig(merged);
  applyOverrides(merged, overrides);
  async function checkDraft(draft: Draft): Promise<Plan> {
    if (file === undefined) addDefaults(draft);
    const directoriesFor = (key: KeyPath): string[] =>
      file === undefined || draft.flagAt(key) ? [cwd] : [cwd, dirname(path)];
    const moved = new Map<string, string>();
    const nearby = (key: KeyPath): string[] =>
      isSaved && !draft.flagAt(key) ? [dirname(path), cwd] : [];
    const resolve = (plan: Plan): Plan =>
      resolveOutputPaths(
        resolveInputPaths(withMovedInputs(plan, nearby, moved), directoriesFor),
        cwd,
      );
    const checked = (): Plan => {
      const plan = check(draft, env, resolve);
      return writtenAs(plan, { ...writingOf(plan), found, moved: [...moved] });
    };
    const plan = checked();
    const servers = [plan.server, ...Object.values(plan.fleet.regions ?? {})];
    const isOpen = !plan.workloads && !draft.get("api.type") && plan.api.type === "completion" &&
      !servers.some((server) => apiNamedBy(server?.base_url ?? ""));
    const type = isOpen && await apiOfData?.(plan);
    if (!type) return plan;
    draft.set("api.type", type, `the url in ${plan.data.path}`);
    return checked();
  }
  return { draft: merged, hasFile: file !== undefined, env, check: checkDraft };
}
