import { createHash } from "node:crypto";
import { basename } from "node:path";
import pLimit from "p-limit";
import type { InputFile, InputRole } from "./input_files.ts";
import { requireSteady, type Snapshot, snapshotOf } from "./steady_file.ts";

const PIECE_BYTES = 256 * 1024;
/** Under load, a piece this often: 13 MB a second, which takes about a hundredth of a core. */
const PACE_MS = 20;
/** What a run waits for before its load, and again after it. */
const CATCH_UP_BYTES = 512 * 2 ** 20;
const HUB_COMMIT = /[/\\]snapshots[/\\]([0-9a-f]{40})[/\\]/;

/** Yields after each piece. A file that is gone or was overwritten is left without a digest. */
async function* hashing(path: string, seen: Snapshot, entry: InputFile): AsyncGenerator<number> {
  try {
    using file = await Deno.open(path);
    const hash = createHash("sha256");
    const piece = new Uint8Array(Math.min(PIECE_BYTES, seen.size));
    for (let left = seen.size; left > 0;) {
      const length = await file.read(piece.subarray(0, left));
      if (length === null) return;
      hash.update(piece.subarray(0, length));
      left -= length;
      if (left > 0) yield length;
    }
    requireSteady(file, seen);
    entry.sha256 = hash.digest("hex");
  } catch {
    // The file's own reader tells of the fault, if it matters.
  }
}

/** The digests of the files that one workload reads. */
export class InputDigests implements AsyncDisposable {
  /** In reading order. Each gets its `sha256` once that is known. */
  readonly files: InputFile[] = [];
  readonly #noted = new Set<string>();
  readonly #waiting: AsyncGenerator<number>[] = [];
  readonly #inTurn = pLimit(1);
  #isUnderLoad = false;
  #pace: ReturnType<typeof setInterval> | undefined;

  /** Told of a file as its reader opens it, so nothing is fetched for a digest's sake. */
  note(role: InputRole, path: string): void {
    if (this.#noted.has(role + path)) return;
    this.#noted.add(role + path);
    const revision = HUB_COMMIT.exec(path)?.[1];
    const unknown = { bytes: null, sha256: null, sampled: null };
    const entry: InputFile = {
      role,
      name: basename(path),
      ...revision && { revision },
      ...unknown,
    };
    this.files.push(entry);
    try {
      if (!Deno.statSync(path).isFile) return;
      using file = Deno.openSync(path);
      const seen = snapshotOf(file);
      [entry.bytes, entry.sampled] = [seen.size, seen.digest.toString(16)];
      this.#waiting.push(hashing(path, seen, entry));
      if (this.#isUnderLoad) this.#keepPace();
    } catch {
      // As above.
    }
  }

  #advance(bytes: number): Promise<void> {
    return this.#inTurn(async () => {
      for (let left = bytes; left > 0 && this.#waiting.length > 0;) {
        const { done, value } = await this.#waiting[0]!.next();
        if (done) this.#waiting.shift();
        left -= done ? 4096 : value;
      }
    });
  }

  /** Reads at full speed, up to a limit, and slowly from then on. */
  async catchUp(bytes: number = CATCH_UP_BYTES): Promise<void> {
    await this.#advance(bytes);
    this.#isUnderLoad = true;
    if (this.#waiting.length > 0) this.#keepPace();
  }

  #keepPace(): void {
    this.#pace ??= setInterval(() => {
      if (this.#inTurn.activeCount === 0) this.#advance(PIECE_BYTES);
    }, PACE_MS);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#isUnderLoad = false;
    clearInterval(this.#pace);
    await this.#inTurn(async () => {
      for (const unfinished of this.#waiting.splice(0)) await unfinished.return(undefined);
    });
  }
}
