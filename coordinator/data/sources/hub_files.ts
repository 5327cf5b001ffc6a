import { InputError } from "../../../shared/errors.ts";
import { printable } from "../../../shared/text.ts";
import { inOrder } from "../../io/folder.ts";
import { fileError } from "../../io/files.ts";
import { type Repository, RepositoryCache } from "../hub/cache.ts";
import { fetchSnapshot } from "../hub/hub.ts";
import { CONVERTED, type FoundListing, listFiles } from "../hub/listing.ts";
import { HubError } from "../hub/refusal.ts";
import { cacheRoot, type HubOptions, isOffline } from "../hub/settings.ts";
import { formatOfName } from "../records/records.ts";
import { listed } from "../records/source_record.ts";
import {
  type DataFile,
  type DatasetFiles,
  type DatasetSource,
  localFile,
  READABLE,
  refuseChoice,
} from "./data_file.ts";
import { choose, convertedSubsets, matching, subsetsOf } from "./dataset_layout.ts";
import { repositoryFiles } from "./folder_files.ts";

/** The revisions of pull requests and conversions hold slashes. Any other spells them %2F. */
const HUB_PATH =
  /^hf:\/\/datasets\/((?:[^/@]+\/)?[^/@]+)(?:@(refs\/(?:pr\/\d+|convert\/\w+)|[^/]+))?(?:\/(.*))?$/;

/** One dataset on the Hub, as a plan names it. */
class HubDataset {
  constructor(
    readonly source: DatasetSource,
    readonly repository: Repository,
    readonly options: HubOptions,
  ) {}

  /** The local path of a file, or null if the repository does not have it. */
  async fetch(file: string, revision = this.repository.revision): Promise<string | null> {
    const { paths } = await fetchSnapshot({ ...this.repository, revision }, [file], this.options);
    return paths.get(file) ?? null;
  }

  async matchingFiles(patterns: readonly string[]): Promise<DatasetFiles> {
    const listing = await listFiles(this.repository, this.options);
    const { path } = this.source;
    const names = matching(listing.files, patterns);
    if (names.length > 0) return { name: path, files: this.#shards(names, listing) };
    const has = listed(inOrder(listing.files.filter(formatOfName)));
    throw fileError(
      path,
      null,
      `no data file matches ${listed(patterns)}. The dataset has ${has}.`,
    );
  }

  /** The dataset's own files, which are whole and current, or else the Hub's Parquet copy. */
  async chosenFiles(): Promise<DatasetFiles> {
    const { revision } = this.repository;
    if (revision === CONVERTED) return await this.#converted();
    const listing = await this.#listing(revision);
    const own = listing instanceof Error ? listing : await this.#own(listing);
    if (!(own instanceof Error)) return own;
    const mayPass = own instanceof HubError && own.setback !== null;
    // The copy follows the main branch, so it cannot stand in for another revision.
    const copy = revision === "main" && !mayPass ? await this.#listing(CONVERTED) : own;
    if (!(copy instanceof Error) && copy.files.length > 0) return await this.#converted(copy);
    const cache = new RepositoryCache(cacheRoot(this.options), this.repository, []);
    const folder = listing instanceof Error && await cache.snapshot();
    if (!folder) throw own;
    // Another program downloaded these, and left no list by which to tell whether they are all.
    const name = `${this.source.path}, as far as it is in the cache`;
    return await repositoryFiles({ ...this.source, path: folder }, name);
  }

  /**
   * Returns the error, instead of throwing it, if the Parquet copy or the cache may still have the
   * files.
   */
  async #listing(revision: string): Promise<FoundListing | InputError> {
    try {
      return await listFiles({ ...this.repository, revision }, this.options);
    } catch (error) {
      if (error instanceof HubError || (error instanceof InputError && isOffline(this.options))) {
        return error;
      }
      throw error;
    }
  }

  async #own(listing: FoundListing): Promise<DatasetFiles | InputError> {
    const { files, revision } = listing;
    const { path } = this.source;
    const script = `${this.repository.id.split("/").at(-1)}.py`;
    const card = files.includes("README.md") ? await this.fetch("README.md", revision) : null;
    const subsets = await subsetsOf(files, card);
    // Only the script knows what the other files mean, and it is never run.
    const isScripted = files.includes(script) && !subsets.some(({ isDeclared }) => isDeclared);
    const chosen = isScripted ? null : choose(path, subsets, this.source);
    if (chosen) return this.#named(chosen.part, this.#shards(chosen.files, listing));
    const problem = isScripted
      ? `is built by ${script}, which is never run`
      : `has no ${READABLE} with these rows`;
    return fileError(
      path,
      null,
      `${problem}, and the Hub has no Parquet copy of this revision. Add a file's name to the ` +
        `path, or download and convert one. Its files are ${listed(inOrder(files))}.`,
    );
  }

  async #converted(known?: FoundListing): Promise<DatasetFiles> {
    const listing = known ?? await listFiles(this.repository, this.options);
    const { path } = this.source;
    const chosen = choose(path, convertedSubsets(listing.files), this.source);
    if (!chosen) {
      throw fileError(path, null, "has no Parquet copy on the Hub. Remove the revision.");
    }
    const part = `${chosen.part}, from the Hub's Parquet copy, which may end at 5 GB`;
    return this.#named(part, this.#shards(chosen.files, listing));
  }

  #named(part: string, files: DataFile[]): DatasetFiles {
    return { name: `${this.source.path} (${printable(part)})`, files };
  }

  #shards(names: readonly string[], listing: FoundListing): DataFile[] {
    const { revision } = listing;
    const fetch = async (name: string): Promise<string> => {
      // A copy that ends early is listed under its split, but kept under another name.
      const local = await this.fetch(name, revision) ??
        (revision === CONVERTED && await this.fetch(name.replace("/", "/partial-"), revision));
      if (!local) {
        throw fileError(this.source.path, null, `the Hub lists ${name}, but does not have it.`);
      }
      if (name === names[0]) await listing.keep();
      return local;
    };
    return names.map((name) => ({ name, fetch: () => fetch(name) }));
  }
}

/** The files of an `hf://` path. */
export async function hubFiles(source: DatasetSource, options: HubOptions): Promise<DatasetFiles> {
  const { path } = source;
  const [, id, revision = "main", inside] = HUB_PATH.exec(path) ?? [];
  if (!id) throw new InputError(printable(`data.path is ${path}; write hf://datasets/ORG/NAME.`));
  const dataset = new HubDataset(
    source,
    { kind: "dataset", id, revision: revision.replace(/%2f/gi, "/") },
    options,
  );
  if (!inside) {
    return await (source.files ? dataset.matchingFiles(source.files) : dataset.chosenFiles());
  }
  refuseChoice(source);
  const isPattern = /[*?]|\/$/.test(inside);
  const local = isPattern ? null : await dataset.fetch(inside);
  if (local) return { name: path, files: [localFile(local, inside)] };
  if (isPattern || formatOfName(inside) === undefined) return await dataset.matchingFiles([inside]);
  throw fileError(path, null, `${id} has no such file. Its Hub page lists them under "Files".`);
}
