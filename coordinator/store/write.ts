import { messageOf, RunError } from "../../shared/errors.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { printable } from "../../shared/text.ts";
import { DERIVED_FILES } from "../formats/registry.ts";
import { SUMMARY_MARK, SUMMARY_NAME } from "../formats/report_file.ts";
import { writeAtomically } from "../io/atomic_write.ts";
import type { Report } from "../report/schema.ts";

/** Indented for people, except the lists of thousands, which get a line for each entry. */
function serialize({ agents, timeline, ...rest }: Report): string {
  const list = (items: readonly unknown[]): string =>
    `[${items.map((item) => `\n${JSON.stringify(item)}`).join(",")}\n ]`;
  const head = JSON.stringify(rest, null, 1).slice(0, -"\n}".length);
  return `${head},\n "agents": ${list(agents)},\n "timeline": ${list(timeline)}\n}\n`;
}

/** Returns the text written. */
export async function writeReport(path: string, report: Report): Promise<string> {
  try {
    const text = serialize(report);
    await writeAtomically(path, text);
    return text;
  } catch (error) {
    throw new RunError(printable(`Could not write ${path}: ${messageOf(error)}`));
  }
}

/** Whether something is at this path that tokenfleet did not write, or that has been added to. */
export function isUsersSummary(path: string): Promise<boolean> {
  return Deno.readTextFile(path).then(
    (text) => !text.trimEnd().endsWith(SUMMARY_MARK),
    (error) => !(error instanceof Deno.errors.NotFound),
  );
}

/** Returns the paths written. One that fails does not cost the others. */
export async function writeDerivedFiles(
  report: Report,
  pathOf: (name: string) => string,
): Promise<string[]> {
  const written: string[] = [];
  const problems: string[] = [];
  for (const derive of DERIVED_FILES) {
    try {
      for (const { name, text } of await derive(report)) {
        if (name === SUMMARY_NAME && await isUsersSummary(pathOf(name))) continue;
        await writeAtomically(pathOf(name), text);
        written.push(pathOf(name));
      }
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  if (problems.length === 0) return written;
  throw new RunError(printable(
    `Some of the report's files could not be written: ${problems.join("; ")}. ` +
      `"${commandFor("coordinator")} report DIR" makes them again from report.json.`,
  ));
}
