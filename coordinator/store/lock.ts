import { join } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import { removeQuietly } from "../io/atomic_write.ts";
import { fileError } from "../io/files.ts";

export const LOCK_NAME = "report.lock";

async function openLockFile(path: string): Promise<{ file: Deno.FsFile; created: boolean }> {
  try {
    return { file: await Deno.open(path, { write: true, createNew: true }), created: true };
  } catch (error) {
    if (!(error instanceof Deno.errors.AlreadyExists)) throw error;
    return { file: await Deno.open(path, { write: true, create: true }), created: false };
  }
}

/** False if the holder before us removed the file between our opening and locking it. */
async function isStillAt(path: string, file: Deno.FsFile): Promise<boolean> {
  const current = await Deno.stat(path).catch((): null => null);
  return current !== null && current.ino === (await file.stat()).ino;
}

/** Whether a live run holds the lock. It writes nothing, and so works in a read-only folder. */
export function isLocked(path: string): boolean {
  try {
    // Synchronous, so that this probe holds the lock too briefly to get in the way of a run.
    using file = Deno.openSync(path, { read: true });
    return !file.tryLockSync(false);
  } catch {
    return false;
  }
}

/** Calling it releases the lock. */
export interface Lock {
  (): Promise<void>;
  /** False once its file, or the folder, has been removed or renamed. */
  isHeld(): Promise<boolean>;
}

/**
 * Takes a lock that the system frees if this process dies, so a held lock means a live run.
 * Returns what releases it, or null if it is held.
 */
export async function tryLock(path: string): Promise<Lock | null> {
  const { file, created } = await openLockFile(path);
  // Some network file systems have no locks; there, having made the file is the claim.
  const locked = await file.tryLock(true).catch((): boolean => created);
  if (!locked || !await isStillAt(path, file)) {
    file.close();
    return null;
  }
  let held = true;
  async function release(): Promise<void> {
    if (!held) return;
    held = false;
    // By now the name may be another run's.
    if (await isStillAt(path, file)) await removeQuietly(path);
    file.close();
  }
  return Object.assign(release, { isHeld: async () => held && await isStillAt(path, file) });
}

/** As `tryLock`, for a command that will write to a stored run's or experiment's folder. */
export function tryLockStored(folder: string, prefix: string = ""): Promise<Lock | null> {
  return tryLock(join(folder, prefix + LOCK_NAME)).catch((error: unknown): never => {
    throw fileError(folder, null, `cannot be written (${messageOf(error)}). Work on a copy.`);
  });
}
