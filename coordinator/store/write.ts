import { messageOf, RunError } from "../../shared/errors.ts";
import { commandFor } from "../../shared/process/command_line.ts";
import { printable } from "../../shared/text.ts";
import { DERIVED_FILES } from "../formats/registry.ts";
import { SUMMARY_MARK, SUMMARY_NAME } from "../formats/report_file.ts";
import { writeAtomically } from "../io/atomic_write.ts";
import type { Report } from "../report/schema.ts";

/** JSON that is indented for people, and ends in the long `lists`, with a line for each entry. */
export function jsonWithLists(
  head: object,
  lists: Readonly<Record<string, readonly unknown[]>>,
): string {
  const tail = Object.entries(lists).map(([key, items]) =>
    `,\n "${key}": [${items.map((item) => `\n${JSON.stringify(item)}`).join(",")}\n ]`
  );
  return `${JSON.stringify(head, null, 1).slice(0, -"\n}".length)}${tail.join("")}\n}\n`;
}

export function writeError(path: string, error: unknown): RunError {
  return new RunError(printable(`Could not write ${path}: ${messageOf(error)}`));
}

/** Returns the text written. */
export async function writeReport(path: string, report: Report): Promise<string> {
  try {
    const { agents, timeline, ...rest } = report;
    const text = jsonWithLists(rest, { agents, timeline });
    await writeAtomically(path, text);
    return text;
  } catch (error) {
    throw writeError(path, error);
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
