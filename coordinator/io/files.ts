// Looks at users' files without reading them, and words their faults.
import { InputError, messageOf } from "../../shared/errors.ts";
import { printable } from "../../shared/text.ts";
import { FileChanged, requireSteady, snapshotOf } from "./steady_file.ts";

/** A fault in a user's file, as "PATH:LINE: problem". */
export function fileError(path: string, line: number | null, problem: string): InputError {
  return new InputError(printable(`${path}${line === null ? "" : `:${line}`}: ${problem}`));
}

export function readError(path: string, error: unknown): InputError {
  if (error instanceof Deno.errors.NotFound) return fileError(path, null, "no such file.");
  if (error instanceof FileChanged) return fileError(path, null, error.message);
  if (error instanceof Deno.errors.IsADirectory) {
    return fileError(path, null, "is a folder; name a file in it.");
  }
  return fileError(path, null, `cannot be read: ${messageOf(error)}`);
}

/** What is at a path, or null if nothing is. */
export async function statOrNull(path: string): Promise<Deno.FileInfo | null> {
  try {
    return await Deno.stat(path);
  } catch (error) {
    if (error instanceof Deno.errors.PermissionDenied) throw readError(path, error);
    return null;
  }
}

/** Whether a path is a pipe or a device, which can be read only once. */
export async function isPipe(path: string): Promise<boolean> {
  const entry = await statOrNull(path);
  return entry !== null && !entry.isFile && !entry.isDirectory;
}

/** For a file that is opened later, or again. The result throws if it has changed since this call. */
export async function rememberFile(path: string): Promise<() => Promise<void>> {
  async function withFile<Result>(use: (file: Deno.FsFile) => Result): Promise<Result> {
    try {
      using file = await Deno.open(path);
      return use(file);
    } catch (error) {
      throw readError(path, error);
    }
  }
  if (!(await statOrNull(path))?.isFile) return () => Promise.resolve();
  const seen = await withFile(snapshotOf);
  return async () => void await withFile((file) => requireSteady(file, seen));
}
