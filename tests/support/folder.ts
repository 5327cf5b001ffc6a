import { dirname, join } from "node:path";

export interface TestFolder extends AsyncDisposable {
  path: string;
  /** Returns the file's path. */
  write(name: string, content: string | Uint8Array): Promise<string>;
}

/** A temporary folder, removed on disposal. */
export async function testFolder(prefix?: string): Promise<TestFolder> {
  const path = await Deno.makeTempDir({ prefix });
  return {
    path,
    async write(name: string, content: string | Uint8Array): Promise<string> {
      const file = join(path, name);
      await Deno.mkdir(dirname(file), { recursive: true });
      await Deno.writeFile(file, new Uint8Array(await new Blob([content.slice()]).arrayBuffer()));
      return file;
    },
    [Symbol.asyncDispose]: (): Promise<void> => Deno.remove(path, { recursive: true }),
  };
}

/** A folder that lasts until the process ends. */
export async function scratchFolder(prefix?: string): Promise<string> {
  const folder = await Deno.makeTempDir({ prefix });
  addEventListener("unload", () => Deno.removeSync(folder, { recursive: true }));
  return folder;
}
