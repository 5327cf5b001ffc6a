import { fileError } from "../../io/files.ts";
import type { Choice } from "./dataset_layout.ts";

/** Where a dataset's rows are. */
export interface DatasetSource extends Choice {
  /** A file, a folder, or `hf://datasets/ORG/NAME[@REVISION][/FILE, /FOLDER or /PATTERN]`. */
  readonly path: string;
  /** Names or patterns of files in the repository or folder, in place of a subset and split. */
  readonly files?: readonly string[];
}

export interface DataFile {
  /** Its name within the dataset. */
  readonly name: string;
  /** Its path on this machine. A file of the Hub is downloaded by this call, and no sooner. */
  fetch(): Promise<string>;
}

export function localFile(path: string, name: string = path): DataFile {
  return { name, fetch: () => Promise.resolve(path) };
}

export interface DatasetFiles {
  /** The path, with the subset and split that were chosen. */
  readonly name: string;
  /** In reading order, and at least one. */
  readonly files: readonly DataFile[];
}

export const READABLE = ".parquet, .json, .jsonl, .csv, .tsv or .txt file";

/** For a path that names its files itself. */
export function refuseChoice({ path, subset, split, files }: DatasetSource): void {
  if (files) {
    throw fileError(path, null, "names the files to read. Remove data.visionarena.hf_data_files.");
  }
  if ((subset ?? split) === undefined) return;
  const key = subset === undefined ? "split" : "subset";
  const remedy = `Remove data.${key}, or name the whole dataset in data.path.`;
  throw fileError(
    path,
    null,
    `names the files to read, so there is no ${key} to choose. ${remedy}`,
  );
}
