import { isMap } from "../../shared/collections.ts";
import { InputError } from "../../shared/errors.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { printable } from "../../shared/text.ts";
import type { Document } from "./document.ts";
import { startsWith, valueAt } from "./key_paths.ts";
import { pathOf } from "./shape.ts";

/** A flag as typed: a short one such as `--rate`, or a dotted one such as `--load.interval`. */
export interface Override {
  flag: string;
  value: string;
}

export function flagError(flag: string, problem: string): InputError {
  return new InputError(printable(`${flag}: ${problem}.`));
}

/** A value that a flag gave, or that was taken from another place in the plan. */
interface Edit {
  readonly path: KeyPath;
  readonly flag?: string;
  readonly source?: KeyPath;
}

function withValue(tree: unknown, [key, ...rest]: KeyPath, value: unknown, flag: string): unknown {
  if (key === undefined) return value;
  if (typeof key === "number") {
    const items: unknown[] = Array.isArray(tree) ? tree : [];
    if (key > items.length) {
      throw flagError(flag, `there is no item ${key}; they count from 0, next is ${items.length}`);
    }
    return items.toSpliced(key, 1, withValue(items[key], rest, value, flag));
  }
  if (Array.isArray(tree)) throw flagError(flag, "a list's items are named by number, from 0");
  const map = isMap(tree) ? tree : {};
  return { ...map, [key]: withValue(map[key], rest, value, flag) };
}

/** A plan not yet checked, which remembers the line or flag that each value came from. */
export class Draft {
  value: unknown;
  #edits: Edit[] = [];

  constructor(readonly name: string, readonly document: Document) {
    this.value = document.value;
  }

  /** As `pathOf`, where a workload may also go by its name. */
  pathOf(key: string, flag: string): KeyPath {
    const [list, name] = pathOf(key);
    if (list !== "workloads" || typeof name !== "string") return pathOf(key);
    const names = [this.get("workloads") ?? []].flat().map((one) => isMap(one) && one.name);
    // A name may hold dots.
    const [own] = names.filter((one) => `${key}.`.startsWith(`workloads.${one}.`)).map(String)
      .sort((a, b) => b.length - a.length);
    if (own === undefined) throw flagError(flag, "names no workload of the plan");
    return pathOf(
      `workloads.${names.map(String).indexOf(own)}${key.slice(`workloads.${own}`.length)}`,
    );
  }

  get(key: string): unknown {
    return valueAt(this.value, pathOf(key));
  }

  copy(): Draft {
    const copy = new Draft(this.name, this.document);
    copy.value = this.value;
    copy.#edits = [...this.#edits];
    return copy;
  }

  /** Null removes a key. */
  set(key: string | KeyPath, value: unknown, flag: string): void {
    const path = typeof key === "string" ? pathOf(key) : key;
    this.value = withValue(this.value, path, value, flag);
    this.#edits.push({ path, flag });
  }

  /** Sets a value that was written at `source`, where any problem with it is then reported. */
  setFrom(source: KeyPath, path: KeyPath, value: unknown): void {
    this.value = withValue(this.value, path, value, this.placeOf(source));
    this.#edits.push({ path, source });
  }

  /** Sets a value that nobody wrote. */
  fill(path: KeyPath, value: unknown): void {
    this.value = withValue(this.value, path, value, this.name);
  }

  /** Also takes an entry out of a map of free names, where null would be a value. */
  remove(path: KeyPath): void {
    const { [path.at(-1)!]: _gone, ...rest } = valueAt(this.value, path.slice(0, -1)) as Record<
      string,
      unknown
    >;
    this.fill(path.slice(0, -1), rest);
  }

  #editAt(path: KeyPath): Edit | undefined {
    return this.#edits.findLast((edit) => startsWith(path, edit.path));
  }

  #writtenAt(path: KeyPath): KeyPath {
    const edit = this.#editAt(path);
    return edit?.source ? [...edit.source, ...path.slice(edit.path.length)] : path;
  }

  flagAt(path: KeyPath): string | undefined {
    return this.#editAt(this.#writtenAt(path))?.flag;
  }

  /** Every key that a flag set, in order. */
  flags(): { path: KeyPath; flag: string }[] {
    return this.#edits.flatMap(({ path, flag }) => flag?.startsWith("--") ? [{ path, flag }] : []);
  }

  /** The flags that set this key, or one below it. */
  flagsAround(path: KeyPath): string[] {
    const below = this.#edits.filter((edit) => startsWith(edit.path, path));
    const flags = [this.flagAt(path), ...below.map(({ flag }) => flag)];
    return [...new Set(flags)].filter((flag): flag is string => flag?.startsWith("--") ?? false);
  }

  /** "FLAG", or "FILE:LINE" of the key or of the nearest one around it. */
  placeOf(key: KeyPath): string {
    const path = this.#writtenAt(key);
    for (let length = path.length; length > 0; length--) {
      const around = path.slice(0, length);
      const line = this.document.lineOf(around);
      const inner = length === path.length &&
          this.#edits.findLast((edit) => startsWith(edit.path, path)) || undefined;
      const place = this.flagAt(around) ?? (line && `${this.name}:${line}`) ??
        (inner?.source ? this.placeOf(inner.source) : inner?.flag);
      if (place) return place;
    }
    return this.name;
  }
}
