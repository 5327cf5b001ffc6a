// The files of a run that may be downloaded: those of its report, and nothing else in its folder.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { CHECKPOINT_NAME, SUMMARY_NAME } from "../../formats/report_file.ts";
import { reportFilesAmong } from "../../store/own_files.ts";

export interface RunFile {
  readonly name: string;
  readonly bytes: number;
}

async function namesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch((): string[] => []);
  // Without its file of changes, a checkpoint would pass old results off as the latest.
  return reportFilesAmong(names, [SUMMARY_NAME]).filter((name) => !name.endsWith(CHECKPOINT_NAME))
    .sort();
}

/** Null for a link, a folder or a device. */
export async function plainFileAt(path: string): Promise<Deno.FileInfo | null> {
  const info = await Deno.lstat(path).catch((): null => null);
  return info?.isFile ? info : null;
}

export async function filesIn(folder: string): Promise<RunFile[]> {
  const found = await Promise.all((await namesIn(folder)).map(async (name) => {
    const info = await plainFileAt(join(folder, name));
    return info ? [{ name, bytes: info.size }] : [];
  }));
  return found.flat();
}

/** Null unless `filesIn` lists it. */
export async function openRunFile(folder: string, name: string): Promise<Deno.FsFile | null> {
  const path = join(folder, name);
  const listed = (await namesIn(folder)).includes(name) && await plainFileAt(path);
  const file = listed && await Deno.open(path).catch((): null => null);
  if (!listed || !file) return null;
  // A link may have taken the file's place in between.
  if ((await file.stat()).ino === listed.ino) return file;
  file.close();
  return null;
}
