// The journal holds what a report leaves out and resuming needs: the finished work's own records.
import {
  closeSync,
  existsSync,
  fstatSync,
  fsyncSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { messageOf } from "../../shared/errors.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import type { Delta } from "../../shared/protocol/messages.ts";
import type { RowCounts } from "../../shared/protocol/preparation.ts";
import { VERSION } from "../../shared/version.ts";
import { fileError } from "../io/files.ts";
import type { Finished } from "../results/earlier.ts";
import type { RunRecord } from "../results/record.ts";
import { decode, encode } from "./codec.ts";
import { wholeLines } from "./lines.ts";
import type { Origin } from "./origin.ts";

export const JOURNAL_NAME = "resume.jsonl";
/** A journal is written anew once it has grown by its own size, or by this if that is more. */
const LEAST_ROOM = 1_000_000;

/** How far a workload has come in its rows or its sessions. */
export interface Place {
  readonly rows?: { readonly taken: number; readonly counts: RowCounts } | undefined;
  readonly sessions?: { readonly next: number; readonly unplayed: readonly number[] } | undefined;
}

export interface Head {
  readonly kind: "head";
  readonly version: string;
  /** Of the run or the experiment. */
  readonly id: string;
  /** Redacted: a run's own, or that of each cell. */
  readonly plans: readonly Plan[];
  readonly origin: Origin;
}

/** Its stages and its points of the timeline replace those of earlier entries from there on. */
export interface Savepoint extends Finished {
  readonly kind: "stages";
  /** In the order of the workloads. */
  readonly places: readonly Place[];
}

/** A row's index, and its line of completions.jsonl. */
export type BatchLine = readonly [index: number, line: string];

/** One delta of a batch. It is noted before its rows are written, so the figures cover the file. */
export interface BatchResults {
  readonly kind: "results";
  readonly agent: { readonly id: string; readonly region: string };
  readonly delta: Delta;
  readonly lines: readonly BatchLine[];
  readonly counts: RowCounts;
  readonly redealt: number;
}

export interface BatchSnapshot {
  readonly kind: "batch";
  /** Its timeline ends where `recent` begins. */
  readonly record: RunRecord;
  /** Already in the record's tallies. */
  readonly recent: readonly Pick<BatchResults, "agent" | "delta">[];
  /** The rows that had ended, and were not yet in the file. */
  readonly waiting: readonly BatchLine[];
}

export type Entry = Savepoint | BatchSnapshot | BatchResults;

/** Writing blocks, so that the journal is never behind a checkpoint or a batch's file. */
export class Journal {
  readonly #path: () => string;
  readonly #head: Head;
  readonly #onProblem: (message: string) => void;
  #descriptor: number | null = null;
  #room = 0;

  constructor(
    path: () => string,
    head: Omit<Head, "kind" | "version">,
    onProblem: (message: string) => void,
  ) {
    this.#path = path;
    this.#head = { kind: "head", version: VERSION, ...head };
    this.#onProblem = onProblem;
  }

  /** `whole` stands for every entry so far, this one included. */
  add(entry: Entry, whole: () => Entry): void {
    const line = this.#room > 0 && this.#holder() === "own" ? encode(entry) : null;
    this.#room -= line?.length ?? Infinity;
    if (this.#room <= 0) return this.replace(whole());
    this.#attempt(() => {
      writeFileSync(this.#descriptor!, line!);
      if (entry.kind === "stages") fsyncSync(this.#descriptor!);
    });
  }

  replace(...entries: Entry[]): void {
    const path = this.#path();
    // The folder was removed. The run claims one again, and the next entry is then written whole.
    if (!existsSync(dirname(path)) || this.#holder() === "another") return;
    this.#attempt(() => {
      const text = [this.#head, ...entries].map(encode).join("");
      writeFileSync(`${path}.tmp`, text, { flush: true });
      renameSync(`${path}.tmp`, path);
      this.close();
      this.#descriptor = openSync(path, "a");
      this.#room = Math.max(LEAST_ROOM, text.length);
    });
  }

  remove(): void {
    this.#attempt(() => rmSync(this.#path(), { force: true }));
  }

  close(): void {
    if (this.#descriptor !== null) closeSync(this.#descriptor);
    [this.#descriptor, this.#room] = [null, 0];
  }

  /**
   * Whether the file at the journal's path is ours or another run's. Null if it is absent, or we
   * have none open.
   */
  #holder(): "own" | "another" | null {
    if (this.#descriptor === null || !existsSync(this.#path())) return null;
    return statSync(this.#path()).ino === fstatSync(this.#descriptor).ino ? "own" : "another";
  }

  /** A run goes on without its journal. */
  #attempt(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.#room = 0;
      this.#onProblem(`What resume needs could not be saved: ${messageOf(error)}`);
    }
  }
}

interface StoredJournal {
  readonly head: Head;
  readonly entries: readonly Entry[];
}

/** Null if there is none. A last line that a crash cut off is left out. */
export async function readJournal(path: string, id: string): Promise<StoredJournal | null> {
  if (!existsSync(path)) return null;
  const read: unknown[] = [];
  const damaged = (): Error =>
    fileError(path, read.length + 1, "is damaged, so nothing can be resumed. Run the plan again.");
  for await (const { text } of wholeLines(path)) {
    const entry = decode(text);
    if (entry === undefined) throw damaged();
    read.push(entry);
  }
  const [head, ...entries] = read as [Head | undefined, ...Entry[]];
  if (head?.kind !== "head") throw damaged();
  if (head.id !== id) throw fileError(path, null, "belongs to another run than the report does.");
  if (head.version === VERSION) return { head, entries };
  const problem =
    `was written by tokenfleet ${head.version}, and this is ${VERSION}. Resume with ` +
    "that version, so that all figures are measured alike.";
  throw fileError(path, null, problem);
}

/** All savepoints merged into one. */
export function lastSavepoint(entries: readonly Entry[]): Savepoint | null {
  const points = entries.filter((entry) => entry.kind === "stages");
  const stages = new Map(points.flatMap(({ stages }) => stages.map((it) => [it.index, it])));
  const timeline = points.reduce<Savepoint["timeline"]>((all, { timeline }) => [
    ...all.filter(({ time }) => time < (timeline[0]?.time ?? Infinity)),
    ...timeline,
  ], []);
  return points.length === 0 ? null : { ...points.at(-1)!, stages: [...stages.values()], timeline };
}
