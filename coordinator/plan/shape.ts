import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isMap } from "../../shared/collections.ts";
import type { KeyPath } from "../../shared/plan/values/marks.ts";
import { planSchema } from "../../shared/plan/schema.ts";

/** The part of JSON Schema that the plan's schema uses. */
export interface Shape {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: unknown[];
  const?: unknown;
  properties?: Record<string, Shape>;
  additionalProperties?: Shape | boolean;
  required?: string[];
  items?: Shape;
  anyOf?: Shape[];
  oneOf?: Shape[];
  /** Other types in which the value may be written. */
  shorthand?: string[];
  $ref?: string;
  $defs?: Record<string, Shape>;
  [keyword: string]: unknown;
}

/** What may be written in a plan, as data: the one source for hints, flags and the reference. */
export const PLAN_SHAPE = z.toJSONSchema(planSchema, { io: "input" }) as Shape;

/** Follows a reference, and folds alternatives into one shape with the keys of them all. */
export function flatten(shape: Shape): Shape {
  const named = PLAN_SHAPE.$defs?.[shape.$ref?.split("/").at(-1) ?? ""];
  if (named) return named;
  const choices = (shape.anyOf ?? shape.oneOf)?.filter((choice) => choice.type !== "null");
  if (!choices) return shape;
  const properties = Object.assign({}, ...choices.map((choice) => choice.properties));
  return { ...choices[0], properties };
}

export function childOf(shape: Shape, key: string | number): Shape | undefined {
  const { items, properties, additionalProperties: others } = shape;
  if (items) return typeof key === "number" ? flatten(items) : undefined;
  if (properties) return Object.hasOwn(properties, key) ? flatten(properties[key]!) : undefined;
  if (typeof others === "object") return flatten(others);
  // Below a free-form value, such as extra_body, anything goes.
  return shape.type === undefined ? {} : undefined;
}

export function shapeAt(path: KeyPath): Shape | undefined {
  return path.reduce<Shape | undefined>((shape, key) => shape && childOf(shape, key), PLAN_SHAPE);
}

export function isDistribution(shape: Shape): boolean {
  return shape === PLAN_SHAPE.$defs?.Distribution;
}

/** The dotted name of every key below a shape, leaving out lists and distributions. */
export function keysBelow(shape: Shape, prefix = ""): string[] {
  if (isDistribution(shape)) return [];
  return Object.entries(shape.properties ?? {}).flatMap((
    [key, child],
  ) => [prefix + key, ...keysBelow(flatten(child), `${prefix}${key}.`)]);
}

/** Splits `load.stages.0.rate` or `load.stages[0].rate`. Digits are an index only in a list. */
export function pathOf(key: string): KeyPath {
  const path: KeyPath = [];
  for (const part of key.replace(/\[(\d+)\]/g, ".$1").split(".")) {
    path.push(/^\d+$/.test(part) && shapeAt(path)?.items ? Number(part) : part);
  }
  return path;
}

export function isDefault(value: unknown, path: KeyPath): boolean {
  const declared = shapeAt(path.slice(0, -1))?.properties?.[path.at(-1)!];
  if (value === null || isDeepStrictEqual(value, declared?.default)) return true;
  return isMap(value) && shapeAt(path)?.properties !== undefined &&
    Object.entries(value).every(([key, item]) => isDefault(item, [...path, key]));
}
