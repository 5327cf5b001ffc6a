import type { Command } from "commander";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { RunError } from "../../../shared/errors.ts";
import { userDirectory } from "../../plan/paths.ts";

export function addBeforeEachFlag(command: Command, remark: string = ""): Command {
  const help = `a shell command to run before each run, such as one that empties a cache${remark}`;
  return command.option("--before-each <COMMAND>", help);
}

/**
 * What the command is told goes in variables, so that no text of a plan becomes part of it. A
 * server that it leaves running is not waited for.
 */
export async function runBeforeEach(
  command: Command,
  variables: Record<string, string>,
  signal: AbortSignal,
): Promise<void> {
  const line: string | undefined = command.getOptionValue("beforeEach");
  if (!line) return;
  const options = { cwd: userDirectory(), env: { ...process.env, ...variables }, signal };
  // Standard output is kept for the results.
  const child = spawn(line, { ...options, shell: true, stdio: ["ignore", 2, 2] });
  const [code, killedBy] = await once(child, "exit");
  if (code === 0) return;
  const ending = code === null ? `was ended by ${killedBy}` : `exited with ${code}`;
  throw new RunError(`The command of --before-each ${ending}, so no load was sent.`);
}
