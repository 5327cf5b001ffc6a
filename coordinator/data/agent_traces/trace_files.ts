import { join } from "node:path";
import { InputError } from "../../../shared/errors.ts";
import type { CommonTraceKeys } from "../../../shared/plan/agent_traces/common_keys.ts";
import { filesIn, inOrder } from "../../io/folder.ts";
import { fileError, statOrNull } from "../../io/files.ts";
import type { HubOptions } from "../hub/settings.ts";
import { formatOfName } from "../records/records.ts";
import { listed } from "../records/source_record.ts";
import { type DataFile, type DatasetFiles, localFile } from "../sources/data_file.ts";
import { isBesideData } from "../sources/dataset_layout.ts";
import { hubFiles } from "../sources/hub_files.ts";

const HUB_KEYS = { subset: "hf_dataset_path.name", split: "hf_dataset_path.split" };

async function requireFile(path: string): Promise<DataFile> {
  const entry = await statOrNull(path);
  if (!entry) throw fileError(path, null, "no such file.");
  if (entry.isDirectory) throw fileError(path, null, "is a folder: name it in trace_directory.");
  return localFile(path);
}

/** The folder's own traces, or those of its subfolders if it has none. */
async function folderTraces(folder: string): Promise<DatasetFiles> {
  const entry = await statOrNull(folder);
  if (!entry) throw fileError(folder, null, "no such folder.");
  if (!entry.isDirectory) throw fileError(folder, null, "is a file: list it in trace_files.");
  const isTrace = (name: string): boolean =>
    ["json", "jsonl", "parquet"].includes(formatOfName(name) ?? "") && !isBesideData(name);
  const own = await filesIn(folder, false);
  const all = own.some(isTrace) ? own : await filesIn(folder, true);
  const files = inOrder(all.filter(isTrace)).map((name) => localFile(join(folder, name)));
  if (files.length > 0) return { name: folder, files };
  const found = listed(inOrder(all));
  throw fileError(folder, null, `has no .json, .jsonl or .parquet file (found: ${found}).`);
}

/**
 * The files that hold a plan's traces, each named as a message should name it. A dataset
 * on the Hub that has the file `usual` is read from that, unless the plan chooses a part of it.
 */
export async function traceFiles(
  keys: CommonTraceKeys,
  hub: HubOptions,
  usual?: string,
): Promise<DatasetFiles> {
  const { trace_files: paths, trace_directory: folder, hf_dataset_path: dataset } = keys;
  if (folder !== undefined) return await folderTraces(folder);
  if (paths) {
    const files: DataFile[] = [];
    for (const path of paths) {
      files.push(
        ...path.startsWith("hf://") ? await onHub({ path }, hub) : [await requireFile(path)],
      );
    }
    return { name: paths.length === 1 ? paths[0]! : `${paths[0]} and others`, files };
  }
  const { path: id, revision, name: subset, split, data_files: patterns } =
    typeof dataset === "string" ? { path: dataset } : dataset!;
  const path = `hf://datasets/${id}${revision ? `@${revision.replaceAll("/", "%2F")}` : ""}`;
  const files = patterns === undefined ? undefined : [patterns].flat();
  if (usual !== undefined && (subset ?? split ?? files) === undefined) {
    try {
      return { name: path, files: await onHub({ path: `${path}/${usual}` }, hub) };
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
    }
  }
  return { name: path, files: await onHub({ path, subset, split, files, keys: HUB_KEYS }, hub) };
}

async function onHub(...[source, hub]: Parameters<typeof hubFiles>): Promise<DataFile[]> {
  const { files } = await hubFiles(source, hub);
  const nameOf = (name: string): string =>
    source.path.endsWith(`/${name}`) ? source.path : `${source.path}/${name}`;
  return files.map(({ name, fetch }) => ({ name: nameOf(name), fetch }));
}
