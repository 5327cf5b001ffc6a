import { join } from "node:path";
import { fileError, readError } from "./files.ts";

const MAX_ENTRIES = 200_000;

/**
 * The files in a folder, and with `deep` in its subfolders, as paths from it with "/". Hidden ones
 * are left out, and links to folders are not followed.
 */
export async function filesIn(folder: string, deep: boolean): Promise<string[]> {
  const files: string[] = [];
  const prefixes = [""];
  for (const prefix of prefixes) {
    const path = join(folder, prefix);
    const entries = await Array.fromAsync(Deno.readDir(path)).catch((error: unknown): never => {
      throw readError(path, error);
    });
    for (const { name, isDirectory } of entries) {
      if (name.startsWith(".")) continue;
      if (!isDirectory) files.push(prefix + name);
      else if (deep) prefixes.push(`${prefix}${name}/`);
    }
    if (deep && files.length + prefixes.length > MAX_ENTRIES) {
      const limit = MAX_ENTRIES.toLocaleString("en-US");
      throw fileError(folder, null, `holds over ${limit} files. Name the subfolder with the data.`);
    }
  }
  return files;
}

/** With `part2` before `part10`. */
export function inOrder(files: readonly string[]): string[] {
  return files.toSorted(new Intl.Collator("en", { numeric: true }).compare);
}
