import { cp, readdir } from "node:fs/promises";
import type { Command } from "commander";
import { EXIT, InputError, messageOf } from "../../../shared/errors.ts";
import { printable } from "../../../shared/text.ts";
import { userPath } from "../../plan/paths.ts";
import type { Subcommand } from "../subcommand.ts";

const EXAMPLES = new URL("../../../examples", import.meta.url);

export const examplesCommand: Subcommand = {
  name: "examples",
  description: "copy the example plans and their data into a folder, keeping any file that exists",
  declare: (command) => command.argument("[DIR]", "where to put them", "examples"),

  async act(command: Command): Promise<number> {
    const folder = userPath(command.processedArgs[0]);
    try {
      await cp(EXAMPLES, folder, { recursive: true, force: false });
    } catch (error) {
      throw new InputError(`Cannot copy the examples to ${folder}: ${messageOf(error)}`);
    }
    const plans = (await readdir(EXAMPLES)).filter((name) => name.endsWith(".yaml"));
    console.log(`${plans.length} example plans are in ${printable(folder)}`);
    return EXIT.ok;
  },
};
