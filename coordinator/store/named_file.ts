// A file that the user asks for by its path, such as with `--junit FILE`.
import { mkdir } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { InputError, messageOf } from "../../shared/errors.ts";
import { printable } from "../../shared/text.ts";
import { writeAtomically } from "../io/atomic_write.ts";
import { statOrNull } from "../io/files.ts";
import { holdsReportFile } from "./own_files.ts";

function refusal(flag: string, path: string, problem: string): InputError {
  return new InputError(printable(`${flag} ${path} ${problem}. Name another file.`));
}

/** Checks the path before the work, and returns what writes the file after it. */
export async function namedFile(
  flag: string,
  path: string,
): Promise<(text: string) => Promise<void>> {
  const found = await statOrNull(path);
  if (found?.isDirectory) throw refusal(flag, path, "is a folder");
  if (found && await holdsReportFile(dirname(path), basename(path))) {
    throw refusal(flag, path, "is part of a report, which is never overwritten");
  }
  const unwritable = (error: unknown): never => {
    throw refusal(flag, path, `cannot be written (${messageOf(error)})`);
  };
  await mkdir(dirname(path), { recursive: true }).catch(unwritable);
  // Renaming a draft would replace a device or a pipe, such as /dev/stdout.
  const write = found && !found.isFile ? Deno.writeTextFile : writeAtomically;
  return (text) => write(path, text).catch(unwritable);
}
