import { existsSync } from "node:fs";
import { writeAtomically } from "../io/atomic_write.ts";

/** Keeps files that grow during a run open, so that their content outlives their folder. */
export class HeldFiles {
  readonly #files = new Map<string, Deno.FsFile>();

  hold(name: string, path: string): void {
    if (this.#files.has(name)) return;
    try {
      this.#files.set(name, Deno.openSync(path));
    } catch {
      // It has not been made yet, and its writer tells if it cannot be.
    }
  }

  /** Writes those that are missing again, and returns their names. */
  async restore(pathOf: (name: string) => string): Promise<string[]> {
    const missing = [...this.#files].filter(([name]) => !existsSync(pathOf(name)));
    for (const [name, file] of missing) {
      // Reading it as a stream closes it.
      this.#files.delete(name);
      await writeAtomically(pathOf(name), (draft) => Deno.writeFile(draft, file.readable));
    }
    return missing.map(([name]) => name);
  }

  close(): void {
    for (const file of this.#files.values()) file.close();
    this.#files.clear();
  }
}
