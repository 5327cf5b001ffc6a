import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { InputError, messageOf, RunError } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { printable } from "../../shared/text.ts";
import type { Warning } from "../../shared/warning.ts";
import { CHECKPOINT_NAME, REPORT_NAME } from "../formats/report_file.ts";
import { repairLogs } from "../formats/record_log.ts";
import { removeQuietly, writeAtomically } from "../io/atomic_write.ts";
import { compactTime } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";
import { CheckpointWriter, removeCheckpoint } from "./checkpoint.ts";
import { HeldFiles } from "./held_files.ts";
import { type Lock, LOCK_NAME, tryLock } from "./lock.ts";
import { fileInTheWay, GROWING_NAMES } from "./own_files.ts";
import { writeDerivedFiles, writeReport } from "./write.ts";

const TIMESTAMP = "{timestamp}";
const MAX_SUFFIX = 1000;

interface Claim {
  readonly path: string;
  /** The outermost folder that the claim created. */
  readonly created: string | undefined;
  readonly release: Lock;
}

/** A folder that one run alone writes its report to. */
export class ReportFolder {
  /** Of each time that the folder was lost. */
  readonly warnings: Warning[] = [];
  #claim: Claim;
  readonly #prefix: string;
  readonly #issued = new Set<string>();
  readonly #growing = new Set<string>();
  readonly #held = new HeldFiles();
  #writer = new CheckpointWriter();
  #checkpoints: Promise<unknown> = Promise.resolve();
  #ran = false;
  #closed = false;

  constructor(claim: Claim, prefix: string) {
    this.#claim = claim;
    this.#prefix = prefix;
  }

  /** `secure` may change it. */
  get path(): string {
    return this.#claim.path;
  }

