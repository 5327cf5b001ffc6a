import { Command } from "commander";
import { EXIT } from "../shared/errors.ts";
import { commandFor } from "../shared/process/command_line.ts";
import { VERSION } from "../shared/version.ts";
import { agentsCommand } from "./commands/agents.ts";
import { checkCommand } from "./commands/check.ts";
import { compareCommand } from "./commands/compare.ts";
import { examplesCommand } from "./commands/examples/copy.ts";
import { replayCommand } from "./commands/replay.ts";
import { resumeCommand } from "./commands/resume/resume.ts";
import { runCommand } from "./commands/run.ts";
import { serveCommand } from "./commands/serve.ts";
import { reportCommand, uploadCommand } from "./commands/stored.ts";

const SUBCOMMANDS = [
  runCommand,
  checkCommand,
  replayCommand,
  resumeCommand,
  agentsCommand,
  reportCommand,
  compareCommand,
  uploadCommand,
  serveCommand,
  examplesCommand,
];

const OTHER_TASKS = ["demo", "agent", "nats", "simulator", "bundle"] as const;

const EXAMPLES = `
Examples:
  10 requests/s for a minute, each exactly 1,000 tokens in and 100 out:
    ${commandFor("coordinator")} --url http://localhost:8000 --rate 10 --duration 60 \\
        --input-tokens 1000 --output-tokens 100
  32 chats at a time from your own prompts, failing (exit 3) if they are slow:
    ${commandFor("coordinator")} --url http://localhost:8000 --chat --dataset prompts.csv \\
        --concurrency 32 --requests 2000 --threshold "ttft.p99 < 500ms"
  See what a plan would send, then run it on 12 remote agents:
    ${commandFor("coordinator")} check plan.yaml
    ${commandFor("coordinator")} plan.yaml --nats wss://nats.example.com --agents 12
  Replay recorded requests, three times as fast:
    ${commandFor("coordinator")} replay log.jsonl --url http://localhost:8000 --speed 3
  Compare two runs:
    ${commandFor("coordinator")} compare before/ after/ --max-regression 5

\`${commandFor("coordinator")} run --help\` lists the flags of a run.

Other commands, each with its own --help:
  ${OTHER_TASKS.map(commandFor).join(", ")}

Exit codes: 0 done, 1 could not run, 2 bad input, 3 threshold missed or breaker opened,
4 no verdict, 129, 130 or 143 interrupted.`;

/** Carries out a command line, and returns its exit code. */
export async function runCoordinator(args: readonly string[]): Promise<number> {
  let exitCode: number = EXIT.ok;
  const program = new Command(commandFor("coordinator"))
    .description("Load-tests an LLM inference server from a fleet of agents.")
    .version(VERSION)
    .addHelpText("after", EXAMPLES)
    .exitOverride();
  for (const { name, description, declare, act } of SUBCOMMANDS) {
    const command = declare(program.command(name, { isDefault: name === runCommand.name }));
    command.description(description).action(async () => void (exitCode = await act(command)));
  }
  if (args.length === 0) program.help({ error: true });
  await program.parseAsync(args, { from: "user" });
  return exitCode;
}
