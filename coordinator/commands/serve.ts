import { mkdir, realpath, stat } from "node:fs/promises";
import type { Command } from "commander";
import { EXIT, InputError, messageOf } from "../../shared/errors.ts";
import { parseAllowedTargets } from "../../shared/plan/safety/allowed_targets.ts";
import { repeatable } from "../../shared/process/command_line.ts";
import { type ListenAddress, parseListenAddress } from "../../shared/process/monitoring.ts";
import type { StopSignal } from "../../shared/process/signals.ts";
import { userPath } from "../plan/paths.ts";
import { addBrokerFlag, brokerOf } from "./flags/broker.ts";
import { addWebFlag, loadWebServer } from "./flags/web.ts";
import { onStopSignal } from "./stop_signals.ts";
import type { Subcommand } from "./subcommand.ts";

interface Given {
  web?: ListenAddress;
  reports?: string;
  data?: string[];
  allowTarget?: string[];
}

const DEFAULT_PORT = "8089";
/** Even a small machine may try a plan for a few agents. */
const MAX_LOCAL_AGENTS = Math.max(4, navigator.hardwareConcurrency);

function addOrigins(entry: string, earlier: string[] = []): string[] {
  return [...earlier, ...parseAllowedTargets([entry])];
}

async function realFolder(flag: "--reports" | "--data", given: string): Promise<string> {
  const path = userPath(given);
  try {
    if (flag === "--reports") await mkdir(path, { recursive: true });
    if (!(await stat(path)).isDirectory()) throw new Error("it is a file");
    return await realpath(path);
  } catch (error) {
    throw new InputError(`${flag} needs a folder, and ${path} is not one (${messageOf(error)}).`);
  }
}

export const serveCommand: Subcommand = {
  name: "serve",
  description: "serve the console and its HTTP API, to start, watch and compare runs",
  declare: (command) =>
    addWebFlag(addBrokerFlag(command), `where to listen (default ${DEFAULT_PORT})`)
      .option("--reports <DIR>", "holds a folder for each run (default: the current folder)")
      .option(
        "--data <DIR>",
        "a folder that plans may read; repeatable, and relative paths start from the first",
        repeatable,
      )
      .option("--allow-target <ORIGIN>", "an origin that plans may name; repeatable", addOrigins),

  async act(command: Command): Promise<number> {
    const { web, reports = ".", data = [], allowTarget = [] } = command.opts<Given>();
    const broker = await brokerOf(command);
    const limits = {
      data: await Promise.all(data.map((folder) => realFolder("--data", folder))),
      reports: await realFolder("--reports", reports),
      origins: allowTarget,
      maxLocalAgents: broker ? null : MAX_LOCAL_AGENTS,
    };
    const { serveRuns } = await loadWebServer();
    const stopped = new Promise<StopSignal>(onStopSignal);
    await serveRuns(web ?? parseListenAddress(DEFAULT_PORT), { limits, broker }, stopped);
    return EXIT.ok;
  },
};
