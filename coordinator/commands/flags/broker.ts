import { type Command, Option } from "commander";
import {
  BROKER_HELP,
  type BrokerSettings,
  brokerSettings,
} from "../../../shared/bus/broker_settings.ts";
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { repeatable } from "../../../shared/process/command_line.ts";
import type { Warning } from "../../../shared/warning.ts";
import { agentsAtBroker, type Connect, localAgents } from "../../fleet/connection.ts";
import { ignoredKeyWarnings } from "../../plan/ignored_keys.ts";
import { userDirectory, userPath } from "../../plan/paths.ts";
import { agentsOverSsh } from "../../spawn/ssh.ts";
import { parseSshArgs, parseSshHost } from "../../spawn/ssh_hosts.ts";

export function addBrokerFlag(command: Command): Command {
  return command
    .option("--nats <URL>", "use the agents at this broker; without it, agents run in this process")
    .addHelpText("after", `\n${BROKER_HELP}`);
}

/** The flags that `connectOf` reads. */
export function addFleetFlags(command: Command): Command {
  return addBrokerFlag(command)
    .option(
      "--ssh <[REGION=]DESTINATION>",
      "start agents on this host through ssh, one a core; repeatable",
      repeatable,
    )
    .addOption(
      new Option("--ssh-args <ARGS>", 'more arguments for ssh, such as "-p 2222 -i key"')
        .env("TOKENFLEET_SSH_ARGS"),
    );
}

export function brokerOf(command: Command): Promise<BrokerSettings | null> {
  return brokerSettings(command.getOptionValue("nats"), {
    env: Deno.env.get,
    readFile: (path) => Deno.readTextFile(userPath(path)),
  });
}

/** The plan's keys that would have no effect on the fleet that `connectOf` gives, found without it. */
export function ignoredKeysOf(command: Command, plan: Plan): Warning[] {
  const { nats = Deno.env.get("TOKENFLEET_NATS_URL")?.trim(), ssh } = command.opts();
  const takesAll = Boolean(nats) && !ssh && plan.fleet.agents === undefined;
  return ignoredKeyWarnings(plan, { isLocal: !nats && !ssh, takesAll });
}

/** Where the command line says that agents come from. */
export async function connectOf(command: Command): Promise<Connect> {
  const { nats, ssh, sshArgs = "" } = command.opts<
    { nats?: string; ssh?: string[]; sshArgs?: string }
  >();
  if (ssh) {
    if (nats) throw new InputError("--ssh starts a broker of its own, so it takes no --nats.");
    const client = { args: parseSshArgs(sshArgs), cwd: userDirectory() };
    return agentsOverSsh(ssh.map(parseSshHost), client);
  }
  const broker = await brokerOf(command);
  return broker ? agentsAtBroker(broker) : localAgents();
}
