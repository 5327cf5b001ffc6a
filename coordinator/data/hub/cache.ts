import { dirname, join, relative } from "node:path";
import { InputError } from "../../../shared/errors.ts";
import { printable } from "../../../shared/text.ts";
import { writeToCache } from "../../io/atomic_write.ts";
import { statOrNull } from "../../io/files.ts";
import { shown } from "../records/source_record.ts";

export interface Repository {
  kind: "model" | "dataset";
  /** NAME or ORG/NAME. */
  id: string;
  /** A branch, a tag or a commit. */
  revision: string;
}

export function isCommit(text: string): boolean {
  return /^[0-9a-f]{40}$/.test(text);
}

/** The Hub's own rule. "--" is out because it separates the parts of a cache folder's name. */
export function isRepositoryId(id: string): boolean {
  return /^(\w[\w.-]{0,95}\/)?\w[\w.-]{0,95}$/.test(id) && !/--|\.\./.test(id);
}

/** Throws unless the name, used as a path, stays below the folder it is joined to. */
function checkStaysInside(name: string, what: string): void {
  const unsafe = (part: string): boolean => /^[. ]*$|[\\:\p{Cc}]/u.test(part);
  if (name.length > 250 || !name.isWellFormed() || name.split("/").some(unsafe)) {
    throw new InputError(printable(`${shown(name)} is not a valid ${what} on the Hub.`));
  }
}

/** One repository's folder in the cache that Hugging Face's own libraries use. */
export class RepositoryCache {
  readonly #folder: string;
  readonly #revision: string;

  constructor(root: string, { kind, id, revision }: Repository, files: readonly string[]) {
    if (!isRepositoryId(id)) {
      throw new InputError(printable(`${shown(id)} is not a Hub repository id such as ORG/NAME.`));
    }
    checkStaysInside(revision, "revision");
    for (const file of files) checkStaysInside(file, "file name");
    this.#folder = join(root, `${kind}s--${id.replace("/", "--")}`);
    this.#revision = revision;
  }

  /** The commit that the revision last stood for. */
  async commit(): Promise<string | null> {
    if (isCommit(this.#revision)) return this.#revision;
    const text = await Deno.readTextFile(join(this.#folder, "refs", this.#revision))
      .catch((): string => "");
    return isCommit(text.trim()) ? text.trim() : null;
  }

  async setCommit(commit: string): Promise<void> {
    if (await this.commit() === commit) return;
    await writeToCache(join(this.#folder, "refs", this.#revision), commit);
  }

  /** The folder with those files of the revision that have been downloaded, if it is known. */
  async snapshot(): Promise<string | null> {
    const commit = await this.commit();
    const folder = commit && join(this.#folder, "snapshots", commit);
    return folder && await statOrNull(folder) ? folder : null;
  }

  /** Where the revision's list of files is kept. Hugging Face's libraries pass over the folder. */
  get listingPath(): string {
    return join(this.#folder, ".listings", `${encodeURIComponent(this.#revision)}.json`);
  }

  /** The file's path; null if the repository is known not to have it; undefined if unknown. */
  async find(commit: string, file: string): Promise<string | null | undefined> {
    const path = join(this.#folder, "snapshots", commit, file);
    if (await statOrNull(path)) return path;
    return await statOrNull(join(this.#folder, ".no_exist", commit, file)) ? null : undefined;
  }

  async markAbsent(commit: string, file: string): Promise<void> {
    // Only saves a request later, so a read-only cache may go without.
    await writeToCache(join(this.#folder, ".no_exist", commit, file), "").catch((): void => {});
  }

  /** Stores a file, calling `content` only if no other commit has the same `etag`. */
  async store(
    commit: string,
    file: string,
    etag: string,
    content: () => AsyncIterable<Uint8Array>,
  ): Promise<string> {
    const path = join(this.#folder, "snapshots", commit, file);
    const write = (to: string): Promise<void> => Deno.writeFile(to, ReadableStream.from(content()));
    if (!/^[0-9a-f]{40,64}$/.test(etag)) {
      await writeToCache(path, write);
      return path;
    }
    const blob = join(this.#folder, "blobs", etag);
    if (!await statOrNull(blob)) await writeToCache(blob, write);
    await writeToCache(path, (temporary) =>
      // Windows and some network drives have no symbolic links.
      Deno.symlink(relative(dirname(path), blob), temporary)
        .catch(() => Deno.copyFile(blob, temporary)));
    return path;
  }
}