  /** Where a file of this report goes. */
  pathOf(name: string): string {
    if (/[/\\\0]|^\.{0,2}$/.test(name)) {
      throw new InputError(`"${printable(name)}" cannot name a file in the report folder.`);
    }
    const path = join(this.path, this.#prefix + name);
    if (!existsSync(path)) this.#issued.add(path);
    if (GROWING_NAMES.includes(name) && !this.#growing.has(name)) {
      this.#growing.add(name);
      queueMicrotask(() => this.#closed || this.#held.hold(name, path));
    }
    return path;
  }

  /** If the folder was removed, claims it again, or one beside it if its name has been taken. */
  secure(): Promise<void> {
    return this.#inTurn(() => this.#secure());
  }

  async #secure(): Promise<void> {
    const lost = this.#claim;
    if (await lost.release.isHeld()) {
      if (this.warnings.length > 0) return;
      for (const name of this.#growing) this.#held.hold(name, this.pathOf(name));
      return;
    }
    this.#claim = await claimAgain(lost.path, this.#prefix);
    await lost.release();
    this.#issued.clear();
    this.#writer = new CheckpointWriter();
    const outcome = this.path === lost.path
      ? "so it was made again"
      : `and its name was taken, so the report is in ${this.path}`;
    const message = `The report folder ${lost.path} was removed in mid-run, ${outcome}.`;
    this.warnings.push({ code: "report_folder_removed", message: printable(message) });
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#checkpoints.then(work);
    this.#checkpoints = done.catch((): void => {});
    return done;
  }

  /** Brings the checkpoint up to date. Calls take effect in order, and not at all once finished. */
  checkpoint(report: Report): Promise<void> {
    if (this.#closed) return Promise.resolve();
    this.#ran ||= report.stages.length > 0;
    return this.#inTurn(async () => {
      await this.#secure();
      await this.#writer.write(this.pathOf(CHECKPOINT_NAME), report);
    });
  }

  /** Returns the path of every file of the report, report.json first. */
  async finish(report: Report): Promise<string[]> {
    this.#closed = this.#ran = true;
    try {
      await this.secure();
      const main = this.pathOf(REPORT_NAME);
      await writeReport(main, report);
      await removeCheckpoint(this.pathOf(CHECKPOINT_NAME));
      const pathOf = (name: string): string => this.pathOf(name);
      const restored = await this.#held.restore(pathOf).catch((error: unknown): never => {
        throw new RunError(printable(`Could not write to ${this.path}: ${messageOf(error)}`));
      });
      repairLogs(pathOf, restored);
      const derived = await writeDerivedFiles(report, pathOf);
      return [...new Set([main, ...derived, ...this.#issued])].filter((path) => existsSync(path));
    } finally {
      this.#held.close();
      await this.#claim.release();
    }
  }

  /** Gives the folder up. If no stage began, removes what was made for it. */
  async abandon(): Promise<void> {
    this.#closed = true;
    await this.#checkpoints;
    this.#held.close();
    const { release, created } = this.#claim;
    if (this.#ran || !await release.isHeld()) return await release();
    for (const path of this.#issued) await removeQuietly(path);
    this.#issued.clear();
    await release();
    if (created === undefined) return;
    for (let path = this.path; path.length >= created.length; path = dirname(path)) {
      await removeQuietly(path);
    }
  }
}

/** YYYYMMDD-HHMMSS in local time. */
function timestampOf(date: Date): string {
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return compactTime(local.toISOString());
}

/** The folder, or why it is taken. */
async function claim(path: string, prefix: string, dated: boolean): Promise<Claim | string> {
  // A dated folder that exists was made this second, perhaps by a run that then loses the lock.
  const created = await mkdir(path, { recursive: true }) ?? (dated ? path : undefined);
  const release = await tryLock(join(path, prefix + LOCK_NAME));
  if (release === null) return "is in use by another run";
  try {
    const existing = await fileInTheWay(path, prefix);
    if (existing === undefined) {
      // Creating an empty file succeeds even on a full disk.
      const probe = join(path, `${prefix}${LOCK_NAME}.probe`);
      await writeAtomically(probe, " ".repeat(64 * 1024));
      await Deno.remove(probe);
      return { path, created, release };
    }
    await release();
    return `already holds ${prefix}${existing}, and a report is never overwritten`;
  } catch (error) {
    await release();
    throw error;
  }
}

async function claimAgain(lost: string, prefix: string): Promise<Claim> {
  let reason = "";
  for (let attempt = 1; attempt <= MAX_SUFFIX; attempt++) {
    const claimed = await claim(attempt > 1 ? `${lost}-${attempt}` : lost, prefix, false)
      .catch((error: unknown): string => `cannot be written (${messageOf(error)})`);
    if (typeof claimed !== "string") return claimed;
    reason ||= claimed;
  }
  throw new RunError(printable(`The report folder ${lost} was removed, and now ${reason}.`));
}

/** Reserves the plan's report folder. A name with `{timestamp}` gets a suffix if it is taken. */
export async function claimReportFolder(
  plan: Plan,
  { cwd, now = new Date() }: { cwd: string; now?: Date },
): Promise<ReportFolder> {
  const { path: pattern, report_file_prefix: prefix = "" } = plan.storage.local_storage;
  const dated = pattern.includes(TIMESTAMP);
  for (let attempt = 1;; attempt++) {
    const stamp = timestampOf(now) + (attempt > 1 ? `-${attempt}` : "");
    const path = resolve(cwd, pattern.replaceAll(TIMESTAMP, stamp));
    const refusal = (reason: string): InputError =>
      new InputError(printable(`The report folder ${path} ${reason}. Choose another with --out.`));
    const claimed = await claim(path, prefix, dated).catch((error: unknown): never => {
      throw refusal(`cannot be written (${messageOf(error)})`);
    });
    if (typeof claimed !== "string") return new ReportFolder(claimed, prefix);
    if (!dated || attempt === MAX_SUFFIX) throw refusal(claimed);
  }
}
