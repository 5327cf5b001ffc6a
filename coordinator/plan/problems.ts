import { closest, distance } from "fastest-levenshtein";
import type { z } from "zod";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import type { Problem } from "../../shared/plan/values/fields.ts";
import { isDistribution, keysBelow, PLAN_SHAPE, shapeAt } from "./shape.ts";

export const MAX_PROBLEMS_SHOWN = 30;

/** A problem that also explains whatever else is reported at or below `explains`. */
export interface Finding extends Problem {
  explains?: KeyPath;
}

/** The choice that `written` is probably a slip for. */
export function nearest(written: string, choices: string[]): string | undefined {
  if (choices.length === 0) return undefined;
  const plain = written.slice(0, 100).toLowerCase();
  const lowered = choices.map((choice) => choice.toLowerCase());
  const best = closest(plain, lowered);
  const index = distance(plain, best) <= Math.max(2, best.length / 3)
    ? lowered.indexOf(best)
    : lowered.findIndex((choice) => plain.length > 2 && choice.includes(plain));
  return choices[index];
}

const ALL_KEYS = keysBelow(PLAN_SHAPE);

export function unknownKey(parent: KeyPath, key: string): Finding {
  const path = [...parent, key];
  const valid = Object.keys(shapeAt(parent)?.properties ?? {});
  const glued = valid.find((name) => key.startsWith(`${name}:`));
  if (glued) {
    return { path, explains: [...parent, glued], message: "needs a space after the colon" };
  }
  const homes = ALL_KEYS.filter((name) => `.${name}`.endsWith(`.${key}`));
  const near = nearest(key, valid);
  if (near && (homes.length !== 1 || distance(key, near) <= 2)) {
    return { path, explains: [...parent, near], message: `is not a key. Did you mean ${near}?` };
  }
  const hint = homes.length > 0 && homes.length <= 2
    ? `Did you mean ${homes.join(" or ")}? Check the indentation`
    : `The keys here are ${valid.join(", ")}`;
  return { path, message: `is not a key. ${hint}` };
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number, without a unit",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "a map of keys and values",
  record: "a map of names and values",
};

function choicesMessage(choices: readonly unknown[], written: unknown): string {
  const names = choices.map(String);
  const near = typeof written === "string" ? nearest(written, names) : undefined;
  return `must be one of ${names.join(", ")}${near ? `. Did you mean ${near}?` : ""}`;
}

function limitMessage(origin: string, comparison: string, limit: number | bigint): string {
  const amount = limit.toLocaleString("en-US");
  if (origin === "string") return `must have ${comparison} ${amount} characters`;
  return origin === "array"
    ? `must have ${comparison} ${amount} items`
    : `must be ${comparison} ${amount}`;
}

/** Never quotes the value: it may be a secret, even under the wrong key. */
function messageFor(issue: z.core.$ZodIssue, path: KeyPath): string {
  switch (issue.code) {
    case "invalid_type":
      if (issue.input === undefined) return "is required";
      if (isDistribution(shapeAt(path) ?? {})) return "must be a number or a distribution";
      return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return choicesMessage(issue.values, issue.input);
    case "invalid_union":
      return "options" in issue && issue.options
        ? choicesMessage(issue.options, undefined)
        : issue.message;
    case "too_small":
      if (issue.origin !== "number" && issue.minimum === 1) return "must not be empty";
      return limitMessage(issue.origin, issue.inclusive ? "at least" : "above", issue.minimum);
    case "too_big":
      return limitMessage(issue.origin, "at most", issue.maximum);
    case "invalid_key":
      return issue.issues.map((inner) => messageFor(inner, path)).join("; ");
    case "unrecognized_keys":
      return `does not take ${issue.keys.join(", ")}`;
    default:
      return issue.message;
  }
}

export function problemOf(issue: z.core.$ZodIssue): Problem {
  const path = issue.path as KeyPath;
  return { path, message: messageFor(issue, path) };
}
