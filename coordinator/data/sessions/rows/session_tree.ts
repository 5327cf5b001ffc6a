// Plays a conversation's script into a session, with every conversation that it forks or spawns.
import { entryOf } from "../../../../shared/collections.ts";
import { Unreadable } from "../../../../shared/content/forms/unreadable.ts";
import { fileError } from "../../../io/files.ts";
import type { LeaveOut } from "../../datasets/row_notes.ts";
import { BadRecord, listed, shown } from "../../records/source_record.ts";
import type { SessionBuilder } from "../text/session_builder.ts";
import type { Script } from "./script.ts";
import type { Position, StepReader } from "./step_reader.ts";

const DEEPEST = 1000;

/** A fault in a row, with its place. */
export class BadRow extends BadRecord {
  constructor(readonly place: string, problem: string) {
    super(problem);
  }
}

export function inRow<Result>(place: string, read: () => Result): Result {
  try {
    return read();
  } catch (error) {
    const isBad = error instanceof BadRecord || error instanceof Unreadable;
    throw isBad && !(error instanceof BadRow) ? new BadRow(place, error.message) : error;
  }
}

interface TreeTerms {
  readonly reader: StepReader;
  readonly builder: SessionBuilder;
  readonly leaveOut: LeaveOut;
  /** Undefined if the file has no such conversation. */
  scriptOf(id: string): Script | undefined;
}

/** A cycle, or a link to nothing, is an InputError; a row that cannot be sent is a BadRow. */
export function addTree(rootId: string, root: Script, terms: TreeTerms): void {
  const { reader, builder, leaveOut } = terms;
  const path = new Set([rootId]);
  const scripts = new Map<string, Script | undefined>();
  const fresh = (after: readonly number[]): Position => (
    { history: builder.empty, opening: undefined, replied: undefined, after }
  );

  function enter(id: string, place: string, from: Position, pauseMs: number): readonly number[] {
    if (path.has(id)) {
      const cycle = listed([...[...path].slice([...path].indexOf(id)), id], 8);
      const problem = `sessions start each other in a cycle (${cycle}). Remove one of these links.`;
      throw fileError(place, null, problem);
    }
    if (path.size === DEEPEST) {
      throw fileError(place, null, `forks and spawns are nested over ${DEEPEST} deep. Use turns.`);
    }
    const script = entryOf(scripts, id, () => terms.scriptOf(id));
    if (script === undefined) {
      const problem = `it starts the session ${shown(id)}, which no usable row has.`;
      throw fileError(
        place,
        null,
        `${problem} Add a row with that session_id, or remove the link.`,
      );
    }
    path.add(id);
    const ends = play(script, from, pauseMs);
    path.delete(id);
    return ends;
  }

  /** Returns the calls with which the conversation ends. */
  function play(
    { steps, companions }: Script,
    from: Position,
    firstPauseMs: number,
  ): readonly number[] {
    for (const id of companions) enter(id, steps[0]!.place, fresh(from.after), firstPauseMs);
    const joins = new Map<number, number[]>();
    let position = from;
    for (const [at, step] of steps.entries()) {
      position = { ...position, after: [...position.after, ...joins.get(at) ?? []] };
      let pauseMs = step.pauseMs + (at === 0 ? firstPauseMs : 0);
      if (step.record) {
        position = inRow(step.place, () => reader.add(builder, step, position, pauseMs, leaveOut));
        pauseMs = 0;
      }
      const ends = step.branches.flatMap(({ child, isFork, joinAt }) => {
        const last = enter(child, step.place, isFork ? position : fresh(position.after), pauseMs);
        if (step.record && joinAt !== null) entryOf(joins, joinAt, () => []).push(...last);
        return last;
      });
      if (!step.record) position = fresh(ends);
    }
    return position.after;
  }

  play(root, fresh([]), 0);
}
