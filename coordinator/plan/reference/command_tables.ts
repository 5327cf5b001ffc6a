// Read from each program's --help, since the coordinator's code may not import the agent's.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import {
  againstEarlier,
  code,
  namesOf,
  paragraphs,
  type Row,
  table,
  withParts,
} from "./markdown.ts";

const OTHER_PROGRAMS = ["agent", "nats", "simulator", "bundle"];

async function helpOf(...words: string[]): Promise<string> {
  const args = ["task", "--quiet", ...words, "--help"];
  const { stdout } = await promisify(execFile)(Deno.execPath(), args, { cwd: import.meta.dirname });
  return stdout.replace(/deno task (coordinator )?/g, "tokenfleet ");
}

function oneLine(text: string): string {
  return text.trim().replace(/\s+/g, " ").replace(/[<|*]/g, "\\$&");
}

function sentence(text: string): string {
  return oneLine(text).replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
}

/** The terms under one heading of a help text, each with its meaning. */
function entries(help: string, heading: string): [term: string, meaning: string][] {
  const list = new RegExp(`^${heading}:\\n((?: {2}.*\\n?)*)`, "m").exec(help)?.[1] ?? "";
  return [...list.matchAll(/^ {2}(\S.*?) {2,}(.*(?:\n {3}.*)*)/gm)]
    .map(([, term, meaning]) => [term!, meaning!]);
}

function rowsOf(help: string): Row[] {
  return [...entries(help, "Arguments"), ...entries(help, "Options")]
    .filter(([term]) => !/--(help|version)$/.test(term))
    .map((
      [term, meaning],
    ) => [
      code(term.replace(/<(.*)>/, (_, value: string) => value.toUpperCase())),
      oneLine(meaning),
    ]);
}

/** A command that shares most of the flags of `run` names the few that it lacks. */
function sharedWithRun(rows: Row[], repeated: Row[], ofRun: Row[]): string {
  if (repeated.length === 0) return "";
  if (repeated.length < ofRun.length / 2) {
    return `It takes ${namesOf(repeated)} as [\`run\`](#run) does.`;
  }
  const lacking = ofRun.filter(([term]) => !rows.some(([other]) => other === term));
  const exceptions = lacking.length > 0 ? `, except ${namesOf(lacking)}` : "";
  return `It takes the plan and the flags of [\`run\`](#run)${exceptions}.`;
}

function sectionOf(name: string, help: string, ofRun: Row[]): string {
  const [usage = "", purpose = ""] = help.split("\n\n");
  const rows = rowsOf(help);
  const { repeated, own } = againstEarlier(rows, ofRun);
  return paragraphs(
    `### ${name}`,
    code(usage.replace("Usage: ", "")),
    `${sentence(purpose)} ${sharedWithRun(rows, repeated, ofRun)}`.trim(),
    table(["Argument or flag", "Meaning"], own),
  );
}

/** Rewrites the marked part of the page of commands. */
export async function withCurrentCommands(page: string): Promise<string> {
  const subcommands = entries(await helpOf("coordinator"), "Commands")
    .map(([usage]) => usage.split(" ")[0]!).filter((name) => name !== "help");
  const names = [...subcommands, ...OTHER_PROGRAMS];
  const helps = await Promise.all(
    names.map((name) => subcommands.includes(name) ? helpOf("coordinator", name) : helpOf(name)),
  );
  const ofRun = rowsOf(helps[names.indexOf("run")]!);
  const sections = names.map((name, at) =>
    sectionOf(name, helps[at]!, name === "run" ? [] : ofRun)
  );
  return withParts(page, { commands: paragraphs(...sections) });
}
