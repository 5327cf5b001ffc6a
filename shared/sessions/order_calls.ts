import { InputError } from "../errors.ts";
import { clip } from "../text.ts";
import { MOST_CALLS } from "./session.ts";

/** A call as a file gives it: under a name, with the names of those that it waits for. */
export interface NamedCall {
  readonly name: string;
  readonly after: readonly string[];
}

const LONGEST_NAME = 80;
const NAMES_SHOWN = 8;

function quote(name: string): string {
  return JSON.stringify(clip(name, LONGEST_NAME));
}

function cycleError(place: string, names: readonly string[]): InputError {
  const shown = names.slice(0, NAMES_SHOWN).map(quote);
  const path = [...shown, ...names.length > NAMES_SHOWN ? ["…"] : [], shown[0]];
  return new InputError(
    `${place}: calls wait for each other in a cycle (${path.join(" waits for ")}), ` +
      "so none of them could start. Remove one of these links.",
  );
}

/**
 * Puts each call after its parents, and otherwise keeps the order given. `parents` are positions in
 * the result. Refuses an empty or oversized session, a repeated name, a missing parent and a cycle.
 */
export function orderCalls<Call extends NamedCall>(
  calls: readonly Call[],
  place: string,
): { call: Call; parents: number[] }[] {
  if (calls.length === 0) throw new InputError(`${place}: the session has no call. Remove it.`);
  if (calls.length > MOST_CALLS) {
    throw new InputError(
      `${place}: the session has ${calls.length} calls, and at most ${MOST_CALLS} are taken. Split it.`,
    );
  }
  const byName = new Map<string, Call>();
  for (const call of calls) {
    if (byName.has(call.name)) {
      throw new InputError(`${place}: two calls are named ${quote(call.name)}. Rename one.`);
    }
    byName.set(call.name, call);
  }
  const ordered: { call: Call; parents: number[] }[] = [];
  const positions = new Map<string, number>();
  // A stack of its own, since a chain may be longer than the engine's.
  const path: { call: Call; seen: number }[] = [];
  const entered = new Set<string>();
  function enter(call: Call): void {
    if (positions.has(call.name)) return;
    if (entered.has(call.name)) {
      const names = path.map((step) => step.call.name);
      throw cycleError(place, names.slice(names.indexOf(call.name)));
    }
    entered.add(call.name);
    path.push({ call, seen: 0 });
  }
  for (const first of calls) {
    enter(first);
    for (let step = path.at(-1); step !== undefined; step = path.at(-1)) {
      const { call } = step;
      const name = call.after[step.seen++];
      if (name === undefined) {
        const parents = [...new Set(call.after)].map((parent) => positions.get(parent)!);
        positions.set(call.name, ordered.push({ call, parents }) - 1);
        path.pop();
      } else if (byName.has(name)) enter(byName.get(name)!);
      else {
        throw new InputError(
          `${place}: call ${quote(call.name)} waits for ${quote(name)}, which the session lacks. ` +
            "Add that call, or remove the link.",
        );
      }
    }
  }
  return ordered;
}
