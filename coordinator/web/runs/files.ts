import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";

export interface RunFile {
  readonly name: string;
  readonly bytes: number;
}

/** A folder's own files by name, without hidden ones and links. A folder that is gone has none. */
export async function filesIn(folder: string): Promise<RunFile[]> {
  const names = await readdir(folder).catch((): string[] => []);
  const found = await Promise.all(
    names.filter((name) => !name.startsWith(".")).sort().map(async (name) => {
      const info = await lstat(join(folder, name)).catch((): null => null);
      return info?.isFile() ? [{ name, bytes: info.size }] : [];
    }),
  );
  return found.flat();
}
