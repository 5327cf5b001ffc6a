import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve, win32 } from "node:path";
import {
  type KeyPath,
  mapTexts,
  type MarkedText,
  textsOf,
} from "../../shared/plan/values/marks.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";

/**
 * Where the user stands. `deno task` moves to the project's folder and leaves the way back in
 * INIT_CWD; started anywhere else, that variable is only inherited from some other tool.
 */
export function userDirectory(): string {
  const cwd = Deno.cwd();
  const start = Deno.env.get("INIT_CWD");
  if (!start || !Deno.env.get("npm_config_user_agent") || !import.meta.dirname) return cwd;
  const project = join(import.meta.dirname, "..", "..");
  return existsSync(project) && realpathSync(project) === realpathSync(cwd) ? start : cwd;
}

export function absolutePath(path: string, directory: string): string {
  return /^~[/\\]/.test(path) ? join(homedir(), path.slice(2)) : resolve(directory, path);
}

function isLocalInput({ mark, text }: MarkedText): boolean {
  return (mark === "input_path" || mark === "tokenizer_path") && !text.startsWith("hf://");
}

function couldBeHubName(name: string): boolean {
  return /^\w[\w.-]*(\/\w[\w.-]*)?$/.test(name) && !name.endsWith(".json");
}

const MOST_FOLDERS_KEPT = 4;

/**
 * Finds a file that was saved with another machine's path, by the longest ending of that path that
 * exists in one of the directories.
 */
function movedPath(path: string, directories: readonly string[]): string | undefined {
  const parts = path.split(/[/\\]/).filter(Boolean).slice(-MOST_FOLDERS_KEPT - 1);
  return parts.flatMap((_, at) => directories.map((one) => join(one, ...parts.slice(at))))
    .find((candidate) => existsSync(candidate));
}

/** A saved plan's paths are absolute, so its files are also looked for where it was taken. */
export function withMovedInputs(
  plan: Plan,
  directoriesFor: (key: KeyPath) => string[],
  moved: Map<string, string>,
): Plan {
  return mapTexts(planSchema, plan, (input) => {
    const { text, path } = input;
    const isLost = isLocalInput(input) && win32.isAbsolute(text) && !existsSync(text);
    const found = isLost ? movedPath(text, directoriesFor(path)) : undefined;
    if (found !== undefined) moved.set(text, found);
    return found ?? text;
  });
}

/**
 * Makes the plan's input paths absolute, in the first of its directories that has the file.
 * A missing file is left for its reader to report, so a plan can be checked without its data.
 */
export function resolveInputPaths(
  plan: Plan,
  directoriesFor: (key: KeyPath) => string[],
  schema = planSchema,
): Plan {
  return mapTexts(schema, plan, (input) => {
    const { text, mark, path } = input;
    if (!isLocalInput(input)) return text;
    const candidates = directoriesFor(path).map((directory) => absolutePath(text, directory));
    const ifMissing = mark === "tokenizer_path" && couldBeHubName(text) ? text : candidates[0];
    return candidates.find((candidate) => existsSync(candidate)) ?? ifMissing;
  });
}

export function resolveOutputPaths(plan: Plan, directory: string, schema = planSchema): Plan {
  return mapTexts(
    schema,
    plan,
    ({ text, mark }) => mark === "output_path" ? absolutePath(text, directory) : text,
  );
}

/** Every local file or folder that a loaded plan asks to have read. */
export function inputPathsOf(plan: Plan, schema = planSchema): MarkedText[] {
  return textsOf(schema, plan).filter(isLocalInput)
    .filter(({ mark, text }) => mark !== "tokenizer_path" || isAbsolute(text));
}

/** A path as the user typed it on the command line, made absolute. */
export function userPath(path: string): string {
  return absolutePath(path, userDirectory());
}
