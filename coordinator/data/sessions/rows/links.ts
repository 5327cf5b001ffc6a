// How the rows of AIPerf's `dag_jsonl` name each other.
import { isMap } from "../../../../shared/collections.ts";
import type { Fields } from "../../../../shared/content/request.ts";
import { BadRecord, isBlank, shown } from "../../records/source_record.ts";

/** A conversation that a turn's reply starts. */
export interface Branch {
  readonly child: string;
  /** It goes on from the turn's history, where a spawn starts empty. */
  readonly isFork: boolean;
  /** The turn, from 0, that waits for its end; null if none does. */
  readonly joinAt: number | null;
}

export function listOf(value: unknown): unknown[] {
  return isBlank(value) ? [] : [value].flat();
}

function nameOf(value: unknown, key: string): string {
  if (typeof value === "string" || typeof value === "number") return String(value);
  throw new BadRecord(`${key} holds ${shown(value)} where a session_id belongs`);
}

export function namesIn(value: unknown, key: string): string[] {
  return listOf(value).map((name) => nameOf(name, key));
}

/** Those of turn `at`, in a conversation of `turns` turns. */
export function branchesOf({ forks, spawns }: Fields, at: number, turns: number): Branch[] {
  const forked = listOf(forks).map((fork): Branch => (
    { child: nameOf(isMap(fork) ? fork.child : fork, "forks"), isFork: true, joinAt: null }
  ));
  const spawned = listOf(spawns).flatMap((spawn): Branch[] => {
    const given = isMap(spawn) ? spawn.join_at ?? null : null;
    const joinAt = given === null ? at + 1 : Number(given);
    if (given !== null && !(Number.isInteger(joinAt) && joinAt > at && joinAt < turns)) {
      throw new BadRecord(
        `join_at is ${shown(given)}; it must name a turn after this one, counted from 0, ` +
          (at + 1 < turns ? `so ${at + 1} to ${turns - 1}` : "and there is none"),
      );
    }
    const children = namesIn(isMap(spawn) ? spawn.children : spawn, "spawns");
    if (children.length === 0) throw new BadRecord("a spawn has no children");
    return children.map((child) => ({
      child,
      isFork: false,
      joinAt: joinAt < turns ? joinAt : null,
    }));
  });
  return [...forked, ...spawned];
}
