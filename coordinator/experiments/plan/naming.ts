// What may be shown of a cell: its settings without secrets, and its name.
import { isMap } from "../../../shared/collections.ts";
import { redactPlan, secretsOf } from "../../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { KeyPath } from "../../../shared/plan/values/marks.ts";
import { clip, redact } from "../../../shared/text.ts";
import { valueAt } from "../../plan/key_paths.ts";
import type { Setting } from "./axes.ts";

const MAX_VALUE_LENGTH = 60;

/** Gives a value of the plan as it was written, unless the plan's marks make a secret of it. */
export function redactorFor(plan: Plan): (value: unknown, path: KeyPath) => unknown {
  const [redacted, secrets] = [redactPlan(plan), secretsOf(plan)];
  function shown(value: unknown, path: KeyPath): unknown {
    if (Array.isArray(value)) return value.map((item, at) => shown(item, [...path, at]));
    if (isMap(value)) {
      const entries = Object.entries(value);
      return Object.fromEntries(entries.map(([key, item]) => [key, shown(item, [...path, key])]));
    }
    const safe = valueAt(redacted, path);
    if (typeof safe === "string" && safe !== valueAt(plan, path)) return safe;
    return typeof value === "string" ? redact(value, secrets) : value;
  }
  return shown;
}

/** By their dotted keys. */
export function shownSettings(plan: Plan, settings: readonly Setting[]): Record<string, unknown> {
  const shown = redactorFor(plan);
  return Object.fromEntries(
    settings.map(({ path, value }) => [path.join("."), shown(value, path)]),
  );
}

export function formatValue(value: unknown): string {
  const text = typeof value === "string" ? value : JSON.stringify(value).replaceAll('"', "");
  return clip(text, MAX_VALUE_LENGTH);
}

/** "input_distribution=1000, rate=5". A key is shortened to its last part, where that is clear. */
export function formatMatrix(matrix: Record<string, unknown>): string {
  const lastOf = (key: string): string => key.slice(key.lastIndexOf(".") + 1);
  const lasts = Object.keys(matrix).map(lastOf);
  return Object.entries(matrix).map(([key, value]) => {
    const last = lastOf(key);
    const isClear = lasts.indexOf(last) === lasts.lastIndexOf(last) &&
      !/^(\d+|type|mean|min|max)$/.test(last);
    return `${isClear ? last : key}=${formatValue(value)}`;
  }).join(", ");
}

/** Secrets and long values can make two names alike, and then each gets its cell's number. */
export function namesOf(
  cells: readonly { variant: string | null; matrix: Record<string, unknown> }[],
  fallback: string,
): string[] {
  const names = cells.map(({ variant, matrix }) =>
    [variant, formatMatrix(matrix)].filter(Boolean).join(", ") || fallback
  );
  const alike = Map.groupBy(names, (name) => name);
  return names.map((name, at) => alike.get(name)!.length > 1 ? `${name} (cell ${at})` : name);
}

/** These say what is tested, and not what it is asked to do. */
const DEPLOYMENT_KEY =
  /^(label|report\.(gpus|hourly_price)|(server|fleet\.regions\..+|workloads\.\d+\.server)(\.(base_url|model_name|type|api_key|mock(\..+)?))?)$/;

/** The part of a cell's matrix values that it must share with the cells that it competes with. */
export function workloadKeysOf(matrix: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(matrix).filter(([key]) => !DEPLOYMENT_KEY.test(key)));
}
