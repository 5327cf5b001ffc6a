import type { Command } from "commander";
import { repeatable } from "../../shared/process/command_line.ts";
import type { Subcommand } from "./subcommand.ts";

export const compareCommand: Subcommand = {
  name: "compare",
  description: "show how runs or experiments differ from the first, beyond sampling noise",
  declare: (command) =>
    command
      .argument("<DIR_A>", "the baseline: a report's folder, or an experiment's")
      .argument("<DIR_B...>", "one or more to judge")
      .option(
        "--max-regression <PERCENT>",
        "exit 3 if a figure got worse by more; repeatable, and ttft.p99=20 limits one figure",
        repeatable,
      )
      .option("--strict", "exit 4 if the runs are not enough to rule out a regression")
      .option("--html <FILE>", "write a page")
      .option("--markdown <FILE>", "write Markdown, as for a pull request")
      .option("--junit <FILE>", "write JUnit XML, for a CI system")
      .option("--json", "print JSON"),

  async act(command: Command): Promise<number> {
    // Deno would read the statistics library at every start if the path were a literal.
    const { compareAndShow }: typeof import("./compare_and_show.ts") = await import(
      import.meta.resolve("./compare_and_show.ts")
    );
    return await compareAndShow(command.args, command.opts());
  },
};
