// Finds what a folder under --reports holds, without reading it and without following a link.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import {
  changesOf,
  CHECKPOINT_NAME,
  EXPERIMENT_NAME,
  REPORT_NAME,
} from "../../formats/report_file.ts";
import { isLocked, LOCK_NAME } from "../../store/lock.ts";
import { plainFileAt } from "../runs/files.ts";
import { ID_SEPARATOR } from "../runs/shown_experiment.ts";
import { NOTE_NAME } from "./note.ts";

/** One name that is not hidden: never a path. */
const FOLDER_NAME = /^[^./\\:\p{Cc}][^/\\:\p{Cc}]*$/u;
const HEAD_BYTES = 1024;

export interface Place {
  readonly id: string;
  readonly folder: string;
  readonly file: string;
  readonly kind: "run" | "experiment" | "note";
  /** A process holds its lock, and so is still running it. */
  readonly isGoing: boolean;
  readonly modified: number;
  /** Changes whenever what would be read from it does. */
  readonly stamp: string;
}

/** In the order in which they speak for a folder. A report's files may have a prefix. */
function mainFileAmong(names: readonly string[]): string | undefined {
  const endingIn = (ending: string): string | undefined =>
    names.find((name) => name.endsWith(ending));
  return names.find((name) => name === EXPERIMENT_NAME) ?? endingIn(REPORT_NAME) ??
    endingIn(CHECKPOINT_NAME) ?? names.find((name) => name === NOTE_NAME);
}

/** `folder` is known to be a folder, and no link to one. */
export async function placeIn(folder: string, id: string): Promise<Place | null> {
  // Nearly every folder has this file, and one call for each keeps a list of thousands quick.
  const usual = await plainFileAt(join(folder, REPORT_NAME));
  const name = usual ? REPORT_NAME : mainFileAmong(await readdir(folder).catch((): [] => []));
  if (name === undefined) return null;
  const file = join(folder, name);
  const info = usual ?? await plainFileAt(file);
  const isCheckpoint = name.endsWith(CHECKPOINT_NAME);
  const changes = isCheckpoint ? await Deno.lstat(changesOf(file)).catch((): null => null) : null;
  if (info === null || changes?.isFile === false) return null;
  const kind = name === EXPERIMENT_NAME ? "experiment" : name === NOTE_NAME ? "note" : "run";
  const lock = join(
    folder,
    (isCheckpoint ? name.slice(0, -CHECKPOINT_NAME.length) : "") + LOCK_NAME,
  );
  const isGoing = (isCheckpoint || kind === "experiment") && await plainFileAt(lock) !== null &&
    isLocked(lock);
  const modified = info.mtime?.getTime() ?? 0;
  const stamp = [name, modified, info.size, changes?.size, isGoing].join();
  return { id, folder, file, kind, isGoing, modified, stamp };
}

/** A run's id is the name of its folder, after that of its experiment if it is part of one. */
export async function placeOf(reports: string, id: string): Promise<Place | null> {
  const names = id.split(ID_SEPARATOR);
  if (names.length > 2 || !names.every((name) => FOLDER_NAME.test(name))) return null;
  let folder = reports;
  for (const name of names) {
    if (folder !== reports && !await plainFileAt(join(folder, EXPERIMENT_NAME))) return null;
    folder = join(folder, name);
    if (!(await Deno.lstat(folder).catch((): null => null))?.isDirectory) return null;
  }
  return await placeIn(folder, id);
}

export async function runFoldersIn(reports: string): Promise<string[]> {
  const entries = await Array.fromAsync(Deno.readDir(reports)).catch((error: unknown): [] => {
    if (error instanceof Deno.errors.NotFound) return [];
    throw error;
  });
  return entries.filter(({ name, isDirectory }) => isDirectory && FOLDER_NAME.test(name))
    .map(({ name }) => name);
}

/** When it started, which every file says in its first lines. A damaged one goes by its own date. */
export async function startOf({ file, modified }: Place): Promise<number> {
  const head = new Uint8Array(HEAD_BYTES);
  try {
    using opened = await Deno.open(file);
    await opened.read(head);
  } catch {
    return modified;
  }
  const written = /"(?:started|submitted)_at": *"([^"]+)"/.exec(new TextDecoder().decode(head));
  return Date.parse(written?.[1] ?? "") || modified;
}
