import { isMap } from "../../shared/collections.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { readDocument } from "./document.ts";
import type { Draft, Override } from "./draft.ts";
import { shapeAt } from "./shape.ts";
import { applyShortFlags, isShortFlag } from "./short_flags.ts";

function valueOf({ flag, value }: Override, path: KeyPath): unknown {
  const shape = shapeAt(path);
  if (value === "null") return null;
  const isText = shape?.type === "string" ||
    (shape?.items?.type === "string" && !value.startsWith("["));
  return isText ? value : readDocument(value, flag, path).value;
}

/** A map is merged into the one already there; anything else replaces it. */
function merge(draft: Draft, path: KeyPath, value: unknown, flag: string): void {
  if (!isMap(value) || Object.keys(value).length === 0 || shapeAt(path)?.type !== "object") {
    return draft.set(path, value, flag);
  }
  for (const [key, item] of Object.entries(value)) merge(draft, [...path, key], item, flag);
}

/** `--api` with a map sets that section, as the name of any section does. */
function isShort({ flag, value }: Override): boolean {
  return isShortFlag(flag) && !(flag === "--api" && /[{:]|^\s*(null|~|)\s*$/.test(value));
}

/** Dotted flags apply in order; short flags then apply to the result. */
export function applyOverrides(draft: Draft, overrides: Override[]): void {
  const dotted = overrides.filter((it) => !isShort(it));
  for (const override of dotted) {
    const path = draft.pathOf(override.flag.replace(/^--/, ""), override.flag);
    merge(draft, path, valueOf(override, path), override.flag);
  }
  applyShortFlags(draft, overrides.filter(isShort), dotted);
}
