import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { clip } from "../../shared/text.ts";

export function startsWith(path: KeyPath, prefix: KeyPath): boolean {
  return prefix.every((key, index) => key === path[index]);
}

function childAt(tree: unknown, key: string | number): unknown {
  const has = typeof tree === "object" && tree !== null && Object.hasOwn(tree, key);
  return has ? Reflect.get(tree, key) ?? undefined : undefined;
}

export function valueAt(tree: unknown, path: KeyPath): unknown {
  return path.reduce(childAt, tree);
}

/** A mistyped key can have its value stuck to it, as in `api_key:abc`; that part is left out. */
export function shownKey(path: KeyPath): string {
  const parts = path.map((key) =>
    typeof key === "number" ? `[${key}]` : `.${clip(key, 60).replace(/([:=\s]).+/s, "$1…")}`
  );
  return parts.join("").slice(1) || "the plan";
}
