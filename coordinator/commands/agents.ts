import process from "node:process";
import type { Command } from "commander";
import { EXIT, InputError, RunError } from "../../shared/errors.ts";
import { agentsAt } from "../fleet/agents_at.ts";
import { table } from "../terminal/layout.ts";
import { screenOf } from "../terminal/progress.ts";
import { addBrokerFlag, brokerOf } from "./flags/broker.ts";
import type { Subcommand } from "./subcommand.ts";

export const agentsCommand: Subcommand = {
  name: "agents",
  description: "list the agents at a broker",
  declare: (command) => addBrokerFlag(command).option("--json", "print JSON"),

  async act(command: Command): Promise<number> {
    const broker = await brokerOf(command);
    if (broker === null) {
      throw new InputError("Name the broker with --nats or TOKENFLEET_NATS_URL.");
    }
    const agents = await agentsAt(broker, console.error);
    if (command.getOptionValue("json")) console.log(JSON.stringify(agents, null, 2));
    else if (agents.length > 0) {
      const rows = agents.map(({ id, region, weight, version, state }) => (
        { cells: [id, region ?? "", String(weight ?? ""), version ?? "", state] }
      ));
      const headings = ["Agent", "Region", "Weight", "Version", "State"];
      console.log(table(screenOf(process.stdout), headings, rows).join("\n"));
    }
    if (agents.length === 0) throw new RunError(`No agent answered at ${broker.url}.`);
    return EXIT.ok;
  },
};
