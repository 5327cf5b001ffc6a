import { setTimeout as delay } from "node:timers/promises";
import pRetry from "p-retry";
import { InputError, messageOf } from "../../../shared/errors.ts";
import { printable } from "../../../shared/text.ts";
import { isCommit, type Repository, RepositoryCache } from "./cache.ts";
import { HubError } from "./refusal.ts";
import { HubRequest } from "./request.ts";
import { cacheRoot, type HubOptions, isOffline } from "./settings.ts";

const BACKOFF = { retries: 3, minTimeout: 500 };
/** The most that `Retry-After` is waited for, in all. */
const LONGEST_WAIT_MS = 60_000;
/**
 * A timeout is retried only within this time, so that a network that drops packets costs one wait.
 */
const SILENCE_BUDGET_MS = 9000;

/** Files of one commit, on the local disk. */
interface Snapshot {
  commit: string | null;
  /** By name. Null: the repository has no such file. Undefined: the cache does not know. */
  paths: Map<string, string | null | undefined>;
}

async function fromHub(
  repository: Repository,
  cache: RepositoryCache,
  files: string[],
  options: HubOptions,
): Promise<Snapshot> {
  let commit = isCommit(repository.revision) ? repository.revision : null;
  const paths: Snapshot["paths"] = new Map();
  for (const file of files) {
    paths.set(file, commit ? await cache.find(commit, file) : undefined);
    if (paths.get(file) !== undefined) continue;
    // Asking by commit keeps the files together even if the branch moves meanwhile.
    const revision = commit ?? repository.revision;
    using request: HubRequest = new HubRequest({ ...repository, revision }, file, options);
    const answer = await request.send();
    commit ??= answer.commit;
    let path: string | null = null;
    if (commit && answer.exists) {
      path = await cache.find(commit, file) ??
        await cache.store(commit, file, request.etag, () => request.content());
    } else if (commit) await cache.markAbsent(commit, file);
    paths.set(file, path);
  }
  // Last, so that an interrupted download leaves the revision on its older, complete snapshot.
  if (commit) await cache.setCommit(commit);
  return { commit, paths };
}

function withRetries<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const startedAt = performance.now();
  let waitedMs = 0;
  async function shouldRetry({ error }: { error: Error }): Promise<boolean> {
    if (!(error instanceof HubError) || error.setback === null) return false;
    if (error.setback === "silence") return performance.now() - startedAt < SILENCE_BUDGET_MS;
    waitedMs += error.setback.waitMs;
    if (waitedMs > LONGEST_WAIT_MS) return false;
    await delay(error.setback.waitMs, null, { signal });
    return true;
  }
  return pRetry(attempt, { ...BACKOFF, shouldRetry, signal });
}

/** Null unless the cache knows about the first of the files. */
async function fromCache(
  { revision }: Repository,
  cache: RepositoryCache,
  files: [string, ...string[]],
  options: HubOptions,
): Promise<Snapshot | null> {
  const commit = await cache.commit();
  const paths: Snapshot["paths"] = new Map();
  for (const file of files) paths.set(file, commit ? await cache.find(commit, file) : undefined);
  const known = (file: string): boolean => paths.get(file) !== undefined;
  // A download by commit that broke off would otherwise pass for a repository with fewer files.
  const partial = !isOffline(options) && isCommit(revision) && !files.every(known);
  return known(files[0]) && !partial ? { commit, paths } : null;
}

/** What `download` gives, or `cached` where the Hub may not or cannot be asked for `what`. */
export async function downloadedOrCached<T>(
  { id, revision }: Repository,
  what: string,
  download: () => Promise<T>,
  cached: T | null,
  options: HubOptions,
): Promise<T> {
  const root = cacheRoot(options);
  if (isOffline(options)) {
    if (cached) return cached;
    throw new InputError(printable(
      `${what} of ${id} at revision ${revision} is not in the cache ` +
        `(${root}), and HF_HUB_OFFLINE forbids downloads. Unset it, or give a local path.`,
    ));
  }
  try {
    return await (cached ? download() : withRetries(download, options.signal));
  } catch (error) {
    options.signal?.throwIfAborted();
    if (error instanceof InputError && !(error instanceof HubError)) throw error;
    if (cached) return cached;
    throw error instanceof HubError ? error : new InputError(printable(
      `Cannot write to the cache ${root}: ${messageOf(error)}. Set HF_HOME to another folder.`,
    ));
  }
}

/** Brings files into the cache, which serves alone where the Hub may not or cannot be asked. */
export async function fetchSnapshot(
  repository: Repository,
  files: [string, ...string[]],
  options: HubOptions,
): Promise<Snapshot> {
  const cache = new RepositoryCache(cacheRoot(options), repository, files);
  const cached = await fromCache(repository, cache, files, options);
  const download = (): Promise<Snapshot> => fromHub(repository, cache, files, options);
  return await downloadedOrCached(repository, files[0], download, cached, options);
}
