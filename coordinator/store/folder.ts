import { existsSync } from "node:fs";
import { mkdir, readdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { InputError, messageOf } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { printable } from "../../shared/text.ts";
import { DERIVED_NAME } from "../formats/registry.ts";
import { CHECKPOINT_NAME, EXPERIMENT_NAME, REPORT_NAME } from "../formats/report_file.ts";
import { LOG_NAMES } from "../formats/record_log.ts";
import { removeQuietly, writeAtomically } from "../io/atomic_write.ts";
import { compactTime } from "../report/numbers.ts";
import type { Report } from "../report/schema.ts";
import { CheckpointWriter, removeCheckpoint } from "./checkpoint.ts";
import { LOCK_NAME, tryLock } from "./lock.ts";
import { writeDerivedFiles, writeReport } from "./write.ts";

export const BATCH_NAME = "completions.jsonl";
const TIMESTAMP = "{timestamp}";
const MAX_SUFFIX = 1000;
const OWN_NAMES: readonly string[] = [
  REPORT_NAME,
  CHECKPOINT_NAME,
  BATCH_NAME,
  EXPERIMENT_NAME,
  ...Object.values(LOG_NAMES),
];

/** A folder that one run alone writes its report to. */
export class ReportFolder {
  readonly path: string;
  readonly #prefix: string;
  /** The outermost folder that the claim created. */
  readonly #created: string | undefined;
  readonly #release: () => Promise<void>;
  readonly #issued = new Set<string>();
  readonly #writer = new CheckpointWriter();
  #checkpoints: Promise<unknown> = Promise.resolve();
  #ran = false;
  #closed = false;

  constructor(
    path: string,
    prefix: string,
    created: string | undefined,
    release: () => Promise<void>,
  ) {
    this.path = path;
    this.#prefix = prefix;
    this.#created = created;
    this.#release = release;
  }

  /** Where a file of this report goes. */
  pathOf(name: string): string {
    if (/[/\\\0]|^\.{0,2}$/.test(name)) {
      throw new InputError(`"${printable(name)}" cannot name a file in the report folder.`);
    }
    const path = join(this.path, this.#prefix + name);
    if (!existsSync(path)) this.#issued.add(path);
    return path;
  }

  /** Brings the checkpoint up to date. Calls take effect in order, and not at all once finished. */
  checkpoint(report: Report): Promise<void> {
    if (this.#closed) return Promise.resolve();
    this.#ran ||= report.stages.length > 0;
    const path = this.pathOf(CHECKPOINT_NAME);
    const written = this.#checkpoints.then(async () => void await this.#writer.write(path, report));
    this.#checkpoints = written.catch((): void => {});
    return written;
  }

  /** Returns the path of every file of the report, report.json first. */
  async finish(report: Report): Promise<string[]> {
    this.#closed = this.#ran = true;
    await this.#checkpoints;
    try {
      const main = this.pathOf(REPORT_NAME);
      await writeReport(main, report);
      await removeCheckpoint(this.pathOf(CHECKPOINT_NAME));
      const derived = await writeDerivedFiles(report, (name) => this.pathOf(name));
      return [...new Set([main, ...derived, ...this.#issued])].filter((path) => existsSync(path));
    } finally {
      await this.#release();
    }
  }

  /** Gives the folder up. If no stage began, removes what was made for it. */
  async abandon(): Promise<void> {
    this.#closed = true;
    await this.#checkpoints;
    if (this.#ran) return await this.#release();
    for (const path of this.#issued) await removeQuietly(path);
    this.#issued.clear();
    await this.#release();
    if (this.#created === undefined) return;
    for (let path = this.path; path.length >= this.#created.length; path = dirname(path)) {
      await removeQuietly(path);
    }
  }
}

/** YYYYMMDD-HHMMSS in local time. */
function timestampOf(date: Date): string {
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return compactTime(local.toISOString());
}

/** Whether a file of this name belongs to a report or an experiment in the folder. */
export async function holdsReportFile(folder: string, name: string): Promise<boolean> {
  return (await readdir(folder)).some((other) => {
    const prefix = /^(.*)(?:report|checkpoint|experiment)\.json$/s.exec(other)?.[1];
    if (prefix === undefined || !name.startsWith(prefix)) return false;
    const bare = name.slice(prefix.length);
    return name === other || OWN_NAMES.includes(bare) || DERIVED_NAME.test(bare);
  });
}

async function fileInTheWay(path: string, prefix: string): Promise<string | undefined> {
  const names = (await readdir(path)).filter((name) => name.startsWith(prefix))
    .map((name) => name.slice(prefix.length));
  return OWN_NAMES.find((name) => names.includes(name)) ??
    names.find((name) => DERIVED_NAME.test(name));
}

/** The folder, or why it is taken. */
async function claim(path: string, prefix: string, dated: boolean): Promise<ReportFolder | string> {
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
      return new ReportFolder(path, prefix, created, release);
    }
    await release();
    return `already holds ${prefix}${existing}, and a report is never overwritten`;
  } catch (error) {
    await release();
    throw error;
  }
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
    if (typeof claimed !== "string") return claimed;
    if (!dated || attempt === MAX_SUFFIX) throw refusal(claimed);
  }
}
