import { join } from "node:path";
import { Command } from "commander";
import { EXIT, InputError, messageOf } from "../../shared/errors.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { exitCodeOf } from "../../shared/process/exit.ts";
import { printable } from "../../shared/text.ts";
import { userPath } from "../plan/paths.ts";
import { buildBundle, SOURCE_ROOT } from "./bundle.ts";

async function filesFor(edge: boolean): Promise<Record<string, string>> {
  if (!edge) return { "agent.js": await buildBundle("agent") };
  return {
    "edge.js": await buildBundle("edge"),
    "deno.json": await Deno.readTextFile(join(SOURCE_ROOT, "deploy", "deno-deploy", "deno.json")),
  };
}

async function write(folder: string, name: string, text: string): Promise<void> {
  const path = join(folder, name);
  try {
    await Deno.mkdir(folder, { recursive: true });
    // A deno.json that is already there is the user's, or holds what `deno deploy` added to ours.
    await Deno.writeTextFile(path, text, { createNew: name === "deno.json" });
    console.log(`Wrote ${printable(path)} (${Math.ceil(new Blob([text]).size / 1000)} kB)`);
  } catch (error) {
    const isKept = name === "deno.json" && error instanceof Deno.errors.AlreadyExists;
    if (!isKept) throw new InputError(`Cannot write ${path}: ${messageOf(error)}`);
    console.log(`Kept ${printable(path)}`);
  }
}

async function main(): Promise<number> {
  const { edge = false, out } = new Command(commandFor("bundle"))
    .description("Writes the agent as one file, agent.js.")
    .option("--edge", "write an app for Deno Deploy instead: edge.js and deno.json")
    .option("--out <DIR>", "the folder to write to (default: dist, or dist/edge)")
    .exitOverride()
    .parse(Deno.args, { from: "user" })
    .opts<{ edge?: boolean; out?: string }>();
  const folder = out === undefined ? join(Deno.cwd(), "dist", edge ? "edge" : "") : userPath(out);
  for (const [name, text] of Object.entries(await filesFor(edge))) await write(folder, name, text);
  return EXIT.ok;
}

Deno.exit(await exitCodeOf(main));
