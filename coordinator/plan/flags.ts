import { type Command, Option } from "commander";
import type { Environment } from "../../shared/environment.ts";
import { InputError } from "../../shared/errors.ts";
import { commandFor, repeatable } from "../../shared/process/command_line.ts";
import { flagError, type Override } from "./draft.ts";
import { apiOfBatch } from "../data/datasets/batch_routes.ts";
import { type OpenPlan, openPlan } from "./load.ts";
import { userDirectory, userPath } from "./paths.ts";
import { nearest } from "./problems.ts";
import { keysBelow, pathOf, PLAN_SHAPE, shapeAt } from "./shape.ts";
import { SHORT_FLAGS } from "./short_flags.ts";

const HELP = `
Any key of the plan is also a flag, with a YAML or JSON value:
  --api.streaming false   --load.stages.0.rate=20   --load.stages '[{rate: 5, duration: 60}]'`;

/** A command's first argument, if it has this name, stands for `--replay`. */
export const LOG_ARGUMENT = "LOG";

/** Gives a command the PLAN argument, `-c`, the short flags and dotted overrides. */
export function addPlanFlags(command: Command): Command {
  command
    .argument("[PLAN]", "a plan in YAML or JSON; flags override it")
    .option("-c, --config_file <PLAN>", "the plan, given as inference-perf takes it");
  for (const [flag, { takes, help }] of Object.entries(SHORT_FLAGS)) {
    const option = new Option(takes ? `${flag} <${takes}>` : flag, help);
    command.addOption(flag === "--threshold" ? option.argParser(repeatable) : option);
  }
  // Dotted flags are too many to declare, so they arrive among the arguments.
  return command.allowUnknownOption().allowExcessArguments().addHelpText("after", HELP);
}

/** Flags of `vllm bench serve` whose names are too far from ours for `nearest` to find. */
const VLLM_FLAGS: Record<string, string> = {
  "--base-url": "--url",
  "--host": "--url",
  "--port": "--url",
  "--num-prompts": "--requests",
  "--request-rate": "--rate, with --load.type poisson for random arrivals",
  "--random-input-len": "--input-tokens",
  "--random-output-len": "--output-tokens",
  "--dataset-name": "--data.type",
  "--dataset-path": "--dataset",
  "--result-dir": "--out",
};

function unknownFlag(flag: string, command: Command): InputError {
  if (flag === "--allow-target") {
    return flagError(flag, `is not a flag of a run; give it to \`${commandFor("agent")}\``);
  }
  const ours = VLLM_FLAGS[flag.replaceAll("_", "-")];
  if (ours) return flagError(flag, `is not a flag; use ${ours}`);
  const declared = command.options.flatMap((option) => option.long ?? []);
  const keys = keysBelow(PLAN_SHAPE);
  const home = keys.find((key) => key.endsWith(`.${flag.slice(2).replaceAll("-", "_")}`));
  const singular = declared.find((name) => `${name}s` === flag);
  const near = singular ?? (home && `--${home}`) ?? nearest(flag, declared) ??
    nearest(flag, keys.map((key) => `--${key}`));
  return flagError(flag, `is not a flag; ${near ? `the nearest is ${near}` : "see --help"}`);
}

function splitArguments(command: Command): { files: string[]; overrides: Override[] } {
  const files: string[] = [];
  const overrides: Override[] = [];
  const rest = command.args.filter((word) => word !== "--");
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    if (!word.startsWith("-")) {
      files.push(word);
      continue;
    }
    const [, flag = word, attached] = /^([^=]*)=(.*)$/s.exec(word) ?? [];
    const path = pathOf(flag.slice(2));
    if (!flag.startsWith("--") || !shapeAt(path.slice(0, 1))) throw unknownFlag(flag, command);
    const bare = attached === undefined && (rest[0]?.startsWith("--") ?? true);
    if (bare && shapeAt(path)?.type !== "boolean") throw flagError(flag, "needs a value");
    overrides.push({ flag, value: attached ?? (bare ? "true" : rest.shift()!) });
  }
  if (command.registeredArguments[0]!.name() !== LOG_ARGUMENT) return { files, overrides };
  const [log, ...plans] = files;
  if (log === undefined || command.getOptionValue("replay") !== undefined) {
    throw new InputError(`Name one log, as in \`${commandFor("coordinator")} replay log.jsonl\`.`);
  }
  return { files: plans, overrides: [...overrides, { flag: "--replay", value: log }] };
}

function shortOverrides(command: Command): Override[] {
  return Object.keys(SHORT_FLAGS).flatMap((flag) => {
    const name = new Option(flag).attributeName();
    // A flag that starts with "no-" has a value even when it is not given.
    if (command.getOptionValueSource(name) !== "cli") return [];
    return [command.getOptionValue(name)].flat().map((value) => ({ flag, value: String(value) }));
  });
}

/** The plan that a parsed command asks for. The command must have been through `addPlanFlags`. */
export async function openCommandLine(
  command: Command,
  options: { cwd: string; env: Environment } = {
    cwd: userDirectory(),
    env: Deno.env.get,
  },
): Promise<OpenPlan> {
  const { files, overrides } = splitArguments(command);
  const configFile: string | undefined = command.getOptionValue("config_file");
  if (configFile !== undefined) files.push(configFile);
  if (files.length > 1) {
    const commands = command.parent?.commands.map((other) => other.name()) ?? [];
    const meant = /^[a-z]+$/.test(files[0]!) && nearest(files[0]!, commands);
    const remedy = meant
      ? `Did you mean the command ${meant}? It goes first.`
      : "Put quotes around values with spaces.";
    throw new InputError(`Got ${files.length} arguments, but a run takes one plan. ${remedy}`);
  }
  overrides.push(...shortOverrides(command));
  const apiOfData = command.getOptionValue("offline") ? undefined : apiOfBatch;
  return await openPlan({ file: files[0], overrides }, { ...options, apiOfData });
}

/** The absolute path of the plan file that a parsed command names, if any. */
export function planFileOf(command: Command): string | undefined {
  const file = splitArguments(command).files[0] ?? command.getOptionValue("config_file");
  return file && userPath(file);
}
