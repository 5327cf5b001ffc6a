import { join } from "node:path";
import { printable } from "../../../shared/text.ts";
import { filesIn, inOrder } from "../../io/folder.ts";
import { isParquet } from "../../io/parquet_signature.ts";
import { fileError, rememberFile } from "../../io/files.ts";
import { formatOfName } from "../records/records.ts";
import { listed } from "../records/source_record.ts";
import { type DataFile, type DatasetFiles, type DatasetSource, READABLE } from "./data_file.ts";
import { choose, isBesideData, matching, subsetsOf } from "./dataset_layout.ts";

/** Hive names its shards without an ending. Spark's `_metadata` is Parquet too, but has no rows. */
async function dataAmong(folder: string, names: readonly string[]): Promise<string[]> {
  const data: string[] = [];
  for (const name of inOrder(names.filter((name) => !isBesideData(name)))) {
    const isData = formatOfName(name) !== undefined ||
      (!name.startsWith("_") && await isParquet(join(folder, name)));
    if (isData) data.push(name);
  }
  return data;
}

/** A run may take hours to get to a file, which must then still be the one that it began with. */
async function filesOf(folder: string, names: readonly string[]): Promise<DataFile[]> {
  const files: DataFile[] = [];
  for (const name of names) {
    const path = join(folder, name);
    const requireSame = await rememberFile(path);
    files.push({ name, fetch: () => requireSame().then(() => path) });
  }
  return files;
}

/** A folder and its subfolders, read as a repository of the Hub. `name` stands for it in messages. */
export async function repositoryFiles(source: DatasetSource, name: string): Promise<DatasetFiles> {
  const { path: folder, files: patterns } = source;
  const all = await filesIn(folder, true);
  if (patterns) {
    const matched = matching(all, patterns);
    if (matched.length > 0) return { name, files: await filesOf(folder, matched) };
    throw fileError(name, null, `no data file matches ${listed(patterns)}.`);
  }
  const card = all.includes("README.md") ? join(folder, "README.md") : null;
  const chosen = choose(name, await subsetsOf(all, card), source);
  if (chosen) {
    return {
      name: `${name} (${printable(chosen.part)})`,
      files: await filesOf(folder, chosen.files),
    };
  }
  // Opening one of these fails with the way to convert it.
  const foreign = all.filter((file) => /\.(arrow|xlsx)$/i.test(file));
  if (foreign.length > 0) return { name, files: await filesOf(folder, inOrder(foreign)) };
  throw fileError(
    name,
    null,
    `this folder has no ${READABLE} with data (found: ${listed(inOrder(all))}). ` +
      "Name a file in data.path.",
  );
}

/** A folder's own data files, unless it has none or a part of it is asked for. */
export async function folderFiles(source: DatasetSource): Promise<DatasetFiles> {
  const { path, subset, split, files } = source;
  const isWhole = (subset ?? split ?? files) === undefined;
  const own = isWhole ? await dataAmong(path, await filesIn(path, false)) : [];
  if (own.length === 0) return await repositoryFiles(source, path);
  return { name: path, files: await filesOf(path, own) };
}
