import { readdir, readFile, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { sumOf } from "../../../shared/collections.ts";
import { type Asset, bytesText, MEDIA_LIMITS } from "../../../shared/content/media.ts";
import { InputError, messageOf } from "../../../shared/errors.ts";
import type { MediaSource } from "../../../shared/plan/media_rules.ts";
import { clip, counted, printable } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { inOrder } from "../../io/folder.ts";
import { excessOf, FORMATS, identify } from "./identify.ts";

/** What systems leave in folders unasked. */
const LITTER = /^(\.|thumbs\.db$|desktop\.ini$)/i;
/** What is plainly another kind's, or no media, is not read, and does not count against the limits. */
const EXTENSIONS = {
  image: /\.(png|jpe?g|jfif|webp|gif)$/i,
  audio: /\.(wav|mp3|flac|og[ga]|opus)$/i,
  video: /\.(mp4|m4v|mov|webm)$/i,
  none: /\.(txt|md|csv|jsonl?|ya?ml|zip|tar|gz|parquet)$/i,
};

interface Entry {
  readonly path: string;
  /** Null for what is no file. */
  readonly size: number | null;
}

function refusal({ key }: MediaSource, problem: string): InputError {
  return new InputError(printable(`${key}.files: ${problem}`));
}

async function entriesOf(source: MediaSource, path: string): Promise<Entry[]> {
  const entryAt = async (path: string): Promise<Entry> => {
    const info = await stat(path).catch(() => null);
    return { path, size: info?.isFile() ? info.size : null };
  };
  const info = await stat(path).catch(() => null);
  if (!info) throw refusal(source, `${path} does not exist. Name a local file or folder.`);
  if (!info.isDirectory()) return [await entryAt(path)];
  const names = (await readdir(path)).filter((name) => !LITTER.test(name));
  if (names.length > MEDIA_LIMITS.files) {
    const limit = counted(MEDIA_LIMITS.files, "file");
    throw refusal(source, `${path} holds more than ${limit}. Name a folder with fewer.`);
  }
  // The plain sort decides between names such as 1.png and 01.png, which are otherwise equal.
  return await Promise.all(inOrder(names.sort()).map((name) => entryAt(join(path, name))));
}

function checkSizes(source: MediaSource, entries: readonly Entry[]): void {
  const large = entries.find(({ size }) => size! > MEDIA_LIMITS.itemBytes);
  if (large) {
    const sizes = `${bytesText(large.size!)}, and the limit is ${
      bytesText(MEDIA_LIMITS.itemBytes)
    }`;
    throw refusal(source, `${large.path} has ${sizes}. Shrink or remove it.`);
  }
  const total = sumOf(entries, ({ size }) => size!);
  if (total <= MEDIA_LIMITS.heldBytes) return;
  throw refusal(
    source,
    `${source.files} holds ${bytesText(total)}, and agents hold at most ` +
      `${bytesText(MEDIA_LIMITS.heldBytes)}. Name a folder with fewer files.`,
  );
}

async function read(source: MediaSource, path: string, signal?: AbortSignal): Promise<MediaFiles> {
  const { key, kind } = source;
  const entries = await entriesOf(source, path);
  const isOther = (path: string): boolean =>
    Object.entries(EXTENSIONS).some(([name, pattern]) => name !== kind && pattern.test(path));
  const candidates = entries.filter(({ path, size }) => size !== null && !isOther(path));
  checkSizes(source, candidates);
  const assets = new Map<string, Asset>();
  for (const { path } of candidates) {
    signal?.throwIfAborted();
    const bytes = await readFile(path);
    const found = await identify(kind, bytes);
    if (found === null) continue;
    const excess = excessOf(found.facts);
    if (excess) throw refusal(source, `${path} ${excess}. Shrink or remove it.`);
    assets.set(path, { ...found, source: key, weight: 1, base64: bytes.toString("base64") });
  }
  const others = entries.filter(({ path }) => !assets.has(path))
    .map(({ path, size }) => basename(path) + (size === null ? "/" : ""));
  const names = clip(others.join(", "), 200);
  if (assets.size === 0) {
    const found = others.length > 0 ? ` (found: ${names})` : "";
    const problem = `${path} has no ${FORMATS[kind]} ${kind}${found}. Subfolders are not read.`;
    throw refusal(source, problem);
  }
  const message = `${key}.files: ${others.length} of ${entries.length} entries are left out, as ` +
    `no readable ${FORMATS[kind]} ${kind}: ${names}.`;
  const skipped: Warning = { code: "media_files_skipped", message: printable(message) };
  return {
    assets: [...assets.values()],
    paths: [...assets.keys()],
    warnings: others.length > 0 ? [skipped] : [],
  };
}

export interface MediaFiles {
  readonly assets: Asset[];
  readonly paths: string[];
  readonly warnings: Warning[];
}

/** The user's own files for one source, in the order of their names. */
export function readMediaFiles(source: MediaSource, signal?: AbortSignal): Promise<MediaFiles> {
  return read(source, source.files!, signal).catch((error: unknown): never => {
    signal?.throwIfAborted();
    throw error instanceof InputError ? error : refusal(source, messageOf(error));
  });
}
