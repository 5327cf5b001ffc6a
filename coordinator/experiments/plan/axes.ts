// Reads `experiment.matrix` and `experiment.variants` as the choices that cells are made of.
import { isMap } from "../../../shared/collections.ts";
import type { Problem } from "../../../shared/plan/values/fields.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { shownKey, startsWith } from "../../plan/key_paths.ts";
import { unknownKey } from "../../plan/problems.ts";
import { isDistribution, pathOf, shapeAt } from "../../plan/shape.ts";

/** A value for a key of the plan. `source` is where the experiment has it. */
export interface Setting {
  readonly path: KeyPath;
  readonly value: unknown;
  readonly source: KeyPath;
}

/** A key of the matrix, with each of its values. */
export type Axis = readonly Setting[];

export interface Variant {
  readonly name: string | null;
  readonly settings: readonly Setting[];
}

const MAX_NAME_LENGTH = 64;

const FIXED: readonly (readonly [KeyPath, string])[] = [
  [["experiment"], "experiments do not nest"],
  [["storage"], "an experiment has one folder, and is uploaded as a whole"],
  [["load", "salt"], "each run draws its own"],
];

/** A section's keys are set one by one, as a flag's are. Any other value replaces the plan's. */
export function leavesOf(setting: Setting): Setting[] {
  const { path, value, source } = setting;
  const shape = shapeAt(path);
  const merges = shape?.type === "object" && !isDistribution(shape);
  if (!merges || !isMap(value) || Object.keys(value).length === 0) return [setting];
  return Object.entries(value).flatMap(([key, item]) =>
    leavesOf({ path: [...path, key], value: item, source: [...source, key] })
  );
}

/** Gathers every problem, so that one message names them all. */
export class AxesReader {
  /** Each stands at a place in the experiment, and its message is whole. */
  readonly problems: Problem[] = [];

  #complain(path: KeyPath, message: string): [] {
    this.problems.push({ path, message: `${shownKey(path)} ${message}` });
    return [];
  }

  #isSettable({ path, source }: Setting): boolean {
    const known = path.findIndex((_, at) => shapeAt(path.slice(0, at + 1)) === undefined);
    const [, reason] = FIXED.find(([fixed]) => startsWith(path, fixed)) ?? [];
    if (known < 0 && reason === undefined) return true;
    const parent = path.slice(0, known);
    const problem = reason !== undefined
      ? `cannot differ between runs: ${reason}`
      : shapeAt(parent)!.properties
      ? unknownKey(parent, String(path[known])).message
      : shapeAt(parent)!.items
      ? "is not a key: a list's items are named by number, from 0"
      : `is not a key: ${shownKey(parent)} has none below it`;
    const key = shownKey(known < 0 ? path : path.slice(0, known + 1));
    this.problems.push({ path: source, message: `${key} ${problem}` });
    return false;
  }

  /** Its keys may be dotted, or nested as the plan's are. */
  matrix(value: unknown, path: KeyPath = [], source: KeyPath = ["experiment", "matrix"]): Axis[] {
    if (path.length > 0 && !this.#isSettable({ path, value, source })) return [];
    if (isMap(value) && (path.length === 0 || Object.keys(value).length > 0)) {
      return Object.entries(value).flatMap(([key, item]) =>
        this.matrix(item, pathOf([...path, key].join(".")), [...source, key])
      );
    }
    if (!Array.isArray(value) || value.length === 0) {
      return this.#complain(source, "must be a list of the values to try, such as [1000, 8000]");
    }
    if (new Set(value.map((item) => JSON.stringify(item))).size < value.length) {
      return this.#complain(source, "lists a value twice: remove it, and use experiment.repeats");
    }
    const axis = value.map((item, at) => ({ path, value: item, source: [...source, at] }));
    return axis.flatMap(leavesOf).every((leaf) => this.#isSettable(leaf)) ? [axis] : [];
  }

  variants(written: Record<string, unknown>): Variant[] {
    if (Object.keys(written).length === 0) return [{ name: null, settings: [] }];
    return Object.entries(written).flatMap(([name, keys]) => {
      const place = ["experiment", "variants", name];
      if (name.trim() === "" || name.length > MAX_NAME_LENGTH) {
        return this.#complain(place, `needs a name of 1 to ${MAX_NAME_LENGTH} characters`);
      }
      if (keys !== null && !isMap(keys)) {
        return this.#complain(place, "must be a map of keys and values, or {} to change nothing");
      }
      const settings = Object.entries(keys ?? {})
        .flatMap(([key, value]) => leavesOf({ path: pathOf(key), value, source: [...place, key] }))
        .filter((setting) => this.#isSettable(setting));
      return [{ name, settings }];
    });
  }
}
