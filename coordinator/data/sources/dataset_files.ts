import { basename } from "node:path";
import { fileError, statOrNull } from "../../io/files.ts";
import type { HubOptions } from "../hub/settings.ts";
import { readRecords, type RecordOptions } from "../records/records.ts";
import type { SourceRecord } from "../records/source_record.ts";
import {
  type DataFile,
  type DatasetFiles,
  type DatasetSource,
  localFile,
  refuseChoice,
} from "./data_file.ts";
import { folderFiles } from "./folder_files.ts";
import { hubFiles } from "./hub_files.ts";

/** The files that a path, a subset and a split stand for. */
export async function datasetFiles(
  source: DatasetSource,
  options: HubOptions,
): Promise<DatasetFiles> {
  const { path } = source;
  if (path.startsWith("hf://")) return await hubFiles(source, options);
  const entry = await statOrNull(path);
  if (entry?.isDirectory) return await folderFiles(source);
  if (entry) refuseChoice(source);
  else if (!/\.[a-z]\w*$/i.test(path)) {
    const hub = "For a dataset on the Hub, write hf://datasets/ORG/NAME.";
    throw fileError(path, null, `no such file or folder. ${hub}`);
  }
  return { name: path, files: [localFile(path, basename(path))] };
}

/** The files' records in order. Each file is fetched when reading gets to it. */
export async function* fileRecords(
  files: readonly DataFile[],
  options: RecordOptions,
): AsyncGenerator<{ name: string; records: SourceRecord[] }> {
  for (const { name, fetch } of files) {
    for await (const records of readRecords(await fetch(), options)) yield { name, records };
  }
}
